package compare

import (
	"cmp"
	"encoding/json"
	"math"
	"slices"

	"github.com/aclements/go-moremath/stats"
	"golang.org/x/perf/benchmath"
	"gonum.org/v1/gonum/stat/combin"

	"github.com/raftbench/raftbench/results"
)

const (
	alpha      = 0.05
	confidence = 0.95
	// EnoughRepeats is the least that gives a median a 95% interval.
	EnoughRepeats = 6
	// alpha itself is significant, and three repeats a side reach exactly that, give or take rounding.
	rounding = 1e-9
)

// Estimate is a median over repeats, with its 95% confidence interval where there are enough of them. Any of its
// values may be over the timeout.
type Estimate struct {
	Median, Min, Max float64
	Low, High        *float64
	Repeats          int
}

// Median estimates the median of what values were drawn from. It returns nil for no values.
func Median(values []float64) *Estimate {
	if len(values) == 0 {
		return nil
	}
	s := benchmath.AssumeNothing.Summary(sample(values), confidence)
	e := &Estimate{Median: restore(s.Center), Min: slices.Min(values), Max: slices.Max(values), Repeats: len(values)}
	if !math.IsInf(s.Lo, 0) && !math.IsInf(s.Hi, 0) {
		e.Low, e.High = new(restore(s.Lo)), new(restore(s.Hi))
	}
	return e
}

// Bounds returns the 95% interval, or with too few repeats for one their range.
func (e *Estimate) Bounds() (low, high float64) {
	if e.Low == nil {
		return e.Min, e.Max
	}
	return *e.Low, *e.High
}

// standIn replaces a value that is over the timeout, since the library takes +Inf for a missing interval, and cannot
// interpolate with it. Whatever is computed from the stand-in is far above any real value.
const standIn = 1e300

func restore(v float64) float64 {
	if v > standIn/1e100 {
		return math.Inf(1)
	}
	return v
}

func sample(values []float64) *benchmath.Sample {
	finite := make([]float64, len(values))
	for i, v := range values {
		finite[i] = min(v, standIn)
	}
	return benchmath.NewSample(finite, &benchmath.DefaultThresholds)
}

// jsonValue is written as a number, or as the words for one that is over the timeout. A program would take null for 0.
type jsonValue float64

func (v jsonValue) MarshalJSON() ([]byte, error) {
	if results.IsOverTimeout(float64(v)) {
		return json.Marshal(results.OverTimeout)
	}
	return json.Marshal(float64(v))
}

// MarshalJSON writes the estimate with its values as [jsonValue].
func (e Estimate) MarshalJSON() ([]byte, error) {
	return json.Marshal(struct {
		Median  jsonValue  `json:"median"`
		Low     *jsonValue `json:"low,omitempty"`
		High    *jsonValue `json:"high,omitempty"`
		Min     jsonValue  `json:"min"`
		Max     jsonValue  `json:"max"`
		Repeats int        `json:"repeats"`
	}{jsonValue(e.Median), (*jsonValue)(e.Low), (*jsonValue)(e.High), jsonValue(e.Min), jsonValue(e.Max), e.Repeats})
}

// Differ returns the two-sided p-value of the Mann-Whitney U test, and whether it is significant.
func Differ(a, b []float64) (p float64, clear bool) {
	p = min(benchmath.AssumeNothing.Compare(sample(a), sample(b)).P, 1)
	return p, p <= alpha
}

// CanDiffer reports whether samples of these sizes could be told apart at all.
func CanDiffer(n, m int) bool { return 2*leastP(n, m) <= alpha }

// pBelow is the one-sided p-value for a lying below b. benchmath has only the two-sided test, so this calls the
// library beneath it; always as "less", because its "greater" steps over the half ranks that ties make.
func pBelow(a, b []float64) float64 {
	test, err := stats.MannWhitneyUTest(a, b, stats.LocationLess)
	if err != nil { // all values are equal
		return 1
	}
	return test.P
}

// leastP is the one-sided p-value of two samples that do not overlap.
func leastP(n, m int) float64 {
	return math.Exp(-combin.LogGeneralizedBinomial(float64(n+m), float64(n)))
}

// rising returns the indexes of ps, the smallest value's first.
func rising(ps []float64) []int {
	order := make([]int, len(ps))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Compare(ps[a], ps[b]) })
	return order
}

// holm adjusts p-values so that the chance of any false rejection among them stays within alpha.
func holm(ps []float64) []float64 {
	adjusted, floor := make([]float64, len(ps)), 0.0
	for rank, i := range rising(ps) {
		floor = max(floor, min(1, ps[i]*float64(len(ps)-rank)))
		adjusted[i] = floor
	}
	return adjusted
}

// benjaminiHochberg adjusts p-values so that the expected share of false findings stays within alpha. Equal runs then
// show a finding no more often than under Holm's rule. But where many rows really differ, six repeats can still show it.
func benjaminiHochberg(ps []float64) []float64 {
	adjusted, ceiling := make([]float64, len(ps)), 1.0
	for rank, i := range slices.Backward(rising(ps)) {
		ceiling = min(ceiling, ps[i]*float64(len(ps))/float64(rank+1))
		adjusted[i] = ceiling
	}
	return adjusted
}
