// Package dist draws from the skewed distributions of workloads, in constant time and memory whatever their range.
package dist

import (
	"math"
	"math/rand/v2"
)

// Zipf is the exact Zipf distribution: rank k, from 0, has weight 1/(k+1)^s. Unlike math/rand's it takes any s > 0,
// and measured workloads lie near or below 1. The method is Hörmann and Derflinger's rejection-inversion (1996).
type Zipf struct {
	n, s      float64
	low, high float64 // the range of the envelope's integral
}

// NewZipf returns the distribution over n ranks.
func NewZipf(n int64, s float64) Zipf {
	z := Zipf{n: float64(n), s: s}
	z.low, z.high = z.area(1.5)-1, z.area(z.n+0.5)
	return z
}

// Rank draws a rank.
func (z *Zipf) Rank(r *rand.Rand) int64 {
	for {
		u := z.low + r.Float64()*(z.high-z.low)
		k := min(max(math.Round(z.areaInverse(u)), 1), z.n)
		if u >= z.area(k+0.5)-math.Pow(k, -z.s) {
			return int64(k) - 1
		}
	}
}

// area is the integral of t^-s from 1 to x.
func (z *Zipf) area(x float64) float64 {
	if z.s == 1 {
		return math.Log(x)
	}
	return math.Expm1((1-z.s)*math.Log(x)) / (1 - z.s)
}

func (z *Zipf) areaInverse(a float64) float64 {
	if z.s == 1 {
		return math.Exp(a)
	}
	return math.Exp(math.Log1p(a*(1-z.s)) / (1 - z.s))
}
