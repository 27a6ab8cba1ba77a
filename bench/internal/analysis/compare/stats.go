package compare

import (
	"cmp"
	"math"
	"slices"

	"github.com/aclements/go-moremath/stats"
	"golang.org/x/perf/benchmath"
	"gonum.org/v1/gonum/stat/combin"
)

const (
	alpha      = 0.05
	confidence = 0.95
	// EnoughRepeats is the least that gives a median a 95% interval.
	EnoughRepeats = 6
	// alpha itself is significant, and three repeats a side reach exactly that, give or take rounding.
	rounding = 1e-9
)

// Estimate is a median over repeats, with its 95% confidence interval where there are enough of them.
type Estimate struct {
	Median  float64  `json:"median"`
	Low     *float64 `json:"low,omitempty"`
	High    *float64 `json:"high,omitempty"`
	Min     float64  `json:"min"`
	Max     float64  `json:"max"`
	Repeats int      `json:"repeats"`
}

// Median estimates the median of what values were drawn from. It returns nil for no values.
func Median(values []float64) *Estimate {
	if len(values) == 0 {
		return nil
	}
	s := benchmath.AssumeNothing.Summary(sample(values), confidence)
	e := &Estimate{Median: s.Center, Min: slices.Min(values), Max: slices.Max(values), Repeats: len(values)}
	if !math.IsInf(s.Lo, 0) && !math.IsInf(s.Hi, 0) {
		e.Low, e.High = &s.Lo, &s.Hi
	}
	return e
}

func sample(values []float64) *benchmath.Sample {
	return benchmath.NewSample(slices.Clone(values), &benchmath.DefaultThresholds) // it sorts in place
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

// holm adjusts p-values so that the chance of any false rejection among them stays within alpha.
func holm(ps []float64) []float64 {
	order := make([]int, len(ps))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Compare(ps[a], ps[b]) })
	adjusted, floor := make([]float64, len(ps)), 0.0
	for rank, i := range order {
		floor = max(floor, min(1, ps[i]*float64(len(ps)-rank)))
		adjusted[i] = floor
	}
	return adjusted
}
