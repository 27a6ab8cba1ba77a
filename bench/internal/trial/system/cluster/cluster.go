// Package cluster runs the nodes of one trial as children of the agents: their machines, ports and links, and their
// processes through every kill, pause and restart. A system builds on it by supplying the [Program].
package cluster

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/suite"
	"github.com/raftbench/raftbench/bench/internal/trial/system"
	"github.com/raftbench/raftbench/results"
)

// Program is what each node runs.
type Program interface {
	// Place opens a new node's ports, and sets its addresses.
	Place(context.Context, *Node) error
	// Launch starts the node's process on its host, and does not wait for it.
	Launch(context.Context, *Node) (Server, error)
}

// Server is one process of a node.
type Server interface {
	// Open returns once the process serves.
	Open(context.Context) error
	// Refresh gives the process its condition, and takes what it has to report. It is called when the condition
	// changes, and ten times a second. A call that fails is made again.
	Refresh(context.Context, system.Condition) error
	// Counts returns what this process was last seen to have counted. It does not wait.
	Counts() system.Counts
}

// Cluster implements [system.Hosted], [system.Nodes], [system.Links] and [system.Mounter], and part of
// [system.System] and [system.Reconfigurer].
type Cluster struct {
	Trial suite.Trial
	system.Environment
	Disks      Disks
	program    Program
	mountCheck func() error

	ctx      context.Context // of the supervisors
	stop     context.CancelFunc
	watchers sync.WaitGroup
	links    links
	issuer   issuer

	mu      sync.Mutex
	nodes   []*Node // node i is at i-1
	members []backends.Member
	retired []*Node // those that still hold their ports
	events  []system.Event
	leader  backends.NodeID // of the latest term that is known
	term    uint64
	terms   map[uint64]int // where in events each term's election is
}

// New returns a cluster with no nodes yet.
func New(t suite.Trial, p Program) *Cluster {
	return &Cluster{Trial: t, program: p, terms: map[uint64]int{}, stop: func() {}}
}

// Bootstrap places the initial members and starts them.
func (c *Cluster) Bootstrap(ctx context.Context, env system.Environment, size int) error {
	c.Environment = env
	c.ctx, c.stop = context.WithCancel(ctx)
	if err := c.startTLS(ctx); err != nil {
		return err
	}
	var members []backends.Member
	for range size {
		n, err := c.Place(ctx, 0)
		if err != nil {
			return err
		}
		members = append(members, n.Member())
	}
	c.SetMembers(members)
	var starts errgroup.Group
	for _, n := range c.Nodes() {
		starts.Go(func() error { return n.Start(ctx) })
	}
	return starts.Wait()
}

// Stop implements [system.System].
func (c *Cluster) Stop() {
	c.stop()
	c.watchers.Wait()
}

// Uses reports whether the trial needs the feature.
func (c *Cluster) Uses(f system.Feature) bool { return slices.Contains(c.Needs, f) }

// Place gives the next node its id, machine and ports. If it replaces another, it gets that one's machine and region.
func (c *Cluster) Place(ctx context.Context, replaces backends.NodeID) (*Node, error) {
	id := c.NextID()
	n := &Node{ID: id, Initial: c.Members() == nil, cluster: c, slot: int(id - 1), changed: make(chan struct{}), counts: system.Counts{}}
	if replaces != 0 {
		n.slot = c.Node(replaces).slot
	}
	n.Child = system.Child{Node: id, Host: c.Hosts[n.slot%len(c.Hosts)], Name: fmt.Sprintf("node-%d", id)}
	var err error
	if n.TLS, err = c.issuer.forNode(); err != nil {
		return nil, err
	}
	if err := n.mount(ctx); err != nil {
		return nil, err
	}
	if err := c.program.Place(ctx, n); err != nil {
		return nil, err
	}
	c.mu.Lock()
	c.nodes = append(c.nodes, n)
	c.mu.Unlock()
	return n, c.reshape(ctx)
}

// NextID implements [system.Reconfigurer].
func (c *Cluster) NextID() backends.NodeID { return backends.NodeID(len(c.Nodes()) + 1) }

// Join implements [system.Reconfigurer].
func (c *Cluster) Join(ctx context.Context, replaces backends.NodeID) (backends.NodeID, error) {
	n, err := c.Place(ctx, replaces)
	if err == nil {
		err = n.Start(ctx)
	}
	if err != nil {
		return 0, err
	}
	return n.ID, c.Moved(ctx, c.Addresses())
}

// keptPorts is how many removed nodes keep their ports, so that nothing else answers a peer that still dials one.
const keptPorts = 3

// Retire implements [system.Reconfigurer].
func (c *Cluster) Retire(ctx context.Context, id backends.NodeID) error {
	n := c.Node(id)
	if err := n.update(ctx, func() { n.removed = true }); err != nil {
		return err
	}
	if err := n.Host.Discard(ctx, n.Name); err != nil {
		return err
	}
	c.mu.Lock()
	c.retired = append(c.retired, n)
	oldest := c.retired[:max(0, len(c.retired)-keptPorts)]
	c.retired = c.retired[len(oldest):]
	c.mu.Unlock()
	for _, old := range oldest {
		if err := old.Host.Release(ctx, old.ports); err != nil {
			return err
		}
	}
	return c.Moved(ctx, c.Addresses())
}

// Node returns the node with that id, which must have been placed.
func (c *Cluster) Node(id backends.NodeID) *Node { return c.Nodes()[id-1] }

// Nodes returns every node that the trial has had, by id.
func (c *Cluster) Nodes() []*Node {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clip(c.nodes)
}

// Children implements [system.Hosted].
func (c *Cluster) Children() (all []system.Child) {
	for _, n := range c.Nodes() {
		all = append(all, n.Child)
	}
	return all
}

// Addresses returns the client address of each node that has not been shut down for good.
func (c *Cluster) Addresses() map[backends.NodeID]string {
	addresses := map[backends.NodeID]string{}
	for _, n := range c.Nodes() {
		if !c.State(n.ID).Removed {
			addresses[n.ID] = n.ClientAddress
		}
	}
	return addresses
}

// Members implements [system.System].
func (c *Cluster) Members() []backends.Member {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.members)
}

// SetMembers notes a configuration that was committed.
func (c *Cluster) SetMembers(members []backends.Member) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.members = members
}

// Record adds an event.
func (c *Cluster) Record(e system.Event) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.events = append(c.events, e)
}

// Events implements [system.System].
func (c *Cluster) Events() []system.Event {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.SortedStableFunc(slices.Values(c.events), func(a, b system.Event) int { return a.At.Compare(b.At) })
}

// Elected notes that a node was seen to lead a term. Every node reports it, and the earliest report gives its time.
func (c *Cluster) Elected(leader backends.NodeID, term uint64, at time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if term >= c.term {
		c.leader, c.term = leader, term
	}
	if i, known := c.terms[term]; !known {
		c.terms[term] = len(c.events)
		c.events = append(c.events, system.Event{At: at, Kind: results.ElectionEvent, Node: leader, Text: fmt.Sprintf("node %d leads term %d", leader, term)})
	} else if at.Before(c.events[i].At) {
		c.events[i].At = at
	}
}

// LastLeader returns the leader of the latest term that is known to have had one.
func (c *Cluster) LastLeader() backends.NodeID {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.leader
}
