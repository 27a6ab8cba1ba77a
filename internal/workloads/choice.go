package workloads

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/raftbench/raftbench/internal/suggest"
	"github.com/raftbench/raftbench/internal/workloads/internal/dist"
)

// Distribution says which key an operation takes.
type Distribution struct {
	// Name is "uniform", "sequential", "hotspot" or "zipf" (the true one), which choose among the loaded keys; or
	// "zipfian" (YCSB's scrambled one), "latest" or "exponential", which choose inserted keys too.
	Name string `json:"name"`
	// Exponent is that of "zipf".
	Exponent float64 `json:"exponent,omitempty"`
	// The share HotKeys of the keys gets the share HotOps of the operations: the first keys in "hotspot", the newest
	// in "exponential".
	HotKeys float64 `json:"hot_keys,omitempty"`
	HotOps  float64 `json:"hot_ops,omitempty"`
	// Spare is how many inserted keys "zipfian" leaves room for. Later ones are never chosen.
	Spare int64 `json:"spare,omitempty"`
}

const (
	uniform     = "uniform"
	sequential  = "sequential"
	hotspot     = "hotspot"
	zipf        = "zipf"
	zipfian     = "zipfian"
	latest      = "latest"
	exponential = "exponential"
)

var keyDistributions = []string{uniform, sequential, hotspot, zipf, zipfian, latest, exponential}

func (d Distribution) validate() error {
	switch {
	case !slices.Contains(keyDistributions, d.Name):
		return suggest.Unknown("distribution", d.Name, keyDistributions)
	case d.Name == zipf && !(d.Exponent > 0 && d.Exponent <= 10):
		return fmt.Errorf("the exponent of zipf is %v: it must be above 0 and at most 10", d.Exponent)
	case d.Name == hotspot && !(d.HotKeys >= 0 && d.HotKeys <= 1 && d.HotOps >= 0 && d.HotOps <= 1):
		return fmt.Errorf("hotspot gives %v of the operations to %v of the keys: both are shares from 0 to 1", d.HotOps, d.HotKeys)
	case d.Name == exponential && !(d.HotKeys > 0 && d.HotKeys < math.Inf(1) && d.HotOps > 0 && d.HotOps < 1):
		return fmt.Errorf("exponential gives %v of the operations to %v of the keys: both are shares between 0 and 1", d.HotOps, d.HotKeys)
	case d.Spare < 0 || d.Spare > maxRecords:
		return fmt.Errorf("zipfian cannot leave room for %d inserts", d.Spare)
	}
	return nil
}

// chooser draws the number of a key, given the highest number that exists.
type chooser func(r *rand.Rand, last int64) int64

func newChooser(s *Spec) chooser {
	first, n := s.FirstRecord, s.Records
	switch s.Choice.Name {
	case sequential:
		next := int64(-1)
		return func(*rand.Rand, int64) int64 {
			next++
			return first + next%n
		}
	case hotspot:
		return chooseHotspot(first, n, s.Choice)
	case zipf:
		ranks := dist.NewZipf(n, s.Choice.Exponent)
		return func(r *rand.Rand, _ int64) int64 { return first + ranks.Rank(r) }
	case zipfian:
		return chooseScrambled(first, uint64(n+s.Choice.Spare+1))
	case latest:
		ranks := dist.NewGray(s.firstInsert() - 1)
		return func(r *rand.Rand, last int64) int64 {
			ranks.Grow(last)
			return last - ranks.Rank(r.Float64())
		}
	case exponential:
		return chooseExponential(-math.Log1p(-s.Choice.HotOps) / (float64(s.firstInsert()) * s.Choice.HotKeys))
	}
	return func(r *rand.Rand, _ int64) int64 { return first + r.Int64N(n) }
}

func chooseHotspot(first, n int64, d Distribution) chooser {
	hot := int64(float64(n) * d.HotKeys)
	return func(r *rand.Rand, _ int64) int64 {
		if hot == n || hot > 0 && r.Float64() < d.HotOps {
			return first + r.Int64N(hot)
		}
		return first + hot + r.Int64N(n-hot)
	}
}

func chooseScrambled(first int64, span uint64) chooser {
	ranks := dist.Scrambled()
	return func(r *rand.Rand, last int64) int64 {
		// YCSB draws until it finds a key that exists, which can take almost for ever when there are few keys
		// and many planned inserts.
		const attempts = 1000
		var offset int64
		for range attempts {
			if offset = int64(dist.Hash(ranks.Rank(r.Float64())) % span); first+offset <= last {
				return first + offset
			}
		}
		return first + offset%(last-first+1)
	}
}

func chooseExponential(rate float64) chooser {
	return func(r *rand.Rand, last int64) int64 {
		// An exponential has no memory, so wrapping it round is the same as drawing again.
		return last - int64(math.Mod(r.ExpFloat64()/rate, float64(last+1)))
	}
}

func (s *Spec) firstInsert() int64 { return s.FirstRecord + s.Records + s.Unloaded }
