package capacity

import (
	"cmp"
	"context"
	"fmt"
	"slices"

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

// tightest returns the finished search with the least capacity, or nil.
func (cand *candidate) tightest() (least *search) {
	for _, sr := range cand.searches {
		if sr.Rate != nil && (least == nil || *sr.Rate < *least.Rate) {
			least = sr
		}
	}
	return least
}

// verdict says yes only if the need is met under every condition that applies to the backend.
func (s *study) verdict(cand *candidate) *results.Plan {
	plan := &results.Plan{Backend: cand.base.Backend, Label: cand.base.Label, Nodes: cand.nodes, Verdict: No}
	short := func(sr *search) bool { return sr.Rate != nil && *sr.Rate < s.Need && !atLeast(sr.Capacity) }
	// A backend with no replicas is judged as it is; for one that has them, an untested condition is an open question.
	open := func(sr *search) bool {
		return sr.Rate == nil && (cand.nodes != 1 || cand.can(system.Restarts) || sr.condition == Healthy)
	}
	failed := slices.IndexFunc(cand.searches, func(sr *search) bool { return sr.Status == results.Failed })
	least := cand.tightest()
	switch {
	case failed >= 0:
		plan.Reason = "a trial failed: " + cand.searches[failed].Reason
	case slices.ContainsFunc(cand.searches, short):
		plan.Reason = fmt.Sprintf("it carries %s when %s; %s", units.Rate(*least.Rate), least.condition, least.Reason)
	case least == nil || slices.ContainsFunc(cand.searches, open):
		sr := cand.searches[max(slices.IndexFunc(cand.searches, open), 0)]
		plan.Verdict, plan.Reason = Undecided, fmt.Sprintf("its capacity when %s is not known; %s", sr.condition, sr.Reason)
	case *least.Rate < s.Need:
		plan.Verdict, plan.Reason = Undecided, fmt.Sprintf("it carries at least %s, but %s", units.Rate(*least.Rate), least.Reason)
	default:
		plan.Verdict = Yes
		plan.Reason = fmt.Sprintf("it carries %s when %s, which leaves %s headroom", units.Rate(*least.Rate), least.condition, units.Percent(*least.Rate/s.Need-1))
		if tested := slices.DeleteFunc(slices.Clone(cand.searches), func(sr *search) bool { return sr.condition == Healthy || sr.Rate == nil }); len(tested) == 0 {
			plan.Reason += ", but it was not tested with a node down"
		}
	}
	return plan
}

// plan runs the further trials that a plan needs, and works out its numbers.
func (s *study) plan(ctx context.Context, cand *candidate) error {
	cand.plan = s.verdict(cand)
	least := cand.tightest()
	if least == nil {
		return nil
	}
	size := sizing{candidate: cand, study: s}
	size.headroom(least)
	rate := 0.0 // the need, or as much of it as the cluster can be measured at
	for _, sr := range cand.searches {
		if sr.Rate != nil {
			rate = max(rate, min(*sr.Rate, s.Need))
		}
	}
	if rate == 0 {
		return nil
	}
	length, _ := cand.window(rate) // with no forced snapshot, which would count towards the disk's steady load
	atRate, err := s.runForPlan(ctx, cand, cand.trial(rate, length), fmt.Sprintf("need-%.0f", rate))
	if err != nil {
		return err
	}
	size.resources(atRate, rate)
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
	size.electionTimeout(alone, append(cand.searches[0].confirmed(), atRate))
	return s.runner.Save(s.result())
}

// runForPlan lets a trial that fails overturn the verdict, as a probe's would have.
func (s *study) runForPlan(ctx context.Context, cand *candidate, trial suite.Trial, purpose string) (*results.Trial, error) {
	t, err := s.runTrial(ctx, trial, purpose)
	if err == nil && t.Status == results.Failed {
		cand.plan.Verdict, cand.plan.Reason = No, fmt.Sprintf("a trial failed: %s (%s)", firstLine(t.Reason), t.Dir)
	}
	return t, err
}

// scale fits throughput to the number of clients, and returns the trial with one client.
func (s *study) scale(ctx context.Context, cand *candidate) (alone *results.Trial, err error) {
	var trials []*results.Trial
	for _, clients := range clientCounts(cand.base.Clients) {
		t, err := s.runForPlan(ctx, cand, cand.closed(clients), fmt.Sprintf("clients-%d", clients))
		if err != nil {
			return nil, err
		}
		trials, alone = append(trials, t), cmp.Or(alone, t)
	}
	var points []results.ScalingPoint
	for _, t := range append(trials, cand.peak) {
		if t.Status == results.OK && t.Throughput != nil && *t.Throughput > 0 {
			points = append(points, results.ScalingPoint{Clients: t.Clients, Throughput: *t.Throughput})
		}
	}
	cand.plan.Scaling = fitScaling(points)
	return cmp.Or(alone, cand.peak), nil
}
