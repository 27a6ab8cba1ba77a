package report

import (
	"encoding/csv"
	"encoding/json"
	"io"
	"regexp"
	"strconv"
	"strings"

	"github.com/raftbench/raftbench/bench/internal/analysis/compare"
	"github.com/raftbench/raftbench/results"
)

// field is a metric's name in exports, with its unit.
func field(m results.Metric) string { return m.Name + "_" + string(m.Unit) }

// csv writes a row for each trial.
func (r *Report) csv(w io.Writer) error {
	rows := [][]string{{
		"run", "dir", "backend", "label", "workload", "scenario", "nodes", "rate", "clients", "keys", "value_size",
		"repeat_index", "status", "reason", "intended", "ok", "failed", "unknown",
	}}
	for _, m := range results.Metrics()[:12] {
		rows[0] = append(rows[0], field(m))
	}
	rows[0] = append(rows[0], "elections", "linearizable", "lost_writes", "converged", "warnings")
	for _, run := range r.runs {
		for _, t := range run.summary.Trials {
			rows = append(rows, csvRow(run.name, &t))
		}
	}
	return csv.NewWriter(w).WriteAll(rows)
}

func csvRow(run string, t *results.Trial) []string {
	rate, ops, converged := "", make([]string, 4), ""
	if t.Rate > 0 {
		rate = number(&t.Rate)
	}
	if o := t.Ops; o != nil {
		ops = []string{number(&o.Intended), number(&o.OK), number(&o.Failed), number(&o.Unknown)}
	}
	if t.Converged != nil {
		converged = strconv.FormatBool(*t.Converged)
	}
	row := append([]string{
		inert(run), inert(t.Dir), inert(t.Backend), inert(t.Label), inert(t.Workload), inert(t.Scenario), number(&t.Nodes), rate,
		number(&t.Clients), number(&t.Keys), number(&t.ValueSize), number(&t.RepeatIndex), string(t.Status), inert(t.Reason),
	}, ops...)
	for _, m := range results.Metrics()[:12] {
		row = append(row, number(m.Of(t)))
	}
	return append(row, number(t.Elections), inert(t.Linearizable), number(t.LostWrites), converged, inert(strings.Join(t.Warnings, " | ")))
}

// number is empty for what was not measured.
func number[T int | int64 | float64](v *T) string {
	if v == nil {
		return ""
	}
	return strconv.FormatFloat(float64(*v), 'f', -1, 64)
}

// Some locales split a row at semicolons, so a formula can also start after one.
var formulaStart = regexp.MustCompile(`(^|;)([\s"]*[=+\-@])`)

// inert keeps a spreadsheet from running text as a formula.
func inert(s string) string { return formulaStart.ReplaceAllString(oneLine(s), "$1'$2") }

// json writes the summary of the first folder, with the trials of all of them and what the page says about them.
func (r *Report) json(w io.Writer) error {
	type row struct {
		Case    string                       `json:"case"`
		Backend string                       `json:"backend"`
		Label   string                       `json:"label"`
		Status  results.Status               `json:"status"`
		Medians map[string]*compare.Estimate `json:"medians"`
	}
	type folder struct {
		Dir         string                 `json:"dir"`
		Name        string                 `json:"name"`
		Environment results.Environment    `json:"environment"`
		Capacity    *results.CapacityStudy `json:"capacity,omitempty"`
	}
	doc := struct {
		results.Summary
		Answer   []string `json:"answer"`
		Warnings []string `json:"warnings"`
		Rows     []row    `json:"rows"`
		Runs     []folder `json:"runs"`
	}{Summary: *r.runs[0].summary, Answer: r.answer(), Warnings: append([]string{}, r.Doubts()...), Rows: []row{}}
	if len(r.runs) > 1 {
		doc.Name, doc.Trials, doc.Planned = r.title(), append([]results.Trial{}, r.trials...), 0
		for _, run := range r.runs {
			doc.Planned += run.summary.Planned
		}
	}
	for _, run := range r.runs {
		doc.Runs = append(doc.Runs, folder{run.dir, run.summary.Name, run.summary.Environment, run.study})
	}
	for _, c := range r.cases {
		for _, g := range c.Groups {
			medians := map[string]*compare.Estimate{}
			for _, m := range results.Metrics()[:12] {
				if e := g.Estimate(m); e != nil {
					medians[field(m)] = e
				}
			}
			doc.Rows = append(doc.Rows, row{c.Title, g.Trials[0].Backend, g.Label, g.Status(), medians})
		}
	}
	enc := json.NewEncoder(w)
	enc.SetIndent("", "  ")
	enc.SetEscapeHTML(false)
	return enc.Encode(doc)
}
