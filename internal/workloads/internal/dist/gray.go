package dist

import "math"

// theta is the exponent that YCSB uses everywhere.
const theta = 0.99

var firstTwo = 1 + math.Pow(0.5, theta)

// Gray is YCSB's approximation of a Zipf distribution, after Gray et al. (SIGMOD 1994). The first two ranks have their
// exact shares.
type Gray struct {
	n, zeta, eta float64
}

// NewGray returns the distribution over n ranks.
func NewGray(n int64) Gray { return newGray(float64(n), zeta(n)) }

// Scrambled returns the ranks behind YCSB's "zipfian" keys, which are the same whatever the record count.
func Scrambled() Gray { return newGray(1e10+1, 26.46902820178302) }

func newGray(n, zeta float64) Gray {
	return Gray{n: n, zeta: zeta, eta: (1 - math.Pow(2/n, 1-theta)) / (1 - firstTwo/zeta)}
}

// Grow adds ranks until there are n.
func (g *Gray) Grow(n int64) {
	for g.n < float64(n) {
		*g = newGray(g.n+1, g.zeta+math.Pow(g.n+1, -theta))
	}
}

// Rank maps u, uniform in [0,1), to a rank from 0.
func (g *Gray) Rank(u float64) int64 {
	switch scaled := u * g.zeta; {
	case scaled < 1 || g.n < 2:
		return 0
	case scaled < firstTwo || g.n < 3:
		return 1
	}
	// The power is 1/(1-theta) = 100, which squaring reaches several times faster than math.Pow.
	x := g.eta*u - g.eta + 1
	x2 := x * x
	x5 := x2 * x2 * x
	x10 := x5 * x5
	x25 := x10 * x10 * x5
	x50 := x25 * x25
	return int64(min(g.n*x50*x50, g.n-1))
}

// Mean returns the mean rank.
func (g *Gray) Mean() float64 {
	const steps = 20000
	sum := 0.0
	for i := range steps {
		sum += float64(g.Rank((float64(i) + 0.5) / steps))
	}
	return sum / steps
}

// zeta sums 1/k^theta up to n. Past the first terms it uses the Euler-Maclaurin formula, where YCSB adds them all up
// and takes seconds over a large table.
func zeta(n int64) float64 {
	const exact = 1000
	sum := 0.0
	for k := range min(n, exact) {
		sum += math.Pow(float64(k+1), -theta)
	}
	if n <= exact {
		return sum
	}
	tail := func(x float64) float64 {
		return math.Pow(x, 1-theta)/(1-theta) + math.Pow(x, -theta)/2 - theta*math.Pow(x, -theta-1)/12
	}
	return sum + tail(float64(n)) - tail(exact)
}

// Hash is YCSB's scrambling of a number: the absolute value of FNV-1a over its bytes, the lowest first.
func Hash(n int64) uint64 {
	h := uint64(14695981039346656037)
	for range 8 {
		h = (h ^ uint64(n&0xff)) * 1099511628211
		n >>= 8
	}
	if int64(h) < 0 {
		return -h
	}
	return h
}
