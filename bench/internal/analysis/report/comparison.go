package report

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/raftbench/raftbench/bench/internal/analysis/compare"
	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/results"
)

const testNote = "Figures are medians over n repeats, with the 95% interval as distances from the median. " +
	"p is from a two-sided Mann-Whitney U test."

// Ranking prints how the backends of one run compare.
func Ranking(w io.Writer, c *compare.Comparison) error {
	g := newGrid("metric", ">rank", "backend", ">median", ">95% interval", ">n", ">to best", ">p", "finding")
	for _, row := range c.Rows {
		m, _ := results.ParseMetric(row.Metric)
		rank, ratio := "", ""
		if row.Rank > 0 {
			rank = strconv.Itoa(row.Rank)
		}
		if row.Ratio != nil {
			ratio = fmt.Sprintf("%.2f×", *row.Ratio)
		}
		g.add(row.Case, cells(m.Title, rank, row.Label, middle(m, row.Value), interval(m, row.Value), repeats(row.Value), ratio, pValue(row), rowFinding(row))...)
	}
	g.Note = testNote
	var out strings.Builder
	g.trim().text(&out)
	return writeNotes(w, &out, c.Notes)
}

// Change prints how a second run compares with a first, and what the gate made of it.
func Change(w io.Writer, c *compare.Comparison) error {
	g := newGrid("metric", ">first", "", ">second", "", ">n", ">ratio", ">p", "finding", "gate")
	var undecided []string
	for _, row := range c.Rows {
		m, _ := results.ParseMetric(row.Metric)
		name, ratio, gate := row.Label, "", ""
		if row.Baseline != "" && row.Baseline != row.Label {
			name = row.Baseline + " → " + row.Label
		}
		if row.Ratio != nil {
			ratio = fmt.Sprintf("%.2f×", *row.Ratio)
		}
		if d := row.Gate; d != nil {
			if gate = string(d.Verdict); d.Verdict == compare.Fail {
				gate = "FAIL"
			}
			if d.Reason != "" {
				undecided = append(undecided, fmt.Sprintf("%s of %s (%s): %s.", m.Title, row.Label, row.Case, gateReason(d)))
			}
		}
		g.add(name+": "+row.Case, cells(m.Title, middle(m, row.Base), interval(m, row.Base), middle(m, row.Value), interval(m, row.Value),
			repeats(row.Base)+"+"+repeats(row.Value), ratio, pValue(row), rowFinding(row), gate)...)
	}
	g.Note = testNote
	var out strings.Builder
	if g.trim().text(&out); len(c.Differences) > 0 {
		differences := newGrid("setting", "first", "second")
		for _, d := range c.Differences {
			differences.add("What differs between the runs", cells(d.Key, d.Values[0], d.Values[1])...)
		}
		out.WriteString("\n")
		differences.text(&out)
	}
	notes := slices.Concat(c.Notes, undecided)
	if c.Verdict != "" {
		notes = append(notes, "Gate: "+string(c.Verdict))
	}
	return writeNotes(w, &out, notes)
}

func writeNotes(w io.Writer, out *strings.Builder, notes []string) error {
	if len(notes) > 0 {
		out.WriteString("\n")
	}
	for _, note := range notes {
		out.WriteString(wrap(note) + "\n")
	}
	_, err := io.WriteString(w, out.String())
	return err
}

func gateReason(d *compare.Decision) string {
	if d.RepeatsNeeded == 0 {
		return d.Reason
	}
	return fmt.Sprintf("%s; about %s of each run should decide it", d.Reason, units.Count(d.RepeatsNeeded, "repeat"))
}

func middle(m results.Metric, e *compare.Estimate) string {
	if e == nil {
		return ""
	}
	return units.Format(m, e.Median)
}

func interval(m results.Metric, e *compare.Estimate) string {
	if e == nil || e.Low == nil {
		return ""
	}
	return spread(m, e)
}

func repeats(e *compare.Estimate) string {
	if e == nil {
		return "0"
	}
	return strconv.Itoa(e.Repeats)
}

func pValue(row compare.Row) string {
	switch {
	case row.P == nil:
		return ""
	case *row.P < 0.001:
		return "<0.001"
	}
	return fmt.Sprintf("%.3f", *row.P)
}

func rowFinding(row compare.Row) string {
	if row.Status != "" && row.Status != results.OK {
		return statusCell(row.Status).Text
	}
	return row.Finding
}
