package capacity

import (
	"cmp"
	"math"
	"slices"

	"github.com/raftbench/raftbench/bench/internal/units"
)

const (
	// resolution ends the search: the rejected rate is at most this many times the accepted one.
	resolution = 1.08
	firstStep  = 1.25
	// widestStep bounds how far one probe overshoots, since an overloaded one takes longest to drain.
	widestStep = 4
	// mostProbes stops a search on a machine too noisy to give an answer.
	mostProbes = 30
)

// bisection decides which rate to probe next. It depends only on the outcomes so far, so the searches of several
// backends can take turns. A slow minute of the machine then falls on all of them.
type bisection struct {
	start   float64
	floor   float64 // no lower rate is tried
	cap     float64 // no higher rate is tried; 0 if any may be
	need    float64 // if above 0, this rate is probed itself when it lies between the accepted and the rejected one
	repeats int

	rates []tally // by rising rate
}

// tally is the outcomes at one rate.
type tally struct {
	rate        float64
	met, missed int
	overloaded  bool
}

func (b *bisection) record(rate float64, met, overloaded bool) {
	i, found := slices.BinarySearchFunc(b.rates, rate, func(t tally, rate float64) int { return cmp.Compare(t.rate, rate) })
	if !found {
		b.rates = slices.Insert(b.rates, i, tally{rate: rate})
	}
	t := &b.rates[i]
	if met {
		t.met++
	} else {
		t.missed++
	}
	t.overloaded = t.overloaded || overloaded && t.met == 0
}

// rejected forgives one miss, or one for every three repeats: a single stall of the machine would otherwise put a
// ceiling on the whole search. A rate that was never met and plainly overloads the backend gets no second chance.
func (b *bisection) rejected(t tally) bool { return t.overloaded || t.missed > max(1, b.repeats/3) }

// bounds returns the highest rate still standing, and the lowest rejected one. Either has a rate of 0 if there is none.
func (b *bisection) bounds() (best, ceiling tally) {
	for _, t := range b.rates {
		if b.rejected(t) {
			return best, t
		}
		best = t
	}
	return best, tally{}
}

// low is the highest rate under the ceiling at which no probe missed.
func (b *bisection) low() float64 {
	low := 0.0
	for _, t := range b.rates {
		if b.rejected(t) {
			break
		}
		if t.missed == 0 {
			low = t.rate
		}
	}
	return low
}

// next returns the rate to probe, or false when the search is over.
func (b *bisection) next() (float64, bool) {
	best, ceiling := b.bounds()
	step := min(math.Pow(firstStep, math.Exp2(float64(len(b.rates)-1))), widestStep)
	switch {
	case len(b.rates) == 0:
		return b.within(b.start), true
	case best.rate == 0:
		return b.within(ceiling.rate / step), ceiling.rate > b.floor
	case best.met == 0:
		return best.rate, true
	case ceiling.rate == 0 && best.rate != b.cap:
		return b.within(best.rate * step), true
	case best.rate < b.need && b.need < ceiling.rate && ceiling.rate <= best.rate*resolution*resolution:
		return b.need, true
	case ceiling.rate > best.rate*resolution:
		return units.Round(math.Sqrt(best.rate * ceiling.rate)), true
	case best.met < b.repeats:
		return best.rate, true
	case b.low() == 0 && b.rates[0].rate > b.floor:
		return b.within(b.rates[0].rate / firstStep), true
	}
	return 0, false
}

func (b *bisection) within(rate float64) float64 {
	if b.cap > 0 && rate >= b.cap {
		return b.cap
	}
	return max(units.Round(rate), b.floor)
}
