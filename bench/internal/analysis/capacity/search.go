package capacity

import (
	"context"
	"fmt"
	"slices"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/analysis/compare"
	"github.com/raftbench/raftbench/bench/internal/trial/system"
	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/results"
)

const (
	// firstShare of a closed loop's throughput is where a search starts: an open loop's tail latency rises a little below it.
	firstShare = 0.85
	// lowestShare of that throughput is where a search gives up.
	lowestShare = 0.005
	lowestRate  = 10
)

// search looks for the capacity of one cluster under one condition.
type search struct {
	results.Capacity
	*candidate
	condition Condition
	lost      backends.NodeID
	bisection bisection
	trials    []*results.Trial // one for each of Capacity.Probes
	voided    int              // probes that met the SLO, but not under the condition
	done      bool
}

func newSearch(cand *candidate, condition Condition) *search {
	sr := &search{candidate: cand, condition: condition, Capacity: results.Capacity{
		Backend: cand.base.Backend, Label: cand.base.Label, Condition: string(condition),
		Status: results.Interrupted, Reason: "the search did not finish",
	}}
	switch {
	case condition == Healthy:
	case !cand.can(system.Restarts):
		sr.end(results.Unsupported, "it has no replica that raftbench could take away")
	case !cand.survives():
		sr.end(results.OK, "without one of its nodes it has no majority")
		sr.Rate, sr.Low, sr.High, sr.LimitedBy = new(0.0), new(0.0), new(0.0), byQuorum
	case condition == Rebuilding && !cand.can(system.Changes):
		sr.end(results.Unsupported, "it cannot replace a node")
	}
	return sr
}

func (sr *search) end(status results.Status, reason string) {
	sr.Status, sr.Reason, sr.done = status, reason, true
}

// stoppedBy ends the search at a trial whose failure no other rate would avoid.
func (sr *search) stoppedBy(t *results.Trial) bool {
	if t.Status == results.Unsupported || t.Status == results.Failed && (brokeSafety(t) || t.Ops == nil) {
		sr.end(t.Status, fmt.Sprintf("%s (%s)", firstLine(t.Reason), t.Dir))
	}
	return sr.done
}

// begin finds where to start, and which node to do without.
func (s *study) begin(ctx context.Context, sr *search) (err error) {
	if sr.peak == nil {
		if sr.peak, err = s.runTrial(ctx, sr.closed(sr.base.Clients), "peak"); err != nil {
			return err
		}
		if sr.nodes == 0 {
			sr.nodes = sr.peak.Nodes
		}
	}
	if sr.stoppedBy(sr.peak) {
		return nil
	}
	peak := float64(lowestRate)
	if sr.peak.Throughput != nil {
		peak = max(peak, *sr.peak.Throughput)
	}
	sr.bisection = bisection{start: firstShare * peak, floor: units.Round(max(lowestShare*peak, lowestRate)), need: s.Need, repeats: s.Repeats}
	if sr.condition == Healthy {
		return nil
	}
	// Two nodes on a shared machine can outrun three, but nobody can plan on a node staying down.
	if healthy := sr.under(Healthy); healthy != nil && healthy.Rate != nil {
		if *healthy.Rate == 0 {
			sr.end(results.OK, "it met the SLO at no rate even when healthy")
			sr.Rate, sr.Low, sr.High, sr.LimitedBy = healthy.Rate, healthy.Low, healthy.High, byHealthy
			return nil
		}
		sr.bisection.start, sr.bisection.cap = *healthy.Rate, *healthy.Rate
	}
	return s.chooseLoss(ctx, sr)
}

// chooseLoss tries the loss of each node where they are in different regions, and keeps the one that slows most.
func (s *study) chooseLoss(ctx context.Context, sr *search) error {
	if sr.lost = sr.follower(); sr.base.Regions == nil {
		return nil
	}
	if before := sr.under(OneDown); before != nil && before.LostNode != 0 {
		sr.lost, sr.LostNode = before.lost, before.LostNode
		return nil
	}
	worst := -1.0
	for id := backends.NodeID(1); int(id) <= sr.nodes; id++ {
		t, err := s.runTrial(ctx, sr.probe(OneDown, sr.bisection.within(sr.bisection.start/4), id), fmt.Sprintf("without-%d", id))
		if err != nil || sr.stoppedBy(t) {
			return err
		}
		// The median shows the distance to the new majority; a tail would show the noise of one probe.
		if t.Latency != nil && t.Latency.P50 > worst {
			worst, sr.lost, sr.LostNode = t.Latency.P50, id, uint64(id)
		}
	}
	return nil
}

// step runs the next probe, or concludes.
func (s *study) step(ctx context.Context, sr *search) error {
	if sr.done {
		return nil
	}
	rate, more := sr.bisection.next()
	switch {
	case !more:
		sr.conclude()
	case len(sr.Probes) >= mostProbes+s.Repeats:
		sr.end(results.Undecided, fmt.Sprintf("%d probes did not settle on a rate; the machine may be too noisy for this SLO", len(sr.Probes)))
	default:
		if err := s.probe(ctx, sr, rate); err != nil {
			return err
		}
	}
	return s.runner.Save(s.result())
}

func (s *study) probe(ctx context.Context, sr *search, rate float64) error {
	t, err := s.runTrial(ctx, sr.probe(sr.condition, rate, sr.lost), fmt.Sprintf("%s-%.0f", sr.condition, rate))
	if err != nil {
		return err
	}
	p, overloaded := judge(t, s.SLO, sr.condition)
	if p.Rate = rate; p.Met && OffSchedule(t) { // the same rate comes again
		if sr.voided++; sr.voided > s.Repeats {
			sr.end(results.Undecided, fmt.Sprintf("the faults of %d probes did not happen as scheduled: %s (%s)", sr.voided, firstLine(t.Reason), t.Dir))
		}
		return nil
	}
	if brokeSafety(t) {
		p.Met, p.Cause, p.Reason = false, byFailure, firstLine(t.Reason)
	}
	sr.Probes, sr.trials = append(sr.Probes, p), append(sr.trials, t)
	sr.bisection.record(rate, p.Met, overloaded)
	outcome := "met"
	if !p.Met {
		outcome = "missed: " + p.Reason
	}
	s.runner.Note(fmt.Sprintf("%s, %s, at %s: %s", sr.name(), sr.condition, units.Rate(rate), outcome))
	sr.stoppedBy(t)
	return nil
}

func (sr *search) conclude() {
	best, ceiling := sr.bisection.bounds()
	sr.end(results.OK, "")
	sr.Rate, sr.Low = &best.rate, new(sr.bisection.low())
	if ceiling.rate == 0 {
		healthy := sr.under(Healthy)
		sr.High, sr.LimitedBy, sr.Reason = healthy.High, byHealthy, "it carries all that the healthy cluster does"
		if atLeast(healthy.Capacity) {
			sr.LimitedBy, sr.Reason = healthy.LimitedBy, healthy.Reason
		}
	} else {
		sr.High = &ceiling.rate
		sr.nameLimit(ceiling.rate)
	}
	confirmed := sr.confirmed()
	installs := func(t *results.Trial) bool { return t.Snapshots != nil && t.Snapshots.Installed > 0 }
	if sr.condition == Rebuilding && sr.can(system.Snapshots) && len(confirmed) > 0 && !slices.ContainsFunc(confirmed, installs) {
		sr.end(results.Undecided, "the replacement caught up without a snapshot, so this condition was not tested")
		sr.Rate, sr.Low, sr.High, sr.LimitedBy = nil, nil, nil, ""
	}
}

// nameLimit names what the rejected rate ran into. The backend is blamed only if some miss there was its own.
func (sr *search) nameLimit(rate float64) {
	for _, p := range sr.Probes {
		if p.Rate == rate && !p.Met && (sr.LimitedBy == "" || sr.LimitedBy == byGenerator) {
			sr.LimitedBy, sr.Reason = p.Cause, fmt.Sprintf("at %s %s", units.Rate(rate), p.Reason)
		}
	}
	// By Little's law, this many operations were in flight at the accepted rate, if all were as quick as the median.
	inFlight := median(sr.confirmed(), func(t *results.Trial) float64 { return *t.Throughput * t.Latency.P50 / 1e6 })
	if sr.LimitedBy != byGenerator && inFlight > 0.85*float64(sr.base.Clients) {
		sr.LimitedBy = byClients
		sr.Reason = fmt.Sprintf("the cap of %d operations in flight was reached; raise --clients", sr.base.Clients)
	}
}

// confirmed returns the probes that met the SLO at the reported rate.
func (sr *search) confirmed() []*results.Trial {
	var trials []*results.Trial
	for i, p := range sr.Probes {
		if p.Met && sr.Rate != nil && p.Rate == *sr.Rate {
			trials = append(trials, sr.trials[i])
		}
	}
	return trials
}

// atLeast reports whether a capacity is only a lower bound, because the load generator reached its limit before the backend did.
func atLeast(c results.Capacity) bool { return c.LimitedBy == byGenerator || c.LimitedBy == byClients }

// median is 0 for no trials.
func median(trials []*results.Trial, of func(*results.Trial) float64) float64 {
	if len(trials) == 0 {
		return 0
	}
	values := make([]float64, len(trials))
	for i, t := range trials {
		values[i] = of(t)
	}
	return compare.Median(values).Median
}
