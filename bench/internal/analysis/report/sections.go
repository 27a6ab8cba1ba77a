package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/raftbench/raftbench/bench/internal/analysis/compare"
	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/results"
)

// document is a report's content in reading order, for the page and for Markdown.
type document struct {
	Title, Subtitle  string
	Answer, Warnings []string
	Tables           []*grid // beside the answer
	Sections         []section
	Commands         []string
}

type section struct {
	ID, Title, Intro string
	Parts            []part
}

// part is a table or some figures. A folded one opens on a click.
type part struct {
	Title   string
	Folded  bool
	Grid    *grid
	Figures []figure
}

type figure struct {
	Title, Caption string
	Legend         []cell
	Charts         []chart
}

func (p part) empty() bool { return len(p.Figures) == 0 && (p.Grid == nil || len(p.Grid.Blocks) == 0) }

// document gathers what has content. Only charts need the trials' own files.
func (r *Report) document(charts bool) document {
	var percentiles, load, timelines, reliability, scaling []part
	if charts {
		r.Problems = nil
		percentiles, timelines = r.caseCharts()
		load, reliability, scaling = []part{{Figures: r.loadCharts()}}, []part{{Figures: r.reliabilityCharts()}}, []part{{Figures: r.scalingCharts()}}
	}
	doc := document{Title: r.title(), Subtitle: r.subtitle(), Answer: r.answer(), Warnings: slices.Concat(r.Warnings(), r.Problems), Commands: r.commands()}
	overview := r.overview()
	if slices.ContainsFunc(r.trials, func(t results.Trial) bool { return t.RepeatIndex > 0 }) {
		overview.Note += fmt.Sprintf(" Beside each median is its 95%% interval, or with under %d repeats their range.", compare.EnoughRepeats)
	}
	doc.Tables = slices.DeleteFunc([]*grid{r.capacities(), overview}, func(g *grid) bool { return len(g.Blocks) == 0 })
	for _, s := range []section{
		{"plan", "Plan", "A measured value comes from a trial. A modelled one is worked out from measured ones.", append([]part{{Grid: r.plans()}}, scaling...)},
		{"latency", "Latency by percentile", percentileIntro(charts), append(percentiles, part{Title: "By kind of operation", Folded: true, Grid: r.byOperation()})},
		{"load", "Latency against load", "A backend has room for more until its curve turns upward.", load},
		{"time", "Over time", "One repeat of each backend: the middle one, or one that failed. " + markKey, timelines},
		{"scenarios", "Scenario scorecard", "", []part{{Grid: r.scorecard()}, {Grid: r.latencyAroundFaults()}, {Grid: r.membership()}}},
		{"reliability", "Reliability of each node", "The detector scores every node at each audit.", append(reliability, part{Grid: r.reliability()})},
		{"resources", "Resources", "", []part{{Grid: r.resources()}}},
		r.backendSection(),
		{"environment", "Environment", "", []part{{Grid: r.environment()}}},
		{"trials", "Every trial", "", []part{{Title: "Trials, one by one", Folded: true, Grid: r.trialList()}, {Title: "Probes, in the order they ran", Folded: true, Grid: r.probes()}}},
	} {
		if s.Parts = slices.DeleteFunc(s.Parts, part.empty); len(s.Parts) > 0 {
			doc.Sections = append(doc.Sections, s)
		}
	}
	return doc
}

func (r *Report) backendSection() section {
	differing, shared := r.setups()
	if len(r.labels) == 1 {
		return section{"backends", "The backend and its settings", "", []part{{Grid: shared}}}
	}
	return section{"backends", "What differs between backends", "", []part{
		{Grid: differing}, {Title: "Settings that are the same for all", Folded: true, Grid: shared},
	}}
}

func percentileIntro(charts bool) string {
	if !charts {
		return ""
	}
	return "Each curve comes from the merged histograms of all repeats, so it can differ from a median over them. " +
		"An operation that got no answer has no latency: a percentile that falls on one is over the timeout."
}

// caseCharts folds all but the first few cases, which keeps a long run quick to open and to skim.
func (r *Report) caseCharts() (percentiles, timelines []part) {
	const shownCurves, shownTimelines = 6, 3
	var curves []figure
	for i, c := range slices.Concat(r.cases, r.atCapacity()) {
		if f, drawn := r.percentileChart(c); drawn {
			curves = append(curves, f)
		}
		timelines = append(timelines, part{Title: c.Title, Folded: i >= shownTimelines, Figures: r.timelines(c)})
	}
	shown := min(len(curves), shownCurves)
	return []part{{Figures: curves[:shown]}, {Title: fmt.Sprintf("The other %d", len(curves)-shown), Folded: true, Figures: curves[shown:]}}, timelines
}

func (r *Report) subtitle() string {
	var parts []string
	for _, run := range r.runs {
		s := run.summary
		text := fmt.Sprintf("%s, started %s", units.Count(len(s.Trials), "trial"), s.Started.UTC().Format("2 Jan 2006 15:04 MST"))
		if hosts := s.Environment.Hosts; len(hosts) == 1 {
			text += ", on one machine with " + units.Count(hosts[0].Cores, "core")
		} else if len(hosts) > 1 {
			text += ", on " + units.Count(len(hosts), "host")
		}
		parts = append(parts, text+run.suffix)
	}
	return strings.Join(parts, "; ")
}

// palette is how many colours the style sheet has. Markers repeat at another period, so more backends still differ.
const palette, shapes = 8, 5

// style is a backend's colour, dashes and marker, the same all through the page.
func (r *Report) style(label string) string {
	i := max(slices.Index(r.labels, label), 0)
	return fmt.Sprintf("s%d m%d", i%palette, i%shapes)
}

func (r *Report) legend(g *compare.Group) cell {
	key := r.backend(g.Label)
	if g.Status() != results.OK {
		key.Text, key.Class = key.Text+" ("+string(g.Status())+")", "bad"
	}
	return key
}
