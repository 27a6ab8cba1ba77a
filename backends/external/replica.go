package external

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/backends/external/internal/frame"
	"github.com/raftbench/raftbench/internal/sender"
)

const (
	// Proposals wait once maxQueuedProposals bytes are queued for the program. That leaves room for calls and chunks.
	maxQueuedProposals = 4 << 20
	maxQueued          = 64 << 20
	pingInterval       = time.Second
)

// replica is the node's side of the protocol.
type replica struct {
	cfg      backends.Config
	declared declaration
	process  *process
	out      *sender.Sender
	logReads *logReads // nil if the program answers reads itself
	inbound

	leads   atomic.Bool
	closing atomic.Bool
	ended   chan struct{} // closed once the program is gone, and cause is set
	cause   error

	proposing sync.Mutex
	proposal  frame.Frame

	mu       sync.Mutex
	status   backends.Status
	calls    map[uint64]answer // nil once the program is gone
	lastCall uint64
}

// answer takes the outcome of a call.
type answer func(index uint64, err error)

func newReplica(cfg backends.Config, d declaration, out *sender.Sender) *replica {
	r := &replica{cfg: cfg, declared: d, out: out, ended: make(chan struct{}), calls: map[uint64]answer{}}
	r.views = map[uint64]*view{}
	if !d.can(frame.CanReads) {
		r.logReads = newLogReads()
	}
	if !d.can(frame.CanMembership) {
		r.status.Members = byID(slices.Clone(cfg.Members))
	}
	return r
}

func byID(members []backends.Member) []backends.Member {
	slices.SortFunc(members, func(a, b backends.Member) int { return cmp.Compare(a.ID, b.ID) })
	return members
}

func open(cfg backends.Config) (backends.Backend, error) {
	p, d, err := start(cfg.Options, cfg.Log)
	if err != nil {
		return nil, err
	}
	if want := cfg.Description; want != (backends.Description{}) && want != d.describe() {
		return nil, p.explain(fmt.Errorf("on this machine it declares %s %s, which is not the build of %s %s that the results would name",
			d.Name, d.Version, want.Library, want.Version))
	}
	r := newReplica(cfg, d, sender.New(p.conn, maxQueued))
	r.process = p
	opened := make(chan error, 1)
	r.call(frame.Open, r.openFields, func(_ uint64, err error) {
		r.opened = err == nil
		opened <- err
	})
	go r.run()
	switch err := <-opened; {
	case errors.Is(err, backends.ErrClosed):
		<-r.ended
		return nil, r.cause
	case err != nil:
		return nil, errors.Join(r.Close(), p.explain(fmt.Errorf("`open` failed: %w", err)))
	}
	go r.ping()
	return r, nil
}

func (r *replica) openFields(f frame.Frame) frame.Frame {
	c := r.cfg
	f = f.Number(uint64(c.ID)).Text(c.Dir).Text(c.Listen).Text(c.Address)
	for _, d := range []time.Duration{c.Heartbeat, c.ElectionTimeout, c.RoundTrip} {
		f = f.Number(uint64(d.Microseconds()))
	}
	f = f.Flag(c.Fsync).Number(uint64(len(c.Members))).Members(c.Members).Number(uint64(len(r.declared.Options)))
	for _, o := range r.declared.Options {
		value, set := c.Options[o.Name]
		if !set {
			value = o.Default
		}
		f = f.Text(o.Name).Text(value)
	}
	return f
}

// run acts on the program's frames until it ends.
func (r *replica) run() {
	var err error
	for err == nil {
		var kind frame.Type
		var body frame.Body
		if kind, body, err = r.process.next(); err == nil {
			err = r.receive(kind, &body)
		}
	}
	r.leads.Store(false)
	r.cause = r.process.explain(err)
	failed := r.opened && !r.closing.Load()
	r.abandon()
	close(r.ended)
	if failed {
		r.cfg.Failed(r.cause)
	}
}

// abandon ends all that waits for the program.
func (r *replica) abandon() {
	r.out.Close()
	r.mu.Lock()
	calls := r.calls
	r.calls = nil
	r.mu.Unlock()
	for _, id := range slices.Sorted(maps.Keys(calls)) {
		calls[id](0, backends.ErrClosed)
	}
	r.logReads.failAll(backends.ErrClosed)
	r.abandonSnapshots()
}

// ping gives an idle program something to answer, so that its silence means a hang.
func (r *replica) ping() {
	for {
		select {
		case <-r.ended:
			return
		case <-time.After(pingInterval):
			_, _ = r.await(context.Background(), frame.Ping, noFields) // any answer will do
		}
	}
}

func noFields(f frame.Frame) frame.Frame { return f }

// call sends a call, and has done called exactly once.
func (r *replica) call(kind frame.Type, fields func(frame.Frame) frame.Frame, done answer) {
	r.mu.Lock()
	r.lastCall++
	id, closed := r.lastCall, r.calls == nil
	if !closed {
		r.calls[id] = done
	}
	r.mu.Unlock()
	if closed {
		done(0, backends.ErrClosed)
	} else if err := r.send(fields(frame.New(kind).Number(id))); err != nil && r.takeCall(id) != nil {
		done(0, err)
	}
}

func (r *replica) takeCall(id uint64) answer {
	r.mu.Lock()
	defer r.mu.Unlock()
	done := r.calls[id]
	delete(r.calls, id)
	return done
}

// await is call for a caller that waits. If ctx ends first, the program's answer is still expected, and is dropped.
func (r *replica) await(ctx context.Context, kind frame.Type, fields func(frame.Frame) frame.Frame) (uint64, error) {
	type outcome struct {
		index uint64
		err   error
	}
	answered := make(chan outcome, 1)
	r.call(kind, fields, func(index uint64, err error) { answered <- outcome{index, err} })
	select {
	case o := <-answered:
		return o.index, o.err
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

func (r *replica) send(f frame.Frame) error {
	switch err := r.out.Send(f.Sealed()); {
	case errors.Is(err, sender.ErrFull):
		return backends.ErrBusy
	case err != nil:
		return backends.ErrClosed
	}
	return nil
}

// Propose does not wait for the program, which reports a refusal as a dropped command.
func (r *replica) Propose(cmds [][]byte) (int, error) {
	return r.propose(r.logReads.commandPrefix(), cmds)
}

func (r *replica) propose(prefix []byte, cmds [][]byte) (accepted int, err error) {
	r.proposing.Lock()
	defer r.proposing.Unlock()
	for accepted < len(cmds) {
		if err := r.refusal(); err != nil {
			return accepted, err
		}
		if r.out.Queued() >= maxQueuedProposals {
			return accepted, backends.ErrBusy
		}
		f, next := r.proposal.Reset(frame.Propose), accepted
		for ; next < len(cmds) && len(f) < frame.Batch; next++ {
			f = f.Prefixed(prefix, cmds[next])
		}
		if r.proposal, err = f, r.send(f); err != nil {
			return accepted, err
		}
		accepted = next
	}
	return accepted, nil
}

// refusal returns nil if this node leads.
func (r *replica) refusal() error {
	switch {
	case r.closing.Load():
		return backends.ErrClosed
	case !r.leads.Load():
		return backends.ErrNotLeader
	}
	return nil
}

func (r *replica) ReadBarrier(done func(error)) {
	if r.logReads != nil {
		r.readThroughLog(done)
	} else if err := r.refusal(); err != nil {
		done(err)
	} else {
		r.call(frame.Read, noFields, func(_ uint64, err error) { done(err) })
	}
}

func (r *replica) Reconfigure(ctx context.Context, to []backends.Member) error {
	if !r.declared.can(frame.CanMembership) {
		return errors.ErrUnsupported
	}
	_, err := r.await(ctx, frame.Reconfigure, func(f frame.Frame) frame.Frame { return f.Members(to) })
	return err
}

func (r *replica) TransferLeader(ctx context.Context, to backends.NodeID) error {
	if !r.declared.can(frame.CanTransfer) {
		return errors.ErrUnsupported
	}
	_, err := r.await(ctx, frame.Transfer, func(f frame.Frame) frame.Frame { return f.Number(uint64(to)) })
	return err
}

func (r *replica) Snapshot(ctx context.Context, keep uint64) (uint64, error) {
	if !r.declared.can(frame.CanSnapshots) {
		return 0, errors.ErrUnsupported
	}
	return r.await(ctx, frame.Snapshot, func(f frame.Frame) frame.Frame { return f.Number(keep) })
}

func (r *replica) Status() backends.Status {
	r.mu.Lock()
	defer r.mu.Unlock()
	status := r.status
	status.Members = slices.Clone(status.Members)
	return status
}

// PID implements [backends.Spawner].
func (r *replica) PID() int { return r.process.cmd.Process.Pid }

func (r *replica) Close() error {
	r.closing.Store(true)
	_ = r.process.conn.CloseWrite() // the program's last frames are still read, so that it does not block or fail on them
	select {
	case <-r.ended:
		return nil
	case <-time.After(exitTimeout):
	}
	r.process.kill()
	<-r.ended
	return fmt.Errorf("the program did not exit within %s of its socket closing", exitTimeout)
}
