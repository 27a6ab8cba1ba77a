package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/replica/node"
)

// Event is what a node saw, on the controller's clock.
type Event struct {
	node.Event
	By backends.NodeID
}

var errNoLeader = errors.New("no node leads")

// Poll asks the node for its state, and keeps its new events.
func (n *Node) Poll(ctx context.Context) (node.Report, error) {
	if !n.Answers() {
		return node.Report{}, fmt.Errorf("%s is down or paused", n.Name)
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	if err := n.introduce(ctx); err != nil {
		return node.Report{}, err
	}
	n.mu.Lock()
	starts, seen := n.starts, n.seen
	n.mu.Unlock()
	report, err := node.CallReport.Call(ctx, n.Caller(), seen)
	if err != nil {
		return report, err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if starts != n.starts {
		return report, fmt.Errorf("%s has restarted", n.Name)
	}
	c := n.cluster
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, e := range report.Events {
		if e.Seq > n.seen {
			n.seen, e.At = e.Seq, e.At.Add(-n.Host.Offset)
			c.events = append(c.events, Event{e, n.ID})
			c.weigh(e)
		}
	}
	return report, nil
}

// Events returns what the nodes have reported so far, in order of time.
func (c *Cluster) Events() []Event {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.SortedStableFunc(slices.Values(c.events), func(a, b Event) int { return a.At.Compare(b.At) })
}

// Reports polls all nodes at once, and returns those that answered.
func (c *Cluster) Reports(ctx context.Context) map[backends.NodeID]node.Report {
	var mu sync.Mutex
	var polls sync.WaitGroup
	reports := map[backends.NodeID]node.Report{}
	for _, n := range c.Nodes() {
		if n.Answers() {
			polls.Go(func() {
				if r, err := n.Poll(ctx); err == nil {
					mu.Lock()
					defer mu.Unlock()
					reports[n.ID] = r
				}
			})
		}
	}
	polls.Wait()
	return reports
}

// Leader returns the node that says it leads, in the highest term if several do.
func (c *Cluster) Leader(ctx context.Context) (backends.NodeID, error) {
	var leader backends.NodeID
	reports := c.Reports(ctx)
	for id, r := range reports {
		if r.Leader == id && (leader == 0 || r.Term > reports[leader].Term) {
			leader = id
		}
	}
	if leader == 0 {
		return 0, errNoLeader
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.leader = leader
	return leader, nil
}

// LatestLeader returns the leader, or while there is none the last one known.
func (c *Cluster) LatestLeader(ctx context.Context) backends.NodeID {
	_, _ = c.Leader(ctx) // it notes the leader if there is one
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.leader
}

// Applied implements member.Cluster.
func (c *Cluster) Applied(ctx context.Context, id backends.NodeID) (uint64, error) {
	r, err := c.Node(id).Poll(ctx)
	return r.Applied, err
}

// attempt bounds a call to a leader that may have been cut off or paused meanwhile.
func (c *Cluster) attempt(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, max(2*time.Second, 4*c.Trial.Raft.ElectionTimeout))
}

// Reconfigure implements member.Cluster.
func (c *Cluster) Reconfigure(ctx context.Context, leader backends.NodeID, to []backends.Member) error {
	ctx, cancel := c.attempt(ctx)
	defer cancel()
	_, err := node.CallReconfigure.Call(ctx, c.Node(leader).Caller(), to)
	return err
}

// Transfer implements member.Cluster.
func (c *Cluster) Transfer(ctx context.Context, leader, to backends.NodeID) error {
	ctx, cancel := c.attempt(ctx)
	defer cancel()
	_, err := node.CallTransfer.Call(ctx, c.Node(leader).Caller(), to)
	return err
}
