package report

import (
	"fmt"
	"math"
	"slices"

	"github.com/raftbench/raftbench/bench/internal/analysis/compare"
	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/results"
)

// slowed is how many times its earlier level a latency must be to count as raised.
const slowed = 2

// recovery is how a trial came through its faults.
type recovery struct {
	millis  float64 // from a fault until the tail latency was back for good; +Inf if it never was
	stalled bool    // false if service went on throughout
	higher  bool    // the p99 during or after a fault was above the one before it
}

// recoveryOf returns the slowest over the trial's faults, or nil if none could be measured.
func recoveryOf(t *results.Trial) *recovery {
	var r *recovery
	for _, f := range t.Faults {
		if f.Before == nil || !f.TookEffect {
			continue
		}
		if r == nil {
			r = &recovery{}
		}
		took := drainOf(f)
		r.millis, r.higher = max(r.millis, took), r.higher || p99Of(f.During) > p99Of(f.Before) || p99Of(f.After) > p99Of(f.Before)
		r.stalled = r.stalled || took > 0 || t.DowntimeMillis != nil && *t.DowntimeMillis*1e3 > slowed*f.Before.Max
	}
	if r != nil && t.DowntimeMillis != nil {
		r.millis = max(r.millis, *t.DowntimeMillis) // service is not back to normal while it is down
	}
	return r
}

// drainOf does not trust a drain of 0 beside a raised p99. Format 1 looked only at the median.
func drainOf(f results.Fault) float64 {
	raised := func(l *results.Latency) bool { return p99Of(l) > slowed*p99Of(f.Before) }
	switch {
	case f.DrainMillis == nil:
		return math.Inf(1)
	case *f.DrainMillis > 0 || !raised(f.During) && !raised(f.After):
		return *f.DrainMillis
	case f.HealedMillis != nil && f.After != nil && !raised(f.After):
		return *f.HealedMillis - f.AtMillis
	}
	return math.Inf(1)
}

// p99Of is 0 where there were no operations.
func p99Of(l *results.Latency) float64 {
	if v := results.P99.OfLatency(l); v != nil {
		return *v
	}
	return 0
}

// recoveryCell is the median over the repeats. One that never recovered outweighs any median.
func recoveryCell(trials []*results.Trial) cell {
	var times []float64
	var some recovery
	for _, t := range trials {
		if r := recoveryOf(t); r != nil {
			times, some.stalled, some.higher = append(times, r.millis), some.stalled || r.stalled, some.higher || r.higher
		}
	}
	never := len(slices.DeleteFunc(slices.Clone(times), func(ms float64) bool { return !math.IsInf(ms, 1) }))
	switch {
	case len(times) == 0:
		return cell{Text: absent}
	case never > 0:
		return cell{Text: "never came back", Small: fmt.Sprintf("in %d of %d", never, len(trials)), Class: "doubt"}
	case some.stalled:
		ms := compare.Median(times).Median
		if downtime := (&compare.Group{Trials: trials}).Estimate(results.Downtime); downtime != nil {
			ms = max(ms, downtime.Median) // which also has the repeats whose faults could not be measured
		}
		return cell{Text: units.Millis(ms)}
	case some.higher:
		return cell{Text: "no stall"}
	}
	return cell{Text: "never slowed"}
}

// aroundFaults shows the p99 before a trial's first fault, and the highest during and after any.
func aroundFaults(trials []*results.Trial) (row []cell) {
	for i, part := range []func(results.Fault) *results.Latency{
		func(f results.Fault) *results.Latency { return f.Before },
		func(f results.Fault) *results.Latency { return f.During },
		func(f results.Fault) *results.Latency { return f.After },
	} {
		m := results.P99
		m.Of = func(t *results.Trial) (highest *float64) {
			for _, f := range t.Faults {
				if v := results.P99.OfLatency(part(f)); v != nil && (highest == nil || i > 0 && *v > *highest) {
					highest = v
				}
			}
			return highest
		}
		row = append(row, metricCell(trials, m))
	}
	return row
}
