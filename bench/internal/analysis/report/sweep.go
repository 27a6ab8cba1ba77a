package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/raftbench/raftbench/bench/internal/analysis/compare"
	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/results"
)

// sweepFindings says for each backend how the deciding metric moved with a swept key, and which value was best.
func (r *Report) sweepFindings() (found []sentence) {
	for _, s := range r.sweeps {
		rows := r.sweepRows(s)
		for _, series := range s.Series {
			if text := sweepFinding(s, series, rows); text != "" {
				found = append(found, sentence{text, s.Title})
			}
		}
	}
	return atMost(found, fewSentences)
}

// sweepRows ranks the values by the deciding metric. If the whole run was ranked, it takes those rows, so that the two agree.
func (r *Report) sweepRows(s *compare.Sweep) []compare.Row {
	m := s.Series[0].Deciding()
	if r.ranking() == nil {
		return compare.RankValues(s, m)
	}
	return slices.DeleteFunc(slices.Clone(r.ranking()), func(row compare.Row) bool {
		return row.Metric != m.Name || !slices.ContainsFunc(s.Series, func(series *compare.Case) bool { return series.Title == row.Case })
	})
}

func sweepFinding(s *compare.Sweep, series *compare.Case, rows []compare.Row) string {
	m := s.Series[0].Deciding()
	groups := slices.DeleteFunc(slices.Clone(series.Groups), func(g *compare.Group) bool { return g.Status() != results.OK || g.Estimate(m) == nil })
	if len(groups) < 2 {
		return ""
	}
	var medians []float64
	var values []string
	for _, g := range groups {
		medians = append(medians, g.Estimate(m).Median)
		values = append(values, units.Format(m, g.Estimate(m).Median)+" at "+g.Value)
	}
	trend := "by"
	falling := slices.Clone(medians)
	slices.Reverse(falling)
	if _, clear := compare.Differ(groups[0].Values(m), groups[len(groups)-1].Values(m)); clear && s.Numbers() != nil {
		if slices.IsSorted(medians) {
			trend = "rose with"
		} else if slices.IsSorted(falling) {
			trend = "fell with"
		}
	}
	if len(values) > fewSentences {
		values = []string{values[0], "…", values[len(values)-1]}
	}
	text := fmt.Sprintf("For %s, %s %s %s: %s", named(groups[0]), m.Title, trend, s.Key, strings.Join(values, ", "))
	switch ranked := series.Ranked(m); {
	case len(ranked) < 2:
		return text
	case clearLead(m, ranked) && !contested(rows, series, m):
		return text + ". " + ranked[0].Value + " was clearly the best"
	case testable(m, ranked):
		return text + ". The best was " + ranked[0].Value + ", but not clearly"
	}
	return text + ". " + strings.TrimSuffix(tooFew, ".")
}

// sweepParts draws each metric against the swept key, and sets the values against the best of them.
func (r *Report) sweepParts(charts bool) (parts []part) {
	for i, s := range r.sweeps {
		deciding := s.Series[0].Deciding()
		p := part{Title: s.Key + ": " + s.Title, Folded: i >= fewCases}
		p.Grid = rankingTable(r.sweepRows(s))
		metrics := []results.Metric{deciding}
		for _, m := range []results.Metric{results.Throughput, results.P50, results.P99} {
			if m.Name != deciding.Name && len(metrics) < 3 && (m.Name != results.Throughput.Name || s.Key == "rate") {
				metrics = append(metrics, m)
			}
		}
		for _, m := range metrics {
			if f := r.sweepChart(s, m); charts && len(f.Legend) > 0 {
				p.Figures = append(p.Figures, f)
			}
		}
		parts = append(parts, p)
	}
	return parts
}

func (r *Report) sweepChart(s *compare.Sweep, m results.Metric) figure {
	f := figure{Title: m.Title + " against " + s.Key, Caption: fmt.Sprintf(
		"Medians, with their 95%% interval, or with under %d repeats their range. A hollow marker did not pass.", compare.EnoughRepeats)}
	plot := chart{Label: f.Title, Height: tallPlot - 40, X: sweepAxis(s)}
	for _, series := range s.Series {
		l := line{Style: r.style(series.Groups[0].Label)}
		for _, g := range series.Groups {
			if e := g.Estimate(m); e != nil {
				p := point{plot.X.Ticks[slices.Index(s.Values, g.Value)].At, e.Median}
				low, high := e.Bounds()
				l.Path, l.Whiskers = append(l.Path, p), append(l.Whiskers, whisker{p.X, low, high})
				l.plot(p, g.Status() == results.OK)
			}
		}
		if len(l.Path) > 0 {
			plot.Lines, f.Legend = append(plot.Lines, l), append(f.Legend, r.backend(series.Groups[0].Label))
		}
	}
	_, ys := extent(&plot)
	plot.Y = metricAxis(m, highest(ys), 5)
	f.Charts = []chart{plot}
	return f
}

// sweepAxis has a tick at each value. Values that are not numbers are spaced evenly.
func sweepAxis(s *compare.Sweep) axis {
	a, places := axis{Title: s.Key}, s.Numbers()
	if places == nil || places[0] == places[len(places)-1] {
		places = nil
		for i := range s.Values {
			places = append(places, float64(i))
		}
	}
	low, high := places[0], places[len(places)-1]
	a.Min, a.Max = low-(high-low)/12, high+(high-low)/12
	if a.Log = low > 0 && high > 15*low; a.Log {
		a.Title, a.Min, a.Max = a.Title+" (log scale)", low/1.4, high*1.4
	}
	for i, value := range s.Values {
		a.Ticks = append(a.Ticks, tick{places[i], value})
	}
	return a
}
