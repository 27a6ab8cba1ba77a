package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/raftbench/raftbench/bench/internal/analysis/compare"
	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/internal/suggest"
	"github.com/raftbench/raftbench/results"
)

const testNote = "Values are medians over n repeats, with the 95% interval as distances from the median. " +
	"p is from a two-sided Mann-Whitney U test, corrected for the number of rows."

// ComparisonFormats are the names that [Report.WriteComparison] takes.
var ComparisonFormats = []string{"text", "md", "junit", "html", "json"}

// Compare ranks the backends of a single run, or judges the second run against the first. With tolerances it is a gate.
func (r *Report) Compare(tolerances []compare.Tolerance) (c *compare.Comparison, err error) {
	for _, run := range r.runs {
		if err := compare.ReadHistograms(run.dir, run.summary, tolerances); err != nil {
			return nil, err
		}
	}
	if len(r.runs) == 1 {
		c, err = compare.Rank(r.runs[0].summary)
	} else {
		c, err = compare.Runs(r.runs[0].summary, r.runs[1].summary, tolerances)
	}
	r.runs[len(r.runs)-1].comparison = c
	return c, err
}

// WriteComparison renders what [Report.Compare] found. Nothing reaches w unless all of it could be rendered.
func (r *Report) WriteComparison(w io.Writer, format string) error {
	write := map[string]func(io.Writer) error{
		"text": r.comparisonText, "md": r.comparisonMarkdown, "junit": r.comparisonJUnit, "html": r.html,
		"json": func(w io.Writer) error { return writeJSON(w, r.comparison()) },
	}[format]
	if write == nil {
		return suggest.Unknown("format", format, ComparisonFormats)
	}
	return render(w, format, write)
}

func (r *Report) comparison() *compare.Comparison { return r.runs[len(r.runs)-1].comparison }

// ranking returns the rows of [Report.Compare] on a single run, or nil.
func (r *Report) ranking() []compare.Row {
	if len(r.runs) > 1 || r.comparison() == nil {
		return nil
	}
	return r.comparison().Rows
}

// comparisonTables returns the rows, and then what differs between two runs.
func (r *Report) comparisonTables(later run) []*grid {
	c := later.comparison
	if len(r.runs) == 1 {
		return []*grid{rankingTable(c.Rows)}
	}
	differences := &grid{Columns: []column{{Title: "setting"}, {Title: r.runs[0].name}, {Title: later.name}}}
	for _, d := range c.Differences {
		differences.add("What differs between the runs", cells(d.Key, d.Values[0], d.Values[1])...)
	}
	return slices.DeleteFunc([]*grid{changeTable(c.Rows, r.runs[0].name, later.name), differences}, (*grid).empty)
}

func (r *Report) comparisonText(w io.Writer) error {
	c := r.comparison()
	var out strings.Builder
	for i, g := range r.comparisonTables(r.runs[len(r.runs)-1]) {
		if i > 0 {
			out.WriteString("\n")
		}
		g.text(&out)
	}
	notes := slices.Concat(c.Notes, c.Errors, texts(gateReasons(c)))
	if c.Verdict != "" {
		notes = append(notes, "Gate: "+string(c.Verdict))
	}
	return writeNotes(w, &out, notes)
}

func (r *Report) comparisonMarkdown(w io.Writer) error {
	c := r.comparison()
	var out strings.Builder
	fmt.Fprintf(&out, "# %s\n\n", escape(r.title()))
	if len(r.runs) == 1 {
		writeList(&out, slices.Concat(texts(r.sweepFindings()), texts(r.findings()), c.Errors))
	} else {
		writeList(&out, slices.Concat(texts(r.changes()), c.Errors))
	}
	for _, g := range r.comparisonTables(r.runs[len(r.runs)-1]) {
		g.markdown(&out)
	}
	writeList(&out, c.Notes)
	_, err := io.WriteString(w, out.String())
	return err
}

func rankingTable(rows []compare.Row) *grid {
	g := newGrid("metric", ">rank", "backend", "value", ">median", ">95% interval", ">n", ">to best", ">p", "finding")
	for _, row := range rows {
		m, rank := metricOf(row), ""
		if row.Rank > 0 {
			rank = strconv.Itoa(row.Rank)
		}
		g.add(row.Case, append(cells(m.Title, rank, row.Label, row.SweptValue, middle(m, row.Value), interval(m, row.Value),
			repeats(row.Value), ratio(row), pValue(row)), findingCell(row))...)
	}
	g.Note = testNote
	return g.trim()
}

func changeTable(rows []compare.Row, first, second string) *grid {
	g := newGrid("metric", ">"+first, ">interval", ">"+second, ">interval", ">n", ">ratio", ">p", "finding", "gate")
	for _, row := range rows {
		m, gate := metricOf(row), cell{Text: absent}
		if d := row.Gate; d != nil {
			gate = map[compare.Verdict]cell{
				compare.Pass: {Text: "pass"}, compare.Fail: {Text: "FAIL", Class: "bad"}, compare.Undecided: {Text: "undecided", Class: "doubt"},
			}[d.Verdict]
		}
		g.add(pairName(row)+": "+row.Case, append(cells(m.Title, middle(m, row.Base), interval(m, row.Base), middle(m, row.Value),
			interval(m, row.Value), repeats(row.Base)+"+"+repeats(row.Value), ratio(row), pValue(row)), findingCell(row), gate)...)
	}
	g.Note = testNote
	return g.trim()
}

func metricOf(row compare.Row) results.Metric {
	m, _ := results.ParseMetric(row.Metric) // the row was made from a metric of this name
	return m
}

func pairName(row compare.Row) string {
	if row.Baseline != "" && row.Baseline != row.Label {
		return row.Baseline + " → " + row.Label
	}
	return row.Label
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

// gateReasons has a sentence for each row that did not pass the gate, the failed ones first.
func gateReasons(c *compare.Comparison) (sentences []sentence) {
	for _, verdict := range []compare.Verdict{compare.Fail, compare.Undecided} {
		for _, row := range c.Rows {
			if row.Gate != nil && row.Gate.Verdict == verdict {
				sentences = append(sentences, sentence{fmt.Sprintf("%s of %s: %s", metricOf(row).Title, row.Label, gateReason(row.Gate)), row.Case})
			}
		}
	}
	return sentences
}

func gateReason(d *compare.Decision) string {
	if d.RepeatsNeeded == 0 {
		return cmp.Or(d.Reason, "it is worse by more than the tolerated "+units.Percent(d.Tolerance))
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

func ratio(row compare.Row) string {
	if row.Ratio == nil {
		return ""
	}
	return fmt.Sprintf("%.2f×", *row.Ratio)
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

func findingCell(row compare.Row) cell {
	if row.Status != "" && row.Status != results.OK {
		return statusCell(row.Status)
	}
	return cell{Text: row.Finding, Class: map[string]string{compare.Worse: "bad", compare.Better: "good"}[row.Finding]}
}
