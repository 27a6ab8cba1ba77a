package verdict

import (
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

// withDelays times each conviction from the fault that led to it.
func withDelays(found *results.BFT, faults []results.Fault) *results.BFT {
	if found == nil {
		return nil
	}
	b := *found
	b.Convicted = slices.Clone(b.Convicted)
	for i, c := range b.Convicted {
		for _, f := range faults {
			if convicts(f) && slices.Contains(f.Targets, c.Node) && f.AtMillis <= c.AtMillis {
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
	var targets []uint64
	for _, f := range r.Faults {
		if expect.Convicted == "targets" && convicts(f) {
			targets = append(targets, f.Targets...)
		}
	}
	for _, c := range r.BFT.Convicted {
		if !slices.Contains(targets, c.Node) {
			v.fail("node %d was convicted: it %s (see expect.convicted)", c.Node, c.Verdict)
		}
	}
	for _, id := range slices.Compact(slices.Sorted(slices.Values(targets))) {
		if !slices.ContainsFunc(r.BFT.Convicted, func(c results.Conviction) bool { return c.Node == id }) {
			v.fail("node %d was made faulty, and was not convicted", id)
		}
	}
}
