package capacity

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/raftbench/raftbench/results"
)

// clientCounts returns the client counts to measure below the cap, whose own closed loop has run already.
func clientCounts(most int) []int {
	var counts []int
	factor := 4
	if most < 256 {
		factor = 2
	}
	for n := 1; n < most; n *= factor {
		counts = append(counts, n)
	}
	return counts
}

// fitScaling fits the Universal Scalability Law. It returns nil for too few points to both fit and test it.
func fitScaling(points []results.ScalingPoint) *results.Scaling {
	const least = 5 // three parameters, one point to leave out, and one to spare
	if len(points) < least {
		return nil
	}
	s := fit(points)
	for i, p := range points {
		without := fit(slices.Delete(slices.Clone(points), i, i+1))
		s.HeldOutError += math.Abs(without.At(float64(p.Clients))/p.Throughput-1) / float64(len(points))
	}
	s.Points = points
	return &s
}

// fit uses that the time an operation takes, N/X = a + b(N−1) + cN(N−1), is linear in its parameters. Each equation
// is divided by its own N/X, so that errors are relative and one client counts as much as thousands. No parameter may
// be negative, and with two that may be zero the best of four plain fits is the constrained optimum.
func fit(points []results.ScalingPoint) results.Scaling {
	var best results.Scaling
	least := math.Inf(1)
	for _, terms := range [][]int{{0}, {0, 1}, {0, 2}, {0, 1, 2}} {
		a, ones := mat.NewDense(len(points), len(terms), nil), mat.NewVecDense(len(points), nil)
		for i, p := range points {
			n := float64(p.Clients)
			for j, term := range terms {
				a.Set(i, j, [...]float64{1, n - 1, n * (n - 1)}[term]*p.Throughput/n)
			}
			ones.SetVec(i, 1)
		}
		var x, residual mat.VecDense
		if err := x.SolveVec(a, ones); err != nil || mat.Min(&x) <= 0 {
			continue
		}
		residual.MulVec(a, &x)
		residual.SubVec(&residual, ones)
		if norm := residual.Norm(2); norm < least {
			var c [3]float64
			for j, term := range terms {
				c[term] = x.AtVec(j)
			}
			best, least = results.Scaling{Lambda: 1 / c[0], Sigma: c[1] / c[0], Kappa: c[2] / c[0]}, norm
		}
	}
	return best
}
