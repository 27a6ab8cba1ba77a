// Package systemtest helps to test the controller: a system that exists only in memory, and a test binary that can
// stand in for raftbench's children.
package systemtest

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/machine/crashfs"
	"github.com/raftbench/raftbench/bench/internal/machine/relay"
	"github.com/raftbench/raftbench/bench/internal/trial/system"
	"github.com/raftbench/raftbench/results"
)

// ChangeTime is how long a Fake takes to change its members.
const ChangeTime = 300 * time.Millisecond

// Fake is a system with every feature but those that it Lacks. Whatever is imposed on it acts once, at once.
type Fake struct {
	Lacks     []system.Feature
	Convicted []system.Conviction
	Loss      crashfs.Loss // of each node, at each power loss
	Refuse    error        // of transfers, snapshots and membership changes

	mu      sync.Mutex
	nodes   []*fakeNode
	voters  []backends.NodeID
	leader  backends.NodeID
	rules   []relay.Rule
	traffic []relay.Counters
}

type fakeNode struct {
	condition system.Condition
	removed   bool
	counts    system.Counts
}

// NewFake returns a running system that node 1 leads.
func NewFake(size int) *Fake {
	f := &Fake{leader: 1}
	for range size {
		id, _ := f.Join(context.Background(), 0)
		f.voters = append(f.voters, id)
	}
	return f
}

func (f *Fake) lock() func() {
	f.mu.Lock()
	return f.mu.Unlock
}

// Condition returns what is in force on a node.
func (f *Fake) Condition(id backends.NodeID) system.Condition {
	defer f.lock()()
	return f.nodes[id-1].condition
}

// Rules returns what is in force on the links.
func (f *Fake) Rules() []relay.Rule {
	defer f.lock()()
	return f.rules
}

// Healed reports whether nothing is in force.
func (f *Fake) Healed() bool {
	defer f.lock()()
	return len(f.rules) == 0 && !slices.ContainsFunc(f.nodes, func(n *fakeNode) bool {
		c := n.condition
		return c.Down || c.Paused || c.SyncFails || c.SyncDelay > 0 || len(c.Bugs) > 0
	})
}

func (f *Fake) Describe() system.Description                    { return system.Description{Nodes: len(f.Members())} }
func (f *Fake) Start(context.Context, system.Environment) error { return nil }
func (f *Fake) Clients() system.Clients                         { return system.Clients{} }
func (f *Fake) Events() []system.Event                          { return nil }
func (f *Fake) Stop()                                           {}
func (f *Fake) Await(context.Context, backends.NodeID) error    { return nil }
func (f *Fake) Snapshot(context.Context, backends.NodeID) error { return f.Refuse }
func (f *Fake) Convictions() []system.Conviction                { return f.Convicted }
func (f *Fake) AuditAll(context.Context) bool                   { return true }
func (f *Fake) Findings(time.Time) *results.BFT                 { return &results.BFT{} }

func (f *Fake) Defragment(context.Context, backends.NodeID) error { return f.Refuse }

func (f *Fake) Upgrade(_ context.Context, _ backends.NodeID, program string) (string, error) {
	return program, f.Refuse
}

func (f *Fake) Supports(feature system.Feature) error {
	if slices.Contains(f.Lacks, feature) {
		return errors.New("it lacks " + string(feature))
	}
	return nil
}

// Leader elects the first voter that is up, if the leader is not.
func (f *Fake) Leader(context.Context) (backends.NodeID, error) {
	defer f.lock()()
	for _, id := range append([]backends.NodeID{f.leader}, f.voters...) {
		if c := f.nodes[id-1].condition; !c.Down && !c.Paused && slices.Contains(f.voters, id) {
			f.leader = id
			return id, nil
		}
	}
	return f.leader, system.ErrNoLeader
}

func (f *Fake) Members() (members []backends.Member) {
	defer f.lock()()
	for _, id := range f.voters {
		members = append(members, backends.Member{ID: id})
	}
	return members
}

func (f *Fake) SetCondition(_ context.Context, id backends.NodeID, c system.Condition) error {
	defer f.lock()()
	n := f.nodes[id-1]
	up := !c.Down && !n.removed
	acts := map[string]bool{system.Kills: c.Down && !n.condition.Down && !n.removed, system.Stops: up && c.Paused,
		system.SlowSyncs: up && c.SyncDelay > 0, system.Exits: up && c.SyncFails}
	for _, b := range c.Bugs {
		acts[b.Name] = up
	}
	for name, acted := range acts {
		if acted {
			n.counts[name]++
		}
	}
	n.condition = c
	return nil
}

func (f *Fake) State(id backends.NodeID) system.NodeState {
	defer f.lock()()
	n := f.nodes[id-1]
	losses := map[int]crashfs.Loss{}
	for _, cut := range n.condition.PowerCuts {
		losses[cut.ID] = f.Loss
	}
	return system.NodeState{Running: !n.condition.Down && !n.removed, Removed: n.removed, Counts: maps.Clone(n.counts), Losses: losses}
}

func (f *Fake) Shape(_ context.Context, rules []relay.Rule) error {
	defer f.lock()()
	one := map[bool]int64{true: 1}
	for _, r := range rules {
		f.traffic = append(f.traffic, relay.Counters{From: r.From, To: r.To,
			Held: one[r.Hold], Resets: one[r.Reset], Delayed: one[r.Delay > 0], Throttled: one[r.Bandwidth > 0]})
	}
	f.rules = rules
	return nil
}

func (f *Fake) Traffic(context.Context) ([]relay.Counters, error) {
	defer f.lock()()
	return slices.Clip(f.traffic), nil
}

func (f *Fake) Transfer(_ context.Context, _, to backends.NodeID) error {
	defer f.lock()()
	if f.Refuse == nil {
		f.leader = to
	}
	return f.Refuse
}

func (f *Fake) NextID() backends.NodeID {
	defer f.lock()()
	return backends.NodeID(len(f.nodes) + 1)
}

func (f *Fake) Join(context.Context, backends.NodeID) (backends.NodeID, error) {
	defer f.lock()()
	f.nodes = append(f.nodes, &fakeNode{counts: system.Counts{}})
	return backends.NodeID(len(f.nodes)), nil
}

func (f *Fake) Reconfigure(_ context.Context, add, remove []backends.NodeID) (string, []results.Phase, error) {
	time.Sleep(ChangeTime)
	defer f.lock()()
	if leader := f.nodes[f.leader-1]; leader.condition.Fatal() {
		leader.counts[system.Exits]++
	}
	if f.Refuse == nil {
		f.voters = slices.DeleteFunc(append(f.voters, add...), func(id backends.NodeID) bool { return slices.Contains(remove, id) })
	}
	return "joint", nil, f.Refuse
}

func (f *Fake) Retire(_ context.Context, id backends.NodeID) error {
	defer f.lock()()
	f.nodes[id-1].removed = true
	return nil
}

func (f *Fake) Compare(context.Context) system.Convergence {
	return system.Convergence{Voters: system.Voters(f.Members()), Digest: "same", Final: true}
}
