package capacity

import (
	"cmp"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/suite"
	"github.com/raftbench/raftbench/bench/internal/trial/fault"
	"github.com/raftbench/raftbench/bench/internal/trial/system"
	"github.com/raftbench/raftbench/bench/internal/trial/system/embedded"
	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/internal/workloads"
	"github.com/raftbench/raftbench/results"
)

// queue stands in for the runner: a server of known capacity.
type queue struct {
	capacity map[string]float64 // by scenario; "none" is the default
	knee     float64            // if above 0, p99 passes 50 ms at this share of the capacity
	noise    float64
	random   *rand.Rand
	tamper   func(suite.Trial, *results.Trial)
	stall    time.Duration                  // at each snapshot of the leader
	speed    func(at time.Duration) float64 // if set, multiplies the capacity
	released func(*results.Trial)           // may change the last trial of a cluster

	ran   []suite.Trial
	clock time.Duration
	kept  *results.Trial
	loads int
}

func (q *queue) run(_ context.Context, t suite.Trial) (results.Trial, error) {
	if t.Connections > t.Clients {
		return results.Trial{}, errors.New("a trial has more connections than clients")
	}
	q.ran = append(q.ran, t)
	limit, window := cmp.Or(q.capacity[t.Scenario], q.capacity["none"]), t.Duration.Seconds()
	if q.kept == nil {
		q.loads++
	}
	if t.Operations > 0 {
		window = float64(t.Operations) / limit
	}
	if q.clock += t.Warmup + time.Duration(window*float64(time.Second)); q.speed != nil {
		limit *= q.speed(q.clock)
	}
	if q.noise > 0 {
		limit *= math.Exp(q.noise * q.random.NormFloat64())
	}
	rate := min(limit, float64(t.Clients)/(0.001+float64(t.Clients)/limit))
	r := results.Trial{Dir: t.Dir, Clients: t.Clients, Status: results.OK, WindowMillis: window * 1e3, Linearizable: "yes", DowntimeMillis: new(20.0)}
	if t.Pace != nil {
		rate, r.Rate = t.Pace.Expected(t.Duration)/window, t.Pace.Rate
	}
	if t.Operations > 0 {
		rate = float64(t.Operations) / window
	}
	wait := max(rate/limit-1, 0) * window
	r.Ops, r.Throughput = &results.Ops{Intended: int64(rate * window), OK: int64(rate * window)}, new(min(rate, limit))
	r.Latency = &results.Latency{Mean: 1e3 + wait/2*1e6, P50: 1e3 + wait/2*1e6, P99: 2e3 + wait*1e6}
	if q.knee > 0 {
		r.Latency.P99 += 48e3 * math.Pow(rate/limit/q.knee, 4)
	}
	r.Generator = &results.Generator{Backlog: int64((wait + 0.001) * *r.Throughput)}
	r.PerNode = []results.NodeUsage{{Node: 1, Cores: rate / 1e4, RSSPeakBytes: 50 << 20}, {Node: 2, Cores: rate / 2e4, RSSPeakBytes: 100 << 20}}
	switch t.Scenario {
	case "failover":
		r.DowntimeMillis = new(630.72)
	case string(Rebuilding):
		r.Members = &results.Members{Changes: []results.Change{{AtMillis: 1000, TookMillis: 900, Phases: []results.Phase{{Name: "start", TookMillis: 250}}}}}
		r.Snapshots = &results.Snapshots{Installed: 1, List: []results.Snapshot{{Installed: true, AtMillis: 1400, TookMillis: 100}}}
	}
	if q.tamper != nil {
		q.tamper(t, &r)
	}
	if r.Histograms = histogram(&r); q.stall > 0 && rate < limit {
		q.addStalls(t, &r, rate, limit)
	}
	if q.kept = nil; t.KeepCluster && r.Status == results.OK {
		q.kept = &r
	}
	return r, nil
}

// histogram has the trial's median and p99. It is small, which keeps a thousand searches quick.
func histogram(r *results.Trial) map[string]results.Histogram {
	h := results.NewHistogram()
	_ = h.RecordValues(int64(r.Latency.P50*1e3), r.Ops.Intended*9/10)
	_ = h.RecordValues(int64(r.Latency.P99*1e3), r.Ops.Intended/10+1)
	return map[string]results.Histogram{"": h}
}

// addStalls is a fluid queue. Those who come in a stall or while its backlog drains wait from all of it down to nothing.
func (q *queue) addStalls(t suite.Trial, r *results.Trial, rate, limit float64) {
	stalls := r.Ops.Intended / int64(0.999*float64(t.Snapshot.Every))
	for _, f := range t.Faults {
		if f.Do == fault.Snapshot && f.Target[0] == "1" {
			stalls++
		}
	}
	const slices = 200
	held := min(int64(float64(stalls)*rate*q.stall.Seconds()/(1-rate/limit)), r.Ops.Intended)
	h := results.NewHistogram()
	_ = h.RecordValues(1e6, r.Ops.Intended-held)
	for i := range int64(slices) {
		_ = h.RecordValues(int64(q.stall)*(2*i+1)/(2*slices), held*(i+1)/slices-held*i/slices)
	}
	r.Histograms[""], r.Latency = h, h.Latency()
}

func (q *queue) release(context.Context) (*results.Trial, error) {
	last := q.kept
	if q.kept = nil; last != nil && q.released != nil {
		q.released(last)
	}
	return last, nil
}

// timeline has a node that uses a core in one step of fifty.
func (q *queue) timeline(string) (*results.Timeline, error) {
	steps := slices.Repeat([][]results.NodeStep{{{Node: 1, Cores: 0.1}}}, 49)
	return &results.Timeline{StepMillis: 100, Nodes: append(steps, []results.NodeStep{{Node: 2, Cores: 0.93}})}, nil
}

func steady(rate float64) *queue { return &queue{capacity: map[string]float64{"none": rate}} }

var library = backends.Factory{Capabilities: backends.Capabilities{Replicated: true, Membership: true, Snapshots: true}}

func question(t *testing.T, slo string, under ...Condition) Config {
	t.Helper()
	rules, err := Flags{SLO: strings.Split(slo, ",")}.rules(nil)
	spec, openErr := workloads.Open("write")
	if err := errors.Join(err, openErr); err != nil {
		t.Fatal(err)
	}
	return Config{
		Clusters: []suite.Trial{{
			Backend: "b", Label: "b", Workload: &spec, Scenario: "none", Nodes: 3, Leader: 1, Clients: 4096, Connections: 64, Duration: 4 * time.Second,
			Warmup: time.Second, Snapshot: suite.Snapshot{Every: 500_000, Keep: 50_000},
		}},
		System: func(t suite.Trial) system.System {
			return embedded.New(t, library)
		},
		SLO: rules, Conditions: under, Repeats: 3, MTBF: units.Year, MTTR: time.Hour,
	}
}

func (q *queue) runner() Runner {
	return Runner{Run: q.run, Release: q.release, Timeline: q.timeline, Save: func(*results.CapacityStudy) error { return nil }, Note: func(string) {}}
}

func (q *queue) answer(t *testing.T, cfg Config) *results.CapacityStudy {
	t.Helper()
	study, err := Run(t.Context(), cfg, q.runner())
	if err != nil {
		t.Fatal(err)
	}
	return study
}
