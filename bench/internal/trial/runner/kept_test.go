package runner

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/raftbench/raftbench/results"
)

// keepThrough runs the suite's trials on one cluster, and returns them as they are stored in the end.
func keepThrough(t *testing.T, r *Runner) []results.Trial {
	t.Helper()
	for _, trial := range r.Suite.Trials {
		trial.KeepCluster = true
		if got, err := r.Run(t.Context(), trial); err != nil || got.Linearizable != "" {
			t.Fatalf("%v: %s, linearizable %q: %s", err, got.Status, got.Linearizable, got.Reason)
		}
	}
	if _, err := r.Release(t.Context()); err != nil {
		t.Fatal(err)
	}
	stored, err := results.Read(r.Dir)
	if err != nil || len(stored.Trials) != len(r.Suite.Trials) {
		t.Fatalf("%v: %+v", err, stored)
	}
	return stored.Trials
}

func TestTrialsOnOneClusterHaveTheirOwnLoadAndShareOneCheck(t *testing.T) {
	t.Parallel()
	r := open(t, "--backend custom --nodes 1 --workload mixed --rate 100,300.0 --duration 500ms --timeout 1m")
	for i, got := range keepThrough(t, r) {
		if want := int64(50 + 100*i); got.Status != results.OK || got.Linearizable != "yes" || *got.LostWrites != 0 || got.Ops.OK != want {
			t.Errorf("%s: %s, linearizable %q, %+v: %s", got.Dir, got.Status, got.Linearizable, got.Ops, got.Reason)
		}
		if len(got.PerNode) > 1 {
			t.Errorf("%s lists its one node %d times", got.Dir, len(got.PerNode))
		}
		if _, err := os.Stat(filepath.Join(r.Dir, got.Dir, "node-1.log")); (err == nil) != (i == 1) {
			t.Errorf("%s: the one cluster's log belongs to its last trial: %v", got.Dir, err)
		}
	}
}

func TestAViolationInAnEarlierTrialOnTheClusterIsFound(t *testing.T) {
	t.Parallel()
	r := open(t, "--backend custom --nodes 1 --workload mixed --rate 200,300.0 --duration 1s --timeout 1m --fault do=lose-writes,target=1,at=0s")
	r.Suite.Trials[1].Faults = nil
	for _, trial := range r.Suite.Trials {
		trial.KeepCluster = true
		if _, err := r.Run(t.Context(), trial); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := r.Release(t.Context()); err != nil {
		t.Fatal(err)
	}
	// On a busy machine the fault may be late, which ends the first trial's cluster with it.
	first, last := r.Summary.Trials[0], r.Summary.Trials[1]
	if first.Linearizable == "yes" && first.Status == results.OK || first.Status == results.OK && !strings.Contains(last.Reason, "not linearizable") {
		t.Errorf("the first is %s and linearizable %q, and the last %s: %s", first.Status, first.Linearizable, last.Status, last.Reason)
	}
}
