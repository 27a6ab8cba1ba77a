package capacity

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/suite"
	"github.com/raftbench/raftbench/bench/internal/trial/system"
	"github.com/raftbench/raftbench/bench/internal/trial/system/embedded"
	"github.com/raftbench/raftbench/internal/workloads"
	"github.com/raftbench/raftbench/results"
)

const purgeEvery = 30 * time.Second

// purging is a server that short probes find good for 100,000 a second, and whose purge breaks the SLO above truth.
func purging(seed uint64, truth float64) *queue {
	q := steady(100_000 / 0.7)
	q.knee, q.noise, q.random = 0.7, 0.05, rand.New(rand.NewPCG(seed, 2))
	q.tamper = func(t suite.Trial, r *results.Trial) {
		if q.random.Float64() < float64(t.Duration)/float64(purgeEvery) && r.Rate > truth*math.Exp(0.1*q.random.NormFloat64()) {
			r.Latency.P99 += 200e3
		}
	}
	return q
}

func namingItsPeriod(cfg Config) Config {
	factory := library
	factory.Describe = func(backends.Options) backends.Description {
		return backends.Description{PurgeMillis: purgeEvery.Milliseconds()}
	}
	cfg.System = func(t suite.Trial) system.System { return embedded.New(t, factory) }
	return cfg
}

func TestAStallThatComesByTheClockIsInTheAnswer(t *testing.T) {
	const searches = 60
	cfg, holds, safe, width, off := namingItsPeriod(question(t, "p99<50ms", Healthy)), 0, 0, 0.0, 0.0
	for seed := range uint64(searches) {
		edge := 30_000 + 100_000*float64(seed)/searches // above 100,000 the purge does not matter
		got, truth := purging(seed, edge).answer(t, cfg).Capacities[0], min(edge, 100_000)
		if got.Rate == nil {
			t.Fatalf("seed %d: %s", seed, got.Reason)
		}
		width, off = width+math.Log(*got.CIHigh / *got.CILow), off+math.Abs(math.Log(*got.Rate/truth))
		if *got.CILow <= truth && truth <= *got.CIHigh {
			holds++
		}
		if *got.SafeRate < truth {
			safe++
		}
	}
	width, off = math.Exp(width/searches), math.Exp(off/searches)
	if holds < searches*9/10 || safe < searches*9/10 || width > 3 || off > 1.15 {
		t.Errorf("%d hold the truth and %d are safe; high is %.2f times low, and the rate off by a factor of %.2f", holds, safe, width, off)
	}
}

// The backend names no period, so only the runs at the safe rate are long enough.
func TestAStallThatOnlyLongRunsMeetLowersTheCapacityToo(t *testing.T) {
	const truth = 45_000
	q := steady(100_000)
	q.tamper = func(t suite.Trial, r *results.Trial) {
		if t.Duration > 20*time.Second && r.Rate > truth {
			r.Latency.P99 = 1e6
		}
	}
	if c := q.answer(t, question(t, "p99<50ms", Healthy)).Capacities[0]; *c.CILow > truth || *c.SafeRate > truth || *c.Rate > 80_000 {
		t.Errorf("got %v (%v to %v), and a safe rate of %v", *c.Rate, *c.CILow, *c.CIHigh, *c.SafeRate)
	}
}

func TestALongProbeHoldsOnePurgeOfItsOwnWrites(t *testing.T) {
	q, cfg := purging(1, 40_000), namingItsPeriod(question(t, "p99<50ms", Healthy))
	q.answer(t, cfg)
	long := slices.DeleteFunc(slices.Clone(q.ran), func(t suite.Trial) bool { return t.Duration < purgeEvery })
	if len(long) <= leastLongProbes || q.loads != 1 {
		t.Errorf("%d long probes, on %d clusters", len(long), q.loads)
	}
	for _, trial := range long {
		if !trial.StartsQuiet || trial.Duration != purgeEvery || trial.Warmup < 2*time.Second {
			t.Errorf("%s warms up for %s and lasts %s; it starts quiet: %t", trial.Dir, trial.Warmup, trial.Duration, trial.StartsQuiet)
		}
	}
	if _, _, said := Estimate(cfg); q.clock > 3*time.Minute || math.Abs(float64(said)/float64(q.clock)-1) > 0.15 {
		t.Errorf("its trials add up to %s, and the estimate is %s", q.clock, said)
	}
}

func TestThePlanSaysWhenNoProbeWasAsLongAsThePeriod(t *testing.T) {
	for duration, want := range map[time.Duration]bool{time.Second: true, 4 * time.Second: false} {
		cfg := namingItsPeriod(question(t, "p99<50ms", Healthy))
		cfg.Need, cfg.Clusters[0].Duration = 1000, duration
		if said := strings.Join(steady(100_000).answer(t, cfg).Plans[0].Assumptions, " "); strings.Contains(said, "every 30s") != want {
			t.Errorf("with probes of %s: %s", duration, said)
		}
	}
}

func TestSomePurgesFallIntoABurst(t *testing.T) {
	q, cfg := steady(100_000), namingItsPeriod(question(t, "p99<50ms", Healthy))
	cfg.Repeats = 12
	cfg.Clusters[0].Bursts = workloads.Profile{Repeat: true, Stages: []workloads.Stage{{For: 7 * time.Second, From: 1, To: 1}, {For: 3 * time.Second, From: 2, To: 2}}}
	q.answer(t, cfg)
	inBurst := map[bool]int{}
	for _, trial := range q.ran {
		if trial.StartsQuiet {
			inBurst[(purgeEvery-trial.Warmup)%(10*time.Second) >= 7*time.Second]++
		}
	}
	if inBurst[true] == 0 || inBurst[false] <= inBurst[true] {
		t.Errorf("%d purges came in a burst, and %d between", inBurst[true], inBurst[false])
	}
}

func TestWhatGivesOutFirstIsJudgedAtTheCapacity(t *testing.T) {
	cfg := namingItsPeriod(question(t, "p99<50ms", Healthy))
	cfg.Need = 1000
	q := purging(3, 30_000)
	runner := q.runner()
	runner.Environment.Hosts = []results.Host{{Cores: 10}} // the nodes use them all at 67,000 a second
	study, err := Run(t.Context(), cfg, runner)
	if err != nil {
		t.Fatal(err)
	}
	lucky := slices.ContainsFunc(study.Capacities[0].Probes, func(p results.Probe) bool { return p.Met && p.Rate > 55_000 })
	if got := study.Plans[0].GivesOutFirst; !lucky || !strings.Contains(got, "the cores were only") {
		t.Errorf("got %q; a short probe was lucky: %t", got, lucky)
	}
}
