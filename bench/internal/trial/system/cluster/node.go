package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/machine/control"
	"github.com/raftbench/raftbench/bench/internal/machine/crashfs"
	"github.com/raftbench/raftbench/bench/internal/trial/system"
	"github.com/raftbench/raftbench/internal/wake"
)

// Node is one replica, over all its restarts.
type Node struct {
	system.Child
	ID      backends.NodeID
	Initial bool // it is one of the initial members
	// Address is where peers dial it, and ClientAddress where clients do. Program.Place sets them.
	Address, ClientAddress string
	TLS                    *backends.Credentials // nil in a trial without TLS

	cluster    *Cluster
	slot       int // decides its machine and region
	ports      []string
	fromRegion []string // where the clients of each region dial it

	served  atomic.Bool // a process of it has answered
	signals sync.Mutex  // held while its process is started, stopped or killed

	mu        sync.Mutex
	changed   chan struct{} // closed and replaced whenever a field below changes
	condition system.Condition
	version   int  // counts the conditions
	leaving   bool // see Leave
	removed   bool
	process   *process      // the latest
	counts    system.Counts // all but the latest process's own
	losses    map[int]crashfs.Loss
}

// Member returns the node as a voter.
func (n *Node) Member() backends.Member { return backends.Member{ID: n.ID, Address: n.Address} }

// Start starts a node that has been placed, and waits until it serves.
func (n *Node) Start(ctx context.Context) error {
	if err := n.update(ctx, func() {}); err != nil {
		return err
	}
	return n.cluster.Await(ctx, n.ID)
}

// change alters the node's state, and wakes those that wait for it.
func (n *Node) change(alter func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	alter()
	close(n.changed)
	n.changed = make(chan struct{})
}

// update alters what the node should be, and sends the signals that make it so.
func (n *Node) update(ctx context.Context, alter func()) error {
	n.signals.Lock()
	defer n.signals.Unlock()
	n.change(alter)
	if err := n.cutPower(ctx); err != nil {
		return err
	}
	var want system.Condition
	var p *process
	var live, stoppedItself bool
	n.change(func() {
		want, p = n.condition, n.process
		want.Down = want.Down || n.removed || n.leaving && p != nil && p.exited
		live, stoppedItself = p.live(), p != nil && p.exited
	})
	switch {
	case want.Down && live:
		return n.kill(ctx, p)
	case want.Down, stoppedItself && want.Fatal():
		return nil
	case !live:
		var err error
		if p, err = n.launch(ctx); err != nil {
			return err
		}
	}
	defer wake.Signal(p.refresh)
	return n.setPaused(ctx, p, want.Paused)
}

func (n *Node) kill(ctx context.Context, p *process) error {
	n.change(func() { n.noteKill(p) })
	return n.Host.Kill(ctx, n.Name)
}

// noteKill comes before the signal, so that the process's end is no surprise. The caller holds n.mu.
func (n *Node) noteKill(p *process) {
	p.killed = true
	p.interrupt()
	n.counts[system.Kills]++
}

func (n *Node) setPaused(ctx context.Context, p *process, paused bool) (err error) {
	switch {
	case paused:
		n.change(func() { p.interrupt() })
		if err = n.Host.Pause(ctx, n.Name); err == nil {
			n.change(func() { p.stopped, n.counts[system.Stops] = true, n.counts[system.Stops]+1 })
		}
	case p.stopped: // written only under n.signals
		err = n.Host.Resume(ctx, n.Name)
		n.change(func() {
			p.stopped = false
			p.awake, p.interrupt = context.WithCancel(p.ctx)
		})
	}
	if errors.Is(err, control.ErrGone) {
		return nil // its watcher says why
	}
	return err
}

// Ask runs a call to the node's process. It fails at once if the node is down, paused or starting, and the call's
// context ends as soon as the node is killed or paused.
func (n *Node) Ask(ctx context.Context, call func(context.Context, Server) error) error {
	n.mu.Lock()
	p := n.process
	if !p.live() || !p.open || p.awake.Err() != nil {
		n.mu.Unlock()
		return fmt.Errorf("%s is down or paused", n.Name)
	}
	awake := p.awake
	n.mu.Unlock()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(awake, cancel)()
	return call(ctx, p.server)
}

// SetCondition implements [system.Nodes].
func (c *Cluster) SetCondition(ctx context.Context, id backends.NodeID, condition system.Condition) error {
	n := c.Node(id)
	return n.update(ctx, func() { n.condition, n.version = condition, n.version+1 })
}

// Await implements [system.Nodes].
func (c *Cluster) Await(ctx context.Context, id backends.NodeID) error {
	n, deadline := c.Node(id), time.After(openTimeout)
	for {
		n.mu.Lock()
		p, changed := n.process, n.changed
		done := n.removed || n.leaving || n.condition.Down || p != nil && p.exited && n.condition.Fatal() ||
			p.live() && (p.stopped || p.version == n.version)
		n.mu.Unlock()
		if done {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-deadline:
			return fmt.Errorf("%s did not answer within %s. Its log ends:\n%s", n.Name, openTimeout, n.LogTail(ctx))
		}
	}
}

// State implements [system.Nodes].
func (c *Cluster) State(id backends.NodeID) system.NodeState {
	n := c.Node(id)
	n.mu.Lock()
	defer n.mu.Unlock()
	p := n.process
	s := system.NodeState{Running: p.live(), Stopped: p.live() && p.stopped, Removed: n.removed, Counts: maps.Clone(n.counts)}
	p.addCounts(s.Counts)
	s.Losses = maps.Clone(n.losses)
	return s
}
