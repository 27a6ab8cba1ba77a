package report

import (
	"cmp"
	"encoding/csv"
	"encoding/json"
	"io"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/raftbench/raftbench/bench/internal/analysis/compare"
	"github.com/raftbench/raftbench/results"
)

// field is a metric's name in exports, with its unit.
func field(m results.Metric) string {
	return strings.TrimSuffix(m.Name+"_"+string(m.Unit), "_"+string(results.Count))
}

// releasedColumns keep their places, for programs that count columns. All others follow them.
var releasedColumns = strings.Fields(`run dir backend label workload scenario nodes rate clients keys value_size
	repeat_index status reason intended ok failed unknown throughput_per_s mean_us p50_us p90_us p95_us p99_us p999_us max_us
	errors_share downtime_ms cpu_us memory_bytes elections linearizable lost_writes converged warnings`)

// csv writes a row for each trial.
func (r *Report) csv(w io.Writer) error {
	columns := append(slices.Clone(releasedColumns), "connections", "error_causes")
	for _, m := range results.Metrics() {
		columns = append(columns, field(m))
	}
	columns = append(columns, "groups", "reads", "tls")
	for _, t := range r.trials {
		columns = distinct(append(columns, slices.Sorted(maps.Keys(t.Swept))...))
		for _, region := range regionsOf(&t) {
			for _, m := range regionMetrics {
				columns = append(columns, region.name+"."+field(m))
			}
		}
	}
	rows := [][]string{distinct(columns)}
	for _, run := range r.runs {
		for _, t := range run.summary.Trials {
			values, row := csvValues(run.name, &t), []string{}
			for _, column := range rows[0] {
				row = append(row, cmp.Or(values[column], inert(t.Swept[column])))
			}
			rows = append(rows, row)
		}
	}
	for i, column := range rows[0] {
		rows[0][i] = inert(column)
	}
	return csv.NewWriter(w).WriteAll(rows)
}

func csvValues(run string, t *results.Trial) map[string]string {
	values := map[string]string{
		"run": inert(run), "dir": inert(t.Dir), "backend": inert(t.Backend), "label": inert(t.Label),
		"workload": inert(t.Workload), "scenario": inert(t.Scenario), "nodes": number(&t.Nodes),
		"clients": number(&t.Clients), "connections": number(&t.Connections), "keys": number(&t.Keys),
		"value_size": number(&t.ValueSize), "repeat_index": number(&t.RepeatIndex), "status": string(t.Status),
		"reason": inert(t.Reason), "linearizable": inert(t.Linearizable), "error_causes": inert(compare.Causes(t.ErrorCauses)),
		"warnings": inert(strings.Join(t.Warnings, " | ")),
	}
	if t.Rate > 0 {
		values["rate"] = number(&t.Rate)
	}
	if o := t.Ops; o != nil {
		values["intended"], values["ok"], values["failed"], values["unknown"] = number(&o.Intended), number(&o.OK), number(&o.Failed), number(&o.Unknown)
	}
	if t.Converged != nil {
		values["converged"] = strconv.FormatBool(*t.Converged)
	}
	for _, m := range results.Metrics() {
		values[field(m)] = number(m.Of(t))
	}
	for _, s := range compare.TopologyOf(t).Settings() {
		values[s.Key] = inert(s.Value)
	}
	for _, region := range regionsOf(t) {
		for _, m := range regionMetrics {
			values[region.name+"."+field(m)] = number(m.Of(region.Trials[0]))
		}
	}
	return values
}

// number is empty for what was not measured.
func number[T int | int64 | float64](v *T) string {
	if v == nil {
		return ""
	}
	if results.IsOverTimeout(float64(*v)) {
		return results.OverTimeout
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
		Case        string `json:"case"`
		Backend     string `json:"backend"`
		Label       string `json:"label"`
		Clients     int    `json:"clients"`
		Connections int    `json:"connections"`
		compare.Topology
		Swept    map[string]string  `json:"swept,omitempty"`
		Status   results.Status     `json:"status"`
		Medians  medians            `json:"medians"`
		ByRegion map[string]medians `json:"by_region,omitempty"`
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
	}{Summary: *r.runs[0].summary, Answer: texts(r.answer()), Warnings: append([]string{}, r.Warnings()...), Rows: []row{}}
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
			t, byRegion := g.Trials[0], map[string]medians{}
			for _, region := range regionsOf(g.Finished()...) {
				byRegion[region.name] = mediansOf(&region.Group, regionMetrics)
			}
			doc.Rows = append(doc.Rows, row{c.Title, t.Backend, g.Label, t.Clients, t.Connections, compare.TopologyOf(t), t.Swept,
				g.Status(), mediansOf(g, results.Metrics()), byRegion})
		}
	}
	return writeJSON(w, doc)
}

// medians holds what was measured, by field.
type medians map[string]*compare.Estimate

func mediansOf(g *compare.Group, metrics []results.Metric) medians {
	found := medians{}
	for _, m := range metrics {
		if e := g.Estimate(m); e != nil {
			found[field(m)] = e
		}
	}
	return found
}

func writeJSON[T any](w io.Writer, doc T) error {
	enc := json.NewEncoder(w)
	enc.SetIndent("", "  ")
	enc.SetEscapeHTML(false)
	return enc.Encode(doc)
}
