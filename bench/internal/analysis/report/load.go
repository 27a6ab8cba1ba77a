package report

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/raftbench/raftbench/bench/internal/analysis/compare"
	"github.com/raftbench/raftbench/bench/internal/suite"
	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/results"
)

// objective returns the metric of the first rule on a latency, and the lines of the rules on it. With no such rule it is
// the first rule's metric, and with no rule at all p99.
func objective(rules []suite.Threshold, word string) (m results.Metric, limits []limit) {
	if len(rules) == 0 {
		return results.P99, nil
	}
	m = rules[max(slices.IndexFunc(rules, func(rule suite.Threshold) bool { return rule.Measures().Latency }), 0)].Measures()
	for _, rule := range rules {
		if other := rule.Measures(); other.Name == m.Name && other.Unit == m.Unit {
			limits = append(limits, limit{rule.Limit, word + ": " + rule.Rule})
		}
	}
	return m, limits
}

func (r *Report) loadCharts() []figure {
	var figures []figure
	for _, run := range r.studies() {
		figures = append(figures, r.probeCharts(run)...)
	}
	for _, series := range r.loadSeries() {
		figures = append(figures, r.loadChart(series))
	}
	return figures
}

// loadSeries returns the sets of cases that differ only in their rate, or in closed loops only in their clients.
func (r *Report) loadSeries() [][]*compare.Case {
	// By default a closed loop's connections follow its clients, so those cases belong together although they differ in both.
	following := slices.DeleteFunc(slices.Clone(r.cases), func(c *compare.Case) bool {
		return compare.OpenLoop(c.First()) || c.First().Connections != min(c.First().Clients, mostDefaultConnections)
	})
	fixed := slices.DeleteFunc(groupByLoad(r.cases), func(series []*compare.Case) bool {
		return !slices.ContainsFunc(series, func(c *compare.Case) bool { return !slices.Contains(following, c) })
	})
	return append(groupByLoad(following, "connections"), fixed...)
}

const mostDefaultConnections = 1024

func groupByLoad(cases []*compare.Case, ignored ...string) (all [][]*compare.Case) {
	place := map[string]int{}
	for _, c := range cases {
		work := compare.Work(c.First())
		if c.First().Rate > 0 {
			work["rate"] = "any"
		} else if !compare.OpenLoop(c.First()) {
			work["clients"] = "any"
		}
		for _, name := range ignored {
			delete(work, name)
		}
		key := fmt.Sprintf("%q", work)
		if _, seen := place[key]; !seen {
			place[key], all = len(all), append(all, nil)
		}
		all[place[key]] = append(all[place[key]], c)
	}
	return slices.DeleteFunc(all, func(series []*compare.Case) bool { return len(series) < 2 })
}

// loadChart sets latency against the offered rate. A closed loop offers no rate, so there it takes the throughput.
func (r *Report) loadChart(series []*compare.Case) figure {
	slices.SortFunc(series, func(a, b *compare.Case) int {
		return cmp.Or(cmp.Compare(a.First().Rate, b.First().Rate), a.First().Clients-b.First().Clients)
	})
	first := series[0].First()
	m, limits := objective(slices.DeleteFunc(rulesOfCase(series[0]), func(rule suite.Threshold) bool { return !rule.Measures().Latency }), "limit")
	lines := map[string]*line{}
	for _, c := range series {
		for _, g := range c.Groups {
			y, done := g.Estimate(m), g.Estimate(results.Throughput)
			if y == nil || done == nil {
				continue
			}
			if lines[g.Label] == nil {
				lines[g.Label] = &line{Style: r.style(g.Label)}
			}
			p := point{cmp.Or(c.First().Rate, done.Median), y.Median}
			lines[g.Label].Path = append(lines[g.Label].Path, p)
			lines[g.Label].plot(p, g.Status() == results.OK)
		}
	}
	f := figure{Title: compare.Title(first, "rate"), Caption: "Medians over the repeats. A hollow marker did not pass."}
	plot := chart{Label: "Latency against load: " + f.Title, Limits: limits}
	for _, label := range r.labels {
		if l := lines[label]; l != nil {
			f.Legend, plot.Lines = append(f.Legend, r.backend(label)), append(plot.Lines, *l)
		}
	}
	load := "offered load"
	if first.Rate == 0 {
		load = "throughput"
		last := series[len(series)-1].First()
		f.Title = compare.Title(first, "clients", "connections")
		f.Caption += fmt.Sprintf(" Closed loops from %s on %s to %s on %s.", units.Count(first.Clients, "client"),
			units.Count(first.Connections, "connection"), units.Count(last.Clients, "client"), units.Count(last.Connections, "connection"))
	}
	f.Charts = []chart{plot.framed(load, m)}
	return f
}

func (l *line) plot(p point, passed bool) {
	if passed {
		l.Points = append(l.Points, p)
	} else {
		l.Misses = append(l.Misses, p)
	}
}

// framed gives a chart of latency against load its axes. Load is on a log scale only where it spans too much.
func (c chart) framed(load string, m results.Metric) chart {
	xs, ys := extent(&c)
	if c.Height, c.Y = tallPlot, metricAxis(m, highest(ys), 5); m.Latency {
		c.Y = logAxis(m.Title+" latency (log scale)", ys, 8, units.Micros)
	}
	c.X = linearAxis(load+" (operations/s)", highest(xs), 6)
	if len(xs) > 0 && highest(xs) > 30*slices.Min(xs) {
		c.X = logAxis(load+" (operations/s, log scale)", xs, 8, short)
	}
	return c
}

// probeCharts draws every probe of a capacity search, a chart for each condition and cluster size.
func (r *Report) probeCharts(run run) []figure {
	m, limits := objective(parseRules(run.study.SLO), "SLO")
	var need []limit
	if run.study.Need > 0 {
		rate := max(run.study.Need, run.study.PeakNeed)
		need = []limit{{rate, "need: " + units.Rate(rate)}}
	}
	var figures []figure
	for _, c := range run.study.Capacities {
		l, byRate := line{Style: r.style(c.Label + run.suffix)}, map[float64][]float64{}
		for _, p := range c.Probes {
			t := run.trial(p.Dir)
			if t != nil && p.Composed != nil && !m.NeedsHistogram { // the whole cycle was judged, not its worse part
				whole := *t
				whole.Latency, t = p.Composed.Latency, &whole
			}
			if t != nil && m.Of(t) != nil {
				l.plot(point{p.Rate, *m.Of(t)}, p.Met)
				byRate[p.Rate] = append(byRate[p.Rate], *m.Of(t))
			}
		}
		for _, rate := range slices.Sorted(maps.Keys(byRate)) {
			l.Path = append(l.Path, point{rate, compare.Median(byRate[rate]).Median})
		}
		if len(l.Path) == 0 {
			continue
		}
		title := c.Condition + ", " + units.Nodes(c.Nodes) + run.suffix
		i := slices.IndexFunc(figures, func(f figure) bool { return f.Title == title })
		if i < 0 {
			i, figures = len(figures), append(figures, figure{
				Title: title, Caption: "A marker for each probe, hollow if it missed. The line joins the medians.",
				Charts: []chart{{Label: "Latency against offered load: " + title, Limits: limits, Verticals: need}},
			})
		}
		f := &figures[i]
		f.Legend, f.Charts[0].Lines = append(f.Legend, r.backend(c.Label+run.suffix)), append(f.Charts[0].Lines, l)
	}
	all := chart{Limits: limits, Verticals: need} // so that the conditions share their scales
	for _, f := range figures {
		all.Lines = append(all.Lines, f.Charts[0].Lines...)
	}
	all = all.framed("offered load", m)
	for _, f := range figures {
		c := &f.Charts[0]
		c.Height, c.X, c.Y = all.Height, all.X, all.Y
	}
	return figures
}

func (r *Report) scalingCharts() []figure {
	var figures []figure
	for _, run := range r.studies() {
		for _, p := range run.study.Plans {
			s := p.Scaling
			if s == nil || len(s.Points) == 0 {
				continue
			}
			l := line{Style: r.style(p.Label + run.suffix)}
			for _, measured := range s.Points {
				l.Points = append(l.Points, point{float64(measured.Clients), measured.Throughput})
			}
			caption := "Markers are measured. The line only joins them, since the Universal Scalability Law does not fit."
			l.Path = l.Points
			if slices.ContainsFunc(p.Figures, func(f results.Figure) bool { return f.Name == "scaling_peak" }) {
				l.Path = nil
				for step := range 49 {
					n := math.Pow(l.Points[len(l.Points)-1].X, float64(step)/48)
					l.Path = append(l.Path, point{n, s.At(n)})
				}
				caption = "Markers are measured. The line is modelled by the Universal Scalability Law, and is off by " +
					units.Percent(s.HeldOutError) + " on average at a point left out of the fit."
			}
			plot := chart{Label: "Throughput against clients: " + p.Label, Height: tallPlot - 40, Lines: []line{l}, Limits: []limit{{run.study.Need, "need: " + units.Rate(run.study.Need)}}}
			xs, ys := extent(&plot)
			plot.X, plot.Y = logAxis("clients (log scale)", xs, 8, short), linearAxis("throughput (operations/s)", highest(ys), 5)
			figures = append(figures, figure{
				Title: "Scaling with clients, " + units.Nodes(p.Nodes), Legend: []cell{r.backend(p.Label + run.suffix)}, Charts: []chart{plot},
				Caption: caption,
			})
		}
	}
	return figures
}
