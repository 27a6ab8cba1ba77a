package report

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"slices"

	"github.com/raftbench/raftbench/bench/internal/analysis/compare"
	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/results"
)

const timelineKey = "One repeat of each backend: the middle one, or one that failed. A bar above a chart is a fault in force. " +
	"A shaded span is an outage, in which operations waited and none succeeded. p99 has a gap where no operation was due."

// The places of the charts in a timeline's figure.
const (
	rateChart = iota
	tailChart
	cpuChart
	memoryChart
)

// timelines draws one repeat of each backend, with a part for each case. The figures of a case share their scales.
func (r *Report) timelines(cases []*compare.Case) []part {
	const shownCases = 3 // the rest are folded, which keeps a long run quick to open and to skim
	var trials []*results.Trial
	var groups []*compare.Group
	var caseOf []int
	for i, c := range cases {
		for _, g := range c.Groups {
			if t := typical(c, g); t != nil {
				trials, groups, caseOf = append(trials, t), append(groups, g), append(caseOf, i)
			}
		}
	}
	figures := make([]figure, len(trials))
	r.readEach(trials, results.TimelineFile, func(i int) error {
		timeline, err := results.ReadTimeline(trials[i].Dir)
		if err == nil {
			figures[i] = r.timelineFigure(cases[caseOf[i]], trials[i], timeline)
			figures[i].Legend = []cell{r.legend(groups[i])}
		}
		return err
	})
	parts := make([]part, len(cases))
	for i, c := range cases {
		parts[i] = part{Title: c.Title, Folded: i >= shownCases}
	}
	for i, f := range figures {
		if f.Charts != nil {
			parts[caseOf[i]].Figures = append(parts[caseOf[i]].Figures, f)
		}
	}
	if r.differentWork() {
		scaleTimelines(figures)
		return parts
	}
	for _, p := range parts {
		scaleTimelines(p.Figures)
	}
	return parts
}

func scaleTimelines(figures []figure) {
	var length, usual float64
	for _, f := range figures {
		if f.Readout != nil {
			length, usual = max(length, f.Readout.length), max(usual, f.Readout.usualRate)
		}
	}
	values := func(place int) []float64 { _, ys := extent(nth(figures, place)...); return ys }
	top := highest(values(rateChart))
	if usual > 0 { // the spike in which a backlog is worked off would flatten all else, so it leaves the scale
		top = min(top, 1.5*usual)
	}
	for _, c := range nth(figures, rateChart) {
		for _, l := range c.Limits {
			top = max(top, l.At*1.2)
		}
	}
	for place, y := range []axis{
		linearAxis("ok replies/s", top, 4), logAxis("p99 (log scale)", values(tailChart), 5, units.Micros),
		linearAxis("CPU (cores)", highest(values(cpuChart)), 3), metricAxis(results.Metric{Title: "memory", Unit: results.Bytes}, highest(values(memoryChart)), 3),
	} {
		lanes := 0
		for _, c := range nth(figures, place) {
			title := c.X.Title
			c.X, c.Y = timeAxis(length), y
			c.X.Title = title
			_, n := c.placeNotes()
			lanes = max(lanes, n)
		}
		for _, c := range nth(figures, place) {
			c.Lanes = lanes
		}
	}
	for _, f := range figures {
		if f.Readout != nil {
			f.Readout.Axis = f.Charts[0].X.Max
		}
	}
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

// step is a point of a timeline, with its place and length in seconds.
type step struct {
	results.Point
	middle, length float64
	Nodes          []results.NodeStep
}

func stepsOf(t *results.Trial, timeline *results.Timeline) (steps []step) {
	for i, p := range timeline.Series {
		var nodes []results.NodeStep
		if i < len(timeline.Nodes) {
			nodes = timeline.Nodes[i]
		}
		length := timeline.StepMillis
		if t.WindowMillis > 0 {
			length = min(length, t.WindowMillis-p.AtMillis)
		}
		if length > timeline.StepMillis/4 && length > 0.001 { // a sliver at the end has too few operations to give a rate
			steps = append(steps, step{p, (p.AtMillis + length/2) / 1e3, length / 1e3, nodes})
		}
	}
	return steps
}

func (s step) rate() float64 { return float64(s.Arrived) / s.length }

func (s step) latency(m results.Metric) float64 {
	return *cmp.Or(m.OfLatency(s.Latency), new(math.NaN()))
}

// usage reads from a node's part of a step, and gives NaN while the node has no process.
func usage(node uint64, of func(results.NodeStep) float64) func(step) float64 {
	return func(s step) float64 {
		if i := slices.IndexFunc(s.Nodes, func(n results.NodeStep) bool { return n.Node == node }); i >= 0 {
			return of(s.Nodes[i])
		}
		return math.NaN()
	}
}

func (r *Report) timelineFigure(c *compare.Case, t *results.Trial, timeline *results.Timeline) figure {
	steps := stepsOf(t, timeline)
	out := newReadout(t, steps)
	draw := func(style string, of func(step) float64) line {
		path := make([]point, len(steps))
		for i, s := range steps {
			path[i] = point{s.middle, of(s)}
		}
		return line{Style: style, Path: thin(path)}
	}
	p99 := func(s step) float64 { return s.latency(results.P99) }
	out.add("ok replies", "/s", step.rate)
	out.add("p50", "us", func(s step) float64 { return s.latency(results.P50) })
	out.add("p99", "us", p99)
	out.add("errors", "", func(s step) float64 { return float64(s.Ops.Errors()) })

	style, outages := r.style(t.Label)+" solid", outagesOf(t, steps)
	events := eventsOf(t, timeline, outages)
	on := func(want results.Metric) []limit {
		return limitsOf(c, func(m results.Metric) bool { return m.Name == want.Name && m.Unit == want.Unit })
	}
	f := figure{Caption: filepath.Base(t.Dir), Readout: out, Charts: []chart{
		{Label: "Throughput over time: " + t.Label, Height: mediumPlot, Lines: []line{draw(style, step.rate)}, Limits: on(results.Throughput), Notes: notesOf(events)},
		{Label: "p99 over time: " + t.Label, Height: mediumPlot, Lines: []line{draw(style, p99)}, Limits: on(results.P99)},
	}}
	cpu, memory := chart{Label: "Each node's CPU: " + t.Label, Height: shortPlot}, chart{Label: "Each node's memory: " + t.Label, Height: shortPlot}
	for i, node := range nodesOf(steps) {
		style, name := fmt.Sprintf("node n%d", i%nodeColours), fmt.Sprintf("node %d", node)
		cores, bytes := usage(node, func(n results.NodeStep) float64 { return n.Cores }), usage(node, func(n results.NodeStep) float64 { return float64(n.RSSBytes) })
		cpu.Lines, memory.Lines = append(cpu.Lines, draw(style, cores)), append(memory.Lines, draw(style, bytes))
		cpu.Legend = append(cpu.Legend, cell{Text: name, Style: style})
		out.add(name, " cores", cores)
		out.add("", "MiB", func(s step) float64 { return bytes(s) / (1 << 20) })
	}
	if len(cpu.Lines) > 0 {
		f.Charts = append(f.Charts, cpu, memory)
	}
	for i := range f.Charts {
		f.Charts[i].Bands = outages
	}
	f.Charts[len(f.Charts)-1].X.Title = "time (s)"
	f.Events = listEvents(events)
	out.addEvents(events)
	return f
}

// nodeColours is how many the style sheet has.
const nodeColours = 7

func nodesOf(steps []step) []uint64 {
	seen := map[uint64]bool{}
	for _, s := range steps {
		for _, n := range s.Nodes {
			seen[n.Node] = true
		}
	}
	return slices.Sorted(maps.Keys(seen))
}
