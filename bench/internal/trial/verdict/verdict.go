// Package verdict judges a trial. Its status, its reason and every warning are a pure function of the trial's settings
// and of what was observed.
package verdict

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/raftbench/raftbench/bench/internal/analysis/check"
	"github.com/raftbench/raftbench/bench/internal/suite"
	"github.com/raftbench/raftbench/bench/internal/trial/fault"
	"github.com/raftbench/raftbench/bench/internal/trial/sampler"
	"github.com/raftbench/raftbench/results"
)

// Observations is all that running a trial showed.
type Observations struct {
	// Result holds the measurements. It has no status yet, and only the warnings that were known before the run.
	Result results.Trial
	// Err is why the trial did not run to its end, if it did not.
	Err         error
	Interrupted bool

	Nonlinear   string   // why the history is not known to be linearizable
	Unconverged string   // why the replicas do not agree
	Voters      []uint64 // as the controller last set them
	Notes       []string // what cleaning up left behind
	LeftOut     []fault.Kind
	Mounted     bool   // the nodes' folders were on the file system that can lose power
	Caveat      string // the system's, on a feature that the trial used

	// UnconvergedGroups says why for each group whose replicas do not agree, counted from 1, if there are several.
	UnconvergedGroups map[int]string

	Machines []sampler.Machine
	// GeneratorCores is how many cores one generator can keep busy.
	GeneratorCores float64
	// DiskHosts are the hosts on which nodes keep a log, and RoundTrip is the longest between them.
	DiskHosts []results.Host
	RoundTrip time.Duration
}

// Judge returns the trial's result.
func Judge(t suite.Trial, o Observations) results.Trial {
	r := o.Result
	r.Faults = judgeEffects(&r, t.Expect)
	r.BFT = withDelays(r.BFT, r.Faults)
	r.Warnings = slices.Concat([]results.Warning{}, r.Warnings, o.Notes)
	if r.Ops != nil {
		r.Generator = new(*r.Generator)
		r.Warnings = append(r.Warnings, warnings(t, o, &r)...)
	}
	switch {
	case o.Interrupted:
		r.Status, r.Reason = results.Interrupted, "the run was interrupted"
		return r
	case o.Err != nil:
		r.Status, r.Reason = results.Failed, o.Err.Error()
		return r
	}
	var v reasons
	v.safety(t, o)
	v.convictions(&r, t.Expect)
	onSchedule := v.schedule(t.Faults, r.Faults)
	if r.Ops != nil && r.Ops.Intended == 0 {
		v.doubt("no operation was due in the window")
	} else if r.Ops != nil && r.Ops.OK == 0 {
		v.fail("none of the %d operations succeeded", r.Ops.Intended)
	} else if dead, _ := silentGroups(&r); len(dead) > 0 {
		v.fail("no operation succeeded%s", inGroups(dead...))
	}
	for _, rule := range t.Thresholds {
		outcome := rule.Judge(&r)
		if r.Thresholds = append(r.Thresholds, outcome); outcome.Held == nil {
			v.doubt("%s was not measured", outcome.Rule)
		} else if !*outcome.Held && onSchedule {
			v.fail("%s did not hold: it was %s", outcome.Rule, outcome.Observed)
		} else if !*outcome.Held { // a node that was restarted late, say, is no fault of the backend's
			v.doubt("%s did not hold: it was %s", outcome.Rule, outcome.Observed)
		}
	}
	switch r.Status, r.Reason = results.OK, strings.Join(append(v.failed, v.undecided...), "; "); {
	case len(v.failed) > 0:
		r.Status = results.Failed
	case len(v.undecided) > 0:
		r.Status = results.Undecided
	}
	return r
}

// silentGroups returns the groups in which no operation succeeded. One that was sent only a few is not shown to be dead:
// they may all have met a fault, and lost availability is no failure.
func silentGroups(r *results.Trial) (dead, seldomAsked []int) {
	const enough = 20
	for _, group := range r.DeadGroups() {
		if r.PerGroup[group-1].Sent >= enough {
			dead = append(dead, group)
		} else {
			seldomAsked = append(seldomAsked, group)
		}
	}
	return dead, seldomAsked
}

// reasons gathers why a trial is not ok.
type reasons struct{ failed, undecided []string }

func (v *reasons) fail(format string, args ...any) {
	v.failed = append(v.failed, fmt.Sprintf(format, args...))
}

func (v *reasons) doubt(format string, args ...any) {
	v.undecided = append(v.undecided, fmt.Sprintf(format, args...))
}

func (v *reasons) safety(t suite.Trial, o Observations) {
	r := o.Result
	if t.Expect.Linearizable != "any" {
		switch r.Linearizable {
		case check.No:
			v.fail("not linearizable: %s", o.Nonlinear)
		case check.Unknown:
			v.doubt("linearizability was not decided: %s", o.Nonlinear)
		}
		if r.LostWrites != nil && *r.LostWrites > 0 {
			v.fail("%d acknowledged writes were lost", *r.LostWrites)
		}
	}
	if r.Converged != nil && !*r.Converged && t.Expect.Converged != "any" {
		v.fail("the replicas did not converge: %s", o.Unconverged)
	} else if group := firstUnexcused(o.UnconvergedGroups, r.Faults); group != 0 {
		v.fail("the replicas of group %d, which no fault touched, did not converge: %s", group, o.UnconvergedGroups[group])
	}
	if r.Members != nil && len(r.Members.End) > 0 && !slices.Equal(r.Members.End, o.Voters) {
		v.fail("the voters ended as %v, not %v", r.Members.End, o.Voters)
	}
}
