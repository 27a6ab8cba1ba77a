package report

import (
	"fmt"
	"io"
	"math"
	"net/url"
	"strings"
	"unicode"

	"golang.org/x/perf/benchfmt"

	"github.com/raftbench/raftbench/results"
)

// benchUnits are named so that benchstat scales them: it turns ns into seconds, and B into MiB.
var benchUnits = []struct {
	metric results.Metric
	unit   string
	scale  float64
}{
	{results.Throughput, "ops/s", 1},
	{results.P50, "p50-ns", 1e3},
	{results.P99, "p99-ns", 1e3},
	{results.P999, "p999-ns", 1e3},
	{results.Downtime, "downtime-ns", 1e6},
	{results.CPU, "cpu-ns/op", 1e3},
	{results.Metrics()[11], "peak-B", 1},
}

// benchfmt writes a line for each trial that passed. benchstat has no place for a verdict, so it would rank the others
// as if they had.
func (r *Report) benchfmt(w io.Writer) error {
	out := benchfmt.NewWriter(w)
	for _, u := range benchUnits {
		better := map[bool]string{true: "higher", false: "lower"}[u.metric.HigherIsBetter]
		key := benchfmt.UnitMetadataKey{Unit: u.unit, Key: "better"}
		if err := out.Write(&benchfmt.UnitMetadata{UnitMetadataKey: key, OrigUnit: u.unit, Value: better}); err != nil {
			return err
		}
	}
	for _, run := range r.runs {
		config := r.benchConfig(run)
		for _, t := range run.summary.Trials {
			line := benchfmt.Result{Config: config, Name: benchName(&t)}
			for _, u := range benchUnits {
				if v := u.metric.Of(&t); v != nil {
					line.Values = append(line.Values, benchfmt.Value{Value: math.Round(*v*u.scale*1e3) / 1e3, Unit: u.unit})
				}
			}
			var err error
			if t.Status != results.OK || t.Ops == nil || len(line.Values) == 0 {
				_, err = fmt.Fprintf(w, "# left out, being %s: %s\n", t.Status, line.Name)
			} else {
				line.Iters = int(t.Ops.Intended)
				err = out.Write(&line)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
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
func benchName(t *results.Trial) benchfmt.Name {
	name := fmt.Appendf(nil, "Raft/backend=%s/workload=%s/scenario=%s/nodes=%d/keys=%d/size=%d",
		benchWord(t.Label), benchWord(t.Workload), benchWord(t.Scenario), t.Nodes, t.Keys, t.ValueSize)
	if t.Rate > 0 {
		name = append(name, "/rate="+number(&t.Rate)...)
	}
	return fmt.Appendf(name, "/clients=%d", t.Clients)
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
