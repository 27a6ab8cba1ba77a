package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/raftbench/raftbench/bench/internal/analysis/compare"
	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/results"
)

// document is a report's content in reading order, for the page and for Markdown.
type document struct {
	Title, Subtitle string
	Loads           []string // the work that was done, if it takes only a few lines
	Answer          []sentence
	Warnings        []string
	Tables          []*grid // beside the answer
	Sections        []section
	Builds          []string
	Commands        []string
	Suites          []suiteFile
}

type section struct {
	ID, Title, Intro string
	Parts            []part
}

// part holds sentences, figures or a table. A folded one opens on a click.
type part struct {
	Title     string
	Folded    bool
	Sentences []sentence
	Figures   []figure
	Grid      *grid
}

type figure struct {
	Title, Caption string
	Legend         []cell
	Charts         []chart
	Events         []string
	Readout        *readout
}

func (p part) empty() bool { return len(p.Figures) == 0 && len(p.Sentences) == 0 && p.Grid.empty() }

// document gathers what has content. Only charts need the trials' own files.
func (r *Report) document(charts bool) document {
	var thresholds, percentiles, load, timelines, reliability, scaling, groups []part
	doc := document{Title: r.title(), Subtitle: r.subtitle(), Loads: r.loads(), Answer: r.answer(), Builds: r.builds(), Commands: r.commands()}
	if charts {
		cases := slices.Concat(r.cases, r.atCapacity())
		thresholds, percentiles, timelines = folded(r.thresholdCharts()), folded(r.percentileCharts(cases)), r.timelines(cases)
		load, reliability, scaling = folded(r.loadCharts()), folded(r.reliabilityCharts()), folded(r.scalingCharts())
		groups, doc.Suites = folded(r.groupCharts()), r.suites()
	}
	doc.Warnings = slices.Concat(r.cautions(), r.Problems)
	for i := range doc.Answer {
		if len(doc.Loads) == 1 && doc.Answer[i].Case == doc.Loads[0] && charts { // the page has it right above
			doc.Answer[i].Case = ""
		}
	}
	overview := r.overview()
	if slices.ContainsFunc(r.trials, func(t results.Trial) bool { return t.RepeatIndex > 0 }) {
		overview.Note += fmt.Sprintf(" Beside each median is its 95%% interval, or with under %d repeats their range.", compare.EnoughRepeats)
	}
	for _, later := range r.comparisons() {
		doc.Tables = append(doc.Tables, r.comparisonTables(later)...)
	}
	doc.Tables = slices.DeleteFunc(append(doc.Tables, r.capacities(), overview, r.latencyByRegion()), (*grid).empty)
	for _, s := range []section{
		{"ranking", "Ranking", "", []part{{Grid: rankingTable(r.ranking())}}},
		{"thresholds", "What did not pass", "", append(thresholds, beyond("Why each did not pass", r.notPassed(), doc.Answer))},
		{"sweep", "Sweep", "", r.sweepParts(charts)},
		{"load", "Latency against load", "A backend has room for more until its curve turns upward.", load},
		{"plan", "Plan", "A measured value comes from a trial. A modelled one is worked out from measured ones.", append([]part{{Title: "The figures behind the plan", Folded: true, Grid: r.plans()}}, scaling...)},
		{"latency", "Latency by percentile", percentileIntro(charts), append(percentiles,
			part{Title: "By kind of operation", Folded: true, Grid: r.latencyBy("operation", func(t *results.Trial) map[string]results.OpStats { return t.ByOp })},
			part{Title: "By endpoint", Folded: true, Grid: r.latencyBy("endpoint", func(t *results.Trial) map[string]results.OpStats { return t.ByEndpoint })})},
		{"groups", "Groups", "", slices.Concat([]part{{Grid: r.groupSpread()}}, groups, []part{beyond("Hot groups", r.hotGroups(), doc.Answer)})},
		{"time", "Over time", timelineKey, timelines},
		{"scenarios", "Scenario scorecard", "", []part{{Grid: r.scorecard()}, {Grid: r.latencyAroundFaults()}, {Grid: r.membership()},
			beyond("What happened to each backend", r.stories(), doc.Answer)}},
		{"reliability", "Reliability of each node", "The detector scores every node at each audit.", append(reliability, part{Grid: r.reliability()})},
		{"resources", "Resources", "", []part{{Grid: r.resources()}, {Title: "The other metrics", Folded: true, Grid: r.otherMetrics()}}},
		r.backendSection(),
		{"environment", "Environment", "", []part{{Grid: r.environment()}, {Title: "The servers that were started", Folded: true, Grid: r.servers()}}},
		{"trials", "Every trial", "", []part{r.trialList()}},
	} {
		if s.Parts = slices.DeleteFunc(s.Parts, part.empty); len(s.Parts) > 0 {
			doc.Sections = append(doc.Sections, s)
		}
	}
	return doc
}

// beyond lists the sentences that the answer had no room for.
func beyond(title string, all, answer []sentence) part {
	return part{Title: title, Folded: true, Sentences: slices.DeleteFunc(all, func(s sentence) bool {
		return slices.ContainsFunc(answer, func(said sentence) bool { return said.Text == s.Text && (said.Case == s.Case || said.Case == "") })
	})}
}

// folded shows only the first few figures until asked, which keeps a long run quick to open and to skim.
func folded(figures []figure) []part {
	shown := min(len(figures), 6)
	return []part{{Figures: figures[:shown]}, {Title: fmt.Sprintf("The other %d", len(figures)-shown), Folded: true, Figures: figures[shown:]}}
}

func (r *Report) loads() (titles []string) {
	for _, s := range r.sweeps {
		titles = append(titles, s.Title)
	}
	for _, c := range r.cases {
		if !c.InSweep(r.sweeps) {
			titles = append(titles, c.Title)
		}
	}
	if titles = distinct(titles); len(titles) > 2 {
		return nil
	}
	return titles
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

// styleOf gives a backend its colour, dashes and marker. With several runs it keeps its colour in all of them, and the
// dashes and the marker tell the runs apart.
func styleOf(backend, run, runs int) string {
	variant := backend
	if runs > 1 {
		variant = run
	}
	return fmt.Sprintf("s%d d%d m%d", backend%palette, variant%palette, variant%shapes)
}

func (r *Report) style(label string) string { return cmp.Or(r.styles[label], styleOf(0, 0, 1)) }

func (r *Report) legend(g *compare.Group) cell {
	key := r.backend(g.Label)
	if g.Status() != results.OK {
		key.Text, key.Class = key.Text+" ("+string(g.Status())+")", "bad"
	}
	return key
}
