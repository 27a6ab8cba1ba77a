package capacity

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/trial/system"
	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/results"
)

const (
	// precise is the ratio of an interval's ends at which more probes are not worth their time.
	precise = 1.05
	// leastProbes are run however long they take.
	leastProbes = 6
	// mostConfirmations is how often the safe rate may miss, and be lowered, before the search is undecided.
	mostConfirmations = 3
)

// search looks for the capacity of one cluster under one condition. It has three turns: two that probe, and one that
// confirms the safe rate. Each begins with a closed loop, which shows whether the machines have changed speed.
type search struct {
	results.Capacity
	bench
	belief   *belief
	loops    []*results.Trial // the closed loops
	evidence []evidence       // one for each of Capacity.Probes
	voided   int              // probes that met the SLO, but not under the condition
	done     bool
}

func newSearch(cand *candidate, condition Condition) *search {
	sr := &search{bench: bench{candidate: cand, condition: condition}, Capacity: results.Capacity{
		Backend: cand.base.Backend, Label: cand.base.Label, Condition: string(condition),
		Status: results.Interrupted, Reason: "the search did not finish",
	}}
	switch {
	case condition == Healthy:
	case !cand.can(system.Restarts):
		sr.end(results.Unsupported, "it has no replica that raftbench could take away")
	case !cand.survives():
		sr.carriesNothing(byQuorum, "without one of its nodes it has no majority")
	case condition == Rebuilding && !cand.can(system.Changes):
		sr.end(results.Unsupported, "it cannot replace a node")
	}
	return sr
}

func (sr *search) end(status results.Status, reason string) {
	sr.Status, sr.Reason, sr.done = status, reason, true
}

// over reports whether the search has ended, as it does at a trial whose failure no other rate would avoid.
func (sr *search) over() bool {
	if t := sr.broken; t != nil {
		sr.end(t.Status, fmt.Sprintf("%s (%s)", firstLine(t.Reason), t.Dir))
		sr.withdraw()
	}
	return sr.done
}

// budget is how long a search probes.
func (s *study) budget(c *cluster) time.Duration {
	return time.Duration(s.Repeats) * (9*c.base.Duration + c.savingTime())
}

// firstBudget is the first turn's part of it, and its least probes. Where long probes must follow, most is saved for those.
func (s *study) firstBudget(c *cluster, condition Condition) (until time.Duration, probes int) {
	if s.needsLongProbes(c, condition) {
		return s.budget(c) / 10, leastProbes / 3
	}
	return s.budget(c) / 2, leastProbes / 2
}

func (s *study) firstTurn(ctx context.Context, sr *search) error {
	if healthy := sr.searchOf(Healthy); sr != healthy && healthy != nil && healthy.Rate != nil && *healthy.Rate == 0 {
		sr.carriesNothing(byHealthy, "it met the SLO at no rate even when healthy")
		return nil
	}
	if sr.condition != Healthy {
		sr.lost = sr.follower()
	}
	if text := s.unseenPeriod(&sr.cluster); text != "" {
		s.runner.Note(text)
	}
	if err := s.measureSpeed(ctx, sr); err != nil || sr.over() {
		return err
	}
	if sr.nodes == 0 {
		sr.nodes = sr.loops[0].Nodes
	}
	sr.belief = newBelief(max(lowestRate, throughput(sr.loops[0])/sr.burstFactor()))
	if err := s.chooseLoss(ctx, sr); err != nil {
		return err
	}
	sr.spent = 0
	until, probes := s.firstBudget(&sr.cluster, sr.condition)
	return s.locate(ctx, sr, sr.short(), until, probes)
}

func (s *study) secondTurn(ctx context.Context, sr *search) error {
	limits, probes := sr.short(), leastProbes
	// A cycle that is longer than the period is put together, with its one purge.
	if s.needsLongProbes(&sr.cluster, sr.condition) && sr.turn(sr.belief.quantile(0.5)) <= sr.onePeriod().most {
		limits, probes = sr.onePeriod(), len(sr.Probes)+leastLongProbes
		sr.belief.doubt(doubtWithPeriod)
	}
	// The closed loop needs a cluster that takes snapshots, and is not worth loading the data twice.
	if spent := sr.spent; s.current != (setUp{&sr.bench, true}) && !sr.settled() {
		if err := s.measureSpeed(ctx, sr); err != nil {
			return err
		}
		sr.spent = spent
	}
	return s.locate(ctx, sr, limits, s.budget(&sr.cluster), probes)
}

func (s *study) lastTurn(ctx context.Context, sr *search) error {
	if sr.hopeless() {
		sr.carriesNothing(sr.limit())
		return nil
	}
	if err := s.measureSpeed(ctx, sr); err != nil || sr.over() {
		return err
	}
	if reason := sr.drift().excess(); reason != "" {
		sr.end(results.Undecided, reason)
		return nil
	}
	safe := sr.safeRate()
	if sr.condition != Rebuilding { // the runs to come are longer than the probes were, and may meet what those did not
		sr.belief.doubt(doubtWithout)
	}
	for misses := 0; !sr.over(); {
		e, counts, err := s.probe(ctx, sr, safe, s.long(&sr.cluster), true)
		switch {
		case err != nil:
			return err
		case !counts:
		case e.Met:
			sr.conclude(safe)
		case misses+1 == mostConfirmations || safe == sr.belief.floor:
			sr.end(results.Undecided, fmt.Sprintf("even at %s, well below where probes began to miss, %s; stalls that short probes do not meet may decide this SLO, so raise --duration",
				units.Rate(safe), e.Reason))
		default:
			misses, safe = misses+1, sr.provableRate(0.75*safe)
		}
	}
	return nil
}

// measureSpeed runs the closed loop.
func (s *study) measureSpeed(ctx context.Context, sr *search) error {
	t := sr.closed(sr.base.Clients, sr.referenceTime())
	if sr.lost != 0 {
		spare(&t, sr.lost)
	}
	on := setUp{&sr.bench, false}
	if !s.reuses(on) && on.keepsCluster() {
		t.Warmup += sr.ageingTime()
		t.Settings["warmup"] = t.Warmup.String()
	}
	done, err := s.runOn(ctx, on, t, "peak")
	if err == nil {
		sr.loops, sr.Speeds = append(sr.loops, done), append(sr.Speeds, units.Round(throughput(done)))
		sr.peak = throughput(done)
	}
	return err
}

// chooseLoss tries the loss of each node where they are in different regions, and keeps the one that slows most.
func (s *study) chooseLoss(ctx context.Context, sr *search) error {
	if sr.condition == Healthy || sr.base.Regions == nil {
		return nil
	}
	if before := sr.searchOf(OneDown); before != nil && before.LostNode != 0 {
		sr.lost, sr.LostNode = before.lost, before.LostNode
		return nil
	}
	worst := -1.0
	for id := backends.NodeID(1); int(id) <= sr.nodes && !sr.over(); id++ {
		without := &bench{candidate: sr.candidate, condition: OneDown, lost: id}
		rate := max(units.Round(sr.belief.quantile(0.5)/4), sr.belief.floor)
		t, err := s.runOn(ctx, setUp{without, false}, without.offer(rate, sr.base.Duration), fmt.Sprintf("without-%d", id))
		if err = cmp.Or(err, s.release(ctx)); err != nil {
			return err
		}
		// The median shows the distance to the new majority; a tail would show the noise of one probe.
		if sr.broken = cmp.Or(sr.broken, without.broken); t.Latency != nil && t.Latency.P50 > worst {
			worst, sr.lost, sr.LostNode = t.Latency.P50, id, uint64(id)
		}
	}
	return nil
}

// locate probes where the answer is most unsure, until the search has spent that long and has that many probes.
func (s *study) locate(ctx context.Context, sr *search, limits span, until time.Duration, probes int) error {
	for !sr.over() && !sr.settled() && (sr.spent < until || len(sr.Probes) < probes) {
		rate := sr.belief.next()
		if !slices.ContainsFunc(sr.Probes, met) && len(sr.Probes) >= leastProbes/2 {
			rate = sr.belief.floor // this says quickest whether any rate will do
		}
		if _, _, err := s.probe(ctx, sr, rate, limits, false); err != nil {
			return err
		}
	}
	return nil
}

func met(p results.Probe) bool { return p.Met }

// hopeless reports that no probe has met the SLO, and that even the lowest rate has missed it twice.
func (sr *search) hopeless() bool {
	atFloor := slices.DeleteFunc(slices.Clone(sr.Probes), func(p results.Probe) bool { return p.Rate > sr.belief.floor })
	return len(atFloor) >= 2 && !slices.ContainsFunc(sr.Probes, met)
}

// settled reports that more probes would not change the answer.
func (sr *search) settled() bool {
	low := sr.belief.quantile(0.025)
	healthy := sr.searchOf(Healthy)
	return sr.hopeless() || sr.belief.quantile(0.975) <= precise*low || healthy != nil && healthy.Rate != nil && low >= *healthy.Rate
}

// probe reports whether its outcome counts. One that met the SLO while its faults were not on schedule does not.
func (s *study) probe(ctx context.Context, sr *search, rate float64, limits span, confirms bool) (e evidence, counts bool, err error) {
	if e, err = s.observe(ctx, &sr.bench, rate, limits, string(sr.condition)); err != nil {
		return e, false, err
	}
	if i := slices.IndexFunc(e.trials, OffSchedule); i >= 0 && e.Met {
		if sr.voided++; sr.voided > s.Repeats {
			sr.end(results.Undecided, fmt.Sprintf("the faults of %d probes did not happen as scheduled: %s (%s)", sr.voided, firstLine(e.trials[i].Reason), e.Dir))
		}
		return e, false, nil
	}
	e.Confirms = confirms
	sr.Probes, sr.evidence = append(sr.Probes, e.Probe), append(sr.evidence, e)
	outcome, missedFrom := "met", rate
	if !e.Met {
		outcome = "missed: " + e.Reason
	}
	if e.overloaded { // any rate above what it served would have missed too
		missedFrom = min(rate, max(1.03*throughput(e.trials[len(e.trials)-1])/sr.burstFactor(), rate/2))
	}
	sr.belief.record(missedFrom, e.Met)
	s.runner.Note(fmt.Sprintf("%s, %s, at %s: %s", sr.name(), sr.condition, units.Rate(rate), outcome))
	return e, true, s.runner.Save(s.result())
}

func throughput(t *results.Trial) float64 {
	if t.Throughput == nil {
		return 0
	}
	return *t.Throughput
}
