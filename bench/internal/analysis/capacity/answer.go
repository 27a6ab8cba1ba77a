package capacity

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/raftbench/raftbench/bench/internal/analysis/compare"
	"github.com/raftbench/raftbench/bench/internal/trial/system"
	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/results"
)

const (
	// safeShare of the measured speed is the most to plan with. Minutes of evidence say little of what varies by the hour.
	safeShare = 0.8
	// mostDrift is the ratio of the closed loops' speeds past which the probes were not made on the same machine.
	mostDrift = 2
)

// drift is the slowest and the fastest closed loop of a search, each over the geometric mean of all.
type drift struct{ slowest, fastest float64 }

func (sr *search) drift() drift {
	logs := 0.0
	for _, speed := range sr.Speeds {
		logs += math.Log(max(speed, 1))
	}
	mean := math.Exp(logs / float64(len(sr.Speeds)))
	return drift{max(slices.Min(sr.Speeds), 1) / mean, max(slices.Max(sr.Speeds), 1) / mean}
}

// excess says why the search is undecided, or is "".
func (d drift) excess() string {
	if d.fastest/d.slowest <= mostDrift {
		return ""
	}
	return fmt.Sprintf("the machines' speed changed %s-fold during the search; run it when they are otherwise idle", units.Number(d.fastest/d.slowest))
}

// interval is the posterior's central 95%, widened by the drift.
func (sr *search) interval() (low, high float64) {
	d := sr.drift()
	return roundDown(sr.belief.quantile(0.025) * d.slowest), units.Round(sr.belief.quantile(0.975) * d.fastest)
}

// safeRate is the first rate to confirm: one that would hold even in the machines' slowest spell.
func (sr *search) safeRate() float64 {
	// Probes that nearly all missed leave a long tail of low capacities. The run to come will rule those out.
	// Half the capacity also bounds the room for latency, since no lower rate would shorten a round trip.
	safe := max(min(sr.provenRate(), sr.rateWithRoom()), sr.provableRate(sr.belief.quantile(0.5)*sr.drift().slowest/2))
	if healthy := sr.searchOf(Healthy); healthy != nil && healthy.SafeRate != nil {
		safe = max(min(safe, *healthy.SafeRate), sr.belief.floor)
	}
	return safe
}

// provenRate is safe by the probes so far.
func (sr *search) provenRate() float64 {
	low, _ := sr.interval()
	return max(roundDown(min(sr.belief.safe()*sr.drift().slowest, low, safeShare*sr.belief.quantile(0.5))), sr.belief.floor)
}

// rateWithRoom is the capacity of a machine that runs at safeShare of the speed. Such a machine serves less, and also takes
// longer over each operation. Where latency rises slowly with the rate, that costs far more than its share of the rate.
func (sr *search) rateWithRoom() float64 {
	slower := newBelief(sr.belief.peak)
	for _, e := range sr.evidence {
		slower.record(e.Rate, e.Met && !e.narrow)
	}
	return roundDown(safeShare * slower.quantile(0.5))
}

// provableRate is the highest rate, up to a limit, that is safe once one more run there has met the SLO.
func (sr *search) provableRate(limit float64) float64 {
	rate := limit
	for proven := sr.provenRate(); rate > proven && !sr.belief.wouldBeSafe(rate); {
		rate *= 0.95
	}
	return max(roundDown(rate), sr.belief.floor)
}

// roundDown keeps three significant digits.
func roundDown(rate float64) float64 {
	unit := math.Pow(10, math.Floor(math.Log10(rate))-2)
	return units.Round(math.Floor(rate/unit+1e-9) * unit)
}

func (sr *search) conclude(safe float64) {
	// The safe rate has held for longer than any probe, so the capacity is not reported below it.
	rate := max(units.Round(sr.belief.quantile(0.5)), safe)
	low, high := sr.interval()
	low, high = max(low, safe), max(high, rate)
	sr.Rate = &rate
	limit, reason := sr.limit()
	// Two nodes on a shared machine can outrun three, but nobody can plan on a node staying down.
	if healthy := sr.searchOf(Healthy); healthy != sr && healthy != nil && healthy.Rate != nil {
		if rate >= *healthy.Rate {
			if limit, reason = byHealthy, "it carries all that the healthy cluster does"; atLeast(healthy.Capacity) {
				limit, reason = healthy.LimitedBy, healthy.Reason
			}
		}
		rate, low, high = min(rate, *healthy.Rate), min(low, *healthy.CILow), min(high, *healthy.CIHigh)
	}
	sr.end(results.OK, reason)
	sr.CILow, sr.CIHigh, sr.SafeRate, sr.LimitedBy = &low, &high, &safe, limit
	sr.bracket()
	installs := func(t *results.Trial) bool { return t.Snapshots != nil && t.Snapshots.Installed > 0 }
	if sr.condition == Rebuilding && sr.can(system.Snapshots) && !slices.ContainsFunc(sr.held(), installs) {
		sr.end(results.Undecided, "the replacement caught up without a snapshot, so this condition was not tested")
		sr.withdraw()
	}
}

func (sr *search) carriesNothing(limit, reason string) {
	sr.end(results.OK, reason)
	sr.Rate, sr.SafeRate, sr.CILow, sr.CIHigh, sr.LimitedBy = new(0.0), new(0.0), new(0.0), new(0.0), limit
	if sr.bracket(); sr.High != nil {
		sr.CIHigh = sr.High
	}
}

func (sr *search) withdraw() {
	sr.Rate, sr.SafeRate, sr.CILow, sr.CIHigh, sr.Low, sr.High, sr.LimitedBy = nil, nil, nil, nil, nil, nil, ""
}

// bracket sets Low and High, from rates that this search has probed.
func (sr *search) bracket() {
	sr.Low, sr.High = new(0.0), nil
	for _, p := range sr.Probes {
		missed := slices.ContainsFunc(sr.Probes, func(other results.Probe) bool { return other.Rate == p.Rate && !other.Met })
		if !missed && p.Rate <= *sr.Rate && p.Rate > *sr.Low {
			sr.Low = &p.Rate
		}
		if missed && p.Rate >= *sr.Rate && (sr.High == nil || p.Rate < *sr.High) {
			sr.High = &p.Rate
		}
	}
}

// limit names what the miss nearest to the capacity ran into. The generator is blamed only if it caused most misses.
func (sr *search) limit() (limit, reason string) {
	misses := slices.DeleteFunc(slices.Clone(sr.Probes), met)
	own := slices.DeleteFunc(slices.Clone(misses), func(p results.Probe) bool { return p.Cause == byGenerator })
	if 2*len(own) >= len(misses) {
		misses = own
	} else {
		misses = slices.DeleteFunc(misses, func(p results.Probe) bool { return p.Cause != byGenerator })
	}
	if len(misses) == 0 {
		return byGenerator, "no probe missed"
	}
	edge := max(sr.belief.quantile(0.5), sr.belief.floor)
	distance := func(p results.Probe) float64 { return math.Abs(math.Log(p.Rate / edge)) }
	nearest := slices.MinFunc(misses, func(a, b results.Probe) int { return cmp.Compare(distance(a), distance(b)) })
	// Just short of saturation it is a rule that breaks, but saturation is the cause.
	if i := slices.IndexFunc(misses, func(p results.Probe) bool { return p.Cause == byBacklog && distance(p) < 0.1 }); i >= 0 {
		nearest = misses[i]
	}
	// By Little's law, this many operations were in flight at the edge, if all were as quick as the median.
	// A probe that met the SLO above the edge was lucky, and its queue says nothing of the cap.
	below := slices.DeleteFunc(sr.held(), func(t *results.Trial) bool { return t.Rate > edge || t.Rate < 0.85*edge })
	inFlight := median(below, func(t *results.Trial) float64 { return *t.Throughput * t.Latency.P50 / 1e6 })
	if nearest.Cause != byGenerator && inFlight > 0.85*float64(sr.base.Clients) {
		return byClients, fmt.Sprintf("the cap of %d operations in flight was reached; raise --clients", sr.base.Clients)
	}
	return nearest.Cause, fmt.Sprintf("at %s %s", units.Rate(nearest.Rate), nearest.Reason)
}

// held returns the trials of the probes that met the SLO.
func (sr *search) held() (trials []*results.Trial) {
	for _, e := range sr.evidence {
		if e.Met {
			trials = append(trials, e.trials...)
		}
	}
	return trials
}

// failedWhereSafe returns a trial that failed at a rate that was thought safe, or nil. The load was then not the cause.
func (sr *search) failedWhereSafe() *results.Trial {
	first := slices.IndexFunc(sr.Probes, func(p results.Probe) bool { return p.Confirms })
	for _, t := range sr.failed {
		if first >= 0 && t.Rate > 0 && t.Rate <= sr.Probes[first].Rate {
			return t
		}
	}
	return nil
}

// busiest returns the trial that met the SLO at the highest rate up to a limit, or nil.
func (sr *search) busiest(limit float64) *results.Trial {
	if held := slices.DeleteFunc(sr.held(), func(t *results.Trial) bool { return t.Rate > limit }); len(held) > 0 {
		return slices.MaxFunc(held, func(a, b *results.Trial) int { return cmp.Compare(a.Rate, b.Rate) })
	}
	return nil
}

// probeOf returns the probe that one of the search's trials belongs to.
func (sr *search) probeOf(t *results.Trial) evidence {
	return sr.evidence[slices.IndexFunc(sr.evidence, func(e evidence) bool { return slices.Contains(e.trials, t) })]
}

// confirmation returns the run at the safe rate. The search must have ended with a safe rate above 0.
func (sr *search) confirmation() evidence { return sr.evidence[len(sr.evidence)-1] }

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
