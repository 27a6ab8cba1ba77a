package capacity

import (
	"math"
	"slices"
	"sort"
	"sync"

	"github.com/raftbench/raftbench/bench/internal/units"
)

// A probe near the capacity may meet the SLO or miss it, so one outcome proves little. The search therefore keeps a
// Bayesian posterior over curves of the chance of a miss against the rate, and probes where it expects to learn most.
// This is the psi method of Kontsevich and Tyler (Vision Research, 1999), from the measuring of sensory thresholds.
//
// A curve is logistic in the logarithm of the rate, and passes one half at the capacity. Its width says how noisy the
// machine is, and its floor how often a probe misses at any rate.

const (
	// gridStep is the distance between the capacities that are considered, in the logarithm of the rate.
	gridStep = 0.005
	// lowestShare of a closed loop's throughput is where a search gives up.
	lowestShare = 0.005
	lowestRate  = 10
	// highestShare of it is the most that a capacity can be. It is above 1, as the closed loop may have met a slow moment.
	highestShare = 3
	gridSize     = 1440 // covers those two, and half of the lowest
	// safeRisk is the chance of a miss that the load itself may cause at the safe rate.
	safeRisk = 0.05
)

// curve holds, for each distance in steps from the capacity, what a probe there does.
type curve struct {
	prior, floor  float64
	stride        int // a wide curve is tried only at every so many steps
	miss, entropy [2*gridSize + 1]float64
}

var curves = sync.OnceValue(func() (all []*curve) {
	for _, width := range []struct{ scale, prior float64 }{
		{0.002, 2}, {0.006, 1}, {0.015, 1}, {0.03, 1.5}, {0.06, 2}, {0.12, 2}, {0.24, 1.2}, {0.48, 0.4},
	} {
		for _, stalls := range []struct{ floor, prior float64 }{{0.001, 5}, {0.05, 3}, {0.18, 2}} {
			c := &curve{prior: width.prior * stalls.prior, floor: stalls.floor, stride: max(1, int(width.scale/gridStep/4))}
			shift := math.Log(1 - 2*c.floor) // puts one half at distance 0, floor included
			for i := range c.miss {
				byLoad := 0.999 / (1 + math.Exp(-float64(i-gridSize)*gridStep/width.scale-shift))
				c.miss[i] = c.floor + (1-c.floor)*byLoad
				c.entropy[i] = entropy(c.miss[i])
			}
			all = append(all, c)
		}
	}
	return all
})

func entropy(p float64) float64 { return -p*math.Log(p) - (1-p)*math.Log(1-p) }

// belief is what the probes so far say of a capacity. It depends on their outcomes alone, so a search can be replayed.
type belief struct {
	peak    float64 // the closed loop's throughput that it started from
	floor   float64 // no lower rate is probed
	origin  float64 // the rate of step 0
	cells   []cell
	doubted bool
}

// cell is one curve at one capacity. The weights of all add up to 1.
type cell struct {
	*curve
	step   int
	weight float64
}

// newBelief expects the capacity somewhat below a closed loop's throughput, and rules out nothing.
func newBelief(peak float64) *belief {
	b := &belief{peak: peak, floor: units.Round(max(lowestShare*peak, lowestRate))}
	b.origin, b.cells = b.floor/2, make([]cell, 0, gridSize*len(curves())*2/3)
	for step := range min(b.stepOf(highestShare*peak)+1, gridSize) {
		density := 1.0
		switch share := b.rateOf(step) / peak; {
		case b.rateOf(step) < b.floor: // stands for every SLO that no rate meets
			density = 2
		case share > 1.15:
			density = 0.5
		case share > 0.3:
			density = 12
		case share > 0.1:
			density = 3
		}
		b.consider(step, density)
	}
	b.normalise()
	return b
}

// consider adds every curve at a capacity.
func (b *belief) consider(step int, density float64) {
	for i, c := range curves() {
		if (step+i)%c.stride == 0 {
			b.cells = append(b.cells, cell{c, step, density * c.prior * float64(c.stride)})
		}
	}
}

// doubt allows for a stall that the probes so far were too short to meet. With that probability the capacity is lower
// than they found, down to a fifth. It works once.
func (b *belief) doubt(probability float64) {
	if b.doubted {
		return
	}
	edge, lower := b.quantile(0.5), belief{}
	for step := b.stepOf(edge / 5); step <= b.stepOf(edge); step++ {
		lower.consider(step, 1)
	}
	lower.normalise()
	for _, c := range lower.cells {
		c.weight *= probability / (1 - probability)
		b.cells = append(b.cells, c)
	}
	slices.SortStableFunc(b.cells, func(x, y cell) int { return x.step - y.step })
	b.doubted = true
	b.normalise()
}

func (b *belief) rateOf(step int) float64 { return b.origin * math.Exp(float64(step)*gridStep) }

func (b *belief) stepOf(rate float64) int {
	return min(max(int(math.Round(math.Log(rate/b.origin)/gridStep)), 0), gridSize-1)
}

// record takes the outcome of a probe.
func (b *belief) record(rate float64, met bool) {
	at := b.stepOf(rate) + gridSize
	for i := range b.cells {
		c := &b.cells[i]
		if met {
			c.weight *= 1 - c.miss[at-c.step]
		} else {
			c.weight *= c.miss[at-c.step]
		}
	}
	b.normalise()
}

// wouldBeSafe reports whether a rate is safe, if the next probe there meets the SLO.
func (b *belief) wouldBeSafe(rate float64) bool {
	after := *b
	after.cells = slices.Clone(b.cells)
	after.record(rate, true)
	return rate <= min(after.safe(), after.quantile(0.025), safeShare*after.quantile(0.5))
}

// normalise also drops the cells that can no longer matter. Those of the wide curves stay, so any outcome has a place.
func (b *belief) normalise() {
	total := 0.0
	for _, c := range b.cells {
		total += c.weight
	}
	kept := b.cells[:0]
	for _, c := range b.cells {
		if c.weight /= total; c.weight > 1e-8 || c.stride > 4 {
			kept = append(kept, c)
		}
	}
	b.cells = kept
}

// quantile returns the rate that the capacity is below, with that probability.
func (b *belief) quantile(probability float64) float64 {
	for _, c := range b.cells { // they are in order of capacity
		if probability -= c.weight; probability <= 0 {
			return b.rateOf(c.step)
		}
	}
	return b.rateOf(b.cells[len(b.cells)-1].step)
}

// next returns the rate whose outcome says most about the curve.
func (b *belief) next() (rate float64) {
	most := -1.0
	for _, probability := range []float64{0.5, 0.35, 0.65, 0.2, 0.8, 0.08, 0.92} {
		candidate := max(units.Round(b.quantile(probability)), b.floor)
		at, miss, noise := b.stepOf(candidate)+gridSize, 0.0, 0.0
		for _, c := range b.cells {
			miss, noise = miss+c.weight*c.miss[at-c.step], noise+c.weight*c.entropy[at-c.step]
		}
		if information := entropy(miss) - noise; information > most {
			rate, most = candidate, information
		}
	}
	return rate
}

// safe returns the highest rate at which the load is unlikely to cause a miss, over all that the curve may be.
func (b *belief) safe() float64 {
	return b.rateOf(max(0, sort.Search(gridSize, func(step int) bool {
		risk := 0.0
		for _, c := range b.cells {
			risk += c.weight * (c.miss[step+gridSize-c.step] - c.floor) / (1 - c.floor)
		}
		return risk > safeRisk
	})-1))
}
