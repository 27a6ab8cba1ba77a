package capacity

import (
	"context"
	"io/fs"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/raftbench/raftbench/bench/internal/suite"
	"github.com/raftbench/raftbench/internal/workloads"
	"github.com/raftbench/raftbench/results"
)

func TestAPlanThatIsInterruptedIsNoYes(t *testing.T) {
	for _, at := range []string{"need", "failover"} {
		ctx, cancel := context.WithCancel(t.Context())
		cfg, q := question(t, "p99<50ms", Healthy), steady(10_000)
		cfg.Need = 1000
		q.tamper = func(t suite.Trial, _ *results.Trial) {
			if strings.Contains(t.Dir, at) {
				cancel()
			}
		}
		runner := q.runner()
		runner.Save = func(study *results.CapacityStudy) error { // a killed search leaves any of these
			if study.Verdict != Undecided || study.Plans[0].Machine != nil {
				t.Errorf("interrupted at %s, it saved %+v", at, study.Plans[0])
			}
			return nil
		}
		if _, err := Run(ctx, cfg, runner); err == nil {
			t.Errorf("there was no trial %s", at)
		}
		cancel()
	}
}

func TestATrialOfThePlanOverturnsAYes(t *testing.T) {
	for _, c := range []struct {
		dir      string
		status   results.Status
		measured bool
		want     string
	}{
		{"full-log", results.Failed, true, No},
		{"need", results.Failed, true, No},
		{"need", results.Failed, false, No},
		{"need", results.Undecided, true, Undecided},
	} {
		cfg, q := question(t, "p99<50ms", Healthy), steady(10_000)
		cfg.Need = 1000
		runner := q.runner()
		runner.Run = func(ctx context.Context, trial suite.Trial) (results.Trial, error) {
			r, err := q.run(ctx, trial)
			if strings.Contains(trial.Dir, c.dir) {
				if r.Status, q.kept = c.status, nil; !c.measured {
					r = results.Trial{Dir: r.Dir, Status: c.status}
				}
			}
			return r, err
		}
		runner.Timeline = func(dir string) (*results.Timeline, error) {
			if !c.measured {
				return nil, fs.ErrNotExist
			}
			return q.timeline(dir)
		}
		if study, err := Run(t.Context(), cfg, runner); err != nil || study.Verdict != c.want {
			t.Errorf("%+v: %s, %v", c, study.Verdict, err)
		}
	}
}

func TestANoNamesTheConditionThatFallsShort(t *testing.T) {
	cfg, q := question(t, "p99<50ms", Healthy, OneDown), steady(5000)
	cfg.Need = 8000
	q.tamper = func(t suite.Trial, r *results.Trial) {
		if t.Scenario == string(OneDown) && r.Rate > 2000 {
			r.Generator.Limited, r.Latency.P99 = true, 1e6
		}
	}
	if p := q.answer(t, cfg).Plans[0]; p.Verdict != No || !strings.Contains(p.Reason, "when healthy") {
		t.Errorf("%s: %s", p.Verdict, p.Reason)
	}
}

func TestARuleOnLostWritesCanBeMet(t *testing.T) {
	q := steady(5000)
	q.tamper = func(t suite.Trial, r *results.Trial) {
		if !t.KeepCluster { // only then is the history checked
			r.LostWrites = new(int64(0))
		}
	}
	if c := q.answer(t, question(t, "p99<50ms,lost_writes<1", Healthy)).Capacities[0]; *c.Rate < 4800 {
		t.Errorf("got %v, since %s", *c.Rate, c.Reason)
	}
}

func TestWhatHappensBetweenSnapshotsCounts(t *testing.T) {
	for rule, tamper := range map[string]func(*results.Trial){
		"downtime<100ms": func(r *results.Trial) { r.DowntimeMillis = new(500.0) },
		"elections<1":    func(r *results.Trial) { r.Elections = new(1) },
	} {
		q := steady(5000)
		q.tamper = func(t suite.Trial, r *results.Trial) {
			if r.Elections = new(0); strings.Contains(t.Dir, "between") && r.Rate > 2000 {
				tamper(r)
			}
		}
		if c := q.answer(t, question(t, rule, Healthy)).Capacities[0]; *c.Rate > 2100 {
			t.Errorf("%s: got %v", rule, *c.Rate)
		}
	}
}

func TestEveryProbeOfSeveralGroupsHoldsSnapshots(t *testing.T) {
	for _, rate := range []float64{5000, 14_000, 30_000} {
		cfg, q := question(t, "p99<50ms", Healthy), steady(rate)
		cfg.Clusters[0].Groups = 2
		for _, p := range q.answer(t, cfg).Capacities[0].Probes {
			if turns := 2 * p.Cycles; p.Cause != byBacklog && (turns < 1 || math.Abs(turns-math.Round(turns)) > 0.01) {
				t.Errorf("%+v covers %v turns", p, turns)
			}
		}
	}
}

func TestMemoryClaimsOnlyTheSnapshotsThatItSaw(t *testing.T) {
	for every, want := range map[uint64]bool{500_000: true, 0: false} {
		cfg := question(t, "p99<50ms", Healthy)
		cfg.Need, cfg.Clusters[0].Snapshot.Every = 1000, every
		figures := steady(10_000).answer(t, cfg).Plans[0].Figures
		memory := figures[slices.IndexFunc(figures, func(f results.Figure) bool { return f.Name == "node_memory" })]
		if strings.Contains(memory.Note, "snapshots") != want {
			t.Errorf("with a snapshot every %d writes: %s", every, memory.Note)
		}
	}
}

func TestUsageIsThatOfAWholeCycle(t *testing.T) {
	cfg, q := question(t, "p99<50ms", Healthy), steady(2000)
	cfg.Need = 1000 // so 4.1 s of a cycle of 500 s hold its snapshots
	q.tamper = func(t suite.Trial, r *results.Trial) {
		if r.PerNode[0].DiskBytesPerSec = new(1e6); strings.Contains(t.Dir, "snapshots") {
			r.PerNode[0].DiskBytesPerSec, r.PerNode[0].Cores = new(101e6), 1.8
		}
	}
	runner := q.runner()
	runner.Environment.Hosts = []results.Host{{Cores: 2}}
	study, err := Run(t.Context(), cfg, runner)
	if err != nil {
		t.Fatal(err)
	}
	p := study.Plans[0]
	if !slices.ContainsFunc(p.Figures, func(f results.Figure) bool { return f.Name == "node_disk_writes" && math.Abs(f.Value/1.82e6-1) < 0.01 }) {
		t.Errorf("want 1.82 MB a second of disk writes in %+v", p.Figures)
	}
	if strings.HasPrefix(p.GivesOutFirst, "the cores") || p.Machine.DiskBytesPerSec < 101e6 {
		t.Errorf("what gives out first is %s, and the machine %+v", p.GivesOutFirst, p.Machine)
	}
}

func TestThePlanSaysIfTheNodesPaidForFreePageReporting(t *testing.T) {
	for role, want := range map[string]bool{"node": true, "driver": false} {
		hosts := []results.Host{{Roles: []string{"node", "driver"}}, {Roles: []string{role}, FreePageReporting: true}}
		study := newStudy(question(t, "p99<50ms", Healthy), Runner{Environment: results.Environment{Hosts: hosts}})
		z := sizing{candidate: study.candidates[0]}
		z.study, z.plan = study, &results.Plan{}
		if z.assumeTopology(); strings.Contains(strings.Join(z.plan.Assumptions, " "), "hypervisor") != want {
			t.Errorf("on the machine of a %s: %q", role, z.plan.Assumptions)
		}
	}
}

func TestPartsOfCyclesAddUpOnlyOnOneCluster(t *testing.T) {
	for inserts, want := range map[float64]string{0: "with 1.2 snapshot cycles", 0.5: "with 0 snapshot cycles"} {
		z := sizing{candidate: newStudy(question(t, "p99<50ms", Healthy), Runner{}).candidates[0]}
		z.plan, z.work.Mix["insert"] = &results.Plan{}, inserts
		z.searches[0].evidence = slices.Repeat([]evidence{{Probe: results.Probe{Cycles: 0.4}}}, 3)
		if z.assumeEvidence(); !strings.Contains(z.plan.Assumptions[0], want) {
			t.Errorf("want %q in %q", want, z.plan.Assumptions)
		}
	}
}

func TestTheEstimateAllowsForWholeBursts(t *testing.T) {
	cfg, q := question(t, "p99<50ms", Healthy), steady(200_000)
	cfg.Clusters[0].Bursts = workloads.Profile{Repeat: true, Stages: []workloads.Stage{{For: 59 * time.Second, From: 1, To: 1}, {For: time.Second, From: 2, To: 2}}}
	q.answer(t, cfg)
	if _, _, length := Estimate(cfg); math.Abs(float64(length)/float64(q.clock)-1) > 0.3 {
		t.Errorf("the estimate is %s, and the search took %s", length, q.clock)
	}
}

func TestAProbeThatFailedIsInThePlan(t *testing.T) {
	for from, want := range map[float64]string{5000: Yes, 0: Undecided} {
		cfg, q, failed := question(t, "p99<50ms", Healthy), steady(5000), false
		cfg.Need = 1000
		q.tamper = func(_ suite.Trial, r *results.Trial) {
			if r.Rate > from && !failed { // the first probe is well below the capacity
				r.Status, r.Reason, failed = results.Failed, "node 2 died", true
			}
		}
		if p := q.answer(t, cfg).Plans[0]; p.Verdict != want || !strings.Contains(strings.Join(p.Assumptions, " "), "node 2 died") {
			t.Errorf("with a failure above %v: %s, since %s; %q", from, p.Verdict, p.Reason, p.Assumptions)
		}
	}
}
