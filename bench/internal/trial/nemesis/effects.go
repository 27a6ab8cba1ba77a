package nemesis

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/machine/relay"
	"github.com/raftbench/raftbench/bench/internal/trial/fault"
	"github.com/raftbench/raftbench/bench/internal/trial/system"
)

// Impose implements [fault.Nemesis]. Nothing is ever undone: each node and link that the change touches is given the
// sum of the effects that are in force now.
func (n *Nemesis) Impose(ctx context.Context, a *fault.Action, e fault.Effect) error {
	n.mu.Lock()
	old := n.effects[a]
	if n.effects[a] = e; e.Nodes == nil && e.Rules == nil {
		delete(n.effects, a)
	}
	n.mu.Unlock()
	touched := slices.Compact(slices.Sorted(slices.Values(slices.Concat(old.Nodes, e.Nodes))))
	err := fault.Each(touched, func(id backends.NodeID) error { return n.setCondition(ctx, id) })
	if old.Rules == nil && e.Rules == nil {
		return err
	}
	n.shaping.Lock()
	defer n.shaping.Unlock()
	return errors.Join(err, n.System.(system.Links).Shape(ctx, n.rules()))
}

func (n *Nemesis) setCondition(ctx context.Context, id backends.NodeID) error {
	n.mu.Lock()
	if n.setting[id] == nil {
		n.setting[id] = new(sync.Mutex)
	}
	setting := n.setting[id]
	n.mu.Unlock()
	setting.Lock()
	defer setting.Unlock()
	var sum system.Condition
	for _, e := range n.inForce() {
		if slices.Contains(e.Nodes, id) {
			sum = sum.And(e.Condition)
		}
	}
	return n.System.(system.Nodes).SetCondition(ctx, id, sum)
}

func (n *Nemesis) rules() (rules []relay.Rule) {
	for _, e := range n.inForce() {
		rules = append(rules, e.Rules...)
	}
	return rules
}

// inForce returns the effects in the order in which their faults fired.
func (n *Nemesis) inForce() (effects []fault.Effect) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, a := range slices.SortedFunc(maps.Keys(n.effects), func(a, b *fault.Action) int { return a.ID - b.ID }) {
		effects = append(effects, n.effects[a])
	}
	return effects
}
