package capacity

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/raftbench/raftbench/bench/internal/suite"
	"github.com/raftbench/raftbench/bench/internal/trial/fault"
	"github.com/raftbench/raftbench/internal/workloads"
	"github.com/raftbench/raftbench/results"
)

func forcesSnapshots(t suite.Trial) bool {
	return t.Pace != nil && slices.ContainsFunc(t.Faults, func(f fault.Fault) bool { return f.Do == fault.Snapshot })
}

func TestASnapshotThatIsForcedHasAWholeCyclesLogToDelete(t *testing.T) {
	q, logged, forced := steady(160_000), 0.0, 0
	q.knee = 0.1 // a cycle at the capacity takes half a minute
	q.tamper = func(trial suite.Trial, r *results.Trial) {
		if q.kept == nil {
			logged = 10_000 - 50_000 // the keys, less the log that is kept
		}
		if forcesSnapshots(trial) {
			if forced++; math.Abs(logged/500_000-1) > 0.1 || !trial.Snapshot.PurgeAtOnce {
				t.Errorf("%s has %.0f writes to delete", trial.Dir, logged)
			}
			logged = 0
		}
		logged += *r.Throughput * (r.WindowMillis/1e3 + trial.Warmup.Seconds())
	}
	for _, c := range q.answer(t, question(t, "p99<50ms", Healthy, OneDown)).Capacities {
		for _, p := range c.Probes {
			if p.Composed != nil && p.Composed.LogShare < fullEnough {
				t.Errorf("%s reports %v of the log", p.Dir, p.Composed.LogShare)
			}
		}
	}
	if forced < leastProbes {
		t.Errorf("only %d cycles were put together", forced)
	}
}

func TestThePlanSaysWhenTheLogCouldNotBeFilled(t *testing.T) {
	for reads, want := range map[float64]bool{0: false, 19: true} {
		q, cfg := steady(160_000), question(t, "p99<50ms", Healthy)
		mix := &cfg.Clusters[0].Workload.Mix
		q.knee, cfg.Need, mix[workloads.Read] = 0.1, 1000, reads*mix[workloads.Update]
		if said := strings.Join(q.answer(t, cfg).Plans[0].Assumptions, " "); strings.Contains(said, "log to delete") != want {
			t.Errorf("with %v reads to a write: %s", reads, said)
		}
	}
}
