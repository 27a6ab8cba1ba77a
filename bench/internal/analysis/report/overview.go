package report

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/raftbench/raftbench/bench/internal/analysis/compare"
	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/results"
)

var overviewMetrics = []results.Metric{results.Throughput, results.P50, results.P99, results.P999, results.Errors, results.Downtime, results.CPU}

func numericColumns(metrics []results.Metric) (titles []string) {
	for _, m := range metrics {
		titles = append(titles, ">"+m.Title)
	}
	return titles
}

// overview is the one table to choose from.
func (r *Report) overview() *grid {
	g := newGrid(slices.Concat([]string{"backend"}, numericColumns(overviewMetrics), []string{"verdict"})...)
	var repeats []int
	for _, c := range r.cases {
		for _, group := range c.Groups {
			row := []cell{r.backend(group.Label)}
			for _, m := range overviewMetrics {
				if m.Name == results.Errors.Name {
					row = append(row, errorCell(group))
				} else {
					row = append(row, r.median(c, group, m))
				}
			}
			g.add(c.Title, append(row, verdict(group))...)
			if n := len(group.Finished()); n > 0 {
				repeats = append(repeats, n)
			}
		}
	}
	g.Note = "Each value is from one trial."
	if len(repeats) > 0 && slices.Max(repeats) > 1 {
		count := fmt.Sprint(slices.Max(repeats))
		if least := slices.Min(repeats); least < slices.Max(repeats) {
			count = fmt.Sprintf("%d to %s", least, count)
		}
		g.Note = "Each value is the median of " + count + " repeats; errors are over all of them."
	}
	g.Note += " CPU is summed over the nodes."
	if len(r.notPassed()) > 0 {
		g.Note += " Values in brackets come from a backend that did not pass, and are not ranked."
	}
	return g
}

func (r *Report) backend(label string) cell {
	return cell{Text: label, Style: r.style(label), Key: true}
}

// median shows a metric over the repeats, with its interval or else its range. In the column that decides the case it has a bar.
func (r *Report) median(c *compare.Case, g *compare.Group, m results.Metric) cell {
	e := g.Estimate(m)
	switch {
	case e == nil:
		return cell{Text: absent}
	case g.Status() != results.OK:
		return cell{Text: "(" + units.Format(m, e.Median) + ")", Class: "muted"}
	}
	out := cell{Text: units.Format(m, e.Median), Small: spread(m, e)}
	if ranked := c.Ranked(m); m.Name == c.Deciding().Name && len(ranked) > 1 {
		if longest := max(ranked[0].Estimate(m).Median, ranked[len(ranked)-1].Estimate(m).Median); longest > 0 {
			out.Style, out.Bar = r.style(g.Label), units.Round(100*e.Median/longest)
		}
		if g == ranked[0] && clearLead(m, ranked) {
			out.Class = "best"
		}
	}
	return out
}

// spread is the 95% interval, or with too few repeats for one their range, as distances from the median.
func spread(m results.Metric, e *compare.Estimate) string {
	low, high := e.Bounds()
	switch {
	case e.Repeats < 2 || results.IsOverTimeout(low):
		return ""
	case results.IsOverTimeout(e.Median):
		return "from " + units.Format(m, low)
	case e.Median == 0 || results.IsOverTimeout(high):
		return "up to " + units.Format(m, high)
	}
	return fmt.Sprintf("−%.0f%% +%.0f%%", 100*(1-low/e.Median), 100*(high/e.Median-1))
}

// errorCell pools the repeats, since a median would hide errors that only some of them had.
func errorCell(g *compare.Group) cell {
	var intended, bad int64
	for _, t := range g.Finished() {
		if t.Ops != nil {
			intended, bad = intended+t.Ops.Intended, bad+t.Ops.Errors()
		}
	}
	switch {
	case intended == 0:
		return cell{Text: absent}
	case bad > 0:
		return cell{Text: units.Percent(float64(bad) / float64(intended)), Class: "doubt"}
	}
	return cell{Text: "0"}
}

func verdict(g *compare.Group) cell {
	status := g.Status()
	out := statusCell(status)
	if n := g.Count(status); status != results.OK && n < len(g.Trials) {
		out.Text += fmt.Sprintf(" (%d of %d)", n, len(g.Trials))
	}
	// A suite may expect a violation, and then the trial is ok; the table still has to say what was seen.
	if seen := observed(g); seen != "" {
		out.Text += ", " + seen
		if status == results.OK && seen != "linearizable" {
			out.Class = "doubt"
		}
	}
	return out
}

func statusCell(status results.Status) cell {
	switch status {
	case results.OK:
		return cell{Text: "ok"}
	case results.Failed:
		return cell{Text: "FAILED", Class: "bad"}
	case results.Undecided:
		return cell{Text: string(status), Class: "doubt"}
	}
	return cell{Text: string(status), Class: "muted"}
}

// observed is the worst that the checks saw in any repeat.
func observed(g *compare.Group) string {
	trials := g.Finished()
	some := func(is func(*results.Trial) bool) bool { return slices.ContainsFunc(trials, is) }
	switch {
	case some(func(t *results.Trial) bool { return t.LostWrites != nil && *t.LostWrites > 0 }):
		return "lost writes"
	case some(func(t *results.Trial) bool { return t.Linearizable == "no" }):
		return "not linearizable"
	case some(func(t *results.Trial) bool { return t.Converged != nil && !*t.Converged }):
		return "not converged"
	case g.Status() != results.OK:
		return ""
	case some(func(t *results.Trial) bool { return cmp.Or(t.Linearizable, "skipped") != "yes" }):
		return "unchecked"
	}
	return "linearizable"
}
