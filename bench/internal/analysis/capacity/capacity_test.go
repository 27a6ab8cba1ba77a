package capacity

import (
	"cmp"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/suite"
	"github.com/raftbench/raftbench/bench/internal/trial/fault"
	"github.com/raftbench/raftbench/bench/internal/trial/system"
	"github.com/raftbench/raftbench/bench/internal/trial/system/attached"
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
	ran      []suite.Trial
}

func (q *queue) run(_ context.Context, t suite.Trial) (results.Trial, error) {
	if t.Connections > t.Clients {
		return results.Trial{}, errors.New("a trial has more connections than clients")
	}
	q.ran = append(q.ran, t)
	limit, window := cmp.Or(q.capacity[t.Scenario], q.capacity["none"]), t.Duration.Seconds()
	if q.noise > 0 {
		limit *= math.Exp(q.noise * q.random.NormFloat64())
	}
	rate := min(limit, float64(t.Clients)/(0.001+float64(t.Clients)/limit))
	r := results.Trial{Dir: t.Dir, Clients: t.Clients, Status: results.OK, WindowMillis: window * 1e3, Linearizable: "yes", DowntimeMillis: new(20.0)}
	if t.Pace != nil {
		rate, r.Rate = t.Pace.Rate, t.Pace.Rate
	}
	wait := max(rate/limit-1, 0) * window
	r.Ops, r.Throughput = &results.Ops{Intended: int64(rate * window), OK: int64(rate * window)}, new(min(rate, limit))
	r.Latency = &results.Latency{Mean: 1e3 + wait/2*1e6, P50: 1e3 + wait/2*1e6, P99: 2e3 + wait*1e6}
	if q.knee > 0 {
		r.Latency.P99 += 48e3 * math.Pow(rate/limit/q.knee, 4)
	}
	r.Generator = &results.Generator{Backlog: int64((wait + 0.001) * *r.Throughput)}
	r.PerNode = []results.NodeUsage{{Node: 1, Cores: rate / 1e4}, {Node: 2, Cores: rate / 2e4}}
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
	return r, nil
}

func steady(rate float64) *queue { return &queue{capacity: map[string]float64{"none": rate}} }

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
			return embedded.New(t, backends.Factory{Capabilities: backends.Capabilities{Replicated: true, Membership: true, Snapshots: true}})
		},
		SLO: rules, Conditions: under, Repeats: 3, MTBF: units.Year, MTTR: time.Hour,
	}
}

func (q *queue) runner() Runner {
	return Runner{Run: q.run, Save: func(*results.CapacityStudy) error { return nil }, Note: func(string) {}}
}

func (q *queue) answer(t *testing.T, cfg Config) *results.CapacityStudy {
	t.Helper()
	study, err := Run(t.Context(), cfg, q.runner())
	if err != nil {
		t.Fatal(err)
	}
	return study
}

func TestFindsAKnownCapacity(t *testing.T) {
	for _, c := range []struct {
		slo, limit     string
		capacity, knee float64
	}{
		{"p99<50ms", byBacklog, 5000, 0},
		{"p99<10s", byBacklog, 5000, 0}, // however loose the SLO, a backlog is no capacity
		{"p99<50ms", byLatency, 800_000, 0.6},
		{"p99<50ms", byLatency, 40_000, 0.03},
	} {
		q := steady(c.capacity)
		q.knee = c.knee
		got, want := q.answer(t, question(t, c.slo, Healthy)).Capacities[0], c.capacity*cmp.Or(c.knee, 1)
		if *got.Rate < 0.92*want || *got.Rate > 1.02*want || *got.Low != *got.Rate || *got.High < want || got.LimitedBy != c.limit {
			t.Errorf("%+v: got %v (%v to %v), limited by %s", c, *got.Rate, *got.Low, *got.High, got.LimitedBy)
		}
		if n := len(slices.DeleteFunc(got.Probes, func(p results.Probe) bool { return p.Rate != *got.Rate })); n != 3 {
			t.Errorf("%+v: %d probes confirm the rate", c, n)
		}
	}
}

func TestTheAnswerHoldsOnANoisyMachine(t *testing.T) {
	cfg := question(t, "p99<50ms", Healthy)
	const searches = 200
	metBelow, metAbove, trials := 0, 0, 0
	for seed := range uint64(searches) {
		q := steady(100_000)
		q.knee, q.noise, q.random = 0.7, 0.12, rand.New(rand.NewPCG(seed, 1))
		q.tamper = func(_ suite.Trial, r *results.Trial) {
			if q.random.Float64() < 0.05 { // the machine stalls, whatever the rate
				r.Latency.P99 += 200e3
			}
		}
		c := q.answer(t, cfg).Capacities[0]
		if trials += len(q.ran); c.Rate == nil || *c.Low > *c.Rate || *c.High <= *c.Rate {
			t.Fatalf("seed %d: %+v", seed, c)
		}
		for share, met := range map[float64]*int{0.8: &metBelow, 1.5: &metAbove} {
			// The chance that a run at this rate meets the SLO is known, so nothing need be drawn.
			if chance := 0.5 * math.Erfc(math.Log(share**c.Rate/70_000)/0.12/math.Sqrt2); share < 1 && chance > 0.9 || share > 1 && chance > 0.1 {
				*met++
			}
		}
	}
	t.Logf("80%% is safe after %d searches and 150%% is in reach after %d, with %d trials each", metBelow, metAbove, trials/searches)
	if metBelow < searches*9/10 || metAbove > searches/10 {
		t.Error("want 80% of the answer safe, and 150% out of reach, after nine searches in ten")
	}
}

func TestSaysWhatLimits(t *testing.T) {
	for want, tamper := range map[string]func(*results.Trial){
		byGenerator: func(r *results.Trial) { r.Generator.Limited, r.Latency.P99 = true, 1e6 },
		byErrors:    func(r *results.Trial) { r.Ops.Failed = r.Ops.Intended / 200 },
		byFailure:   func(r *results.Trial) { r.Status = results.Failed },
	} {
		q := steady(5000)
		q.tamper = func(_ suite.Trial, r *results.Trial) {
			if r.Rate > 2000 {
				tamper(r)
			}
		}
		cfg := question(t, "p99<50ms", Healthy)
		cfg.Need = 3000
		study := q.answer(t, cfg)
		if c := study.Capacities[0]; c.LimitedBy != want || *c.Rate > 2000 || *c.Rate < 1850 {
			t.Errorf("want %s: got %s at %v", want, c.LimitedBy, *c.Rate)
		}
		if (study.Verdict == Undecided) != (want == byGenerator) || study.Verdict == Yes {
			t.Errorf("limited by %s, the verdict is %s", want, study.Verdict)
		}
	}
}

func TestAStallAtTheEndIsNoBacklog(t *testing.T) {
	q := steady(5000)
	q.tamper = func(_ suite.Trial, r *results.Trial) { r.Generator.Backlog += int64(0.1 * r.Rate) }
	if c := q.answer(t, question(t, "p99<1s", Healthy)).Capacities[0]; *c.Rate < 4600 || *c.Rate > 5100 {
		t.Errorf("got %v", *c.Rate)
	}
}

func TestAnSLOThatNothingMeets(t *testing.T) {
	for _, c := range steady(5000).answer(t, question(t, "p99<1ms", conditions...)).Capacities {
		if c.Status != results.OK || *c.Rate != 0 || len(c.Probes) > 14 {
			t.Errorf("got %+v", c)
		}
	}
}

func TestALostWriteEndsTheSearch(t *testing.T) {
	q := steady(5000)
	q.tamper = func(t suite.Trial, r *results.Trial) {
		if t.Scenario == string(OneDown) {
			r.Status, r.LostWrites = results.Failed, new(int64(1))
		}
	}
	cfg := question(t, "p99<50ms", conditions...)
	cfg.Need = 100
	study := q.answer(t, cfg)
	if c := study.Capacities[1]; c.Status != results.Failed || c.Rate != nil || study.Verdict != No {
		t.Errorf("got %+v and %s", c, study.Verdict)
	}
}

func TestRebuildingMustBeRealAndFinish(t *testing.T) {
	late, bare := steady(5000), steady(5000)
	late.tamper = func(_ suite.Trial, r *results.Trial) {
		if r.Rate > 1000 {
			r.Members.Changes[0].TookMillis = 9000
		}
	}
	bare.tamper = func(_ suite.Trial, r *results.Trial) { r.Snapshots = nil }
	if c := late.answer(t, question(t, "p99<50ms", Rebuilding)).Capacities[0]; c.LimitedBy != byRebuild || *c.Rate > 1000 {
		t.Errorf("a rebuild that ends after the load: %+v", c)
	}
	if c := bare.answer(t, question(t, "p99<50ms", Rebuilding)).Capacities[0]; c.Status != results.Undecided || c.Rate != nil {
		t.Errorf("a rebuild with no snapshot: %+v", c)
	}
}

func TestNoAnswerRestsOnAFaultThatDidNotHappen(t *testing.T) {
	answer := func(spared func(nth int) bool) *results.CapacityStudy {
		q, seen := &queue{capacity: map[string]float64{"none": 5000, "one-down": 2000}}, map[string]int{}
		q.tamper = func(trial suite.Trial, r *results.Trial) {
			if seen[trial.Scenario]++; trial.Scenario != "none" && spared(seen[trial.Scenario]) {
				whole, _ := steady(5000).run(t.Context(), trial)
				*r = whole
				r.Status, r.Reason, r.DowntimeMillis = results.Undecided, "the fault kill had no effect", new(1.0)
			}
		}
		cfg := question(t, "p99<50ms", Healthy, OneDown)
		cfg.Need = 3000
		return q.answer(t, cfg)
	}
	if study := answer(func(int) bool { return true }); study.Capacities[1].Rate != nil || study.Verdict != Undecided {
		t.Errorf("with no node ever down, the verdict is %s: %+v", study.Verdict, study.Capacities[1])
	}
	study := answer(func(nth int) bool { return nth <= 2 })
	if c := study.Capacities[1]; c.Rate == nil || *c.Rate > 2040 || study.Verdict != No {
		t.Errorf("the verdict is %s: %+v", study.Verdict, c)
	}
	figures := study.Plans[0].Figures
	if !slices.ContainsFunc(figures, func(f results.Figure) bool { return f.Name == "failover_downtime" && f.Value > 600 }) {
		t.Errorf("want the downtime of the one real kill in %+v", figures)
	}
}

func TestEveryProbeHasASnapshot(t *testing.T) {
	for _, rate := range []float64{5000, 100_000, 900_000} {
		q := steady(rate)
		q.answer(t, question(t, "p99<50ms", conditions...))
		for _, p := range q.ran[1:] {
			forced := slices.ContainsFunc(p.Faults, func(f fault.Fault) bool { return f.Do == fault.Snapshot })
			if natural := p.Pace.Rate*p.Duration.Seconds() > 500_000; !forced && !natural || p.Duration > 8*time.Second {
				t.Errorf("%s lasts %s, with the faults %v", p.Dir, p.Duration, p.Faults)
			}
		}
	}
}

func TestRegionsLoseTheWorstNode(t *testing.T) {
	cfg := question(t, "p99<50ms", OneDown, Rebuilding)
	cfg.Clusters[0].Regions = &suite.Regions{Nodes: []string{"a", "b", "c"}}
	q := steady(5000)
	q.tamper = func(trial suite.Trial, r *results.Trial) {
		if len(trial.Faults) == 0 {
			return
		}
		if lost := trial.Faults[0].Target[0]; lost == "2" {
			r.Latency.P50 *= 20
		} else if lost == strconv.Itoa(int(trial.Leader)) {
			t.Errorf("%s kills its leader", trial.Dir)
		}
	}
	for _, c := range q.answer(t, cfg).Capacities {
		if c.LostNode != 2 {
			t.Errorf("%s lost node %d", c.Condition, c.LostNode)
		}
	}
}

func TestPlan(t *testing.T) {
	plan := func(need float64, nodes int) results.Plan {
		cfg := question(t, "p99<50ms", conditions...)
		cfg.Need, cfg.Clusters[0].Nodes = need, nodes
		return (&queue{capacity: map[string]float64{"none": 10_000, "one-down": 12_000, "rebuilding": 6000}}).answer(t, cfg).Plans[0]
	}
	for need, want := range map[float64]string{4000: Yes, 5990: Yes, 6200: No, 8000: No} {
		if p := plan(need, 3); p.Verdict != want {
			t.Errorf("%v: %s, since %s", need, p.Verdict, p.Reason)
		}
	}
	if p := plan(100, 2); p.Verdict != No {
		t.Errorf("two nodes survive no failure, but the plan says %s", p.Verdict)
	}
	for need, wants := range map[float64][]results.Figure{
		4000: {
			{Name: "node_cores", Value: 0.4, Basis: measured},
			{Name: "rebuild_time", Value: 900, Basis: measured},
			{Name: "rejoin_write_rate", Value: 200_000, Basis: modelled},
			{Name: "failover_downtime", Value: 630.72, Basis: measured},
			{Name: "expected_downtime", Value: 0.63072 + 3*3600.9*3600.9/units.Year.Seconds(), Basis: modelled},
			{Name: "election_timeout", Value: 150, Basis: modelled},
		},
		50_000: {{Name: "node_cores", Value: 5, Basis: modelled}},
	} {
		got := plan(need, 3).Figures
		for _, want := range wants {
			i := slices.IndexFunc(got, func(f results.Figure) bool { return f.Name == want.Name })
			if i < 0 || math.Abs(got[i].Value/want.Value-1) > 0.001 || got[i].Basis != want.Basis {
				t.Errorf("want %+v in %+v", want, got)
			}
		}
	}
}

func TestAnInterruptedSearchClaimsNothing(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	q := steady(5000)
	q.tamper = func(t suite.Trial, _ *results.Trial) {
		if t.Scenario == string(OneDown) {
			cancel()
		}
	}
	cfg := question(t, "p99<50ms", conditions...)
	cfg.Need = 100
	study, err := Run(ctx, cfg, q.runner())
	if !errors.Is(err, context.Canceled) || study.Capacities[0].Rate == nil || study.Capacities[1].Status != results.Interrupted || study.Verdict != Undecided {
		t.Errorf("got %+v, %v", study, err)
	}
}

func TestScalingFit(t *testing.T) {
	law := results.Scaling{Lambda: 1200, Sigma: 0.008, Kappa: 2e-6}
	var exact, stepped []results.ScalingPoint
	for _, n := range append(clientCounts(4096), 4096) {
		exact = append(exact, results.ScalingPoint{Clients: n, Throughput: law.At(float64(n))})
		stepped = append(stepped, results.ScalingPoint{Clients: n, Throughput: float64(1000 + 50_000*min(n/64, 1))})
	}
	if s := fitScaling(exact); math.Abs(s.Sigma/law.Sigma-1) > 1e-6 || math.Abs(s.Kappa/law.Kappa-1) > 1e-6 || s.HeldOutError > 1e-6 {
		t.Errorf("got %+v", s)
	}
	if s := fitScaling(stepped); s.HeldOutError < 0.3 || s.Sigma < 0 || s.Kappa < 0 {
		t.Errorf("points that follow no such law gave %+v", s)
	}
	if s := fitScaling(exact[:4]); s != nil {
		t.Errorf("four points gave %+v", s)
	}
}

func TestSpans(t *testing.T) {
	for text, want := range map[string]string{"90d": "90d", "0.5y": "4380h", "8760h": "1y", "30m": "30m0s", "5": "", "0d": "", "-1h": "", "999y": "", "NaNd": ""} {
		if span, err := parseSpan(text); (err == nil) != (want != "") || err == nil && formatSpan(span) != want {
			t.Errorf("%s: got %s, %v", text, span, err)
		}
	}
}

func TestARunningSystemIsPlannedAtItsOwnSize(t *testing.T) {
	cfg := question(t, "p99<50ms", Healthy, OneDown, Rebuilding)
	cfg.Need = 1000
	cfg.System = func(t suite.Trial) system.System { return attached.New(t, backends.Factory{}) }
	q := steady(5000)
	q.tamper = func(_ suite.Trial, r *results.Trial) { r.Nodes, r.PerNode, r.Generator.Cores = 5, nil, 0.5 }
	runner := q.runner()
	runner.Environment.Hosts = []results.Host{{Cores: 2}}
	study, err := Run(t.Context(), cfg, runner)
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range study.Capacities {
		if c.Nodes != 5 || (c.Status == results.Unsupported) == (c.Condition == string(Healthy)) {
			t.Errorf("%s: %d nodes, %s", c.Condition, c.Nodes, c.Status)
		}
	}
	if slices.ContainsFunc(q.ran, func(t suite.Trial) bool { return len(t.Faults) > 0 }) {
		t.Error("a probe had a fault, which cannot be injected")
	}
	plan := study.Plans[0]
	if plan.Nodes != 5 || plan.Verdict != Undecided {
		t.Errorf("the plan is %s for %d nodes", plan.Verdict, plan.Nodes)
	}
	for _, f := range plan.Figures {
		if !slices.Contains([]string{"capacity", "headroom", "scaling_peak", "scaling_error"}, f.Name) {
			t.Errorf("%s is given, though the servers were not seen", f.Name)
		}
	}
}

func TestAnUnansweredPercentileSatisfiesNoSLO(t *testing.T) {
	q := steady(5000)
	q.tamper = func(_ suite.Trial, r *results.Trial) {
		if r.Rate > 2000 {
			r.Ops.Unknown, r.Latency.P99 = r.Ops.Intended/50, 20e3 // they timed out, within the SLO's limit
		}
	}
	c := q.answer(t, question(t, "p99<50ms,errors<5%", Healthy)).Capacities[0]
	if *c.Rate > 2000 || !strings.Contains(c.Reason, "over the timeout") {
		t.Errorf("got %v, since %s", *c.Rate, c.Reason)
	}
}
