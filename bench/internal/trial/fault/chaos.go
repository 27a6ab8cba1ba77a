package fault

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"slices"
	"time"
)

// Chaos is the kind that stands for a seeded schedule of other faults.
const Chaos Kind = "chaos"

// optionalInChaos are the kinds that chaos does without on a system that lacks them.
var optionalInChaos = []Kind{Transfer, Snapshot, Replace}

// KillForPowerLoss returns the faults with a kill in the place of each power loss that chaos drew.
func KillForPowerLoss(faults []Fault) []Fault {
	faults = slices.Clone(faults)
	for i, f := range faults {
		if f.Drawn && f.Do == PowerLoss {
			faults[i].Do, faults[i].Mode = Kill, ""
		}
	}
	return faults
}

func init() {
	define(Chaos, Definition{
		Summary: "Crashes, power losses, pauses, link faults, transfers, snapshots and replacements, about one a second, drawn from the seed",
		Params:  []Param{length},
		Expand: func(f Fault, s Setting) ([]Fault, error) {
			switch {
			case f.For == 0 && s.Window == 0:
				return nil, errors.New("chaos needs for, or a duration")
			case f.Every > 0:
				return nil, errors.New("chaos takes no every: make it last longer")
			}
			until := f.At + cmp.Or(f.For, s.Window)
			return chaos(f.At, min(until, cmp.Or(s.Window, until)), s.Seed), nil
		},
	})
}

// chaos draws faults that start about once a second and last up to two, so that some overlap.
func chaos(from, until time.Duration, seed uint64) []Fault {
	random := rand.New(rand.NewPCG(seed, 0xc4a05))
	between := func(lo, hi time.Duration) time.Duration {
		return (lo + time.Duration(random.Int64N(int64(hi-lo)))).Round(time.Millisecond)
	}
	menu := []Kind{Kill, PowerLoss, Pause, Isolate, Partition, Cut, Delay, Transfer, Snapshot, Replace}
	var faults []Fault
	for at := from; at < until; at += between(500*time.Millisecond, 1800*time.Millisecond) {
		f := Fault{Do: menu[random.IntN(len(menu))], At: at, Count: 1, Drawn: true}
		f.Target = Nodes{[]string{"leader", "random"}[random.IntN(2)]}
		f.For = min(between(300*time.Millisecond, 2*time.Second), until-at)
		switch f.Do {
		case PowerLoss:
			f.Mode = []string{Plain, Torn}[len(faults)%2]
		case Isolate:
			f.Mode = cutModes[random.IntN(2)]
		case Partition:
			f.Target, f.Mode = Nodes{"majority"}, cutModes[random.IntN(2)]
		case Cut:
			ends := []Nodes{{"leader"}, {"follower"}}
			i := random.IntN(2)
			f.Target, f.Mode, f.Links = nil, Hold, []Link{{From: ends[i], To: ends[1-i], OneWay: true}}
		case Delay:
			f.Delay, f.Jitter = between(5*time.Millisecond, 60*time.Millisecond), 5*time.Millisecond
		case Transfer:
			f.Target, f.For = Nodes{"follower"}, 0
		case Snapshot, Replace:
			f.For = 0
		}
		faults = append(faults, f)
	}
	return faults
}
