package main

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/raftbench/raftbench/results"
)

var libraries = []string{"custom", "etcdraft", "dragonboat", "hashicorp"}

// run is one `raftbench run` that a test started.
type run struct {
	*testing.T
	cmd    *exec.Cmd
	dir    string
	output bytes.Buffer
}

func start(t *testing.T, flags string) *run { return prepare(t, flags).begin() }

// prepare gives operations a long timeout, so that a busy machine makes them slow and not lost.
func prepare(t *testing.T, flags string) *run {
	r := &run{T: t, dir: filepath.Join(t.TempDir(), "out")}
	args := "run --warmup 0s --timeout 60s --set raft.election_timeout=300ms --set raft.heartbeat=30ms " + flags
	r.cmd = exec.CommandContext(t.Context(), "raftbench", append(strings.Fields(args), "--out", r.dir)...)
	r.cmd.Env = append(os.Environ(), "RAFTBENCH_KEYS=200")
	r.cmd.Stdout, r.cmd.Stderr = &r.output, &r.output
	return r
}

func (r *run) begin() *run {
	if err := r.cmd.Start(); err != nil {
		r.Fatal(err)
	}
	return r
}

func (r *run) finish(code int) []results.Trial {
	r.Helper()
	_ = r.cmd.Wait() // the code says it all
	summary, err := results.Read(r.dir)
	if got := r.cmd.ProcessState.ExitCode(); got != code || err != nil {
		r.Fatalf("exit status %d, want %d; reading the results: %v\n%s", got, code, err, &r.output)
	}
	return summary.Trials
}

// sound fails unless every operation is accounted for, every fault took effect and every check passed.
func (r *run) sound() results.Trial {
	r.Helper()
	t := r.finish(0)[0]
	if o := t.Ops; o.OK == 0 || o.OK != o.Intended || t.Linearizable != "yes" || *t.LostWrites != 0 || !*t.Converged {
		r.Errorf("%+v, linearizable %s, lost %d, converged %t", o, t.Linearizable, *t.LostWrites, *t.Converged)
	}
	for _, f := range t.Faults {
		if !f.TookEffect {
			r.Errorf("%s had no effect: %s", f.Do, f.Evidence)
		}
	}
	return t
}

func onEveryLibrary(t *testing.T, test func(t *testing.T, backend string)) {
	for _, name := range libraries {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, "--backend "+name)
		})
	}
}

func TestServiceComesBackAfterALeaderCrash(t *testing.T) {
	onEveryLibrary(t, func(t *testing.T, backend string) {
		r := start(t, backend+" --workload ycsb-a --rate 500 --duration 2s --scenario leader-crash")
		trial := r.sound()
		if trial.Ops.Intended != 1000 || *trial.Elections < 1 || len(trial.Faults) != 1 || len(trial.Members.End) != 3 {
			t.Errorf("%+v, %d elections, faults %+v, members %+v", trial.Ops, *trial.Elections, trial.Faults, trial.Members)
		}
		for _, name := range []string{results.LatencyFile, results.TimelineFile, "node-1.log", "../" + results.ReportFile, "../" + results.SuiteFile} {
			if _, err := os.Stat(filepath.Join(r.dir, trial.Dir, name)); err != nil {
				t.Error(err)
			}
		}
		if entries, _ := os.ReadDir(r.dir); len(entries) != 5 { // the trial, the report, the suite, the summary, and what --resume needs
			t.Errorf("the nodes' data is left behind: %v", entries)
		}
	})
}

func TestClientsFollowAClusterWhoseNodesAreAllReplaced(t *testing.T) {
	onEveryLibrary(t, func(t *testing.T, backend string) {
		trial := start(t, backend+" --workload cas --rate 200 --duration 2s --scenario replace-all").sound()
		if !slices.Equal(trial.Members.End, []uint64{4, 5, 6}) || len(trial.Members.Changes[0].Phases) < 4 {
			t.Errorf("%+v", trial.Members)
		}
	})
}

func TestLinkAndDiskFaultsLoseNothing(t *testing.T) {
	onEveryLibrary(t, func(t *testing.T, backend string) {
		start(t, backend+" --workload ycsb-e --rate 200 --duration 4s --fault do=slow-disk,target=all,delay=5ms,at=0s,for=1s "+
			"--fault do=isolate,at=1s,for=1s --fault do=disk-error,target=1,at=2500ms").sound()
	})
}

func TestTheCheckCatchesStaleReadsAndLostWrites(t *testing.T) {
	onEveryLibrary(t, func(t *testing.T, backend string) {
		for _, fault := range []string{"stale-reads", "lose-writes"} {
			r := start(t, backend+" --workload mixed --rate 1000 --duration 1500ms --fault target=all,at=100ms,do="+fault)
			trial := r.finish(1)[0]
			if trial.Status != results.Failed || trial.Linearizable != "no" || *trial.LostWrites > 0 != (fault == "lose-writes") {
				t.Errorf("%s: %s, linearizable %s, %d writes lost", fault, trial.Status, trial.Linearizable, *trial.LostWrites)
			}
			if _, err := os.Stat(filepath.Join(r.dir, trial.Dir, "counterexample.html")); err != nil {
				t.Error(err)
			}
		}
	})
}

func TestStatusesSetTheExitCode(t *testing.T) {
	const brief = "--backend noop --rate 100 --duration 200ms "
	if trial := start(t, brief+"--threshold p99<1ns").finish(1)[0]; trial.Status != results.Failed {
		t.Errorf("a threshold that cannot hold gave %s", trial.Status)
	}
	if trial := start(t, brief+"--scenario leader-crash").finish(4)[0]; trial.Status != results.Unsupported || trial.Ops != nil {
		t.Errorf("a crash of the only node gave %s", trial.Status)
	}
}

func TestPackedWritesOfManyConnectionsPassEveryCheckThroughACrashAndSnapshots(t *testing.T) {
	t.Parallel()
	trial := start(t, "--backend custom --workload ycsb-f --clients 400 --connections 200 --operations 6000 --set raft.pack=true"+
		" --set snapshot.every=1000 --set snapshot.keep=100 --fault do=kill,target=leader,at=0s,for=200ms").sound()
	if trial.Connections != 200 || trial.Snapshots.Taken == 0 {
		t.Errorf("%d connections, snapshots %+v", trial.Connections, trial.Snapshots)
	}
}
