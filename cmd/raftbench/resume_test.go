package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/raftbench/raftbench/results"
)

// command prepares raftbench with the arguments, the last of which is followed by the result folder.
func command(t *testing.T, args, dir string) *run {
	r := &run{T: t, dir: dir, cmd: exec.CommandContext(t.Context(), "raftbench", append(strings.Fields(args), dir)...)}
	r.cmd.Stdout, r.cmd.Stderr = &r.output, &r.output
	return r
}

// killAfter kills the run once it has finished some trials and begun the next, and returns the finished ones.
func (r *run) killAfter(trials int) []results.Trial {
	r.await("a trial to begin", func() bool {
		folders, _ := filepath.Glob(filepath.Join(r.dir, "[0-9][0-9][0-9]-*"))
		return len(folders) > trials
	})
	if _, err := os.Stat(filepath.Join(r.dir, results.ReportFile)); err != nil {
		r.Errorf("during the run: %v", err)
	}
	_ = r.cmd.Process.Kill() // on a busy machine it may have ended, and resuming must then add nothing
	_ = r.cmd.Wait()
	return r.finish(r.cmd.ProcessState.ExitCode())
}

func TestAKilledRunIsResumedWithEachTrialOnce(t *testing.T) {
	t.Parallel()
	r := start(t, "--backend noop --rate 200 --operations 40 --repeat 2 --sweep raft.pack=false,true")
	before := r.killAfter(1)
	command(t, "run --seed 2 --resume", r.dir).begin().finish(2)
	after := command(t, "run --resume", r.dir).begin().finish(0)
	var dirs []string
	for _, trial := range after {
		dirs = append(dirs, trial.Dir+" "+trial.Swept["raft.pack"])
	}
	const want = "001-noop-write-none-false false,002-noop-write-none-true true,003-noop-write-none-false false,004-noop-write-none-true true"
	if strings.Join(dirs, ",") != want || !reflect.DeepEqual(after[:len(before)], before) {
		t.Errorf("the trials are %q; those before the kill were %+v", dirs, before)
	}
	if again := command(t, "run --resume", r.dir).begin().finish(0); !reflect.DeepEqual(again, after) {
		t.Errorf("resuming a finished run changed it: %+v", again)
	}
}

func TestAKilledSearchIsResumed(t *testing.T) {
	t.Parallel()
	// No machine meets this SLO, so the search takes the same way down however busy the machine is.
	const search = "capacity --slo p(50.5)<1ns --backend noop --option noop.max_rate=2000 --clients 32 --keys 10 --duration 200ms --warmup 0s --out"
	r := command(t, search, filepath.Join(t.TempDir(), "out")).begin()
	before := r.killAfter(2)
	command(t, "capacity --slo p99<1s --resume", r.dir).begin().finish(2)
	command(t, "run --resume", r.dir).begin().finish(2)
	resumed := command(t, "capacity --resume", r.dir).begin()
	after := resumed.finish(1)
	if !reflect.DeepEqual(after[:len(before)], before) || !strings.Contains(resumed.output.String(), "no rate met the SLO") {
		t.Errorf("%d probes before and %d after\n%s", len(before), len(after), &resumed.output)
	}
	if again := command(t, "capacity --resume", r.dir).begin().finish(1); !reflect.DeepEqual(again, after) {
		t.Errorf("resuming a finished search changed it: %+v", again)
	}
}
