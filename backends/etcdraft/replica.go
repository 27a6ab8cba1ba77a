package etcdraft

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/internal/transport"
)

// replica is one node. Other goroutines reach the loop only through the mailbox and the channels.
type replica struct {
	cfg     backends.Config
	async   bool
	net     *transport.Transport
	journal *journal
	writer  *writer // idle unless async
	mailbox mailbox
	inbox   chan []*pb.Message
	calls   chan func()

	ctx          context.Context // ends with Close or a failure
	stop         context.CancelFunc
	running      sync.WaitGroup
	failOnce     sync.Once
	close        func() error
	snapshotting chan struct{} // holds a token while Snapshot or Purge runs

	statusMu sync.Mutex
	status   backends.Status

	// The rest belongs to the loop, that is, to whoever holds this lock.
	loop      sync.Mutex
	node      *raft.RawNode
	log       memoryLog
	clock     clock
	out       outbox
	state     hardState
	leader    uint64
	applied   position
	members   membership
	changing  bool // a change that this leader proposed is not yet applied
	change    *change
	transfer  *transfer
	reads     reads
	catchUps  map[uint64]*catchUp
	writing   int // writes that the writer has not handed back
	proposals proposals
	commands  []backends.Entry // committed, and not yet given to the state machine
	restoring *restoring
}

// position names an entry.
type position struct{ index, term uint64 }

func open(cfg backends.Config) (backends.Backend, error) {
	if cfg.Log == nil {
		cfg.Log = slog.New(slog.DiscardHandler)
	}
	r := &replica{
		cfg:          cfg,
		async:        cfg.Options.Bool(optAsyncStorage),
		mailbox:      mailbox{wake: make(chan struct{}, 1), refusal: backends.ErrNotLeader},
		inbox:        make(chan []*pb.Message, 256),
		calls:        make(chan func(), 16),
		snapshotting: make(chan struct{}, 1),
		catchUps:     map[uint64]*catchUp{},
	}
	r.ctx, r.stop = context.WithCancel(context.Background())
	r.close = sync.OnceValue(r.release)
	if err := r.start(); err != nil {
		return nil, errors.Join(fmt.Errorf("open etcdraft: %w", err), r.close())
	}
	return r, nil
}

func (r *replica) start() (err error) {
	if r.clock, err = newClock(r.cfg.Heartbeat, r.cfg.ElectionTimeout); err != nil {
		return err
	}
	if err := cmp.Or(Factory().CheckBounds(r.cfg.Options), checkOptions(r.cfg.Options)); err != nil {
		return err
	}
	if err := r.recover(); err != nil {
		return err
	}
	config := raftConfig(r.cfg, r.clock)
	config.Storage, config.Applied = storage{&r.log, r}, r.applied.index
	if r.node, err = raft.NewRawNode(config); err != nil {
		return err
	}
	var secure *tls.Config
	if r.cfg.TLS != nil {
		if secure, err = r.cfg.TLS.TLSConfig(); err != nil {
			return err
		}
	}
	r.net, err = transport.Listen(transport.Config{
		TLS: secure,
		ID:  uint64(r.cfg.ID), Listen: r.cfg.Listen, Address: r.cfg.Address, Log: r.cfg.Log,
		Receive: r.receive, Stream: r.receiveSnapshot, Unreachable: r.unreachable,
	})
	if err != nil {
		return err
	}
	r.out = outbox{net: r.net, dropped: r.node.ReportUnreachable}
	r.setMembers(r.members)
	r.writer = newWriter(r)
	r.startLoop()
	return nil
}

func (r *replica) startLoop() {
	if slices.Equal(r.members.Voters, []uint64{uint64(r.cfg.ID)}) {
		_ = r.node.Campaign() // nobody else can lead; if it is refused, the timeout follows
	}
	r.clock.last = time.Now()
	ticker := time.NewTicker(r.clock.tick)
	context.AfterFunc(r.ctx, ticker.Stop)
	r.running.Go(func() { r.run(ticker.C) })
	if r.async {
		r.running.Go(func() { r.run(ticker.C) })
	}
}

// recover loads the newest snapshot and the log after it.
func (r *replica) recover() (err error) {
	var found recovered
	if r.journal, found, err = openJournal(r.cfg); err != nil {
		return err
	}
	r.state, r.applied, r.members = found.state, found.base, found.members
	r.log.reset(found.base)
	r.log.append(found.entries)
	r.log.releaseEntries(r.log.last)
	if found.hasSnapshot {
		return r.restore(found.base.index)
	}
	return nil
}

func (r *replica) Close() error { return r.close() }

func (r *replica) release() (err error) {
	r.stop()
	r.running.Wait()
	r.snapshotting <- struct{}{} // for good: no Snapshot runs from here on
	if r.net != nil {
		err = r.net.Close()
	}
	if r.journal != nil {
		err = errors.Join(err, r.journal.close())
	}
	return err
}

// fail stops the replica, from any goroutine.
func (r *replica) fail(err error) {
	r.failOnce.Do(func() {
		r.stop()
		r.cfg.Failed(err)
	})
}

func (r *replica) Status() backends.Status {
	r.statusMu.Lock()
	defer r.statusMu.Unlock()
	s := r.status
	s.Members, s.Syncs = slices.Clone(s.Members), r.journal.syncCount()
	return s
}

func (r *replica) publish() {
	s := backends.Status{
		Leader: backends.NodeID(r.leader), Term: r.state.term,
		Members: r.members.list(), Changing: r.changing || r.members.joint(),
	}
	r.statusMu.Lock()
	defer r.statusMu.Unlock()
	r.status = s
}

// receive decodes on the connection's goroutine, beside the loop and not in it.
func (r *replica) receive(from uint64, frames [][]byte) {
	var msgs []*pb.Message
	for _, frame := range frames {
		var err error
		if msgs, err = decodeMessages(msgs, frame, from, uint64(r.cfg.ID)); err != nil {
			r.cfg.Log.Warn("dropped a damaged frame", "from", from, "error", err)
		}
	}
	select {
	case r.inbox <- withoutOldHeartbeats(msgs):
		r.mailbox.signal()
	case <-r.ctx.Done():
	}
}

func (r *replica) unreachable(to uint64) {
	r.post(func() { r.node.ReportUnreachable(to) })
}

// post has the loop run f, unless the replica stops first.
func (r *replica) post(f func()) {
	select {
	case r.calls <- f:
	case <-r.ctx.Done():
	}
}

// await has the loop run start, and waits until the loop sends on done.
func (r *replica) await(ctx context.Context, start func(done chan<- error)) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	done := make(chan error, 1)
	for calls := r.calls; ; calls = nil {
		select {
		case calls <- func() { start(done) }:
		case err := <-done:
			return err
		case <-ctx.Done():
			return ctx.Err()
		case <-r.ctx.Done():
			return backends.ErrClosed
		}
	}
}
