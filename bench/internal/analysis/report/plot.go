package report

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/raftbench/raftbench/bench/internal/units"
)

// A chart's frame, in the units of its view box. It is narrow so that its text stays legible on a phone.
const (
	chartWidth              = 440
	plotLeft, plotRight     = 76, chartWidth - 26
	plotTop, plotFoot       = 12, 42
	tallChart, shortChart   = 280, 165
	markLane, markClearance = 14, 11
)

// chart is a plot in the data's own units. Its methods give the page's template the pixels.
type chart struct {
	Label  string // for a screen reader
	Height float64
	X, Y   axis
	Lines  []line
	Rules  []rule
	Bands  []band
	Marks  []mark
}

type point struct{ X, Y float64 }

type line struct {
	Style  string
	Path   []point // a Y that is NaN breaks it
	Points []point // drawn as markers
	Misses []point // drawn hollow
	Name   string  // written at its end
}

// rule is a level across the chart, such as an SLO.
type rule struct {
	Y    float64
	Text string
}

// band shades a span of X.
type band struct {
	From, To float64
	Text     string
}

// mark is a letter above the chart, with a thin line down from it.
type mark struct {
	X            float64
	Lane         int
	Letter, Text string
}

type tick struct {
	At   float64
	Text string
}

type axis struct {
	Title    string
	Min, Max float64
	Log      bool
	Ticks    []tick
}

func (a axis) share(v float64) float64 {
	share := (v - a.Min) / (a.Max - a.Min)
	if a.Log {
		share = math.Log(max(v, a.Min)/a.Min) / math.Log(a.Max/a.Min)
	}
	return min(max(share, 0), 1)
}

// linearAxis runs from zero to a round number at or above top.
func linearAxis(title string, top float64, steps int) axis {
	if !(top > 0) {
		top = 1
	}
	step := math.Pow(10, math.Floor(math.Log10(top/float64(steps))))
	for _, by := range []float64{1, 2, 5, 10} {
		if step*by*float64(steps) >= top {
			step *= by
			break
		}
	}
	a := axis{Title: title}
	for i := 0.0; a.Max < top; i++ {
		a.Max = i * step
		a.Ticks = append(a.Ticks, tick{a.Max, short(a.Max)})
	}
	return a
}

// logAxis covers the values that are above zero, with ticks at 1, 2 and 5 where there is room for them.
func logAxis(title string, values []float64, most int, format func(float64) string) axis {
	values = slices.DeleteFunc(slices.Clone(values), func(v float64) bool { return !(v > 0) })
	if len(values) == 0 {
		values = []float64{1}
	}
	low, high := slices.Min(values), slices.Max(values)*1.02
	var ladder []float64
	for _, rungs := range [][]float64{{1, 2, 5}, {1}} {
		ladder = nil
		for power := math.Floor(math.Log10(low)); len(ladder) == 0 || ladder[len(ladder)-1] < high; power++ {
			for _, rung := range rungs {
				if v := rung * math.Pow(10, power); v <= low {
					ladder = []float64{v}
				} else if len(ladder) == 0 || ladder[len(ladder)-1] < high {
					ladder = append(ladder, v)
				}
			}
		}
		if len(ladder) <= most {
			break
		}
	}
	a := axis{Title: title, Min: ladder[0], Max: ladder[len(ladder)-1], Log: true}
	for _, v := range ladder {
		a.Ticks = append(a.Ticks, tick{v, format(v)})
	}
	return a
}

func short(v float64) string {
	switch {
	case v >= 1e6:
		return units.Number(v/1e6) + "M"
	case v >= 1e3:
		return units.Number(v/1e3) + "k"
	}
	return units.Number(v)
}

func (c chart) extent() (xs, ys []float64) {
	for _, l := range c.Lines {
		for _, p := range slices.Concat(l.Path, l.Points, l.Misses) {
			if xs = append(xs, p.X); !math.IsNaN(p.Y) && !math.IsInf(p.Y, 0) {
				ys = append(ys, p.Y)
			}
		}
	}
	for _, r := range c.Rules {
		ys = append(ys, r.Y/1.1, r.Y*1.3) // clear of the axis, with room for its text
	}
	return xs, ys
}

func highest(values []float64) float64 { return slices.Max(append(values, 0)) }

func tenth(v float64) float64 { return math.Round(v*10) / 10 }

func (chart) Width() float64    { return chartWidth }
func (chart) Left() float64     { return plotLeft }
func (chart) Right() float64    { return plotRight }
func (chart) Centre() float64   { return (plotLeft + plotRight) / 2 }
func (c chart) Bottom() float64 { return c.Height - plotFoot }
func (c chart) Middle() float64 { return (c.Top() + c.Bottom()) / 2 }
func (c chart) Depth() float64  { return c.Bottom() - c.Top() }

func (c chart) Top() float64 {
	if c.Marks != nil {
		return plotTop + 2*markLane - 4
	}
	return plotTop
}

func (c chart) AtX(x float64) float64 { return tenth(plotLeft + c.X.share(x)*(plotRight-plotLeft)) }
func (c chart) AtY(y float64) float64 { return tenth(c.Bottom() - c.Y.share(y)*c.Depth()) }
func (c chart) Span(b band) float64   { return max(tenth(c.AtX(b.To)-c.AtX(b.From)), 2) }
func (c chart) LaneY(m mark) float64  { return c.Top() - 4 - float64(m.Lane)*markLane }
func (c chart) End(l line) point      { return l.Path[len(l.Path)-1] }

// Trace is the path data of a line.
func (c chart) Trace(l line) string {
	var d strings.Builder
	pen := "M"
	for _, p := range l.Path {
		if math.IsNaN(p.Y) {
			pen = "M"
			continue
		}
		fmt.Fprintf(&d, "%s%g %g", pen, c.AtX(p.X), c.AtY(p.Y))
		if pen == "M" {
			d.WriteString("h0") // so that a point on its own is drawn too
		}
		pen = "L"
	}
	return d.String()
}

// Spaced returns the marks, with those that would be printed over one another joined into one.
func (c chart) Spaced() []mark {
	var spaced []mark
	for _, m := range c.Marks {
		near := func(o mark) bool { return o.Lane == m.Lane && math.Abs(c.AtX(o.X)-c.AtX(m.X)) < markClearance }
		i := slices.IndexFunc(spaced, near)
		if i < 0 {
			spaced = append(spaced, m)
			continue
		}
		if !strings.Contains(spaced[i].Letter, m.Letter) {
			spaced[i].Letter += m.Letter
		}
		if len(spaced[i].Text) < 400 {
			spaced[i].Text += "\n" + m.Text
		}
	}
	return spaced
}

// thin keeps a long series small. Each stretch keeps its lowest and highest point, so no dip or spike is lost.
func thin(path []point) []point {
	const stretches = 150
	if len(path) <= 2*stretches {
		return path
	}
	var kept []point
	for stretch := range slices.Chunk(path, (len(path)+stretches-1)/stretches) {
		low, high := 0, 0
		for i, p := range stretch {
			if p.Y < stretch[low].Y || math.IsNaN(stretch[low].Y) {
				low = i
			}
			if p.Y > stretch[high].Y || math.IsNaN(stretch[high].Y) {
				high = i
			}
		}
		kept = append(kept, stretch[min(low, high)], stretch[max(low, high)])
	}
	return kept
}
