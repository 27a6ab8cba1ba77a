package custom

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/raftbench/raftbench/custom/internal/core"
	"github.com/raftbench/raftbench/custom/internal/replica"
	"github.com/raftbench/raftbench/internal/logstore"
	"github.com/raftbench/raftbench/internal/transport"
)

// Node is one Raft server. Its methods are safe for concurrent use.
//
// There is no central loop to hand work to. Whichever goroutine has an input takes the lock, gives it to the core
// and sends the resulting messages itself. Only the disk and the state machine are used outside the lock.
type Node struct {
	cfg     Config
	started time.Time
	ctx     context.Context // ends when the Node stops
	cancel  context.CancelFunc
	running sync.WaitGroup
	close   func() error

	fetches      chan *replica.Fetch
	wakeApplier  chan struct{}
	wakeReporter chan struct{}
	snapshotTurn chan struct{}

	mu      sync.Mutex
	err     error // why the Node stopped
	raft    *replica.Replica
	timer   *time.Timer
	timerAt time.Duration
	network network
	writer  writer
	applier applier
	trigger snapshotTrigger
	leader  leadership   // as last reported
	reports []leadership // not yet given to LeaderChanged
	waiters []*waiter
}

const never = core.Never

// Open starts a server. It restores the state machine from the newest snapshot in cfg.Dir, if there is one.
func Open(cfg Config) (*Node, error) {
	n, err := open(cfg)
	if err != nil && cfg.Listener != nil {
		cfg.Listener.Close()
	}
	return n, err
}

func open(cfg Config) (*Node, error) {
	coreConfig, err := cfg.core()
	if err == nil {
		cfg.TLS, err = cfg.mutualTLS()
	}
	if err != nil {
		return nil, fmt.Errorf("raft configuration: %w", err)
	}
	cfg.MaxElectionTimeout = coreConfig.ElectionMax
	cfg.Log = cmp.Or(cfg.Log, slog.New(slog.DiscardHandler))
	raft, err := replica.Open(cfg.Dir, coreConfig, logstore.Options{NoSync: cfg.NoSync, BeforeSync: cfg.BeforeSync, Log: cfg.Log}, 0)
	if err != nil {
		return nil, err
	}
	raft.DeferReads = true
	n := &Node{
		cfg: cfg, raft: raft, timerAt: never,
		writer: writer{writes: make(chan *core.Write, 1)}, fetches: make(chan *replica.Fetch, 1),
		wakeApplier: make(chan struct{}, 1), wakeReporter: make(chan struct{}, 1), snapshotTurn: make(chan struct{}, 1),
	}
	n.ctx, n.cancel = context.WithCancel(context.Background())
	n.close = sync.OnceValue(n.shutDown)
	if err := n.start(); err != nil {
		n.cancel()
		return nil, errors.Join(err, raft.Close())
	}
	return n, nil
}

func (n *Node) start() (err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.raft.WantsRestore() {
		if err := n.restore(n.raft.NextApply().Restore.Index); err != nil {
			return err
		}
		n.raft.Applied()
	}
	n.network.transport, err = transport.Listen(transport.Config{
		ID: n.cfg.ID, Listen: n.cfg.Listen, Address: n.cfg.Address, Log: n.cfg.Log,
		TLS: n.cfg.TLS, Listener: n.cfg.Listener, Dial: n.cfg.Dial,
		Receive: n.receive, AfterReceive: n.afterReceive, Stream: n.receiveSnapshot, Unreachable: n.unreachable,
	})
	if err != nil {
		return err
	}
	n.started = time.Now() // time spent on recovery is not silence from a leader
	n.timer = time.AfterFunc(never, n.tick)
	n.running.Go(n.writeLoop)
	n.running.Go(n.fetchLoop)
	n.running.Go(n.applyLoop)
	n.running.Go(n.reportLoop)
	n.processOutputs(0)
	return nil
}

func (n *Node) now() time.Duration { return time.Since(n.started) }

// Propose appends each command to the log as an entry of its own, and does not wait for them. It copies the first
// `accepted`. If that is not all, err says why, and the rest will never be applied.
func (n *Node) Propose(cmds ...[]byte) (accepted int, err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.err != nil {
		return 0, n.err
	}
	if accepted, err = n.raft.Propose(cmds); accepted > 0 {
		n.processOutputs(n.now())
	}
	return accepted, err
}

// Close stops the server and releases its folder and its port. It waits for the state machine and for
// LeaderChanged, and so must not be called from them.
func (n *Node) Close() error { return n.close() }

func (n *Node) shutDown() error {
	n.mu.Lock()
	n.stop(ErrStopped)
	n.mu.Unlock()
	err := n.network.transport.Close()
	n.running.Wait()
	return errors.Join(err, n.raft.Close())
}

// stop makes the Node ignore every input from now on. The caller holds the lock.
func (n *Node) stop(cause error) {
	if n.err != nil {
		return
	}
	n.err = cause
	n.timer.Stop()
	n.noteLeader(leadership{0, n.leader.term})
	n.cancel()
}

// fail stops the Node for good: after a failed sync, nobody knows what the disk holds. The caller holds the lock.
func (n *Node) fail(err error) {
	if n.err != nil {
		return
	}
	n.cfg.Log.Error("raft node stopped", "error", err)
	n.stop(fmt.Errorf("%w: %w", ErrStopped, err))
	if n.cfg.Failed != nil {
		go n.cfg.Failed(err) // not waited for, so that it may call Close
	}
}
