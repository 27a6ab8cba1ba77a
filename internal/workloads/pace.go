package workloads

import (
	"math"
	"math/rand/v2"
	"time"
)

// Pace is the schedule of an open loop.
type Pace struct {
	Rate    float64 `json:"rate"`              // operations a second
	Poisson bool    `json:"poisson,omitempty"` // gaps are random, not equal
	Profile Profile `json:"profile,omitzero"`
}

// Profile varies a rate over time. After its last stage the rate stays where that ended, unless it repeats.
type Profile struct {
	Stages []Stage `json:"stages,omitempty"`
	Repeat bool    `json:"repeat,omitempty"`
}

// Stage is a time in which the rate moves evenly between two multiples of Pace.Rate. All its fields are above 0.
type Stage struct {
	For  time.Duration `json:"for_ns"`
	From float64       `json:"from"`
	To   float64       `json:"to"`
}

// work is the stage's length in seconds, weighted by its multiple of the rate.
func (s Stage) work() float64 { return s.For.Seconds() * (s.From + s.To) / 2 }

func (s Stage) slope() float64 { return (s.To - s.From) / s.For.Seconds() }

// StartRate returns the rate at the start, which is the one to warm up at.
func (p Pace) StartRate() float64 {
	if len(p.Profile.Stages) == 0 {
		return p.Rate
	}
	return p.Rate * p.Profile.Stages[0].From
}

// Expected returns the mean number of operations that are due in the first d.
func (p Pace) Expected(d time.Duration) float64 {
	work, level := 0.0, 1.0
	if length, each := p.Profile.cycle(); p.Profile.Repeat && length > 0 {
		work, d = float64(d/length)*each, d%length
	}
	for _, s := range p.Profile.Stages {
		if t := d.Seconds(); d < s.For {
			return p.Rate * (work + t*s.From + t*t*s.slope()/2)
		}
		work, d, level = work+s.work(), d-s.For, s.To
	}
	return p.Rate * (work + d.Seconds()*level)
}

// Length is that of all the stages.
func (p Profile) Length() time.Duration {
	length, _ := p.cycle()
	return length
}

// Highest returns the highest multiple of the rate, which is 1 with no stages.
func (p Profile) Highest() float64 {
	highest := 1.0
	for _, s := range p.Stages {
		highest = max(highest, s.From, s.To)
	}
	return highest
}

// WithBursts multiplies a profile that does not repeat by one that does, whose stages must each be level.
func (p Profile) WithBursts(bursts Profile) Profile {
	if len(p.Stages) == 0 {
		return bursts
	}
	if len(bursts.Stages) == 0 {
		return p
	}
	var both Profile
	next, left := 0, bursts.Stages[0].For
	for _, s := range p.Stages {
		for at := time.Duration(0); at < s.For; {
			length, factor := min(left, s.For-at), bursts.Stages[next].From
			from := s.From + s.slope()*at.Seconds()
			both.Stages = append(both.Stages, Stage{For: length, From: factor * from, To: factor * (from + s.slope()*length.Seconds())})
			if at, left = at+length, left-length; left == 0 {
				next = (next + 1) % len(bursts.Stages)
				left = bursts.Stages[next].For
			}
		}
	}
	return both
}

func (p Profile) cycle() (length time.Duration, work float64) {
	for _, s := range p.Stages {
		length, work = length+s.For, work+s.work()
	}
	return length, work
}

// Arrivals gives the times at which operations are due. It is a function of the Pace and the seed alone.
type Arrivals struct {
	pace   Pace
	random *rand.Rand
	count  float64 // operations so far; under Poisson, the sum of their random gaps

	stage  int
	start  time.Duration // of that stage
	before float64       // the work of the stages before it
}

// Arrivals starts the schedule. Rate must be above 0.
func (p Pace) Arrivals(seed uint64) *Arrivals {
	return &Arrivals{pace: p, random: newRandom(seed, arriving)}
}

// Next returns when the next operation is due, from the start of the window. The first is due at 0.
func (a *Arrivals) Next() time.Duration {
	// Each time comes from the count and not from the time before, so rounding never adds up to a drift.
	work := a.count / a.pace.Rate
	if a.pace.Poisson {
		a.count += a.random.ExpFloat64()
	} else {
		a.count++
	}
	stages, level := a.pace.Profile.Stages, 1.0
	for a.stage < len(stages) {
		s := stages[a.stage]
		if left := work - a.before; left < s.work() {
			// The root of From*t + slope*t*t/2 = left, in the form that holds for a slope of 0 too.
			return a.after(2 * left / (s.From + math.Sqrt(max(s.From*s.From+2*s.slope()*left, 0))))
		}
		a.start, a.before, a.stage = a.start+s.For, a.before+s.work(), a.stage+1
		if a.stage == len(stages) && a.pace.Profile.Repeat {
			a.stage = 0
		}
	}
	if len(stages) > 0 {
		level = stages[len(stages)-1].To
	}
	return a.after((work - a.before) / level)
}

func (a *Arrivals) after(seconds float64) time.Duration { return a.start + duration(seconds) }

// duration converts seconds, stopping at a century so that a tiny rate or speed cannot overflow into the past.
func duration(seconds float64) time.Duration {
	const century = 100 * 365 * 24 * 3600
	return time.Duration(math.Round(min(seconds, century) * 1e9))
}
