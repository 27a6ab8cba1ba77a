// Package cluster is the controller's handle on the nodes of one trial: it starts them through their agents, watches
// them, and keeps what they report.
package cluster

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"path"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/machine/agent"
	"github.com/raftbench/raftbench/bench/internal/machine/relay"
	"github.com/raftbench/raftbench/bench/internal/replica/detector"
	"github.com/raftbench/raftbench/bench/internal/replica/node"
	"github.com/raftbench/raftbench/bench/internal/suite"
	"github.com/raftbench/raftbench/bench/internal/trial/fault"
)

// Host is a machine during one trial.
type Host struct {
	agent.Agent
	Dir    string
	Offset time.Duration // of its clock from the controller's,
	Bound  time.Duration // give or take this
}

// Config describes a cluster.
type Config struct {
	Trial     suite.Trial
	Factory   backends.Factory
	Hosts     []*Host       // nodes are dealt out over them in turn
	RoundTrip time.Duration // the longest that was measured between the hosts
	// Fail ends the trial, as when a node dies by itself.
	Fail func(error)
	// Moved is told the nodes' client addresses whenever they change.
	Moved func(context.Context, map[backends.NodeID]string) error
}

// Cluster is safe for concurrent use.
type Cluster struct {
	Config
	Token string

	ctx      context.Context // of the watchers
	stop     context.CancelFunc
	watchers sync.WaitGroup
	shaping  sync.Mutex // keeps sets of rules in their order

	mu      sync.Mutex
	nodes   map[backends.NodeID]*Node
	members []backends.Member
	leader  backends.NodeID // the latest known
	events  []Event
	rules   map[int][]relay.Rule // by fault

	roster      detector.Roster
	convictions []Conviction
}

// New returns a cluster with no nodes yet. Close must be called.
func New(ctx context.Context, cfg Config) *Cluster {
	c := &Cluster{Config: cfg, Token: rand.Text(), nodes: map[backends.NodeID]*Node{}, rules: map[int][]relay.Rule{}}
	c.roster = newRoster()
	c.ctx, c.stop = context.WithCancel(ctx)
	return c
}

// Close stops watching. The agents end the processes.
func (c *Cluster) Close() {
	c.stop()
	c.watchers.Wait()
}

// startTimeout bounds the first election and the placing of the leader.
func (c *Cluster) startTimeout() time.Duration {
	return 30*time.Second + 20*c.Trial.Raft.ElectionTimeout
}

// Found starts the first nodes, and returns once the chosen one leads.
func (c *Cluster) Found(ctx context.Context) error {
	var members []backends.Member
	for range c.Trial.Nodes {
		n, err := c.place(ctx, 0)
		if err != nil {
			return err
		}
		members = append(members, n.Member())
	}
	c.SetMembers(members)
	if err := c.shape(ctx); err != nil {
		return err
	}
	var starts errgroup.Group
	for _, n := range c.Nodes() {
		n.config.Members = members
		starts.Go(func() error { return n.start(ctx) })
	}
	if err := starts.Wait(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, c.startTimeout())
	defer cancel()
	for {
		leader, err := c.Leader(ctx)
		if err == nil && (leader == c.Trial.Leader || !c.Factory.Capabilities.Transfer) {
			return nil
		}
		if err == nil {
			err = c.Transfer(ctx, leader, c.Trial.Leader)
		}
		if err != nil && !Sleep(ctx, 20*time.Millisecond) {
			return fmt.Errorf("the cluster did not start within %s: %w", c.startTimeout(), err)
		}
	}
}

// Join starts a node that waits to be added. If it replaces another, it gets that one's machine and region.
func (c *Cluster) Join(ctx context.Context, replaces backends.NodeID) (backends.Member, error) {
	n, err := c.place(ctx, replaces)
	if err == nil {
		err = c.shape(ctx)
	}
	if err == nil {
		err = n.start(ctx)
	}
	if err != nil {
		return backends.Member{}, err
	}
	return n.Member(), c.Moved(ctx, c.Directory())
}

// place gives the next node its id, machine and ports.
func (c *Cluster) place(ctx context.Context, replaces backends.NodeID) (*Node, error) {
	t := c.Trial
	c.mu.Lock()
	id := backends.NodeID(len(c.nodes) + 1)
	n := &Node{ID: id, Name: fmt.Sprintf("node-%d", id), cluster: c, seat: int(id - 1)}
	if old := c.nodes[replaces]; old != nil {
		n.seat = old.seat
	}
	c.mu.Unlock()
	n.Host = c.Hosts[n.seat%len(c.Hosts)]
	ports, err := n.Host.Reserve(ctx, 2)
	if err != nil {
		return nil, err
	}
	n.config = node.Config{
		ID: id, Backend: t.Backend, Options: t.Options, Dir: path.Join(n.Host.Dir, n.Name), Token: c.Token,
		Listen: ports[0], Address: ports[0], ClientListen: ports[1], Connections: t.Connections, Pack: t.Raft.Pack,
		Heartbeat: t.Raft.Heartbeat, ElectionTimeout: t.Raft.ElectionTimeout, RoundTrip: c.longestRoundTrip(), Fsync: t.Raft.Fsync,
		Snapshot:   node.SnapshotPolicy(t.Snapshot),
		DiskFaults: slices.ContainsFunc(t.Faults, func(f fault.Fault) bool { return f.Do.HitsDisk() }),
	}
	n.clientAddress = ports[1]
	if Relayed(t) {
		n.config.Address, err = n.Host.Relay(ctx, agent.Route{To: id, Upstream: ports[0], Backend: t.Backend})
	}
	if err == nil && t.Regions != nil {
		n.clientAddress, err = n.Host.Relay(ctx, agent.Route{To: id, Upstream: ports[1]})
	}
	if err == nil && c.Audited() {
		err = c.enrol(ctx, n)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.nodes[id] = n
	return n, err
}

// Node returns the node with that id, which must have been placed.
func (c *Cluster) Node(id backends.NodeID) *Node {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.nodes[id]
}

// Nodes returns every node that the trial has had, by id.
func (c *Cluster) Nodes() []*Node {
	c.mu.Lock()
	defer c.mu.Unlock()
	var nodes []*Node
	for _, id := range slices.Sorted(maps.Keys(c.nodes)) {
		nodes = append(nodes, c.nodes[id])
	}
	return nodes
}

// Directory returns the client address of each node that has not been shut down for good.
func (c *Cluster) Directory() map[backends.NodeID]string {
	directory := map[backends.NodeID]string{}
	for _, n := range c.Nodes() {
		if !n.retired.Load() {
			directory[n.ID] = n.clientAddress
		}
	}
	return directory
}

// Members returns the configuration as the controller last set it.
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

// Joining returns the learners, and the ids that the next nodes will get.
func (c *Cluster) Joining() (ids []backends.NodeID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	voters := Voters(c.members)
	for id := slices.Max(voters) + 1; id <= backends.NodeID(len(c.nodes)+fault.MaxNodes); id++ {
		ids = append(ids, id)
	}
	return ids
}

// Voters returns the ids of the members that vote.
func Voters(members []backends.Member) (ids []backends.NodeID) {
	for _, m := range members {
		if !m.Learner {
			ids = append(ids, m.ID)
		}
	}
	return ids
}

// Numbers returns ids as results state them.
func Numbers(ids []backends.NodeID) []uint64 {
	numbers := make([]uint64, len(ids))
	for i, id := range ids {
		numbers[i] = uint64(id)
	}
	return numbers
}

// Sleep reports whether d passed before ctx ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
