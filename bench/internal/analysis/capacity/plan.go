package capacity

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/raftbench/raftbench/bench/internal/suite"
	"github.com/raftbench/raftbench/bench/internal/trial/system"
	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/results"
)

// The verdicts of a plan.
const (
	Yes       = "yes"
	No        = "no"
	Undecided = "undecided"
)

// required is the rate that must be safe: the need, at the top of the suite's ramp or steps.
func (s *study) required() float64 { return s.Need * s.Clusters[0].Trend.Highest() }

// tightest returns the finished search with the least safe rate, or nil.
func tightest(searches []*search) (least *search) {
	for _, sr := range searches {
		if sr.SafeRate != nil && (least == nil || cmp.Or(cmp.Compare(*sr.SafeRate, *least.SafeRate), cmp.Compare(*sr.Rate, *least.Rate)) < 0) {
			least = sr
		}
	}
	return least
}

// verdict says yes only if the need is safe under every condition that applies to the backend.
func (s *study) verdict(cand *candidate) *results.Plan {
	plan, need := &results.Plan{Backend: cand.base.Backend, Label: cand.base.Label, Nodes: cand.nodes, Verdict: No}, s.required()
	short := func(sr *search) bool { return sr.SafeRate != nil && *sr.SafeRate < need && !atLeast(sr.Capacity) }
	// A backend with no replicas is judged as it is; for one that has them, an untested condition is an open question.
	open := func(sr *search) bool {
		return sr.SafeRate == nil && (cand.nodes != 1 || cand.can(system.Restarts) || sr.condition == Healthy)
	}
	failed := slices.IndexFunc(cand.searches, func(sr *search) bool { return sr.Status == results.Failed })
	shaken := slices.IndexFunc(cand.searches, func(sr *search) bool { return sr.failedWhereSafe() != nil })
	least := tightest(cand.searches)
	switch {
	case failed >= 0:
		plan.Reason = "a trial failed: " + cand.searches[failed].Reason
	case slices.ContainsFunc(cand.searches, short):
		// A rate that is only a lower bound may be less still, but it is no reason to say no.
		least = tightest(slices.DeleteFunc(slices.Clone(cand.searches), func(sr *search) bool { return !short(sr) }))
		if plan.Reason = least.safeText() + "; " + least.Reason; *least.Rate >= need {
			plan.Reason = least.safeText() + ", and the need is too near the edge to hold reliably"
		}
	case least == nil || slices.ContainsFunc(cand.searches, open):
		sr := cand.searches[max(slices.IndexFunc(cand.searches, open), 0)]
		plan.Verdict, plan.Reason = Undecided, fmt.Sprintf("its capacity when %s is not known; %s", sr.condition, sr.Reason)
	case *least.SafeRate < need:
		plan.Verdict, plan.Reason = Undecided, fmt.Sprintf("%s or more, but %s", least.safeText(), least.Reason)
	case shaken >= 0:
		plan.Verdict, plan.Reason = Undecided, "the need is below its safe rate, but well within its capacity "+failureText(cand.searches[shaken].failedWhereSafe())
	default:
		plan.Verdict, plan.Reason = Yes, fmt.Sprintf("%s, which leaves %s headroom", least.safeText(), units.Percent(*least.SafeRate/need-1))
	}
	return plan
}

// planSoFar holds back a yes until the plan's own trials have run, since each of them can overturn it.
func (s *study) planSoFar(cand *candidate) results.Plan {
	plan := *cmp.Or(cand.plan, s.verdict(cand))
	if plan.Verdict == Yes && !cand.planned {
		plan.Verdict, plan.Reason = Undecided, "the need is below its safe rate, but the trials of the plan did not finish"
	}
	if plan.Verdict != Yes {
		plan.Machine = nil
	}
	return plan
}

func (sr *search) safeText() string {
	return fmt.Sprintf("its safe rate when %s is %s", sr.condition, units.Rate(*sr.SafeRate))
}

// plan runs the further trials that a plan needs, and works out its numbers.
func (s *study) plan(ctx context.Context, cand *candidate) error {
	cand.plan = s.verdict(cand)
	least := tightest(cand.searches)
	if least == nil {
		return nil
	}
	size := sizing{candidate: cand, study: s}
	size.headroom(least)
	size.stateAssumptions()
	safest := 0.0
	for _, sr := range cand.searches {
		if sr.SafeRate != nil {
			safest = max(safest, *sr.SafeRate)
		}
	}
	rate := min(safest, s.required()) // the need, or as much of it as the cluster can be measured at
	if rate == 0 {
		return nil
	}
	atNeed, err := s.runAtNeed(ctx, &size, rate, safest)
	if err != nil {
		return err
	}
	if err := size.resources(atNeed, rate); err != nil {
		return err
	}
	size.rebuilding()
	var failovers []*results.Trial
	for i := 0; i < s.Repeats && cand.survives(); i++ {
		t, err := s.runForPlan(ctx, cand, cand.failover(rate), "failover")
		if err != nil {
			return err
		}
		if !OffSchedule(t) {
			failovers = append(failovers, t)
		}
	}
	size.failover(failovers, rate)
	alone, err := s.scale(ctx, cand)
	if err != nil {
		return err
	}
	size.scaling()
	size.electionTimeout(alone, atNeed.trials)
	cand.planned = true
	return s.runner.Save(s.result())
}

// runAtNeed measures a cluster that no probe has overloaded, since its memory is to be that of steady running.
func (s *study) runAtNeed(ctx context.Context, size *sizing, rate, safest float64) (e evidence, err error) {
	b, limits := &bench{candidate: size.candidate, condition: Healthy}, s.long(&size.cluster)
	if e, err = s.observe(ctx, b, rate, limits, "need"); err != nil {
		return e, err
	}
	size.memoryRuns, size.sawSnapshots = e.trials, e.Cycles >= 1
	// The log is at its longest only after its first cut. A higher rate gets there sooner, and holds no less.
	if full := b.cycle(safest) * 3 / 2; b.seesNodes() && b.cycle(rate) > 0 && (e.Composed != nil || e.Cycles < 1.5) {
		length := min(max(full, b.base.Duration), 3*limits.most).Round(time.Millisecond)
		t, err := s.runOn(ctx, setUp{b, false}, b.offer(safest, length), "full-log")
		if err != nil {
			return e, err
		}
		size.sawSnapshots = size.sawSnapshots || length >= b.cycle(safest)
		if size.memoryRuns = append(size.memoryRuns, t); length < full.Round(time.Millisecond) {
			size.assume("The log reached only about %s of its full length, so a node may need more memory.", units.Percent(float64(length)/float64(full)))
		}
	}
	err = s.release(ctx)
	failed := slices.IndexFunc(size.memoryRuns, func(t *results.Trial) bool { return t.Status == results.Failed })
	late := slices.IndexFunc(e.trials, OffSchedule)
	switch plan := size.plan; {
	case b.broken != nil:
		plan.Verdict, plan.Reason = No, failureText(b.broken)
	case failed >= 0:
		plan.Verdict, plan.Reason = No, failureText(size.memoryRuns[failed])
	case plan.Verdict == Yes && e.Met && late >= 0:
		plan.Verdict, plan.Reason = Undecided, fmt.Sprintf("the need is below its safe rate, but a run at the need does not count: %s (%s)",
			firstLine(e.trials[late].Reason), e.trials[late].Dir)
	case plan.Verdict == Yes && !e.Met:
		plan.Verdict, plan.Reason = Undecided, fmt.Sprintf("the need is below its safe rate, but in a run at the need %s (%s)", e.Reason, e.Dir)
	}
	return e, err
}

func failureText(t *results.Trial) string {
	return fmt.Sprintf("a trial failed: %s (%s)", firstLine(t.Reason), t.Dir)
}

// runForPlan lets a trial that fails overturn the verdict, as a probe's would have.
func (s *study) runForPlan(ctx context.Context, cand *candidate, trial suite.Trial, purpose string) (*results.Trial, error) {
	t, err := s.runTrial(ctx, trial, purpose)
	if err == nil && t.Status == results.Failed {
		cand.plan.Verdict, cand.plan.Reason = No, failureText(t)
	}
	return t, err
}

func (c *cluster) scalingTime() time.Duration { return c.base.Duration / 2 }

// scale fits throughput to the number of clients, and returns the trial with one client.
func (s *study) scale(ctx context.Context, cand *candidate) (alone *results.Trial, err error) {
	var trials []*results.Trial
	for _, clients := range clientCounts(cand.base.Clients) {
		t, err := s.runForPlan(ctx, cand, cand.closed(clients, cand.scalingTime()), fmt.Sprintf("clients-%d", clients))
		if err != nil {
			return nil, err
		}
		trials, alone = append(trials, t), cmp.Or(alone, t)
	}
	peak := cand.searches[slices.IndexFunc(cand.searches, func(sr *search) bool { return len(sr.loops) > 0 })].loops[0]
	var points []results.ScalingPoint
	for _, t := range append(trials, peak) {
		if t.Status == results.OK && throughput(t) > 0 {
			points = append(points, results.ScalingPoint{Clients: t.Clients, Throughput: *t.Throughput})
		}
	}
	cand.plan.Scaling = fitScaling(points)
	return cmp.Or(alone, peak), nil
}
