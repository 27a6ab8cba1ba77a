package nemesis

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/machine/relay"
	"github.com/raftbench/raftbench/bench/internal/trial/fault"
	"github.com/raftbench/raftbench/bench/internal/trial/system"
	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/results"
)

// ChangeMembers implements [fault.Nemesis].
func (n *Nemesis) ChangeMembers(ctx context.Context, a *fault.Action, plan func() (replaces, remove []backends.NodeID)) (*results.Change, error) {
	select {
	case n.changing <- struct{}{}:
		defer func() { <-n.changing }()
	case <-n.load.Done():
		a.Record.Evidence = "an earlier change had not ended"
		return nil, nil
	}
	if !n.resolve(ctx, a) { // again, as the change before may have altered the members
		return nil, nil
	}
	replaces, remove := plan()
	return n.change(ctx, replaces, remove)
}

// Changes returns the membership changes. It follows Finish or Converge.
func (n *Nemesis) Changes() []results.Change { return n.changes }

// change starts the new nodes and reconfigures. The caller holds n.changing. A change that is given up is no error.
func (n *Nemesis) change(ctx context.Context, replaces, remove []backends.NodeID) (*results.Change, error) {
	r, began := n.System.(system.Reconfigurer), time.Now()
	change := &results.Change{Removed: system.Numbers(remove), AtMillis: units.InMillis(began.Sub(n.Start))}
	var add []backends.NodeID
	for _, old := range replaces {
		id, err := r.Join(ctx, old)
		if err != nil {
			return nil, err
		}
		add = append(add, id)
	}
	if change.Added = system.Numbers(add); len(add) > 0 {
		change.Phases = []results.Phase{{Name: "start", TookMillis: units.InMillis(time.Since(began))}}
	}
	method, phases, err := r.Reconfigure(ctx, add, remove)
	change.Method, change.Phases, change.TookMillis = method, append(change.Phases, phases...), units.InMillis(time.Since(began))
	if err != nil {
		change.Error = err.Error()
	}
	n.changes = append(n.changes, *change)
	for _, id := range slices.Concat(add, remove) {
		if !slices.ContainsFunc(n.System.Members(), func(m backends.Member) bool { return m.ID == id }) {
			n.running.Go(func() { n.retire(ctx, id) })
		}
	}
	return change, nil
}

// retire shuts down a removed node after a while, so that what it can do to the cluster shows: hand over leadership,
// or come back from behind a cut link and call an election.
func (n *Nemesis) retire(ctx context.Context, id backends.NodeID) {
	for n.cutFromLeader(ctx, id) && system.Sleep(n.load, 50*time.Millisecond) {
	}
	system.Sleep(n.load, 4*n.ElectionTimeout)
	if err := n.System.(system.Reconfigurer).Retire(ctx, id); err != nil && ctx.Err() == nil {
		n.Fail(err)
	}
}

func (n *Nemesis) cutFromLeader(ctx context.Context, id backends.NodeID) bool {
	from := leader(ctx, n.System.Leader)
	return slices.ContainsFunc(n.rules(), func(r relay.Rule) bool { return r.From == from && r.To == id && (r.Hold || r.Reset) })
}

// replaceConvicted goes by the detector's proofs alone, never by the schedule. It is here because changes take turns.
func (n *Nemesis) replaceConvicted(ctx context.Context) {
	if !n.ReplaceConvicted || n.System.Supports(system.Audits) != nil || n.System.Supports(system.Changes) != nil {
		return
	}
	for _, c := range n.System.(system.Detector).Convictions() {
		if !c.Replace || slices.Contains(n.replaced, c.Node) {
			continue
		}
		n.replaced = append(n.replaced, c.Node)
		n.changing <- struct{}{}
		if ids := []backends.NodeID{c.Node}; slices.Contains(system.Voters(n.System.Members()), c.Node) {
			if _, err := n.change(ctx, ids, ids); err != nil && ctx.Err() == nil {
				n.Fail(fmt.Errorf("replacing node %d, which %s: %w", c.Node, c.Verdict, err))
			}
		}
		<-n.changing
	}
}

// Converge follows Finish, on a system that supports [system.Comparison]. It waits for the replicas to agree. Where
// there is cause for doubt it has the whole state audited, so that the result does not depend on how near the end
// the damage came.
func (n *Nemesis) Converge(ctx context.Context) system.Convergence {
	const audits = 6 // enough to roll back, fail again, be replaced and be cleared
	replicas, timeout := n.System.(system.Replicas), system.ProgressTimeout(n.ElectionTimeout)
	c := system.Converge(ctx, replicas, timeout)
	if n.System.Supports(system.Audits) != nil || c.Digest == "" && !c.Differ {
		return c
	}
	detector := n.System.(system.Detector)
	byzantine := slices.ContainsFunc(n.Faults, func(f fault.Fault) bool { return f.Do.Definition().Byzantine })
	if !c.Differ && !byzantine && len(detector.Convictions()) == 0 {
		return c
	}
	for i, final := 0, false; i < audits && !final; i++ {
		final = detector.AuditAll(ctx)
		n.replaceConvicted(ctx)
		n.running.Wait()
	}
	return system.Converge(ctx, replicas, timeout)
}
