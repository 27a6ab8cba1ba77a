package report

import (
	"math"

	"github.com/raftbench/raftbench/bench/internal/analysis/compare"
	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/results"
)

// percentileCharts draws latency against the number of nines, from each backend's merged histograms.
func (r *Report) percentileCharts(cases []*compare.Case) (figures []figure) {
	r.readHistograms(finished(cases))
	for _, c := range cases {
		f := figure{Title: c.Title}
		plot := chart{Label: "Latency by percentile: " + c.Title, Height: tallPlot}
		for _, g := range c.Groups {
			if h := merged(g); h != nil {
				plot.Lines, f.Legend = append(plot.Lines, percentileLine(*h, r.style(g.Label))), append(f.Legend, r.legend(g))
			}
		}
		plot.Limits = limitsOf(c, func(m results.Metric) bool { return m.Latency && m.Kind == "" && m.Name[0] == 'p' })
		if f.Charts = []chart{plot}; len(plot.Lines) > 0 {
			figures = append(figures, f)
		}
	}
	for _, alike := range r.onOneScale(figures) {
		xs, ys := extent(nth(alike, 0)...)
		x := axis{Title: "percentile (%)", Max: max(math.Ceil(highest(xs)), 2)}
		for nines, text := range []string{"0", "90", "99", "99.9", "99.99", "99.999"}[:int(x.Max)+1] {
			x.Ticks = append(x.Ticks, tick{float64(nines), text})
		}
		for _, c := range nth(alike, 0) {
			c.X, c.Y = x, logAxis("latency (log scale)", ys, 8, units.Micros)
		}
	}
	return figures
}

// onOneScale groups the figures that share their axes. Each has its own, unless runs that did different work are set
// side by side: their backends are then in separate figures, which a reader compares by eye.
func (r *Report) onOneScale(figures []figure) (groups [][]figure) {
	if r.differentWork() {
		return [][]figure{figures}
	}
	for i := range figures {
		groups = append(groups, figures[i:i+1])
	}
	return groups
}

// percentileLine stops where the samples run out: a thousand of them say nothing about the 99.99th percentile.
func percentileLine(h results.Histogram, style string) line {
	const perNine, mostNines = 16, 5
	l := line{Style: style}
	for i := 1; i <= perNine*mostNines; i++ {
		nines := float64(i) / perNine
		if i > 1 && math.Pow(10, nines) > float64(h.TotalCount()) {
			break
		}
		p := point{nines, h.At(100 - 100*math.Pow(10, -nines))}
		if l.Path = append(l.Path, p); i%perNine == 0 {
			l.plot(p, !results.IsOverTimeout(p.Y))
		}
	}
	return l
}

// merged adds up the histograms of a backend's repeats. It returns nil unless it has every one of them, since the
// missing one could be the slow one.
func merged(g *compare.Group) *results.Histogram {
	sum := results.NewHistogram()
	for _, t := range g.Finished() {
		if h, found := t.Histograms[""]; found {
			sum.Add(h)
		} else if t.Ops != nil && t.Ops.Intended > 0 {
			return nil
		}
	}
	if sum.TotalCount() == 0 {
		return nil
	}
	return &sum
}
