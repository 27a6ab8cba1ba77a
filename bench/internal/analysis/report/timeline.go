package report

import (
	"cmp"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/raftbench/raftbench/bench/internal/analysis/compare"
	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/results"
)

const markKey = "A shaded span is a fault. Letters mark an election (E), a membership step (M), a conviction (C), " +
	"a recovery (R), and a snapshot taken (S) or installed (I). p99 has a gap where no operation was due."

var letters = map[string]mark{
	"election": {Letter: "E"}, "membership": {Letter: "M"}, "conviction": {Letter: "C"}, "recovery": {Letter: "R"},
	"snapshot": {Letter: "S", Lane: 1}, "install": {Letter: "I", Lane: 1},
}

// timelines draws one repeat of each backend, all on the same scales.
func (r *Report) timelines(c *compare.Case) []figure {
	var figures []figure
	var times, rates, latencies []float64
	for _, g := range c.Groups {
		t := typical(c, g)
		if t == nil {
			continue
		}
		timeline, err := results.ReadTimeline(t.Dir)
		if err != nil {
			r.problem(t, results.TimelineFile, err)
			continue
		}
		rate, p99 := r.overTime(t, timeline)
		xs, ys := rate.extent()
		_, tails := p99.extent()
		times, rates, latencies = append(times, t.WindowMillis/1e3, highest(xs)), append(rates, ys...), append(latencies, tails...)
		figures = append(figures, figure{
			Legend: []cell{r.legend(g)}, Charts: []chart{rate, p99}, Caption: faultCaption(t) + filepath.Base(t.Dir),
		})
	}
	for _, f := range figures {
		f.Charts[0].X, f.Charts[1].X = timeAxis(highest(times)), timeAxis(highest(times))
		f.Charts[0].Y = linearAxis("ok replies/s", highest(rates), 4)
		f.Charts[1].Y = logAxis("p99 (log scale)", latencies, 5, units.Micros)
	}
	return figures
}

// timeAxis ends where the window does.
func timeAxis(seconds float64) axis {
	a := linearAxis("time (s)", seconds, 6)
	if seconds > 0 {
		a.Max = seconds
		a.Ticks = slices.DeleteFunc(a.Ticks, func(t tick) bool { return t.At > seconds*1.001 })
	}
	return a
}

func (r *Report) overTime(t *results.Trial, timeline *results.Timeline) (rate, p99 chart) {
	var rates, tails []point
	for _, p := range timeline.Series {
		step := timeline.StepMillis
		if t.WindowMillis > 0 {
			step = min(step, t.WindowMillis-p.AtMillis)
		}
		if step <= timeline.StepMillis/4 { // a sliver at the end has too few operations to give a rate
			continue
		}
		at, tail := (p.AtMillis+step/2)/1e3, math.NaN()
		if p.Latency != nil {
			tail = p99Of(p.Latency)
		}
		rates, tails = append(rates, point{at, float64(p.Arrived) * 1e3 / step}), append(tails, point{at, tail})
	}
	style := r.style(t.Label) + " solid"
	rate = chart{
		Label: "Throughput over time: " + t.Label, Height: shortChart + 2*markLane,
		Lines: []line{{Style: style, Path: thin(rates)}}, Bands: faultBands(t), Marks: []mark{},
	}
	for _, e := range timeline.Events {
		if m, shown := letters[e.Kind]; shown && e.AtMillis >= 0 && e.AtMillis <= cmp.Or(t.WindowMillis, math.Inf(1)) {
			m.X, m.Text = e.AtMillis/1e3, units.Millis(e.AtMillis)+": "+e.Text
			rate.Marks = append(rate.Marks, m)
		}
	}
	p99 = chart{Label: "p99 over time: " + t.Label, Height: shortChart, Lines: []line{{Style: style, Path: thin(tails)}}, Bands: rate.Bands}
	return rate, p99
}

func faultBands(t *results.Trial) []band {
	var bands []band
	for _, f := range t.Faults {
		b := band{From: f.AtMillis / 1e3, To: f.AtMillis / 1e3, Text: describeFault(f)}
		if f.HealedMillis != nil {
			b.To = *f.HealedMillis / 1e3
		}
		bands = append(bands, b)
	}
	return bands
}

func describeFault(f results.Fault) string {
	text := f.Do
	if len(f.Targets) > 0 {
		text += " " + nodeList(f.Targets)
	}
	text += " at " + units.Number(f.AtMillis/1e3) + " s"
	if !f.TookEffect {
		text += " (no effect seen)"
	}
	return text
}

func faultCaption(t *results.Trial) string {
	const most = 4
	var parts []string
	for _, f := range t.Faults[:min(len(t.Faults), most)] {
		parts = append(parts, describeFault(f))
	}
	if more := len(t.Faults) - most; more > 0 {
		parts = append(parts, fmt.Sprintf("%d more", more))
	}
	if len(parts) == 0 {
		return ""
	}
	return strings.Join(parts, "; ") + " · "
}

// reliabilityCharts draws the detector's scores, for the trials in which some node was doubted.
func (r *Report) reliabilityCharts() []figure {
	var figures []figure
	r.eachTypical(func(c *compare.Case, t *results.Trial) {
		nodes := scores(t)
		if !slices.ContainsFunc(nodes, func(node []results.Reliability) bool { return doubted(t, node) }) {
			return
		}
		plot := chart{Label: "Reliability of each node: " + t.Label, Height: tallChart - 60, Bands: faultBands(t)}
		for _, node := range nodes {
			l := line{Style: "quiet"}
			if doubted(t, node) {
				l = line{Style: r.style(t.Label) + " solid", Name: fmt.Sprintf("node %d", node[0].Node)}
			}
			for _, s := range node {
				l.Path = append(l.Path, point{s.AtMillis / 1e3, s.Score})
			}
			l.Path = thin(l.Path)
			plot.Lines = append(plot.Lines, l)
		}
		xs, ys := plot.extent()
		plot.X, plot.Y = timeAxis(max(highest(xs), t.WindowMillis/1e3)), linearAxis("reliability (score)", highest(ys), 4)
		figures = append(figures, figure{
			Title: c.Title, Legend: []cell{r.backend(t.Label)}, Charts: []chart{plot},
			Caption: faultCaption(t) + "nodes that were never doubted are grey",
		})
	})
	return figures
}

// doubted reports whether a node's score ever fell, or it was convicted.
func doubted(t *results.Trial, node []results.Reliability) bool {
	return !slices.IsSortedFunc(node, func(a, b results.Reliability) int { return cmp.Compare(a.Score, b.Score) }) ||
		slices.ContainsFunc(t.BFT.Convicted, func(c results.Conviction) bool { return c.Node == node[0].Node })
}
