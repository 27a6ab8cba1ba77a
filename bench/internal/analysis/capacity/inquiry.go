package capacity

import (
	"context"
	"fmt"
	"slices"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/analysis/compare"
	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/results"
)

const (
	// firstShare of a closed loop's throughput is where a search starts: an open loop's tail gives way a little before it.
	firstShare = 0.85
	// lowestShare of that throughput is where a search gives up.
	lowestShare = 0.005
	lowestRate  = 10
)

// inquiry is the search for one cluster under one condition.
type inquiry struct {
	results.Capacity
	*subject
	condition Condition
	lost      backends.NodeID
	search    search
	trials    []*results.Trial // one for each of Capacity.Probes
	done      bool
}

func newInquiry(sub *subject, condition Condition) *inquiry {
	q := &inquiry{subject: sub, condition: condition, Capacity: results.Capacity{
		Backend: sub.base.Backend, Label: sub.base.Label, Condition: string(condition),
		Status: results.Interrupted, Reason: "the search did not finish",
	}}
	switch {
	case condition == Healthy:
	case sub.external || !sub.can.Replicated:
		q.end(results.Unsupported, "it has no replica that raftbench could take away")
	case !sub.survives():
		q.end(results.OK, "without one of its nodes it has no majority")
		q.Rate, q.Low, q.High, q.LimitedBy = new(0.0), new(0.0), new(0.0), byQuorum
	case condition == Rebuilding && (!sub.can.Membership || !sub.can.Snapshots):
		q.end(results.Unsupported, "it cannot replace a node by snapshot")
	}
	return q
}

func (q *inquiry) end(status results.Status, reason string) {
	q.Status, q.Reason, q.done = status, reason, true
}

// stoppedBy ends the inquiry at a trial that no other rate would mend.
func (q *inquiry) stoppedBy(t *results.Trial) bool {
	if t.Status == results.Unsupported || t.Status == results.Failed && (violated(t) || t.Ops == nil) {
		q.end(t.Status, fmt.Sprintf("%s (%s)", firstLine(t.Reason), t.Dir))
	}
	return q.done
}

// begin finds where to start, and which node to do without.
func (s *study) begin(ctx context.Context, q *inquiry) (err error) {
	if q.peak == nil {
		if q.peak, err = s.try(ctx, q.closed(q.base.Clients), "peak"); err != nil {
			return err
		}
		if q.external {
			q.nodes = q.peak.Nodes
		}
	}
	if q.stoppedBy(q.peak) {
		return nil
	}
	peak := float64(lowestRate)
	if q.peak.Throughput != nil {
		peak = max(peak, *q.peak.Throughput)
	}
	q.search = search{start: firstShare * peak, floor: units.Round(max(lowestShare*peak, lowestRate)), need: s.Need, repeats: s.Repeats}
	if q.condition == Healthy {
		return nil
	}
	// Two nodes on a shared machine can outrun three, but nobody can plan on a node staying down.
	if healthy := q.under(Healthy); healthy != nil && healthy.Rate != nil {
		if *healthy.Rate == 0 {
			q.end(results.OK, "it met the SLO at no rate even when healthy")
			q.Rate, q.Low, q.High, q.LimitedBy = healthy.Rate, healthy.Low, healthy.High, byHealthy
			return nil
		}
		q.search.start, q.search.cap = *healthy.Rate, *healthy.Rate
	}
	return s.chooseLoss(ctx, q)
}

// chooseLoss tries the loss of each node where they are in different regions, and keeps the one that slows most.
func (s *study) chooseLoss(ctx context.Context, q *inquiry) error {
	if q.lost = q.follower(); q.base.Regions == nil {
		return nil
	}
	if before := q.under(OneDown); before != nil && before.LostNode != 0 {
		q.lost, q.LostNode = before.lost, before.LostNode
		return nil
	}
	worst := -1.0
	for id := backends.NodeID(1); int(id) <= q.nodes; id++ {
		t, err := s.try(ctx, q.probe(OneDown, q.search.within(q.search.start/4), id), fmt.Sprintf("without-%d", id))
		if err != nil || q.stoppedBy(t) {
			return err
		}
		// The median shows the distance to the new majority; a tail would show the noise of one probe.
		if t.Latency != nil && t.Latency.P50 > worst {
			worst, q.lost, q.LostNode = t.Latency.P50, id, uint64(id)
		}
	}
	return nil
}

// step runs the next probe, or concludes.
func (s *study) step(ctx context.Context, q *inquiry) error {
	if q.done {
		return nil
	}
	rate, more := q.search.next()
	switch {
	case !more:
		q.conclude()
	case len(q.Probes) >= mostProbes+s.Repeats:
		q.end(results.Undecided, fmt.Sprintf("%d probes did not settle on a rate; the machine may be too noisy for this SLO", len(q.Probes)))
	default:
		if err := s.probe(ctx, q, rate); err != nil {
			return err
		}
	}
	return s.lab.Save(s.result())
}

func (s *study) probe(ctx context.Context, q *inquiry, rate float64) error {
	t, err := s.try(ctx, q.probe(q.condition, rate, q.lost), fmt.Sprintf("%s-%.0f", q.condition, rate))
	if err != nil {
		return err
	}
	p, overloaded := judge(t, s.SLO, q.condition)
	p.Rate = rate
	if violated(t) {
		p.Met, p.Cause, p.Reason = false, byFailure, firstLine(t.Reason)
	}
	q.Probes, q.trials = append(q.Probes, p), append(q.trials, t)
	q.search.record(rate, p.Met, overloaded)
	outcome := "met"
	if !p.Met {
		outcome = "missed: " + p.Reason
	}
	s.lab.Note(fmt.Sprintf("%s, %s, at %s: %s", q.name(), q.condition, units.Rate(rate), outcome))
	q.stoppedBy(t)
	return nil
}

func (q *inquiry) conclude() {
	best, ceiling := q.search.bounds()
	q.end(results.OK, "")
	q.Rate, q.Low = &best.rate, new(q.search.low())
	if ceiling.rate == 0 {
		healthy := q.under(Healthy)
		q.High, q.LimitedBy, q.Reason = healthy.High, byHealthy, "it carries all that the healthy cluster does"
		if atLeast(healthy.Capacity) {
			q.LimitedBy, q.Reason = healthy.LimitedBy, healthy.Reason
		}
	} else {
		q.High = &ceiling.rate
		q.blame(ceiling.rate)
	}
	confirmed := q.confirmed()
	installs := func(t *results.Trial) bool { return t.Snapshots != nil && t.Snapshots.Installed > 0 }
	if q.condition == Rebuilding && len(confirmed) > 0 && !slices.ContainsFunc(confirmed, installs) {
		q.end(results.Undecided, "the replacement caught up without a snapshot, so this condition was not tested")
		q.Rate, q.Low, q.High, q.LimitedBy = nil, nil, nil, ""
	}
}

// blame names what the rejected rate ran into. The backend is blamed only if some miss there was its own.
func (q *inquiry) blame(rate float64) {
	for _, p := range q.Probes {
		if p.Rate == rate && !p.Met && (q.LimitedBy == "" || q.LimitedBy == byGenerator) {
			q.LimitedBy, q.Reason = p.Cause, fmt.Sprintf("at %s %s", units.Rate(rate), p.Reason)
		}
	}
	// By Little's law, this many operations were in flight at the accepted rate, if all were as quick as the median.
	inFlight := median(q.confirmed(), func(t *results.Trial) float64 { return *t.Throughput * t.Latency.P50 / 1e6 })
	if q.LimitedBy != byGenerator && inFlight > 0.85*float64(q.base.Clients) {
		q.LimitedBy = byClients
		q.Reason = fmt.Sprintf("the cap of %d operations in flight was reached; raise --clients", q.base.Clients)
	}
}

// confirmed returns the probes that met the SLO at the reported rate.
func (q *inquiry) confirmed() []*results.Trial {
	var trials []*results.Trial
	for i, p := range q.Probes {
		if p.Met && q.Rate != nil && p.Rate == *q.Rate {
			trials = append(trials, q.trials[i])
		}
	}
	return trials
}

// atLeast reports whether a capacity is only a lower bound, because the harness gave way before the backend.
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
