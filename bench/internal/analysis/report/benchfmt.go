package report

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/perf/benchfmt"

	"github.com/raftbench/raftbench/bench/internal/analysis/compare"
	"github.com/raftbench/raftbench/results"
)

// benchUnit names a metric so that benchstat scales it: it turns ns into seconds, and B into MiB.
func benchUnit(m results.Metric) (unit string, scale float64) {
	unit, scale = m.Name, 1
	switch m.Unit {
	case results.Micros:
		unit, scale = unit+"-ns", 1e3
	case results.Millis:
		unit, scale = unit+"-ns", 1e6
	case results.Bytes:
		unit += "-B"
	case results.PerSecond:
		unit += "/s"
	case results.Share:
		unit, scale = unit+"-%", 100
	}
	released := map[string]string{"throughput": "ops/s", "cpu": "cpu-ns/op", "memory": "peak-B"}
	return cmp.Or(released[m.Name], unit), scale
}

// benchfmt writes a line for each trial that passed. benchstat has no place for a verdict, so it would rank the others
// as if they had.
func (r *Report) benchfmt(w io.Writer) error {
	out := benchfmt.NewWriter(w)
	for _, m := range results.Metrics() {
		unit, _ := benchUnit(m)
		better := map[bool]string{true: "higher", false: "lower"}[m.HigherIsBetter]
		key := benchfmt.UnitMetadataKey{Unit: unit, Key: "better"}
		if err := out.Write(&benchfmt.UnitMetadata{UnitMetadataKey: key, OrigUnit: unit, Value: better}); err != nil {
			return err
		}
	}
	for _, run := range r.runs {
		config := r.benchConfig(run)
		for _, c := range compare.Cases(run.summary.Trials) {
			for _, g := range c.Groups {
				err := writeBenchGroup(w, out, config, benchName(g.Trials[0], ""), g, results.Metrics())
				for _, region := range regionsOf(g.Trials...) {
					err = errors.Join(err, writeBenchGroup(w, out, config, benchName(g.Trials[0], region.name), &region.Group, regionMetrics))
				}
				if err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// writeBenchGroup leaves a metric out of every repeat if it is over the timeout in one. benchstat has no place for a
// lower bound, and the other repeats alone would be the backend's good days.
func writeBenchGroup(w io.Writer, out *benchfmt.Writer, config []benchfmt.Config, name benchfmt.Name, g *compare.Group, metrics []results.Metric) (err error) {
	comment := func(why string) {
		_, writeErr := fmt.Fprintf(w, "# left out, being %s: %s\n", why, name)
		err = errors.Join(err, writeErr)
	}
	metrics = slices.DeleteFunc(slices.Clone(metrics), func(m results.Metric) bool {
		over := slices.ContainsFunc(g.Values(m), results.IsOverTimeout)
		if over {
			comment(results.OverTimeout + " in " + m.Name)
		}
		return over
	})
	for _, t := range g.Trials {
		line := benchfmt.Result{Config: config, Name: name}
		for _, m := range metrics {
			if v := m.Of(t); v != nil {
				unit, scale := benchUnit(m)
				line.Values = append(line.Values, benchfmt.Value{Value: math.Round(*v*scale*1e6) / 1e6, Unit: unit})
			}
		}
		if t.Status != results.OK || t.Ops == nil || len(line.Values) == 0 {
			comment(string(t.Status))
			continue
		}
		line.Iters = int(t.Ops.Intended)
		err = errors.Join(err, out.Write(&line))
	}
	return err
}

// benchConfig leaves out versions and dates: benchstat compares two files only where their configuration is equal.
func (r *Report) benchConfig(run run) []benchfmt.Config {
	var config []benchfmt.Config
	set := func(key, value string) {
		if value != "" {
			config = append(config, benchfmt.Config{Key: key, Value: []byte(oneLine(value)), File: true})
		}
	}
	if hosts := run.summary.Environment.Hosts; len(hosts) > 0 {
		set("goos", hosts[0].OS)
		set("goarch", hosts[0].Arch)
		set("cpu", hosts[0].CPU)
	}
	if len(r.runs) > 1 {
		set("run", run.name)
	}
	return config
}

// benchName ends in a number, because benchstat would take the end of a name such as "zone-2" for GOMAXPROCS.
func benchName(t *results.Trial, region string) benchfmt.Name {
	name := fmt.Appendf(nil, "Raft/backend=%s/workload=%s/scenario=%s/nodes=%d/keys=%d/size=%d",
		benchWord(t.Label), benchWord(t.Workload), benchWord(t.Scenario), t.Nodes, t.Keys, t.ValueSize)
	if t.Rate > 0 {
		name = append(name, "/rate="+number(&t.Rate)...)
	}
	for _, key := range slices.Sorted(maps.Keys(t.Swept)) {
		name = fmt.Appendf(name, "/%s=%s", benchWord(key), benchWord(t.Swept[key]))
	}
	for _, s := range compare.TopologyOf(t).Settings() {
		if !s.IsDefault && t.Swept[s.Key] == "" { // a default is left out, so that the name still matches an older file's
			name = fmt.Appendf(name, "/%s=%s", s.Key, benchWord(s.Value))
		}
	}
	if region != "" {
		name = append(name, "/region="+benchWord(region)...)
	}
	return fmt.Appendf(name, "/connections=%d/clients=%d", t.Connections, t.Clients)
}

// benchWord percent-encodes what would end a name or a part of one.
func benchWord(s string) string {
	var word strings.Builder
	for _, r := range s {
		if unicode.IsSpace(r) || !unicode.IsPrint(r) || r == '/' || r == '%' {
			word.WriteString(url.PathEscape(string(r)))
		} else {
			word.WriteRune(r)
		}
	}
	return word.String()
}
