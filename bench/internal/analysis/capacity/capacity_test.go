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
	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/internal/workloads"
	"github.com/raftbench/raftbench/results"
)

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
		if math.Abs(*got.Rate/want-1) > 0.03 || *got.CILow > 1.02*want || *got.CIHigh < want || got.LimitedBy != c.limit {
			t.Errorf("%+v: got %v (%v to %v), limited by %s", c, *got.Rate, *got.CILow, *got.CIHigh, got.LimitedBy)
		}
		last := got.Probes[len(got.Probes)-1]
		if !last.Confirms || !last.Met || last.Rate != *got.SafeRate || *got.SafeRate > min(0.83*want, *got.CILow) {
			t.Errorf("%+v: the safe rate is %v, and the last probe %+v", c, *got.SafeRate, last)
		}
		for _, rate := range []*float64{got.Low, got.High} {
			if !slices.ContainsFunc(got.Probes, func(p results.Probe) bool { return p.Rate == *rate }) {
				t.Errorf("%+v: %v was never probed", c, *rate)
			}
		}
	}
}

// With a service rate m, a stall of S after every N writes and p99 < L, the capacity c solves c(S−L)/(1−c/m) = N/100.
func TestAStallWeighsWhatItDoesInSteadyState(t *testing.T) {
	for _, c := range []struct {
		m     float64
		stall time.Duration
		every uint64
	}{{20_000, 200 * time.Millisecond, 200_000}, {50_000, 100 * time.Millisecond, 100_000}, {10_000, 2 * time.Second, 500_000}} {
		q, cfg := steady(c.m), question(t, "p99<50ms", Healthy)
		q.stall, cfg.Clusters[0].Snapshot.Every = c.stall, c.every
		want := 1 / (100*(c.stall.Seconds()-0.05)/float64(c.every) + 1/c.m)
		if got := q.answer(t, cfg).Capacities[0]; math.Abs(*got.Rate/want-1) > 0.06 || *got.CILow > want || *got.CIHigh < want {
			t.Errorf("%+v: got %v (%v to %v), want %.0f", c, *got.Rate, *got.CILow, *got.CIHigh, want)
		}
	}
}

func TestTheIntervalHoldsTheTruth(t *testing.T) {
	const searches, truth = 334, 70_000 // of each kind, so a thousand in all
	for name, disturb := range map[string]func(*queue){
		"noisy": func(q *queue) { q.noise = 0.03 + 0.17*q.random.Float64() },
		// Stalls at any rate, and spells at two thirds of the speed. They are brief, so the truth stays.
		"bursty": func(q *queue) {
			q.speed = func(time.Duration) float64 { return map[bool]float64{false: 1, true: 0.67}[q.random.Float64() < 0.1] }
			q.tamper = func(t suite.Trial, r *results.Trial) {
				if q.random.Float64() < 0.1 && t.Duration < 15*time.Second {
					r.Latency.P99 += 200e3
				}
			}
		},
		// A swing about the truth, of which a search sees from a third to three periods.
		"drifting": func(q *queue) {
			swing, period, phase := 0.25*q.random.Float64(), 50+400*q.random.Float64(), 2*math.Pi*q.random.Float64()
			q.speed = func(at time.Duration) float64 { return math.Exp(swing * math.Sin(2*math.Pi*at.Seconds()/period+phase)) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cfg, holds, safe, undecided, width := question(t, "p99<50ms", Healthy), 0, 0, 0, 0.0
			for seed := range uint64(searches) {
				q := steady(truth / 0.7)
				q.knee, q.noise, q.random = 0.7, 0.05, rand.New(rand.NewPCG(seed, 1))
				disturb(q)
				c := q.answer(t, cfg).Capacities[0]
				if c.Rate == nil {
					undecided++
					continue
				}
				if width += math.Log(*c.CIHigh / *c.CILow); *c.CILow <= truth && truth <= *c.CIHigh {
					holds++
				}
				if *c.SafeRate < 0.9*truth {
					safe++
				}
			}
			width = math.Exp(width / float64(searches-undecided))
			t.Logf("of %d searches, %d hold the truth, %d are safe and %d undecided; high is %.2f times low", searches, holds, safe, undecided, width)
			if holds < searches*9/10 || safe < searches*9/10 || width > 2.5 {
				t.Fail()
			}
		})
	}
}

func TestAMachineThatChangesSpeedIsNoticed(t *testing.T) {
	answer := func(slowdown float64) results.Capacity {
		q := steady(100_000)
		q.speed = func(at time.Duration) float64 { return map[bool]float64{false: 1, true: slowdown}[at > 45*time.Second] }
		return q.answer(t, question(t, "p99<50ms", Healthy)).Capacities[0]
	}
	if c := answer(0.7); *c.CILow > 70_000 || *c.CIHigh < 100_000 || *c.SafeRate > 70_000 {
		t.Errorf("the interval is %v to %v, and the safe rate %v", *c.CILow, *c.CIHigh, *c.SafeRate)
	}
	if c := answer(0.4); c.Status != results.Undecided || c.Rate != nil || !strings.Contains(c.Reason, "speed changed") {
		t.Errorf("got %+v", c)
	}
}

func TestASafeRateThatMissesIsLowered(t *testing.T) {
	for breaksFrom, want := range map[float64]results.Status{50_000: results.OK, 1: results.Undecided} {
		q := steady(100_000)
		q.tamper = func(t suite.Trial, r *results.Trial) {
			if t.Duration > 20*time.Second && r.Rate >= breaksFrom { // only a long run shows it
				r.Latency.P99 = 1e6
			}
		}
		if c := q.answer(t, question(t, "p99<50ms", Healthy)).Capacities[0]; c.Status != want || c.SafeRate != nil && *c.SafeRate >= breaksFrom {
			t.Errorf("with long runs missing from %v: %+v", breaksFrom, c)
		}
	}
}

func TestTheSafeRateHoldsOnASlowerMachine(t *testing.T) {
	// The p99 is 50 ms at 100,000 a second, and grows from idle in a straight line.
	p99 := func(idle, rate float64) float64 { return idle + (50e3-idle)*rate/100_000 }
	safeRate := func(idle float64) float64 {
		q := steady(200_000)
		q.tamper = func(_ suite.Trial, r *results.Trial) { r.Latency.P99 = p99(idle, r.Rate) }
		c := q.answer(t, question(t, "p99<50ms", Healthy)).Capacities[0]
		if math.Abs(*c.Rate/100_000-1) > 0.03 {
			t.Errorf("with %v µs when idle, the capacity is %v", idle, *c.Rate)
		}
		return *c.SafeRate
	}
	for _, idle := range []float64{0, 10e3, 20e3} {
		// At four fifths of the speed, the rate counts for a quarter more, and so does each wait. The probes are sparse there.
		if safe := safeRate(idle); p99(idle, safe/0.8)/0.8 > 52e3 || safe < 48_000 {
			t.Errorf("with %v µs when idle, the safe rate is %v", idle, safe)
		}
	}
	if safe := safeRate(45e3); safe < 48_000 || safe > 52_000 {
		t.Errorf("where no rate leaves room, the safe rate is %v, not half the capacity", safe)
	}
}

// These are the outcomes of a real search, on a backend whose capacity is near 20,000 a second.
func TestProbesThatNearlyAllMissedLeaveAUsefulSafeRate(t *testing.T) {
	sr := &search{bench: bench{candidate: &candidate{}}, belief: newBelief(142_000)}
	sr.Speeds = []float64{142_000, 152_000}
	for _, rate := range []float64{61_800, 27_500, 50_100, 40_400, 34_300, 30_400, 28_500, 25_100} {
		sr.belief.record(rate, rate == 27_500)
	}
	if safe := sr.safeRate(); safe < 4000 || safe > 12_000 {
		t.Errorf("got %v", safe)
	}
}

func TestTheDataIsLoadedOnceUnlessATrialChangesIt(t *testing.T) {
	q, cfg := steady(200_000), question(t, "p99<50ms", Healthy)
	if q.answer(t, cfg); q.loads != 1 {
		t.Errorf("%d trials loaded %d times", len(q.ran), q.loads)
	}
	q, cfg.Clusters[0].Workload.Mix[workloads.Insert] = steady(200_000), 1
	if q.answer(t, cfg); q.loads != len(q.ran) {
		t.Errorf("with inserts, %d trials loaded %d times", len(q.ran), q.loads)
	}
}

func TestAHistoryThatFailsInTheEndTakesTheAnswerBack(t *testing.T) {
	q := steady(200_000)
	q.released = func(r *results.Trial) { r.Status, r.Linearizable = results.Failed, "no" }
	if c := q.answer(t, question(t, "p99<50ms", Healthy)).Capacities[0]; c.Status != results.Failed || c.Rate != nil || c.SafeRate != nil {
		t.Errorf("got %+v", c)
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
		if c := study.Capacities[0]; c.LimitedBy != want || *c.Rate > 2100 || *c.Rate < 1850 {
			t.Errorf("want %s: got %s at %v", want, c.LimitedBy, *c.Rate)
		}
		if (study.Verdict == Undecided) != (want == byGenerator) || study.Verdict == Yes {
			t.Errorf("limited by %s, the verdict is %s", want, study.Verdict)
		}
	}
}

func TestTheCapOnClientsIsBlamedOnlyIfItIsReachedBelowTheEdge(t *testing.T) {
	for full, want := range map[float64]string{95_000: byClients, 130_000: byLatency} {
		sr := &search{bench: bench{candidate: &candidate{cluster: cluster{base: suite.Trial{Clients: 4096}}}}, belief: newBelief(120_000)}
		for range 4 {
			sr.belief.record(98_000, true)
			sr.belief.record(102_000, false)
		}
		sr.Probes = []results.Probe{{Rate: 102_000, Cause: byLatency}}
		met := &results.Trial{Rate: full, Throughput: &full, Latency: &results.Latency{P50: 4096 / full * 1e6}}
		sr.evidence = []evidence{{Probe: results.Probe{Met: true}, trials: []*results.Trial{met}}}
		if got, _ := sr.limit(); got != want {
			t.Errorf("with the cap reached at %v: %s", full, got)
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
	if c := late.answer(t, question(t, "p99<50ms", Rebuilding)).Capacities[0]; c.LimitedBy != byRebuild || *c.Rate > 1050 {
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
	if c := study.Capacities[1]; c.Rate == nil || *c.Rate > 2100 || study.Verdict != No {
		t.Errorf("the verdict is %s: %+v", study.Verdict, c)
	}
	figures := study.Plans[0].Figures
	if !slices.ContainsFunc(figures, func(f results.Figure) bool { return f.Name == "failover_downtime" && f.Value > 600 }) {
		t.Errorf("want the downtime of the one real kill in %+v", figures)
	}
}

func TestEveryProbeCoversWholeCycles(t *testing.T) {
	for _, rate := range []float64{5000, 100_000, 900_000} {
		q := steady(rate)
		trial := func(dir string) suite.Trial {
			return q.ran[slices.IndexFunc(q.ran, func(t suite.Trial) bool { return t.Dir == dir })]
		}
		for _, c := range q.answer(t, question(t, "p99<50ms", Healthy, OneDown)).Capacities {
			for _, p := range c.Probes {
				first := trial(p.Dir)
				length, forced := first.Duration, slices.ContainsFunc(first.Faults, func(f fault.Fault) bool { return f.Do == fault.Snapshot })
				if p.Composed != nil {
					length += time.Duration(p.Composed.Weight) * trial(p.Composed.Dir).Duration
				} else if p.Cause == byBacklog {
					continue
				}
				cycles := p.Rate * length.Seconds() / 500_000
				if math.Abs(cycles-p.Cycles) > 0.01 || p.Cycles != math.Round(p.Cycles) || p.Cycles < 1 ||
					forced != (p.Composed != nil) || forced == (first.Snapshot.Every == 500_000) {
					t.Errorf("%+v covers %.2f cycles, with the faults %v", p, cycles, first.Faults)
				}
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
	for need, want := range map[float64]string{4000: Yes, 5500: No, 6200: No, 8000: No} {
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

func TestThePlanNamesItsMachinesAndWhatItAssumes(t *testing.T) {
	cfg := question(t, "p99<50ms", Healthy)
	cfg.Need = 4000
	q := steady(10_000)
	q.tamper = func(t suite.Trial, r *results.Trial) {
		if strings.Contains(t.Dir, "healthy") && r.Rate < 9000 {
			r.DowntimeMillis = new(138.0)
		}
	}
	study := q.answer(t, cfg)
	p := study.Plans[0]
	if m := p.Machine; m.Cores != 0.93 || m.MemoryBytes != 128<<20 || m.DiskBytes == 0 {
		t.Errorf("the machine is %+v", m)
	}
	for _, want := range []string{"10,000 keys", "64 connections", "not promised: one-down, rebuilding", "snapshot cycles of 500,000 writes"} {
		if !strings.Contains(strings.Join(p.Assumptions, " "), want) {
			t.Errorf("%q is not among %q", want, p.Assumptions)
		}
	}
	for name, want := range map[string]float64{"headroom": *study.Capacities[0].SafeRate/4000 - 1, "election_timeout": 300} {
		if !slices.ContainsFunc(p.Figures, func(f results.Figure) bool { return f.Name == name && f.Value == want }) {
			t.Errorf("want a %s of %v in %+v", name, want, p.Figures)
		}
	}
}

func TestARunAtTheNeedThatMissesIsNoYes(t *testing.T) {
	cfg, q := question(t, "p99<50ms", Healthy), steady(200_000)
	cfg.Need = 100_000
	q.tamper = func(t suite.Trial, r *results.Trial) {
		if strings.Contains(t.Dir, "need") {
			r.Latency.P99 = 1e6
		}
	}
	if p := q.answer(t, cfg).Plans[0]; p.Verdict != Undecided || p.Machine != nil {
		t.Errorf("got %+v", p)
	}
}

func TestTheNeedIsTakenAtTheTopOfItsRampAndWithItsBursts(t *testing.T) {
	for need, want := range map[float64]string{15_000: Yes, 25_000: No} {
		cfg, q := question(t, "p99<50ms", Healthy), steady(100_000)
		base := &cfg.Clusters[0]
		base.Trend.Stages = []workloads.Stage{{For: base.Duration, From: 1, To: 2}}
		base.Bursts = workloads.Profile{Repeat: true, Stages: []workloads.Stage{{For: 3 * time.Second, From: 1, To: 1}, {For: time.Second, From: 5, To: 5}}}
		cfg.Need = need // the bursts double the mean, so the edge is at 50,000
		if study := q.answer(t, cfg); study.Verdict != want || study.PeakNeed != 2*need {
			t.Errorf("%v, rising to %v: %s", need, study.PeakNeed, study.Plans[0].Reason)
		}
		for _, trial := range q.ran {
			if trial.Pace != nil && trial.Scenario == "none" && !strings.Contains(trial.Dir, "full-log") && trial.Duration%(4*time.Second) != 0 {
				t.Errorf("%s lasts %s, which is no whole number of bursts", trial.Dir, trial.Duration)
			}
		}
	}
}

func TestAModelThatItsPointsContradictIsLeftOut(t *testing.T) {
	for top, want := range map[float64]bool{1: true, 1.1: false} {
		law := results.Scaling{Lambda: 1000, Sigma: 0.01}
		law.Points = []results.ScalingPoint{{Clients: 1, Throughput: 1000}, {Clients: 64, Throughput: top * law.At(64)}}
		z := sizing{candidate: &candidate{plan: &results.Plan{Scaling: &law}}}
		if z.scaling(); len(z.plan.Figures) > 0 != want {
			t.Errorf("with a point at %v of the curve's peak: %+v", top, z.plan.Figures)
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
	if *c.Rate > 2100 || !strings.Contains(c.Reason, "over the timeout") {
		t.Errorf("got %v, since %s", *c.Rate, c.Reason)
	}
}
