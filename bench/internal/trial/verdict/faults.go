package verdict

import (
	"fmt"
	"maps"
	"slices"

	"github.com/raftbench/raftbench/bench/internal/trial/fault"
	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/results"
)

// lateLimit is how far a fault may be behind its schedule, in milliseconds. A busy machine stays within it.
const lateLimit = 500

// judgeEffects returns the faults. Where the trial is about sending a snapshot, forcing one is not yet an effect.
func judgeEffects(r *results.Trial, expect fault.Expect) []results.Fault {
	faults := slices.Clone(r.Faults)
	for i, f := range faults {
		if expect.Installs && f.Do == string(fault.Snapshot) && r.Snapshots != nil && r.Snapshots.Installed == 0 {
			faults[i].TookEffect, faults[i].Evidence = false, f.Evidence+", but no node had to be sent one"
		}
	}
	return faults
}

// schedule doubts a trial whose faults did not happen as they were scheduled, since it has not shown what it was to
// show. Of a stream of background faults, it is enough that one had an effect.
func (v *reasons) schedule(planned []fault.Fault, faults []results.Fault) (kept bool) {
	if i := slices.IndexFunc(faults, func(f results.Fault) bool { return f.LateMillis > lateLimit }); i >= 0 {
		v.doubt("the fault %s was %s behind its schedule: raftbench was suspended, or its machine overloaded",
			faults[i].Do, units.Millis(faults[i].LateMillis))
		return false
	}
	kept = true
	// A stream is the repetitions of one kind of fault, or else all that chaos drew.
	stream := func(f results.Fault) string {
		if slices.ContainsFunc(planned, func(p fault.Fault) bool { return p.Every > 0 && string(p.Do) == f.Do }) {
			return f.Do
		}
		return string(fault.Chaos)
	}
	answered := map[string]bool{}
	for _, f := range faults {
		answered[stream(f)] = answered[stream(f)] || f.Background && f.TookEffect
	}
	for _, f := range faults {
		if !f.TookEffect && (!f.Background || !answered[stream(f)]) {
			v.doubt("the fault %s at %.1f s had no effect: %s", f.Do, f.AtMillis/1000, f.Evidence)
			kept, answered[stream(f)] = false, answered[stream(f)] || f.Background // the first speaks for the rest
		}
	}
	return kept
}

// convicts reports whether a fault should end in a conviction.
func convicts(f results.Fault) bool { return f.TookEffect && fault.Kind(f.Do).Definition().Convicts }

// reaches reports whether a fault acted on a group, counted from 1.
func reaches(f results.Fault, group int) bool { return f.Group == 0 || f.Group == group }

// firstUnexcused returns a group that did not converge although every fault was aimed at another, or else 0. A trial
// that allows a damaged group to differ does not allow that of the others.
func firstUnexcused(unconverged map[int]string, faults []results.Fault) int {
	for _, group := range slices.Sorted(maps.Keys(unconverged)) {
		if len(faults) > 0 && !slices.ContainsFunc(faults, func(f results.Fault) bool { return reaches(f, group) }) {
			return group
		}
	}
	return 0
}

// inGroups names the groups of a conviction or a fault, if the trial has several.
func inGroups(groups ...int) string {
	switch {
	case len(groups) == 0 || groups[0] == 0:
		return ""
	case len(groups) == 1:
		return fmt.Sprintf(" in group %d", groups[0])
	}
	return fmt.Sprintf(" in group %d and %d more", groups[0], len(groups)-1)
}

// withDelays times each conviction from the fault that led to it.
func withDelays(found *results.BFT, faults []results.Fault) *results.BFT {
	if found == nil {
		return nil
	}
	b := *found
	b.Convicted = slices.Clone(b.Convicted)
	for i, c := range b.Convicted {
		for _, f := range faults {
			if convicts(f) && slices.Contains(f.Targets, c.Node) && f.AtMillis <= c.AtMillis && (c.Groups == nil || reaches(f, c.Groups[0])) {
				b.Convicted[i].DelayMillis = new(c.AtMillis - f.AtMillis)
			}
		}
	}
	return &b
}

// convictions holds the detector's findings against what the trial expects.
func (v *reasons) convictions(r *results.Trial, expect fault.Expect) {
	if r.BFT == nil {
		return
	}
	if r.BFT.Unrecoverable && expect.Converged != "any" {
		v.fail("a damaged replica could not be recovered")
	}
	if expect.Convicted == "any" {
		return
	}
	var expected []target
	for _, f := range r.Faults {
		for _, id := range f.Targets {
			if t := (target{id, f.Group}); expect.Convicted == "targets" && convicts(f) && !slices.Contains(expected, t) {
				expected = append(expected, t)
			}
		}
	}
	for _, c := range r.BFT.Convicted {
		if slices.Contains(expected, target{node: c.Node}) {
			continue
		}
		sound := slices.DeleteFunc(slices.Clone(c.Groups), func(group int) bool { return slices.Contains(expected, target{c.Node, group}) })
		if len(c.Groups) == 0 || len(sound) > 0 {
			v.fail("node %d was convicted%s: it %s (see expect.convicted)", c.Node, inGroups(sound...), c.Verdict)
		}
	}
	for _, t := range expected {
		if !slices.ContainsFunc(r.BFT.Convicted, t.isConvictedBy) {
			v.fail("node %d was made faulty%s, and was not convicted", t.node, inGroups(t.group))
		}
	}
}

// target is a node that a fault made faulty in one group, counted from 1, or with 0 in all.
type target struct {
	node  uint64
	group int
}

func (t target) isConvictedBy(c results.Conviction) bool {
	return c.Node == t.node && (t.group == 0 || slices.Contains(c.Groups, t.group))
}
