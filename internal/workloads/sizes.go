package workloads

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/raftbench/raftbench/internal/suggest"
	"github.com/raftbench/raftbench/internal/workloads/internal/dist"
)

// Sizes is a distribution of value sizes or scan lengths.
type Sizes struct {
	// Shape is "constant" (always Max; also the meaning of ""), "uniform" or "zipfian" (from Min, the most common, to
	// Max), or "histogram".
	Shape     string   `json:"shape,omitempty"`
	Min       int      `json:"min,omitempty"`
	Max       int      `json:"max,omitempty"`
	Histogram []Bucket `json:"histogram,omitempty"`
	// Fields above 1 makes a size the sum of that many draws, like the fields of a YCSB record.
	Fields int `json:"fields,omitempty"`
}

// Bucket is one size of a histogram.
type Bucket struct {
	Size   int     `json:"size"`
	Weight float64 `json:"weight"`
}

const (
	constant  = "constant"
	histogram = "histogram"
)

var sizeShapes = []string{constant, uniform, zipfian, histogram}

func fixed(n int) Sizes { return Sizes{Shape: constant, Max: n} }

func (z Sizes) fields() int { return max(z.Fields, 1) }

// bounds returns the least and the most of one draw.
func (z Sizes) bounds() (least, most int) {
	switch z.Shape {
	case uniform, zipfian:
		return z.Min, z.Max
	case histogram:
		bySize := func(a, b Bucket) int { return a.Size - b.Size }
		return slices.MinFunc(z.Histogram, bySize).Size, slices.MaxFunc(z.Histogram, bySize).Size
	}
	return z.Max, z.Max
}

func (z Sizes) validate(what, unit string, floor, limit int) error {
	if z.Shape != "" && !slices.Contains(sizeShapes, z.Shape) {
		return suggest.Unknown("distribution of sizes", z.Shape, sizeShapes)
	}
	weightless := func(b Bucket) bool { return !(b.Weight > 0 && b.Weight <= 1e18) }
	if z.Shape == histogram && (len(z.Histogram) == 0 || slices.ContainsFunc(z.Histogram, weightless)) {
		return errors.New("a histogram needs sizes, each with a weight above 0")
	}
	least, most := z.bounds()
	switch total := float64(most) * float64(z.fields()); {
	case least > most:
		return fmt.Errorf("the least size of %s, %d, is above the most, %d", what, least, most)
	case least < floor:
		return fmt.Errorf("%s cannot have a size of %d: the least is %d", what, least, floor)
	case total > float64(limit):
		return fmt.Errorf("%s of %.0f is past the limit of %d %s", what, total, limit, unit)
	}
	return nil
}

func (z Sizes) most() int {
	_, most := z.bounds()
	return most * z.fields()
}

func (z Sizes) mean() float64 {
	one := float64(z.Max)
	switch z.Shape {
	case uniform:
		one = float64(z.Min+z.Max) / 2
	case zipfian:
		ranks := dist.NewGray(int64(z.Max - z.Min + 1))
		one = float64(z.Min) + ranks.Mean()
	case histogram:
		var sum, weight float64
		for _, b := range z.Histogram {
			sum, weight = sum+float64(b.Size)*b.Weight, weight+b.Weight
		}
		one = sum / weight
	}
	return one * float64(z.fields())
}

// sizer draws from Sizes.
type sizer struct {
	draws int // 0 for a constant size
	base  int
	field func(*rand.Rand) int
}

func newSizer(z Sizes) sizer {
	s := sizer{draws: z.fields()}
	switch z.Shape {
	case uniform:
		s.field = func(r *rand.Rand) int { return z.Min + r.IntN(z.Max-z.Min+1) }
	case zipfian:
		ranks := dist.NewGray(int64(z.Max - z.Min + 1))
		s.field = func(r *rand.Rand) int { return z.Min + int(ranks.Rank(r.Float64())) }
	case histogram:
		upTo, total := make([]float64, len(z.Histogram)), 0.0
		for i, b := range z.Histogram {
			total += b.Weight
			upTo[i] = total
		}
		s.field = func(r *rand.Rand) int {
			i, _ := slices.BinarySearch(upTo, r.Float64()*total)
			return z.Histogram[i].Size
		}
	default:
		return sizer{base: z.most()}
	}
	return s
}

func (s *sizer) draw(r *rand.Rand) int {
	size := s.base
	for range s.draws {
		size += s.field(r)
	}
	return size
}
