package compare

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/raftbench/raftbench/results"
)

// Verdict is a gate's answer.
type Verdict string

// The verdicts of a gate.
const (
	Pass      Verdict = "pass"
	Fail      Verdict = "fail"
	Undecided Verdict = "undecided"
)

// Tolerance is how much worse a metric may become, as a share of its earlier value.
type Tolerance struct {
	Metric results.Metric
	Share  float64
	guard  bool // nobody asked for it, so it objects only to a clear loss
}

// errorGuard is part of every gate. A backend that refuses work can look quicker by every other metric.
var errorGuard = Tolerance{Metric: results.Errors, Share: 0.1, guard: true}

// Errors come in bursts, which a rank test over a few repeats can miss. So they are also held against twice the
// tolerated share of the first run's worst repeat, plus a margin.
const (
	errorMarginToFail  = 0.01  // if every repeat of the second run is above that
	errorMarginToDoubt = 0.001 // if their mean is
)

// ParseTolerances reads items such as "p99=10%".
func ParseTolerances(items []string) ([]Tolerance, error) {
	var list []Tolerance
	for _, item := range items {
		name, amount, found := strings.Cut(item, "=")
		if !found {
			return nil, fmt.Errorf("%q is not METRIC=PERCENT, as in p99=10%%", item)
		}
		m, err := results.ParseMetric(name)
		if err != nil {
			return nil, err
		}
		digits, percent := strings.CutSuffix(strings.TrimSpace(amount), "%")
		v, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
		switch {
		case !percent || err != nil || math.IsNaN(v) || math.IsInf(v, 0) || v < 0:
			return nil, fmt.Errorf("%q needs a percentage that is not negative, as in %s=10%%", item, m.Name)
		case m.HigherIsBetter && v >= 100:
			return nil, fmt.Errorf("%q could never fail: %s cannot fall by more than 100%%", item, m.Name)
		case slices.ContainsFunc(list, func(t Tolerance) bool { return t.Metric.Name == m.Name }):
			return nil, fmt.Errorf("%s is given twice", m.Name)
		}
		list = append(list, Tolerance{Metric: m, Share: v / 100})
	}
	return list, nil
}

// Decision is a gate's answer for one row.
type Decision struct {
	Tolerance float64 `json:"tolerance"`
	Verdict   Verdict `json:"verdict"`
	Reason    string  `json:"reason,omitempty"`
	// RepeatsNeeded is about how many repeats of each run would decide an undecided row.
	RepeatsNeeded int `json:"repeats_needed,omitempty"`
}

// gate gathers the rows first, because whether one fails depends on how many others had the chance to.
type gate struct {
	decisions []*Decision
	tests     []test
}

// test has its signs turned so that larger is worse.
type test struct {
	limit, next []float64 // the earlier values made worse by the tolerance; the later ones
	checked     bool      // the later run passed its checks
	decision    *Decision
	tolerance   Tolerance
}

// add returns nil for a row that is none of the gate's business.
func (g *gate) add(t Tolerance, base, next *Group) *Decision {
	d := &Decision{Tolerance: t.Share, Verdict: Undecided}
	switch {
	case t.guard && (base == nil || next == nil || base.Status() != results.OK || next.Status() == results.Failed):
		return nil // the other rows say so
	case next != nil && next.Status() == results.Failed:
		d.Verdict, d.Reason = Fail, "a trial of the second run failed"
	case base == nil:
		d.Reason = "the first run lacks it"
	case next == nil:
		d.Reason = "the second run lacks it"
	case base.Status() == results.Unsupported && next.Status() == results.Unsupported:
		return nil
	case base.Status() != results.OK:
		d.Reason = fmt.Sprintf("the first run's status is %s", base.Status())
	case len(base.Values(t.Metric)) == 0 || len(next.Values(t.Metric)) == 0:
		d.Reason = "it was not measured in both runs"
	default:
		limit, sign := 1+t.Share, 1.0
		if t.Metric.HigherIsBetter {
			limit, sign = t.Share-1, -1
		}
		g.tests = append(g.tests, test{
			scaled(base.Values(t.Metric), limit), scaled(next.Values(t.Metric), sign), next.Status() == results.OK, d, t,
		})
	}
	g.decisions = append(g.decisions, d)
	return d
}

func scaled(values []float64, by float64) []float64 {
	for i := range values {
		values[i] *= by
	}
	return values
}

// decide corrects only the failures for the number of rows. Passing takes every row, so it needs no correction.
func (g *gate) decide() Verdict {
	ps := make([]float64, len(g.tests))
	for i, t := range g.tests {
		ps[i] = pBelow(t.limit, t.next)
	}
	for i, p := range holm(ps) {
		g.tests[i].decide(p, len(ps))
	}
	has := func(v Verdict) bool {
		return slices.ContainsFunc(g.decisions, func(d *Decision) bool { return d.Verdict == v })
	}
	switch {
	case has(Fail):
		return Fail
	case has(Undecided), !has(Pass):
		return Undecided
	}
	return Pass
}

func (t test) decide(pWorse float64, rows int) {
	d := t.decision
	pWithin := pBelow(t.next, t.limit)
	if slices.Max(t.next) <= slices.Min(t.limit) {
		// A tie is within the tolerance, though a rank test takes it for no evidence: no errors before, none now.
		pWithin = leastP(len(t.limit), len(t.next))
	}
	ofErrors, usual := t.tolerance.Metric.Name == results.Errors.Name, 2*slices.Max(t.limit)
	const moreErrors = "clearly more operations failed"
	switch {
	case ofErrors && slices.Min(t.next) > usual+errorMarginToFail:
		d.Verdict, d.Reason = Fail, moreErrors
	case results.IsOverTimeout(Median(t.next).Median) && !results.IsOverTimeout(slices.Max(t.limit)):
		d.Verdict, d.Reason = Fail, "it is "+results.OverTimeout+" in the second run"
	case min(len(t.limit), len(t.next)) < 2:
		d.Reason, d.RepeatsNeeded = "one repeat says nothing about noise", EnoughRepeats
	case pWorse <= alpha+rounding:
		if d.Verdict = Fail; ofErrors {
			d.Reason = moreErrors
		}
	case !t.checked:
		d.Reason = "a check of the second run was not decided"
	case results.IsOverTimeout(slices.Max(t.next)):
		d.Reason = "it is " + results.OverTimeout + " in a repeat of the second run"
	case ofErrors && stat.Mean(t.next, nil) > usual+errorMarginToDoubt:
		d.Reason = "some repeats of the second run had far more errors"
	case pWithin <= alpha+rounding, t.tolerance.guard && pBelow(t.limit, t.next) > alpha+rounding:
		d.Verdict = Pass
	default:
		d.Reason = "too noisy to tell"
		if d.RepeatsNeeded = t.repeatsNeeded(rows); d.RepeatsNeeded == 0 {
			d.Reason = "the change is too near the tolerance for repeats to decide"
		}
	}
}

// repeatsNeeded estimates the repeats that would decide the row four times in five, if the gap and the noise are as
// seen so far. It returns 0 for more than anyone would run.
func (t test) repeatsNeeded(rows int) int {
	const (
		power      = 0.8
		efficiency = 3 / math.Pi // of the U test against the t test
		most       = 1000
	)
	gap := Median(t.next).Median - Median(t.limit).Median
	level := alpha
	if gap > 0 {
		level /= float64(rows)
	}
	z := distuv.UnitNormal.Quantile(1-level) + distuv.UnitNormal.Quantile(power)
	need := z * z * (stat.Variance(t.limit, nil) + stat.Variance(t.next, nil)) / (gap * gap) / efficiency
	if gap == 0 || need > most || math.IsNaN(need) {
		return 0
	}
	n := max(int(math.Ceil(need)), min(len(t.limit), len(t.next))+1, EnoughRepeats)
	for leastP(n, n) > level {
		n++
	}
	return n
}
