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

// search decides which rate to probe next. It is a function of the outcomes so far, so that the searches of several
// backends can take turns while the machine drifts.
type search struct {
	start   float64
	floor   float64 // no lower rate is tried
	cap     float64 // no higher rate is tried; 0 if any may be
	need    float64 // if above 0, it does not stay between the accepted and the rejected rate
	repeats int

	rates []tally // by rising rate
}

// tally is the outcomes at one rate.
type tally struct {
	rate        float64
	met, missed int
	overloaded  bool
}

func (s *search) record(rate float64, met, overloaded bool) {
	i, found := slices.BinarySearchFunc(s.rates, rate, func(t tally, rate float64) int { return cmp.Compare(t.rate, rate) })
	if !found {
		s.rates = slices.Insert(s.rates, i, tally{rate: rate})
	}
	t := &s.rates[i]
	if met {
		t.met++
	} else {
		t.missed++
	}
	t.overloaded = t.overloaded || overloaded && t.met == 0
}

// rejected forgives one miss, or one for every three repeats: a single stall of the machine would otherwise put a
// ceiling on the whole search. A rate that was never met and plainly overloads the backend gets no second chance.
func (s *search) rejected(t tally) bool { return t.overloaded || t.missed > max(1, s.repeats/3) }

// bounds returns the highest rate still standing, and the lowest rejected one. Either has a rate of 0 if there is none.
func (s *search) bounds() (best, ceiling tally) {
	for _, t := range s.rates {
		if s.rejected(t) {
			return best, t
		}
		best = t
	}
	return best, tally{}
}

// low is the highest rate under the ceiling at which no probe missed.
func (s *search) low() float64 {
	low := 0.0
	for _, t := range s.rates {
		if s.rejected(t) {
			break
		}
		if t.missed == 0 {
			low = t.rate
		}
	}
	return low
}

// next returns the rate to probe, or false when the search is over.
func (s *search) next() (float64, bool) {
	best, ceiling := s.bounds()
	step := min(math.Pow(firstStep, math.Exp2(float64(len(s.rates)-1))), widestStep)
	switch {
	case len(s.rates) == 0:
		return s.within(s.start), true
	case best.rate == 0:
		return s.within(ceiling.rate / step), ceiling.rate > s.floor
	case best.met == 0:
		return best.rate, true
	case ceiling.rate == 0 && best.rate != s.cap:
		return s.within(best.rate * step), true
	case best.rate < s.need && s.need < ceiling.rate && ceiling.rate <= best.rate*resolution*resolution:
		return s.need, true
	case ceiling.rate > best.rate*resolution:
		return units.Round(math.Sqrt(best.rate * ceiling.rate)), true
	case best.met < s.repeats:
		return best.rate, true
	case s.low() == 0 && s.rates[0].rate > s.floor:
		return s.within(s.rates[0].rate / firstStep), true
	}
	return 0, false
}

func (s *search) within(rate float64) float64 {
	if s.cap > 0 && rate >= s.cap {
		return s.cap
	}
	return max(units.Round(rate), s.floor)
}
