package runner

import (
	"context"
	"errors"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/backends/customraft"
	"github.com/raftbench/raftbench/backends/noop"
	"github.com/raftbench/raftbench/bench/internal/exit"
	"github.com/raftbench/raftbench/bench/internal/machine/profile"
	"github.com/raftbench/raftbench/bench/internal/trial/fault"
	"github.com/raftbench/raftbench/bench/internal/trial/system/systemtest"
	"github.com/raftbench/raftbench/results"
)

var factories = []backends.Factory{customraft.Factory(), noop.Factory(), costlyHook(), {Name: "remote",
	Connect: func(context.Context, backends.Options, backends.Demand) (backends.System, error) {
		return nil, errors.New("nobody listens")
	},
}}

func TestMain(m *testing.M) { systemtest.Main(m, factories...) }

func open(t *testing.T, flags string) *Runner {
	t.Helper()
	r, err := Open(t.Context(), Config{Suite: systemtest.Suite(t, flags, factories...), Dir: filepath.Join(t.TempDir(), "out"), Factories: factories})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := r.Close(); err != nil {
			t.Error(err)
		}
	})
	return r
}

func first(t *testing.T, r *Runner) results.Trial {
	t.Helper()
	result, err := r.Run(t.Context(), r.Suite.Trials[0])
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func TestEveryKindOfFaultActsOnRealProcesses(t *testing.T) {
	// Faults that would hide each other's evidence are in different trials.
	trials := map[string]string{
		"processes": "pause,target=3,at=0s,for=1200ms kill,target=3,at=300ms,for=300ms disk-error,target=2,at=1300ms " +
			"slow-disk,target=1,delay=1ms,at=0s,for=300ms slow-disk,target=1,delay=1ms,at=100ms snapshot,target=1,at=500ms",
		"links": "isolate,target=3,at=0s,for=800ms partition,groups=1+2/3,mode=reset,at=900ms,for=500ms cut,links=1>3,at=1500ms " +
			"delay,delay=1ms,at=0s throttle,bandwidth=1MiB,at=0s",
		"members": "transfer,target=2,at=0s add,at=500ms replace,target=3,at=600ms remove,target=1,at=700ms",
		"bugs":    "corrupt,target=2,at=0s equivocate,target=3,at=0s late,target=2,at=0s stale-reads,target=all,at=0s lose-writes,target=all,at=1s",
		"chaos":   "chaos,at=0s,for=100ms command,run=true,heal=true,at=0s",
	}
	played := []fault.Kind{fault.Defragment, fault.Upgrade} // only a product can suffer these: see package managed
	played = append(played, fault.PowerLoss)                // it needs FUSE: see power_test.go
	for name, faults := range trials {
		flags := "--backend custom --workload mixed --rate 200 --duration 2s --set bft.interval=200ms"
		for text := range strings.FieldsSeq(faults) {
			kind, _, _ := strings.Cut(text, ",")
			flags, played = flags+" --fault do="+text, append(played, fault.Kind(kind))
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := first(t, open(t, flags))
			if (r.Status == results.Failed) != (name == "bugs") || (r.Linearizable == "yes") == (name == "bugs") {
				t.Errorf("%s: %s", r.Status, r.Reason)
			}
			for _, f := range r.Faults {
				if !f.TookEffect {
					t.Errorf("%s had no effect: %s", f.Do, f.Evidence)
				}
			}
		})
	}
	for _, kind := range fault.Kinds() {
		if !slices.Contains(played, kind) {
			t.Errorf("the kind %s is not played: add it to this test", kind)
		}
	}
}

func TestARunRecordsUsageAndSaysOnceThatItSharesAMachine(t *testing.T) {
	t.Parallel()
	r := open(t, "--backend noop --rate 200 --duration 700ms --repeat 2")
	var stages []string
	r.Profile, r.Progress = true, func(p Progress) { stages = append(stages, p.Stage) }
	for _, trial := range r.Suite.Trials {
		result, err := r.Run(t.Context(), trial)
		timeline, readErr := results.ReadTimeline(filepath.Join(r.Dir, result.Dir))
		if err != nil || readErr != nil || result.Status != results.OK || strings.Contains(strings.Join(result.Warnings, " "), "share a machine") {
			t.Fatalf("%+v: %v, %v", result, err, readErr)
		}
		last := timeline.Nodes[len(timeline.Series)-1]
		if len(last) != 1 || last[0].RSSBytes == 0 || runtime.GOOS == "linux" && last[0].SentBytesPerSec == nil {
			t.Errorf("%+v", last)
		}
		if files, _ := filepath.Glob(filepath.Join(r.Dir, result.Dir, "*"+profile.CPUSuffix)); len(files) != 2 {
			t.Errorf("profiles: %v", files)
		}
	}
	warnings := 1 // that the machine is shared
	if r.Machines.Environment().Hosts[0].FreePageReporting {
		warnings++
	}
	if len(r.Summary.Warnings) != warnings || !slices.Contains(stages, Measuring) {
		t.Errorf("%q after %q", r.Summary.Warnings, stages)
	}
	if _, err := Open(t.Context(), r.Config); exit.Of(err) != exit.BadInput {
		t.Errorf("a second run in the same folder: %v", err)
	}
}

func TestAClusterThatAnswersNothingInTimeFails(t *testing.T) {
	t.Parallel()
	r := first(t, open(t, "--backend custom --timeout 20ms --duration 300ms --rate 200 --threshold p99<50ms "+
		"--set regions.nodes=us-east-1,eu-west-1,us-west-2 --set raft.election_timeout=600ms"))
	if r.Status != results.Failed || r.Ops.OK != 0 || !strings.Contains(r.Reason, "none of the 60 operations") || *r.Thresholds[0].Held {
		t.Errorf("%s: %s", r.Status, r.Reason)
	}
}

func TestWhatASystemLacksIsUnsupportedAndAnUnreachableOneEndsTheRun(t *testing.T) {
	t.Parallel()
	for flags, reason := range map[string]string{
		"--backend noop --scenario leader-crash":   "the fault kill: it is one node",
		"--backend remote --scenario leader-pause": "raftbench did not start these",
	} {
		if r := first(t, open(t, flags)); r.Status != results.Unsupported || !strings.Contains(r.Reason, reason) {
			t.Errorf("%s: %s, %s", flags, r.Status, r.Reason)
		}
	}
	r := open(t, "--backend remote")
	if result, err := r.Run(t.Context(), r.Suite.Trials[0]); err == nil || !strings.Contains(result.Reason, "nobody listens") {
		t.Errorf("%s: %v", result.Reason, err)
	}
}

func TestARunWithNoFolderGetsANewOne(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, want := range []string{"runs/a", "runs/a-2"} {
		if dir, made, err := claim("", "a"); dir != want || !made || err != nil {
			t.Errorf("%s, made %t: %v", dir, made, err)
		}
	}
}
