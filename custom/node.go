package custom

import (
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/raftbench/raftbench/custom/internal/core"
	"github.com/raftbench/raftbench/custom/internal/replica"
)

// Node is one Raft server: by itself, from [Open], or as a group of a [Host]. Its methods are safe for concurrent use.
//
// There is no central loop to hand work to. Whichever goroutine has an input takes the lock, gives it to the core
// and passes on the resulting messages itself. Only the disk and the state machine are used outside the lock.
type Node struct {
	mu      sync.Mutex
	err     error // why the Node stopped
	raft    *replica.Replica
	driver  driver
	latest  time.Duration // the latest time that the core was given
	timerAt time.Duration
	leader  leadership // as last reported
	waiters []*waiter
	network network
	applier applier
	trigger snapshotTrigger
	reports []leadership // not yet given to LeaderChanged

	cfg          Config
	started      time.Time
	ctx          context.Context // ends when the Node stops
	cancel       context.CancelFunc
	running      sync.WaitGroup
	close        func() error
	snapshotTurn chan struct{}
}

// driver gives a Node its timer, its goroutines and its ways to the network and the disk. A Node by itself has its own,
// and the groups of a Host share the Host's. All methods but the last two are called under the Node's lock.
type driver interface {
	send(m *core.Message)
	setTimer(deadline, now time.Duration)
	startFetch(f *replica.Fetch)
	startReport()
	// startWork follows an input that came from a caller. It sees to what the Node has to send, write and apply.
	startWork()
	// stopped is called once, when the Node begins to ignore its inputs.
	stopped()

	openStream(ctx context.Context, to uint64) (io.WriteCloser, error)
	// shutDown waits for the work in progress of a Node that has stopped, and releases what the Node held.
	shutDown() error
}

const never = core.Never

// newNode restores the state machine of a replica that was just recovered. The Node then needs a driver.
func newNode(cfg Config, raft *replica.Replica) (*Node, error) {
	raft.DeferReads = true
	n := &Node{cfg: cfg, raft: raft, timerAt: never, snapshotTurn: make(chan struct{}, 1)}
	n.ctx, n.cancel = context.WithCancel(context.Background())
	n.close = sync.OnceValue(n.shutDown)
	n.mu.Lock()
	defer n.mu.Unlock()
	if raft.WantsRestore() {
		if err := n.restore(raft.NextApply().Restore.Index); err != nil {
			return nil, err
		}
		raft.Applied()
	}
	return n, nil
}

func (n *Node) now() time.Duration { return time.Since(n.started) }

// advance keeps the core's time from going back. A Host reads the clock once for many groups, before it takes their locks.
func (n *Node) advance(now time.Duration) time.Duration {
	n.latest = max(n.latest, now)
	return n.latest
}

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

// Close stops the server and releases its folder and its port. For a group of a Host it stops that group alone, and
// keeps what it has stored. It waits for the state machine and for LeaderChanged, and so must not be called from them.
func (n *Node) Close() error { return n.close() }

func (n *Node) shutDown() error {
	n.mu.Lock()
	n.stop(ErrStopped)
	n.mu.Unlock()
	return n.driver.shutDown()
}

// stop makes the Node ignore every input from now on. The caller holds the lock.
func (n *Node) stop(cause error) {
	if n.err != nil {
		return
	}
	n.err = cause
	n.noteLeader(leadership{0, n.leader.term})
	n.driver.stopped()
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
