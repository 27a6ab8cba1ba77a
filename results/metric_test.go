package results_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	hdr "github.com/HdrHistogram/hdrhistogram-go"

	"github.com/raftbench/raftbench/internal/workloads"
	"github.com/raftbench/raftbench/results"
)

func TestMetricNames(t *testing.T) {
	for name, want := range map[string]string{
		"med": "p50", "Median": "p50", "avg": "mean", "p99.0": "p99", "p100": "max", "p(100)": "max", "p(95)": "p95",
		"p99.9": "p999", "p999": "p999", "p(99.99)": "p99.99", "p9999": "p99.99", "p75": "p75", "p0": "p0", "CPU/op": "cpu",
		"read.p(99.5)": "read.p99.5", "scan.errors": "scan.errors",
		"p101": "not a percentile", "p995": "not a percentile", "p(99": "unknown metric", "read.memory": "not measured for each kind",
		"read.scan.p99": "not measured for each kind", "througput": `did you mean "throughput"`,
	} {
		m, err := results.ParseMetric(name)
		if err == nil && m.Name != want || err != nil && (len(want) < 12 || !strings.Contains(err.Error(), want)) {
			t.Errorf("%s: got %s, %v; want %s", name, m.Name, err, want)
		}
	}
	for kind := range workloads.Kind(workloads.NumKinds) {
		if _, err := results.ParseMetric(kind.String() + ".p99"); err != nil {
			t.Error(err)
		}
	}
}

func TestEveryMetricIsFoundByItsNamesAndAbsentFromABareTrial(t *testing.T) {
	for _, m := range results.Metrics() {
		for _, name := range append(m.Aliases, m.Name, m.Title) {
			if found, err := results.ParseMetric(name); err != nil || found.Name != m.Name {
				t.Errorf("%s finds %s, %v", name, found.Name, err)
			}
		}
		if m.Of(&results.Trial{}) != nil {
			t.Errorf("%s has a value where nothing was measured", m.Name)
		}
	}
}

// Format 1 recorded an error at the timeout, below the successes that took longer. So its p95 here is too low.
func TestFormat1LatenciesFromTheTimeoutUpAreLowerBounds(t *testing.T) {
	const latency = `{"mean": 9000, "p50": 1000, "p90": 1000, "p95": 20000, "p99": 39000, "p999": 39000, "max": 39000}`
	const ops = `{"intended": 1000, "ok": 995, "unknown": 5}`
	h := hdr.New(32, 1<<46, 3)
	for ns, count := range map[int64]int64{1e6: 945, 20e6: 5, 39e6: 50} {
		_ = h.RecordValues(ns, count)
	}
	var log strings.Builder
	h.SetTag("read")
	if err := hdr.NewHistogramLogWriter(&log).OutputIntervalHistogram(h); err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	for name, text := range map[string]string{
		results.SummaryFile: fmt.Sprintf(`{"format": 1, "trials": [{"backend": "b", "status": "ok", "settings": {"timeout": "20ms"},
			"ops": %s, "latency_us": %s, "by_op": {"read": {"ops": %[1]s, "latency_us": %[2]s}}, "faults": [{"during_us": %[2]s}]}]}`, ops, latency),
		results.TimelineFile: fmt.Sprintf(`{"format": 1, "series": [{"ops": {"intended": 10, "ok": 9, "failed": 1}, "latency_us": %s}]}`, latency),
		results.LatencyFile:  log.String(),
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	s, err := results.Read(dir)
	if err != nil {
		t.Fatal(err)
	}
	trial := &s.Trials[0]
	timeline, err := results.ReadTimeline(dir)
	if err != nil || trial.ReadHistograms(dir, "read") != nil {
		t.Fatal("the trial's files cannot be read: ", err)
	}
	for name, over := range map[string]bool{"p90": false, "p94": false, "p94.7": true, "p95": true, "mean": true, "read.p94": false, "read.p94.7": true, "read.p99": true} {
		if m, _ := results.ParseMetric(name); results.IsOverTimeout(*m.Of(trial)) != over {
			t.Errorf("%s is %v", name, *m.Of(trial))
		}
	}
	if during, step := trial.Faults[0].During, timeline.Series[0].Latency; during.OverTimeoutFrom != "p95" || step.OverTimeoutFrom != "p95" {
		t.Errorf("during the fault: %+v; in the step: %+v", during, step)
	}
}

// FuzzLatencyLog holds the reader to the library's own: what both accept, they read alike.
func FuzzLatencyLog(f *testing.F) {
	stored, err := os.ReadFile("testdata/format-1/run/001-custom-mixed-none/" + results.LatencyFile)
	if err != nil {
		f.Fatal(err)
	}
	f.Add(string(stored))
	f.Add(string(stored[:len(stored)-30]))
	f.Add("Tag=,\n,\n0,0,0,SElTVA==\n")
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, log string) {
		if err := os.WriteFile(filepath.Join(dir, results.LatencyFile), []byte(log), 0o644); err != nil {
			t.Fatal(err)
		}
		want, reader := hdr.New(32, 1<<46, 3), hdr.NewHistogramLogReader(strings.NewReader(log))
		for h, err := reader.NextIntervalHistogram(); h != nil && err == nil; h, err = reader.NextIntervalHistogram() {
			want.Merge(h)
		}
		trial := results.Trial{Ops: &results.Ops{Intended: max(want.TotalCount(), 1)}}
		if err := trial.ReadHistograms(dir); err != nil {
			if log == string(stored) {
				t.Fatal(err)
			}
			return
		}
		for percent := 0.0; percent <= 100 && want.TotalCount() > 0; percent += 0.5 {
			if got := trial.Histograms[""].ValueAtPercentile(percent); got != want.ValueAtPercentile(percent) {
				t.Fatalf("p%v is %d, and %d by the library", percent, got, want.ValueAtPercentile(percent))
			}
		}
	})
}
