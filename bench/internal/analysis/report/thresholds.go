package report

import (
	"slices"

	"github.com/raftbench/raftbench/bench/internal/analysis/compare"
	"github.com/raftbench/raftbench/bench/internal/suite"
	"github.com/raftbench/raftbench/results"
)

func rulesOfCase(c *compare.Case) []suite.Threshold {
	return rules(&compare.Group{Trials: finished([]*compare.Case{c})})
}

// limitsOf returns the lines of the case's thresholds on the metrics that a chart shows. It leaves out those that held
// everywhere, since a generous limit would squeeze the data into a corner.
func limitsOf(c *compare.Case, shown func(results.Metric) bool) (limits []limit) {
	for _, rule := range brokenRules(&compare.Group{Trials: finished([]*compare.Case{c})}) {
		if shown(rule.Measures()) {
			limits = append(limits, limit{rule.Limit, "limit: " + rule.Rule})
		}
	}
	return limits
}

// thresholdCharts draws every repeat against each threshold that one of them broke.
func (r *Report) thresholdCharts() (figures []figure) {
	for _, c := range r.cases {
		for _, rule := range rulesOfCase(c) {
			if slices.ContainsFunc(finished([]*compare.Case{c}), func(t *results.Trial) bool { return breach(t, rule) != nil }) {
				figures = append(figures, r.thresholdChart(c, rule))
			}
		}
	}
	return figures
}

func (r *Report) thresholdChart(c *compare.Case, rule suite.Threshold) figure {
	m := rule.Measures()
	f := figure{Title: c.Title, Caption: "A marker for each repeat, hollow if it broke the limit. The line is the median."}
	plot := chart{Label: m.Title + " against its limit: " + c.Title, Height: mediumPlot + 40, Limits: []limit{{rule.Limit, "limit: " + rule.Rule}}}
	plot.X = axis{Title: "backend", Max: float64(len(c.Groups))}
	for i, g := range c.Groups {
		l, trials, left := line{Style: r.style(g.Label) + " solid"}, g.Finished(), float64(i)+0.25
		for j, t := range trials {
			if v := m.Of(t); v != nil {
				l.plot(point{left + (float64(j)+0.5)/float64(len(trials))/2, *v}, breach(t, rule) == nil)
			}
		}
		if e := g.Estimate(m); e != nil {
			l.Path = []point{{left, e.Median}, {left + 0.5, e.Median}}
		}
		plot.Lines, f.Legend = append(plot.Lines, l), append(f.Legend, r.legend(g))
		plot.X.Ticks = append(plot.X.Ticks, tick{left + 0.25, g.Label})
	}
	_, ys := extent(&plot)
	plot.Y = metricAxis(m, highest(ys), 5)
	f.Charts = []chart{plot}
	return f
}
