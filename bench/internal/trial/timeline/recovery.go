package timeline

import (
	"cmp"
	"math"

	"github.com/raftbench/raftbench/results"
)

// Load is the window, step by step.
type Load struct {
	Series     []results.Point
	StepMillis float64
	ClosedLoop bool
	// Latency describes the operations that were due from one step up to, but not including, another. It returns nil
	// if there were none.
	Latency func(from, until int) (*results.Latency, error)
}

// span returns the steps that a fault touches.
func (l Load) span(f results.Fault) (from, until int) {
	if from = int(f.AtMillis / l.StepMillis); f.HealedMillis == nil {
		return from, len(l.Series)
	}
	return from, max(from+1, int(math.Ceil(*f.HealedMillis/l.StepMillis)))
}

// AroundFaults sets the latency before, during and after each fault, and how long it took to recover. Before and after
// reach only as far as the neighbouring faults.
func (l Load) AroundFaults(faults []results.Fault) (err error) {
	latency := func(from, until int) *results.Latency {
		described, stepsErr := l.Latency(from, until)
		err = cmp.Or(err, stepsErr)
		return described
	}
	for i := range faults {
		f := &faults[i]
		from, until := l.span(*f)
		begin, end := 0, len(l.Series)
		for _, other := range faults {
			if a, b := l.span(other); b <= from {
				begin = max(begin, b)
			} else if a >= until {
				end = min(end, a)
			}
		}
		f.Before, f.During, f.After = latency(begin, from), latency(from, until), latency(until, end)
		if f.Before != nil && f.TookEffect && from < end && !results.IsOverTimeout(*results.P99.OfLatency(f.Before)) {
			f.DrainMillis = l.drain(*f, end, latency)
		}
	}
	return err
}

// drain returns the time from a fault until the tail of the latency is back and stays back, or nil if that does not
// happen before step end. From then on nothing fails, no step goes without a reply, and the p99 of all that follows is
// within twice the p99 before the fault. So a lone slow step long after the fault does not count against it.
func (l Load) drain(f results.Fault, end int, latency func(from, until int) *results.Latency) *float64 {
	from, until := l.span(f)
	limit := 2 * f.Before.P99
	slow := func(i int) bool { return l.Series[i].Latency != nil && l.Series[i].Latency.P99 > limit }
	back := from // the first step that is back
	for i := from; i < end; i++ {
		if l.stalled(i, limit) {
			back = min(i+2, end) // the next reply came at some time in the next step
		} else if l.Series[i].Ops.Errors() > 0 || slow(i) && i < until && f.HealedMillis != nil {
			back = max(back, i+1)
		}
	}
	for ; back < end; back++ {
		if slow(back) {
			continue
		}
		if rest := latency(back, end); rest == nil || rest.P99 <= limit {
			break
		}
		for back+1 < end && !slow(back+1) {
			back++
		}
	}
	if back >= end {
		return nil
	}
	recovered := 0.0
	for i := from; i < back; i++ {
		recovered = max(recovered, l.Series[i].AtMillis+l.StepMillis-f.AtMillis)
		if p := l.Series[i]; p.Latency != nil { // its slowest operation was answered no sooner than this
			recovered = max(recovered, max(p.AtMillis-f.AtMillis, 0)+p.Latency.Max/1000)
		}
	}
	return &recovered
}

// stalled reports whether operations waited through a step, and none succeeded.
func (l Load) stalled(i int, limit float64) bool {
	p := l.Series[i]
	return p.Arrived == 0 && l.StepMillis*1000 > limit && (l.ClosedLoop || p.Latency != nil && p.Latency.Max > limit)
}
