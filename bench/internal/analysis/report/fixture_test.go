package report

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	hdr "github.com/HdrHistogram/hdrhistogram-go"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/results"
)

// folder makes a result folder of invented trials.
type folder struct {
	t         *testing.T
	dir       string
	summary   results.Summary
	random    *rand.Rand
	resources bool // whether timelines have what each node used
}

func newFolder(t *testing.T, name string) *folder {
	host := results.Host{Name: "box", OS: "linux", Arch: "amd64", CPU: "a processor", Cores: 8, MemoryBytes: 16 << 30, FileSystem: "ext4", SyncMicros: 380}
	return &folder{t: t, dir: t.TempDir(), random: rand.New(rand.NewPCG(1, 2)), summary: results.Summary{
		Name: name, Seed: 1, Started: time.Unix(1e9, 0),
		Environment: results.Environment{Version: "v1", Go: "go1", Placement: "local", Hosts: []results.Host{host}},
	}}
}

// add records a trial whose median latency is about typical microseconds. With a scenario, its leader dies at 3 s.
func (f *folder) add(label, scenario string, rate, typical float64) *results.Trial {
	const ops = 2000
	typical *= math.Exp(0.05 * f.random.NormFloat64())
	h := hdr.New(1000, int64(time.Minute), 2)
	for range ops {
		f.must(h.RecordValue(int64(1e3 * typical * math.Exp(0.5*f.random.NormFloat64()))))
	}
	at := func(p float64) float64 { return float64(h.ValueAtPercentile(p)) / 1e3 }
	t := results.Trial{
		Dir: fmt.Sprintf("%03d", len(f.summary.Trials)+1), Backend: label, Label: label, Workload: "write", Scenario: cmp.Or(scenario, "none"),
		Nodes: 3, Rate: rate, Clients: 64, Connections: 64, Keys: 100, ValueSize: 256, Status: results.OK, WindowMillis: 10000,
		Implementation: backends.Description{Library: label + " library", Transport: "TCP"}, Options: map[string]string{"batch": "64"},
		Ops: &results.Ops{Intended: ops, OK: ops}, Throughput: new(cmp.Or(rate, 64e6/typical)),
		Latency:        &results.Latency{P50: at(50), P99: at(99), P999: at(99.9), Max: at(100)},
		DowntimeMillis: new(typical / 100), CPUPerOp: &results.Split{Driver: 1, Nodes: new(typical / 100)},
		PerNode:      []results.NodeUsage{{Node: 1, Cores: 0.5, RSSPeakBytes: 40 << 20, SyncsPerSec: new(900.0)}},
		Linearizable: "yes", LostWrites: new(int64(0)), Converged: new(true), Elections: new(0),
		Thresholds: []results.Threshold{{Rule: "p99 < 50ms", Observed: "3ms", Held: new(true)}},
	}
	timeline := f.timeline(&t)
	var log bytes.Buffer
	dir := filepath.Join(f.dir, t.Dir)
	f.must(os.Mkdir(dir, 0o755), hdr.NewHistogramLogWriter(&log).OutputIntervalHistogram(h))
	f.must(os.WriteFile(filepath.Join(dir, results.LatencyFile), log.Bytes(), 0o644), results.WriteTimeline(dir, timeline))
	f.summary.Trials = append(f.summary.Trials, t)
	return &f.summary.Trials[len(f.summary.Trials)-1]
}

func (f *folder) timeline(t *results.Trial) *results.Timeline {
	timeline := &results.Timeline{StepMillis: 100, Events: []results.Event{{AtMillis: 8000, Kind: "snapshot", Text: t.Label}}}
	for at := 0.0; at < t.WindowMillis; at += timeline.StepMillis {
		noise := math.Exp(0.1 * f.random.NormFloat64())
		timeline.Series = append(timeline.Series, results.Point{AtMillis: at, Arrived: int64(*t.Throughput / 10 / noise), Latency: &results.Latency{P99: t.Latency.P99 * noise}})
		point := &timeline.Series[len(timeline.Series)-1]
		point.Latency.P50 = t.Latency.P50 * noise
		var nodes []results.NodeStep
		for node := uint64(1); node <= 3 && f.resources; node++ {
			if down := node == 1 && t.Scenario != "none" && at >= 3000 && at < 6000; !down {
				nodes = append(nodes, results.NodeStep{Node: node, Cores: 0.5 / float64(node), RSSBytes: (38 + 2*node) << 20})
			}
		}
		timeline.Nodes = append(timeline.Nodes, nodes)
	}
	if t.Scenario == "none" {
		return timeline
	}
	t.DowntimeMillis, t.Elections = new(600+t.Latency.P50/100), new(1)
	t.Faults = []results.Fault{{Do: "kill", Targets: []uint64{1}, AtMillis: 3000, HealedMillis: new(6000.0), TookEffect: true, DrainMillis: new(800.0), Before: t.Latency}}
	t.Members = &results.Members{Changes: []results.Change{{Method: "joint", Added: []uint64{4}, TookMillis: 90, Phases: []results.Phase{{Name: "catch-up", TookMillis: 80}}}}}
	t.BFT = &results.BFT{Cycles: 10, Convicted: []results.Conviction{{Node: 3, Verdict: "diverged", DelayMillis: new(400.0)}}}
	for cycle := range 10 {
		at := float64(cycle) * 1000
		t.BFT.Reliability = append(t.BFT.Reliability, results.Reliability{Node: 1, AtMillis: at, Score: 1}, results.Reliability{Node: 3, AtMillis: at, Score: min(1, 3000/at)})
	}
	for i := 30; i < 36; i++ {
		timeline.Series[i].Arrived, timeline.Series[i].Latency.P99 = 0, float64(36-i)*1e5
	}
	timeline.Series[36].Arrived *= 7 // the backlog
	timeline.Events = append(timeline.Events, results.Event{AtMillis: 3600, Kind: "election", Node: 2, Text: "node 2 leads"},
		results.Event{AtMillis: 6000, Kind: "restart", Node: 1, Text: "node 1 started again"})
	return timeline
}

func (f *folder) must(errs ...error) {
	f.t.Helper()
	if err := errors.Join(errs...); err != nil {
		f.t.Fatal(err)
	}
}

func (f *folder) save() *folder {
	f.must(results.Write(f.dir, &f.summary))
	return f
}

func (f *folder) render(format string) string {
	f.t.Helper()
	r, err := Load(f.save().dir)
	f.must(err)
	var out bytes.Buffer
	f.must(r.Write(&out, format))
	return out.String()
}

// everything has something for every section but the plan.
func everything(t *testing.T, labels ...string) *folder {
	f := newFolder(t, labels[0])
	f.resources = true
	for repeat := range 6 {
		for i, label := range labels {
			slowness := float64(2 + i)
			f.add(label, "leader-crash", 2000, 400*slowness).Warnings = []string{"the generator and the nodes share 8 cores"}
			f.add(label, "", 2000, 400*slowness).RepeatIndex = repeat
			f.add(label, "", 20000, 900*slowness*slowness)
		}
	}
	return f.save()
}

// study is the folder of a capacity search with a plan.
func study(t *testing.T, label string) *folder {
	f := newFolder(t, "capacity")
	c := results.Capacity{
		Backend: "b", Label: label, Nodes: 3, Condition: "healthy", Status: results.OK,
		Rate: new(8000.0), Low: new(8000.0), High: new(8600.0), LimitedBy: "latency", Reason: "at 8,600/s p99 < 50ms was broken",
	}
	for rate, typical := range map[float64]float64{6000: 2000, 8000: 9000, 8600: 40000} {
		c.Probes = append(c.Probes, results.Probe{Dir: f.add(label, "", rate, typical).Dir, Rate: rate, Met: rate <= 8000})
	}
	f.add(label, "", 0, 7000).Warnings = []string{"It was overloaded."}
	f.add(label, "leader-crash", 8000, 9000)
	for i := range 3 {
		f.summary.Trials[i].Warnings = []string{"It was late."}
	}
	f.must(results.WriteCapacity(f.dir, &results.CapacityStudy{
		Command: []string{"--slo", "p99<50ms"}, SLO: []string{"p99 < 50ms"}, Capacities: []results.Capacity{c}, Need: 9000, Verdict: "no",
		Plans: []results.Plan{{
			Label: label, Nodes: 3, Verdict: "no", Reason: "it carries 8,000/s when healthy",
			Figures: []results.Figure{{Name: "availability", Value: 0.99999987, Unit: "availability", Basis: "modelled"}},
			Scaling: &results.Scaling{Lambda: 900, Sigma: 0.1, Points: []results.ScalingPoint{{Clients: 1, Throughput: 900}, {Clients: 256, Throughput: 8700}}},
		}},
	}))
	return f.save()
}
