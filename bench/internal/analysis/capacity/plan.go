package capacity

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/raftbench/raftbench/bench/internal/suite"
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
func (sub *subject) tightest() (least *inquiry) {
	for _, q := range sub.inquiry {
		if q.Rate != nil && (least == nil || *q.Rate < *least.Rate) {
			least = q
		}
	}
	return least
}

// verdict says yes only if the need is met under every condition that applies to the backend.
func (s *study) verdict(sub *subject) *results.Plan {
	plan := &results.Plan{Backend: sub.base.Backend, Label: sub.base.Label, Nodes: sub.nodes, Verdict: No}
	short := func(q *inquiry) bool { return q.Rate != nil && *q.Rate < s.Need && !atLeast(q.Capacity) }
	// A backend with no replicas is judged as it is; for one that has them, an untested condition is an open question.
	open := func(q *inquiry) bool { return q.Rate == nil && (sub.can.Replicated || q.condition == Healthy) }
	failed := slices.IndexFunc(sub.inquiry, func(q *inquiry) bool { return q.Status == results.Failed })
	least := sub.tightest()
	switch {
	case failed >= 0:
		plan.Reason = "a trial failed: " + sub.inquiry[failed].Reason
	case slices.ContainsFunc(sub.inquiry, short):
		plan.Reason = fmt.Sprintf("it carries %s when %s; %s", units.Rate(*least.Rate), least.condition, least.Reason)
	case least == nil || slices.ContainsFunc(sub.inquiry, open):
		q := sub.inquiry[max(slices.IndexFunc(sub.inquiry, open), 0)]
		plan.Verdict, plan.Reason = Undecided, fmt.Sprintf("its capacity when %s is not known; %s", q.condition, q.Reason)
	case *least.Rate < s.Need:
		plan.Verdict, plan.Reason = Undecided, fmt.Sprintf("it carries at least %s, but %s", units.Rate(*least.Rate), least.Reason)
	default:
		plan.Verdict = Yes
		plan.Reason = fmt.Sprintf("it carries %s when %s, which leaves %s headroom", units.Rate(*least.Rate), least.condition, units.Percent(*least.Rate/s.Need-1))
		if tested := slices.DeleteFunc(slices.Clone(sub.inquiry), func(q *inquiry) bool { return q.condition == Healthy || q.Rate == nil }); len(tested) == 0 {
			plan.Reason += ", but it was not tested with a node down"
		}
	}
	return plan
}

// plan runs the further trials that a plan needs, and works out its figures.
func (s *study) plan(ctx context.Context, sub *subject) error {
	sub.plan = s.verdict(sub)
	least := sub.tightest()
	if least == nil {
		return nil
	}
	f := figures{subject: sub, study: s}
	f.headroom(least)
	rate := 0.0 // the need, or as much of it as the cluster can be measured at
	for _, q := range sub.inquiry {
		if q.Rate != nil {
			rate = max(rate, min(*q.Rate, s.Need))
		}
	}
	if rate == 0 {
		return nil
	}
	length, _ := sub.window(rate) // with no forced snapshot, which would count towards the disk's steady load
	atRate, err := s.tryForPlan(ctx, sub, sub.trial(rate, length), fmt.Sprintf("need-%.0f", rate))
	if err != nil {
		return err
	}
	f.resources(atRate, rate)
	f.rebuilding()
	var failovers []*results.Trial
	for i := 0; i < s.Repeats && sub.survives(); i++ {
		t, err := s.tryForPlan(ctx, sub, sub.failover(rate), "failover")
		if err != nil {
			return err
		}
		failovers = append(failovers, t)
	}
	f.failover(failovers, rate)
	alone, err := s.scale(ctx, sub)
	if err != nil {
		return err
	}
	f.scaling()
	f.electionTimeout(alone, append(sub.inquiry[0].confirmed(), atRate))
	return s.lab.Save(s.result())
}

// tryForPlan lets a trial that fails overturn the verdict, as a probe's would have.
func (s *study) tryForPlan(ctx context.Context, sub *subject, trial suite.Trial, purpose string) (*results.Trial, error) {
	t, err := s.try(ctx, trial, purpose)
	if err == nil && t.Status == results.Failed {
		sub.plan.Verdict, sub.plan.Reason = No, fmt.Sprintf("a trial failed: %s (%s)", firstLine(t.Reason), t.Dir)
	}
	return t, err
}

// scale fits throughput to the number of clients, and returns the trial with one client.
func (s *study) scale(ctx context.Context, sub *subject) (alone *results.Trial, err error) {
	var trials []*results.Trial
	for _, clients := range sweep(sub.base.Clients) {
		t, err := s.tryForPlan(ctx, sub, sub.closed(clients), fmt.Sprintf("clients-%d", clients))
		if err != nil {
			return nil, err
		}
		trials, alone = append(trials, t), cmp.Or(alone, t)
	}
	var points []results.ScalingPoint
	for _, t := range append(trials, sub.peak) {
		if t.Status == results.OK && t.Throughput != nil && *t.Throughput > 0 {
			points = append(points, results.ScalingPoint{Clients: t.Clients, Throughput: *t.Throughput})
		}
	}
	sub.plan.Scaling = fitScaling(points)
	return cmp.Or(alone, sub.peak), nil
}
