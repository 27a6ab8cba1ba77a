package compare

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/raftbench/raftbench/results"
)

// Comparison is what the compare command prints.
type Comparison struct {
	Format      int          `json:"format"`
	Verdict     Verdict      `json:"verdict,omitempty"`
	Rows        []Row        `json:"rows"`
	Differences []Difference `json:"differences,omitempty"`
	Notes       []string     `json:"notes,omitempty"`
}

// Row sets one metric of one backend against a baseline: the best backend of its run, or itself in an earlier run.
type Row struct {
	Case     string         `json:"case"`
	Backend  string         `json:"backend"`
	Label    string         `json:"label"`
	Status   results.Status `json:"status,omitempty"`
	Metric   string         `json:"metric"`
	Unit     results.Unit   `json:"unit"`
	Rank     int            `json:"rank,omitempty"`
	Baseline string         `json:"baseline,omitempty"`
	Base     *Estimate      `json:"base,omitempty"`
	Value    *Estimate      `json:"value,omitempty"`
	Ratio    *float64       `json:"ratio,omitempty"`
	P        *float64       `json:"p,omitempty"`
	Finding  string         `json:"finding"`
	Gate     *Decision      `json:"gate,omitempty"`
}

// What a row finds.
const (
	Best        = "best median"
	Better      = "better"
	Worse       = "worse"
	Unclear     = "no clear difference"
	NotCompared = "not compared"
)

func (c *Case) shown() []results.Metric {
	if c.Faulted() {
		return []results.Metric{results.Downtime, results.Throughput, results.P50, results.P99, results.Errors}
	}
	return []results.Metric{results.Throughput, results.P50, results.P99, results.P999, results.CPU}
}

// Rank sets the backends of one run against the best of them, case by case and metric by metric.
func Rank(s *results.Summary) (*Comparison, error) {
	out := &Comparison{Format: results.Format}
	for _, c := range Cases(s.Trials) {
		for _, m := range c.shown() {
			out.Rows = append(out.Rows, rank(c, m)...)
		}
		for _, g := range c.Groups {
			out.noteStatus("", c, g)
		}
	}
	if len(out.Rows) == 0 {
		return nil, errors.New("the run has no measured trial to compare")
	}
	out.noteRun("The run", s)
	out.noteRepeats()
	return out, nil
}

func rank(c *Case, m results.Metric) []Row {
	var rows []Row
	ranked := c.Ranked(m)
	for i, g := range ranked {
		row := newRow(c, m, ranked[0], g)
		if i == 0 {
			row = newRow(c, m, nil, g)
			row.Finding = Best
		}
		row.Rank = i + 1
		rows = append(rows, row)
	}
	for _, g := range c.Groups {
		if !slices.Contains(ranked, g) && len(g.Values(m)) > 0 {
			rows = append(rows, newRow(c, m, nil, g))
		}
	}
	return rows
}

// newRow takes nil for a side that is missing.
func newRow(c *Case, m results.Metric, base, g *Group) Row {
	row := Row{Case: c.Title, Metric: m.Name, Unit: m.Unit, Finding: NotCompared}
	if base != nil {
		row.Backend, row.Label = base.Trials[0].Backend, base.Label
		row.Baseline, row.Base = base.Label, base.Estimate(m)
	}
	if g != nil {
		row.Backend, row.Label = g.Trials[0].Backend, g.Label
		row.Status, row.Value = g.Status(), g.Estimate(m)
	}
	if row.Base == nil || row.Value == nil || g.Status() != results.OK || base.Status() != results.OK {
		return row
	}
	if row.Base.Median > 0 {
		row.Ratio = new(row.Value.Median / row.Base.Median)
	}
	p, clear := Differ(base.Values(m), g.Values(m))
	row.P, row.Finding = &p, Unclear
	switch {
	case clear && m.Better(row.Value.Median, row.Base.Median):
		row.Finding = Better
	case clear && m.Better(row.Base.Median, row.Value.Median):
		row.Finding = Worse
	}
	return row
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
	out.noteRepeats()
	return out, nil
}

func (out *Comparison) addPair(p pair, tolerances []Tolerance, g *gate) {
	metrics := p.c.shown()
	for _, t := range tolerances {
		if !slices.ContainsFunc(metrics, func(m results.Metric) bool { return m.Name == t.Metric.Name }) {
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
	out.noteStatus(" in the first run", p.c, p.base)
	out.noteStatus(" in the second run", p.c, p.next)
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

func (out *Comparison) noteStatus(where string, c *Case, g *Group) {
	if g != nil && g.Status() != results.OK {
		note := fmt.Sprintf("%s (%s) is not compared, being %s%s", g.Label, c.Title, g.Status(), where)
		out.Notes = append(out.Notes, strings.TrimSuffix(note+": "+g.Reason(), ": "))
	}
}

func (out *Comparison) noteRun(which string, s *results.Summary) {
	if CutShort(s) {
		out.Notes = append(out.Notes, which+" was cut short: only its finished trials count.")
	}
	for _, w := range Warnings(s.Trials) {
		out.Notes = append(out.Notes, which+" warns: "+w)
	}
}

func (out *Comparison) noteRepeats() {
	if slices.ContainsFunc(out.Rows, func(r Row) bool { return r.Value != nil && r.Value.Low == nil || r.Base != nil && r.Base.Low == nil }) {
		out.Notes = append(out.Notes, fmt.Sprintf(
			"A 95%% interval takes %d repeats (--repeat %[1]d), and fewer than 4 cannot show a clear difference.", EnoughRepeats))
	}
}

// CutShort reports whether a run ended before its last trial did.
func CutShort(s *results.Summary) bool {
	return s.Planned > len(s.Trials) ||
		slices.ContainsFunc(s.Trials, func(t results.Trial) bool { return t.Status == results.Interrupted })
}
