package fault

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/raftbench/raftbench/bench/internal/machine/relay"
	"github.com/raftbench/raftbench/bench/internal/trial/system"
	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/results"
)

// Effect is what one fault does while it is in force.
type Effect struct {
	Nodes     []NodeID
	Condition system.Condition // of those nodes
	Rules     []relay.Rule
}

// Nemesis plays the faults. What is in force on a node or link is the sum of their effects, so that they may overlap
// and heal in any order.
type Nemesis interface {
	// Impose replaces the effect of one action. The zero effect heals it.
	Impose(ctx context.Context, a *Action, e Effect) error
	// ChangeMembers waits for its turn, resolves the action's targets anew, and makes the change that plan returns:
	// a new node in the place of each of replaces (0 for none), less those to remove. It returns nil if it did not start.
	ChangeMembers(ctx context.Context, a *Action, plan func() (replaces, remove []NodeID)) (*results.Change, error)
}

// Action is one firing of a fault.
type Action struct {
	Fault
	Selection
	ID      int // counts the firings of the trial
	Seed    uint64
	System  system.System // implements the interfaces of the fault's Needs
	Nemesis Nemesis
	Start   time.Time       // of the window
	Load    context.Context // ends when the load has, and whatever is still in force then heals
	Record  results.Fault
	// Leads counts the groups that each node led when the targets were chosen. It is nil unless the fault acts on several.
	Leads map[NodeID]int
	// Warning says what the fault may have left broken outside the trial. It is shown even after Ctrl-C.
	Warning string

	began  time.Time
	active atomic.Bool
}

// Active reports whether the fault has begun, and not yet ended. Any goroutine may ask.
func (a *Action) Active() bool { return a.active.Load() }

// Run plays the fault.
func (a *Action) Run(ctx context.Context) error {
	defer a.active.Store(false)
	err := a.Do.Definition().Play(ctx, a)
	a.Record.Evidence += a.describeGroups()
	return err
}

// describeGroups ends the evidence with how much of a trial of many groups the fault met.
func (a *Action) describeGroups() string {
	if a.Group > 0 {
		return fmt.Sprintf("; in group %d", a.Group)
	}
	if a.Do == Transfer { // its target is the node that gains groups, and it names the one that loses them
		return ""
	}
	var led, all int
	for id, groups := range a.Leads {
		if all += groups; slices.Contains(a.Targets, id) {
			led += groups
		}
	}
	if all == 0 || len(a.Targets) == 0 || !a.Record.TookEffect {
		return ""
	}
	return fmt.Sprintf("; nodes %v had led %d of %d groups", a.Targets, led, all)
}

// group returns the Raft group that the fault names, if it names one.
func (a *Action) group() (system.Group, bool) {
	if a.Group == 0 {
		return nil, false
	}
	return a.System.(system.Grouped).Group(a.Group - 1), true
}

// Leader returns the leader that the fault's roles go by: its group's, or else the system's.
func (a *Action) Leader(ctx context.Context) (NodeID, error) {
	if g, ok := a.group(); ok {
		return g.Leader(ctx)
	}
	return a.System.Leader(ctx)
}

// begin records that the fault is in force from now on, and how far behind its schedule that is.
func (a *Action) begin() {
	a.beginUnscheduled()
	a.due(a.Start.Add(a.At))
}

// beginUnscheduled is begin for a fault that waits for something other than its time.
func (a *Action) beginUnscheduled() {
	a.began = time.Now()
	a.Record.AtMillis = units.InMillis(a.began.Sub(a.Start))
	a.active.Store(true)
}

// due records how late a step of the fault is.
func (a *Action) due(at time.Time) {
	a.Record.LateMillis = max(a.Record.LateMillis, units.InMillis(time.Since(at)))
}

// sleepUntil waits until d after the fault began. It returns false if the load ends first.
func (a *Action) sleepUntil(d time.Duration) bool {
	system.Sleep(a.Load, time.Until(a.began.Add(d)))
	a.due(a.began.Add(d))
	return a.Load.Err() == nil
}

// last waits until the fault is due to heal. If the load ends first, it is on record as never healed.
func (a *Action) last() {
	if a.For == 0 {
		<-a.Load.Done()
	} else if a.sleepUntil(a.For) {
		a.end()
	}
}

// end records that the fault is over.
func (a *Action) end() {
	a.Record.HealedMillis = new(units.InMillis(time.Since(a.Start)))
	a.active.Store(false)
}

// saw records the evidence.
func (a *Action) saw(tookEffect bool, evidence string) {
	a.Record.TookEffect, a.Record.Evidence = tookEffect, evidence
}

// hold keeps an effect in force from now until the fault is due to heal.
func (a *Action) hold(ctx context.Context, e Effect) error {
	a.begin()
	if err := a.Nemesis.Impose(ctx, a, e); err != nil {
		return err
	}
	a.last()
	return a.heal(ctx, e.Nodes)
}

// heal lifts the fault's effect, and waits for the nodes to come back.
func (a *Action) heal(ctx context.Context, nodes []NodeID) error {
	if err := a.Nemesis.Impose(ctx, a, Effect{}); err != nil {
		return err
	}
	return a.await(ctx, nodes)
}

func (a *Action) await(ctx context.Context, nodes []NodeID) error {
	return Each(nodes, func(id NodeID) error { return a.System.(system.Nodes).Await(ctx, id) })
}

func (a *Action) state(id NodeID) system.NodeState { return a.System.(system.Nodes).State(id) }

// watch returns a function that tells by how much a counter has grown on the targets since now, and on which.
func (a *Action) watch(counter string) func() (int64, []NodeID) {
	targets, before := a.Targets, map[NodeID]int64{}
	for _, id := range targets {
		before[id] = a.state(id).Counts[counter]
	}
	return func() (sum int64, nodes []NodeID) {
		for _, id := range targets {
			if grown := a.state(id).Counts[counter] - before[id]; grown > 0 {
				sum, nodes = sum+grown, append(nodes, id)
			}
		}
		return sum, nodes
	}
}

// holdAndCount holds a condition on the targets. Its evidence is a counter, and what says what that counts.
func (a *Action) holdAndCount(ctx context.Context, c system.Condition, counter, what string) error {
	grown := a.watch(counter)
	err := a.hold(ctx, Effect{Nodes: a.Targets, Condition: c})
	count, _ := grown()
	a.saw(count > 0, fmt.Sprintf("%d %s", count, what))
	return err
}

// bug describes the fault to a node that carries it out itself.
func (a *Action) bug() system.Bug {
	return system.Bug{ID: a.ID, Name: string(a.Do), Mode: a.Mode, Delay: a.Delay, Seed: a.Seed + uint64(a.ID), Group: a.Group}
}

// plantBug returns the Play of a fault that a node carries out itself, and counts.
func plantBug(what string) func(context.Context, *Action) error {
	return func(ctx context.Context, a *Action) error {
		return a.holdAndCount(ctx, system.Condition{Bugs: []system.Bug{a.bug()}}, string(a.Do), what)
	}
}

// Each acts on all nodes at once.
func Each(nodes []NodeID, act func(NodeID) error) error {
	errs := make([]error, len(nodes))
	var acts sync.WaitGroup
	for i, id := range nodes {
		acts.Go(func() { errs[i] = act(id) })
	}
	acts.Wait()
	return errors.Join(errs...)
}
