package workloads

import (
	"math"
	"testing"
	"time"
)

func TestConstantPaceDoesNotDrift(t *testing.T) {
	arrivals := Pace{Rate: 7000}.Arrivals(1)
	for n := range 700001 {
		if at := arrivals.Next(); n%7000 == 0 && at != time.Duration(n/7000)*time.Second {
			t.Fatalf("operation %d is due at %v", n, at)
		}
	}
}

func TestPoissonGapsAreExponential(t *testing.T) {
	arrivals := Pace{Rate: 500, Poisson: true}.Arrivals(1)
	counts, last := make([]float64, 20), arrivals.Next()
	for range fitDraws {
		at := arrivals.Next()
		counts[int(20*(1-math.Exp(-500*(at-last).Seconds())))]++
		last = at
	}
	if !fits(counts, flat) {
		t.Errorf("gaps by quantile: %v", counts)
	}
}

func TestProfiles(t *testing.T) {
	const s = time.Second
	for name, c := range map[string]struct {
		Profile
		want []float64 // in each second
	}{
		"ramp up":   {Profile{Stages: []Stage{{3 * s, 1, 4}}}, []float64{150, 250, 350, 400}},
		"ramp down": {Profile{Stages: []Stage{{2 * s, 3, 1}}}, []float64{250, 150, 100}},
		"steps":     {Profile{Stages: []Stage{{s, 1, 1}, {s, 3, 3}}}, []float64{100, 300, 300}},
		"bursts":    {Profile{Stages: []Stage{{1500 * time.Millisecond, 1, 1}, {s / 2, 5, 5}}, Repeat: true}, []float64{100, 300, 100, 300, 100}},
	} {
		pace := Pace{Rate: 100, Profile: c.Profile}
		arrivals, got, total := pace.Arrivals(1), make([]float64, len(c.want)), 0.0
		for at := arrivals.Next(); int(at/s) < len(got); at = arrivals.Next() {
			got[at/s]++
		}
		for i, want := range c.want {
			total += want
			if expected := pace.Expected(time.Duration(i+1) * s); got[i] != want || math.Abs(expected-total) > 1e-6 {
				t.Errorf("%s, second %d: %v operations, want %v; %v expected so far, want %v", name, i, got[i], want, expected, total)
			}
		}
	}
}
