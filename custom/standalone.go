package custom

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"time"

	"github.com/raftbench/raftbench/custom/internal/core"
	"github.com/raftbench/raftbench/custom/internal/replica"
	"github.com/raftbench/raftbench/internal/transport"
	"github.com/raftbench/raftbench/internal/wake"
)

// standalone drives a Node that has its folder and its port to itself.
type standalone struct {
	*Node
	fetches      chan *replica.Fetch
	wakeApplier  chan struct{}
	wakeReporter chan struct{}

	// These are guarded by the Node's lock.
	timer    *time.Timer
	writer   writer
	encoder  core.Encoder
	incoming core.Message
}

// Open starts a server. It restores the state machine from the newest snapshot in cfg.Dir, if there is one.
func Open(cfg Config) (*Node, error) {
	n, err := open(cfg)
	cfg.closeListenerIf(err)
	return n, err
}

func open(cfg Config) (*Node, error) {
	cfg, coreConfig, err := cfg.complete()
	if err != nil {
		return nil, err
	}
	if coreConfig.InitialMembers, err = cfg.initialMembers(); err != nil {
		return nil, fmt.Errorf("raft configuration: %w", err)
	}
	raft, err := replica.Open(cfg.Dir, coreConfig, cfg.logstore(), 0)
	if err != nil {
		return nil, err
	}
	n := &standalone{
		writer: writer{writes: make(chan *core.Write, 1)}, fetches: make(chan *replica.Fetch, 1),
		wakeApplier: make(chan struct{}, 1), wakeReporter: make(chan struct{}, 1),
	}
	if n.Node, err = newNode(cfg, raft); err == nil {
		err = n.start()
	}
	if err != nil {
		return nil, errors.Join(err, raft.Close())
	}
	return n.Node, nil
}

func (n *standalone) start() (err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.driver = n
	listen := n.cfg.transport()
	listen.Receive, listen.AfterReceive, listen.Stream, listen.Unreachable = n.receive, n.afterReceive, n.receiveSnapshot, n.unreachable
	if n.network.transport, err = transport.Listen(listen); err != nil {
		return err
	}
	n.started = time.Now() // time spent on recovery is not silence from a leader
	n.timer = time.AfterFunc(never, n.timerFired)
	n.running.Go(n.writeLoop)
	n.running.Go(n.fetchLoop)
	n.running.Go(n.applyLoop)
	n.running.Go(n.reportLoop)
	n.processOutputs(0)
	return nil
}

func (n *standalone) send(m *core.Message) {
	if !n.network.transport.Send(m.To, n.encoder.Encode(m)...) {
		n.raft.Unreachable(m.To)
	}
}

func (n *standalone) setTimer(deadline, now time.Duration) { n.timer.Reset(deadline - now) }

// startFetch never waits: one fetch is outstanding at most.
func (n *standalone) startFetch(f *replica.Fetch) { n.fetches <- f }

func (n *standalone) startReport() { wake.Signal(n.wakeReporter) }

func (n *standalone) startWork() {
	n.startWrite()
	n.signalApplier()
}

func (n *standalone) stopped() { n.timer.Stop() }

func (n *standalone) openStream(ctx context.Context, to uint64) (io.WriteCloser, error) {
	return n.network.transport.OpenStream(ctx, to)
}

func (n *standalone) shutDown() error {
	err := n.network.transport.Close()
	n.running.Wait()
	return errors.Join(err, n.raft.Close())
}

// receive runs on a connection's reader, and afterReceive follows it.
func (n *standalone) receive(from uint64, frames [][]byte) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.err != nil {
		return
	}
	now, m := n.now(), &n.incoming
	for _, frame := range frames {
		if !decode(frame, from, m) {
			n.cfg.Log.Warn("dropped a malformed message", "from", from, "bytes", len(frame))
			continue
		}
		switch m.Type {
		case core.MsgAppend:
			n.writer.noteAppend(m, now)
		case core.MsgReadIndexReply: // this server's own reads must not wait for syncs either
			n.writer.readsEnd = now + readQuietTime
		}
		n.raft.Step(now, m)
	}
	n.flush(now)
}

// afterReceive saves hand-offs by writing and applying on the connection's reader. If either blocks, the transport goes
// on reading on another goroutine, so heartbeats are still answered.
func (n *standalone) afterReceive() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if w := n.nextWrite(); w != nil && n.mayWriteInline(w) {
		n.writeInline(w)
	} else if w != nil {
		n.writer.writes <- w
	}
	if n.hasApplyWork() && !n.raft.WantsRestore() {
		n.applyTurn()
	}
	n.signalApplier()
}

func (n *standalone) unreachable(id uint64) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.raft.Unreachable(id)
}

func (n *standalone) timerFired() {
	n.mu.Lock()
	defer n.mu.Unlock()
	now := n.now()
	n.tick(now)
	n.processOutputs(now)
}

func (n *standalone) fetchLoop() {
	for idle := (<-chan time.Time)(nil); ; {
		select {
		case f := <-n.fetches:
			n.fetch(f)
			idle = time.After(fetchedLife)
		case <-idle:
			n.forgetFetched()
		case <-n.ctx.Done():
			return
		}
	}
}

func (n *standalone) signalApplier() {
	if n.hasApplyWork() {
		wake.Signal(n.wakeApplier)
	}
}

func (n *standalone) applyLoop() {
	for {
		select {
		case <-n.wakeApplier:
			n.mu.Lock()
			for n.hasApplyWork() {
				n.applyTurn()
			}
			n.mu.Unlock()
		case <-n.ctx.Done():
			n.failReads()
			return
		}
	}
}

func (n *standalone) reportLoop() {
	for stopped := false; !stopped; {
		select {
		case <-n.wakeReporter:
		case <-n.ctx.Done():
			stopped = true
		}
		n.report(slog.LevelInfo)
	}
}
