package report

import (
	"math"
	"slices"

	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/results"
)

// The heights of plots, in the units of a chart's view box.
const tallPlot, mediumPlot, shortPlot = 220, 110, 70

// chart is a plot in the data's own units. [chart.SVG] draws it.
type chart struct {
	Label     string // for a screen reader
	Height    float64
	X, Y      axis
	Legend    []cell // of this chart alone, where its lines are not the figure's backends
	Lines     []line
	Limits    []limit // levels across the chart, such as an SLO
	Verticals []limit // places along it, such as the needed rate
	Bands     []span  // shaded
	Notes     []span  // written above the plot, in lanes
	Lanes     int     // the least number of lanes, so that neighbouring charts line up
}

// point has a Y of NaN where nothing was measured, and of +Inf where it is over the timeout.
type point struct{ X, Y float64 }

type line struct {
	Style    string
	Path     []point
	Points   []point // drawn as markers
	Misses   []point // drawn hollow
	Whiskers []whisker
	Name     string // written at its end
}

// whisker is an interval of Y.
type whisker struct{ X, Low, High float64 }

type limit struct {
	At   float64
	Text string
}

// span is a stretch of X, or a moment if From and To are equal.
type span struct {
	From, To    float64
	Class, Text string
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
	if !(top > 1e-12 && top < 1e30) {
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

// metricAxis is a linear axis whose ticks have the metric's unit.
func metricAxis(m results.Metric, top float64, steps int) axis {
	scale := 1.0
	for m.Unit == results.Bytes && top/scale >= 1024 && scale < 1<<60 { // so that the ticks are round in binary units
		scale *= 1024
	}
	a := linearAxis(m.Title, top/scale, steps)
	a.Max *= scale
	for i := range a.Ticks {
		t := &a.Ticks[i]
		if t.At *= scale; m.Unit == results.PerSecond {
			t.Text += "/s"
		} else if t.At > 0 {
			t.Text = units.Format(m, t.At)
		}
	}
	return a
}

// logAxis covers the values that are above zero, with ticks at 1, 2 and 5 where there is room for them.
func logAxis(title string, values []float64, most int, format func(float64) string) axis {
	values = slices.DeleteFunc(slices.Clone(values), func(v float64) bool { return !(v > 1e-12 && v < 1e30) })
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

// all returns every point that the line draws.
func (l line) all() []point {
	points := slices.Concat(l.Path, l.Points, l.Misses)
	for _, w := range l.Whiskers {
		points = append(points, point{w.X, w.Low}, point{w.X, w.High})
	}
	return points
}

// extent returns the measured values that the axes of some charts must cover.
func extent(charts ...*chart) (xs, ys []float64) {
	for _, c := range charts {
		for _, l := range c.Lines {
			for _, p := range l.all() {
				if xs = append(xs, p.X); !math.IsNaN(p.Y) && !math.IsInf(p.Y, 0) {
					ys = append(ys, p.Y)
				}
			}
		}
		for _, l := range c.Limits {
			ys = append(ys, l.At/1.1, l.At*1.2) // clear of the axis, with room for its text
		}
		for _, v := range c.Verticals {
			xs = append(xs, v.At*1.05)
		}
	}
	return xs, ys
}

// nth returns the chart at one place of each figure that has it, so that they can share their axes.
func nth(figures []figure, place int) (charts []*chart) {
	for _, f := range figures {
		if place < len(f.Charts) {
			charts = append(charts, &f.Charts[place])
		}
	}
	return charts
}

func highest(values []float64) float64 { return slices.Max(append(values, 0)) }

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
