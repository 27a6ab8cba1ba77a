package compare

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/results"
)

// Comparison is what the compare command prints.
type Comparison struct {
	Format  int     `json:"format"`
	Verdict Verdict `json:"verdict,omitempty"`
	// DifferentWork says how the work of two runs differed, if it did.
	DifferentWork string       `json:"different_work,omitempty"`
	Rows          []Row        `json:"rows"`
	Differences   []Difference `json:"differences,omitempty"`
	Notes         []string     `json:"notes,omitempty"`
	// RepeatsNeeded is how many repeats would do, if some row had too few.
	RepeatsNeeded int `json:"repeats_needed,omitempty"`
	// Errors has a sentence for each backend and case that had any.
	Errors []string `json:"errors,omitempty"`
}

// Row sets one metric of one backend against a baseline: the best backend of its run, its best value of a swept
// key, or itself in an earlier run.
type Row struct {
	Case        string `json:"case"`
	Backend     string `json:"backend"`
	Label       string `json:"label"`
	Clients     int    `json:"clients"`
	Connections int    `json:"connections"`
	Topology
	SweptValue string         `json:"swept_value,omitempty"`
	Status     results.Status `json:"status,omitempty"`
	Metric     string         `json:"metric"`
	Unit       results.Unit   `json:"unit"`
	Rank       int            `json:"rank,omitempty"`
	Baseline   string         `json:"baseline,omitempty"`
	Base       *Estimate      `json:"base,omitempty"`
	Value      *Estimate      `json:"value,omitempty"`
	Ratio      *float64       `json:"ratio,omitempty"`
	P          *float64       `json:"p,omitempty"` // corrected for the number of rows
	RawP       *float64       `json:"p_uncorrected,omitempty"`
	Finding    string         `json:"finding"`
	Gate       *Decision      `json:"gate,omitempty"`
}

// What a row finds.
const (
	Best          = "best median"
	Better        = "better"
	Worse         = "worse"
	Unclear       = "no clear difference"
	TooFewRepeats = "too few repeats"
	NotCompared   = "not compared"
)

// Shown returns the metrics that a comparison of the case has rows for.
func (c *Case) Shown() []results.Metric {
	if c.Faulted() {
		return []results.Metric{results.Downtime, results.Throughput, results.P50, results.P99, results.Errors}
	}
	shown := []results.Metric{results.Throughput, results.P50, results.P99, results.P999, results.CPU}
	if slices.ContainsFunc(c.Groups, (*Group).hadErrors) {
		shown = append(shown, results.Errors)
	}
	return shown
}

func (g *Group) hadErrors() bool {
	return g != nil && slices.ContainsFunc(g.Values(results.Errors), func(share float64) bool { return share > 0 })
}

// Rank sets the backends of one run against the best of them, case by case and metric by metric. It does the same
// with each backend's values of a swept key.
func Rank(s *results.Summary) (*Comparison, error) {
	out := &Comparison{Format: results.Format}
	cases := Cases(s.Trials)
	sweeps := Sweeps(cases)
	for _, sweep := range sweeps {
		for _, series := range sweep.Series {
			out.rank(series, series.Shown()...)
		}
	}
	for _, c := range cases {
		// A lone backend is in the rows of its sweep. Ranked by itself, it would be the best at every value.
		if len(c.Groups) > 1 || !c.InSweep(sweeps) {
			out.rank(c, c.Shown()...)
		}
		for _, g := range c.Groups {
			out.noteGroup("", c, g)
		}
	}
	if len(out.Rows) == 0 {
		return nil, errors.New("the run has no measured trial to compare")
	}
	out.noteRun("The run", s)
	out.conclude()
	return out, nil
}

// RankValues sets each backend's values of one swept key against the best of them, by one metric.
func RankValues(s *Sweep, m results.Metric) []Row {
	var out Comparison
	for _, series := range s.Series {
		out.rank(series, m)
	}
	out.conclude()
	return out.Rows
}

func (out *Comparison) rank(c *Case, metrics ...results.Metric) {
	for _, m := range metrics {
		ranked := c.Ranked(m)
		var best *Group
		for i, g := range ranked {
			row := newRow(c, m, best, g)
			if row.Rank = i + 1; i == 0 {
				best, row.Finding = g, Best
			}
			out.Rows = append(out.Rows, row)
		}
		for _, g := range c.Groups {
			if slices.Contains(ranked, g) || len(g.Values(m)) == 0 {
				continue
			}
			if g.Status() == results.OK { // it is over the timeout, and can only lose
				out.Rows = append(out.Rows, newRow(c, m, best, g))
			} else {
				out.Rows = append(out.Rows, newRow(c, m, nil, g))
			}
		}
	}
}

// newRow takes nil for a side that is missing. A row that was tested gets its finding from conclude.
func newRow(c *Case, m results.Metric, base, g *Group) Row {
	row := Row{Case: c.Title, Metric: m.Name, Unit: m.Unit, Finding: NotCompared}
	if base != nil {
		row.Baseline, row.Base = cmp.Or(base.Value, base.Label), base.Estimate(m)
	}
	if g != nil {
		row.Status, row.Value = g.Status(), g.Estimate(m)
	}
	subject := cmp.Or(g, base)
	t := subject.Trials[0]
	row.Backend, row.Label, row.SweptValue, row.Clients, row.Connections = t.Backend, subject.Label, subject.Value, t.Clients, t.Connections
	row.Topology = TopologyOf(t)
	if row.Base == nil || row.Value == nil || g.Status() != results.OK || base.Status() != results.OK {
		return row
	}
	baseOver, over := results.IsOverTimeout(row.Base.Median), results.IsOverTimeout(row.Value.Median)
	if baseOver && over {
		return row
	}
	if row.Base.Median > 0 && !baseOver && !over {
		row.Ratio = new(row.Value.Median / row.Base.Median)
	}
	p, _ := Differ(base.Values(m), g.Values(m))
	switch row.RawP, row.Finding = &p, Unclear; {
	case m.Better(row.Value.Median, row.Base.Median):
		row.Finding = Better
	case m.Better(row.Base.Median, row.Value.Median):
		row.Finding = Worse
	}
	return row
}

// conclude corrects the p-values for the number of rows, and takes back the findings that noise could explain.
func (out *Comparison) conclude() {
	var tested []*Row
	var ps []float64
	for i := range out.Rows {
		if row := &out.Rows[i]; row.RawP != nil {
			tested, ps = append(tested, row), append(ps, *row.RawP)
		}
	}
	enough := EnoughRepeats // to show a difference that only one row has
	for 2*leastP(enough, enough)*float64(len(ps)) > alpha {
		enough++
	}
	for i, p := range benjaminiHochberg(ps) {
		row := tested[i]
		n, m := row.Base.Repeats, row.Value.Repeats
		switch row.P = &p; {
		case p <= alpha:
		case !CanDiffer(n, m), *row.RawP <= alpha && 2*leastP(n, m)*float64(len(ps)) > alpha:
			row.Finding, out.RepeatsNeeded = TooFewRepeats, enough
		default:
			row.Finding = Unclear
		}
	}
	lacksInterval := func(r Row) bool { return r.Value != nil && r.Value.Low == nil || r.Base != nil && r.Base.Low == nil }
	if out.RepeatsNeeded > 0 {
		out.Notes = append(out.Notes, fmt.Sprintf("There are too few repeats to tell a difference from noise in %s: use --repeat %d.",
			units.Count(len(ps), "row"), enough))
	} else if slices.ContainsFunc(out.Rows, lacksInterval) {
		out.Notes = append(out.Notes, fmt.Sprintf("A 95%% interval takes %d repeats (--repeat %[1]d).", EnoughRepeats))
	}
}

// pair is one backend in one case, in both runs. Either side is nil if that run lacks it.
type pair struct {
	c          *Case
	base, next *Group
}

// Runs judges next against base. With tolerances it is a gate, and refuses runs that did different work.
func Runs(base, next *results.Summary, tolerances []Tolerance) (*Comparison, error) {
	if len(base.Trials) == 0 || len(next.Trials) == 0 {
		return nil, errors.New("a run that has no trials cannot be compared")
	}
	pairs := match(base, next)
	out := &Comparison{Format: results.Format, Rows: []Row{}, Differences: RunDifferences(base, next)}
	if err := sameWork(base, next, pairs); err != nil {
		if len(tolerances) > 0 {
			return nil, fmt.Errorf("cannot gate these runs: %w", err)
		}
		out.DifferentWork = err.Error()
		out.Notes = append(out.Notes, "No gate could judge these runs: "+err.Error()+".")
		pairs = matchLoosely(pairs)
	}
	var g gate
	for _, p := range pairs {
		out.addPair(p, tolerances, &g)
	}
	if len(tolerances) > 0 {
		out.Verdict = g.decide()
	}
	out.noteRun("The first run", base)
	out.noteRun("The second run", next)
	out.conclude()
	return out, nil
}

func (out *Comparison) addPair(p pair, tolerances []Tolerance, g *gate) {
	metrics := p.c.Shown()
	if len(tolerances) > 0 && (p.base.hadErrors() || p.next.hadErrors()) {
		tolerances = append(slices.Clip(tolerances), errorGuard) // it comes last, so a tolerance that was given wins
	} else if p.next.hadErrors() && !slices.ContainsFunc(metrics, named(results.Errors)) {
		metrics = append(metrics, results.Errors)
	}
	for _, t := range tolerances {
		if !slices.ContainsFunc(metrics, named(t.Metric)) {
			metrics = append(metrics, t.Metric)
		}
	}
	for _, m := range metrics {
		row := newRow(p.c, m, p.base, p.next)
		if i := slices.IndexFunc(tolerances, func(t Tolerance) bool { return t.Metric.Name == m.Name }); i >= 0 {
			row.Gate = g.add(tolerances[i], p.base, p.next)
		}
		if row.Base != nil || row.Value != nil || row.Gate != nil {
			out.Rows = append(out.Rows, row)
		}
	}
	out.noteGroup(" in the first run", p.c, p.base)
	out.noteGroup(" in the second run", p.c, p.next)
	if p.base == nil || p.next == nil {
		return
	}
	for _, d := range Differences(Setup(p.base.Trials[0]), Setup(p.next.Trials[0])) {
		d.Key = p.next.Label + ": " + d.Key
		if !slices.ContainsFunc(out.Differences, func(seen Difference) bool { return seen.Key == d.Key }) {
			out.Differences = append(out.Differences, d)
		}
	}
}

func named(m results.Metric) func(results.Metric) bool {
	return func(other results.Metric) bool { return other.Name == m.Name }
}

func (out *Comparison) noteGroup(where string, c *Case, g *Group) {
	if g.hadErrors() {
		out.Errors = append(out.Errors, fmt.Sprintf("%s had errors%s, in %s (%s).", g.Label, where, Errors(g.Finished()), c.Title))
	}
	if g != nil && g.Status() != results.OK {
		note := fmt.Sprintf("%s (%s) is not compared, being %s%s", g.Label, c.Title, g.Status(), where)
		out.Notes = append(out.Notes, strings.TrimSuffix(note+": "+g.Reason(), ": "))
	}
}

func (out *Comparison) noteRun(which string, s *results.Summary) {
	if CutShort(s) {
		out.Notes = append(out.Notes, which+" was cut short: only its finished trials count.")
	}
	for _, w := range Warnings(s) {
		out.Notes = append(out.Notes, which+" warns: "+w)
	}
}

// CutShort reports whether a run ended before its last trial did.
func CutShort(s *results.Summary) bool {
	return s.Planned > len(s.Trials) ||
		slices.ContainsFunc(s.Trials, func(t results.Trial) bool { return t.Status == results.Interrupted })
}
