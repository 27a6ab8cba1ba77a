package main

import (
	"bufio"
	"errors"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/raftbench/raftbench/results"
)

func (r *run) await(what string, done func() bool) {
	r.Helper()
	for began := time.Now(); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Since(began) > 2*time.Minute {
			r.Fatalf("waited in vain for %s", what)
		}
	}
}

func in(state string, p *process.Process) bool {
	states, err := p.Status()
	return err == nil && slices.Contains(states, state)
}

// paused waits until the run has paused a node, and returns that and all of its child processes.
func (r *run) paused() (node *process.Process, all []*process.Process) {
	r.await("a paused node", func() bool {
		all, _ = (&process.Process{Pid: int32(r.cmd.Process.Pid)}).Children()
		for _, node = range all {
			if in(process.Stop, node) {
				return true
			}
		}
		return false
	})
	return node, all
}

func (r *run) awaitEnd(children []*process.Process) {
	r.await("every child to end", func() bool {
		return !slices.ContainsFunc(children, func(p *process.Process) bool {
			running, _ := p.IsRunning()
			return running && !in(process.Zombie, p)
		})
	})
}

// long is a run whose first trial is brief, and whose second has a paused node for minutes.
const long = "testdata/paused.yaml --keys 1"

func (r *run) secondTrial() (*process.Process, []*process.Process) {
	r.await("the first trial", func() bool {
		summary, err := results.Read(r.dir)
		return err == nil && len(summary.Trials) == 1
	})
	return r.paused()
}

// finished holds for long's first trial, which is undecided because it ends before its fault.
func finished(t results.Trial) bool { return t.Status == results.Undecided && t.Ops.OK == 20 }

// leftBehind lists the nodes' data folders.
func (r *run) leftBehind() []string {
	folders, _ := filepath.Glob(filepath.Join(r.dir, "raftbench-data-*"))
	return folders
}

func (r *run) interrupted(children []*process.Process) {
	trials := r.finish(130)
	if len(trials) != 2 || !finished(trials[0]) || trials[1].Status != results.Interrupted {
		r.Errorf("trials %+v", trials)
	}
	if _, err := os.Stat(filepath.Join(r.dir, results.ReportFile)); err != nil || r.leftBehind() != nil {
		r.Errorf("the report: %v; left behind: %v", err, r.leftBehind())
	}
	r.awaitEnd(children)
}

func TestCtrlCAndAHangUpKeepFinishedTrialsAndLeaveNothing(t *testing.T) {
	for _, s := range []os.Signal{os.Interrupt, syscall.SIGHUP} {
		t.Run(s.String(), func(t *testing.T) {
			t.Parallel()
			if signal.Ignored(s) {
				t.Skip("the tests were started with this signal ignored")
			}
			r := start(t, long)
			_, children := r.secondTrial()
			if err := r.cmd.Process.Signal(s); err != nil || len(children) != 3 {
				t.Fatalf("%d children, want a node, a generator and a janitor: %v", len(children), err)
			}
			r.interrupted(children)
		})
	}
}

func TestAClosedPipeCountsAsCtrlC(t *testing.T) {
	t.Parallel()
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer writer.Close()
	r := prepare(t, long)
	r.cmd.Stdout, r.cmd.Stderr = writer, writer
	r.begin()
	// This is the last line before the first trial, so the next write is of that trial's result.
	for lines := bufio.NewScanner(reader); lines.Scan() && !strings.Contains(lines.Text(), ": 2 trials"); {
	}
	if err := reader.Close(); err != nil {
		t.Fatal(err)
	}
	if trials := r.finish(130); !finished(trials[0]) || r.leftBehind() != nil {
		t.Errorf("%+v; left behind: %v", trials, r.leftBehind())
	}
	if _, err := os.Stat(filepath.Join(r.dir, results.ReportFile)); err != nil {
		t.Error(err)
	}
}

// A second Ctrl-C ends the program as abruptly as SIGKILL does.
func TestNoProcessOrDataOutlivesAKilledRaftbench(t *testing.T) {
	t.Parallel()
	r := start(t, long)
	_, children := r.secondTrial()
	if r.leftBehind() == nil {
		t.Fatal("the nodes have no data folder")
	}
	if err := r.cmd.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	if trials := r.finish(-1); !finished(trials[0]) {
		t.Errorf("%+v", trials)
	}
	if r.awaitEnd(children); r.leftBehind() != nil {
		t.Errorf("left behind: %v", r.leftBehind())
	}
}

func TestATrialWhoseControllerWasSuspendedAcrossAFaultIsUndecided(t *testing.T) {
	t.Parallel()
	r := start(t, "--backend noop --rate 100 --duration 1500ms --threshold downtime<1m "+
		"--fault do=pause,target=all,at=0s,for=1s --fault do=pause,target=all,at=1200ms,for=100ms")
	r.paused()
	stopErr := r.cmd.Process.Signal(syscall.SIGSTOP)
	time.Sleep(2 * time.Second) // past the window's end, however slow the machine
	if err := errors.Join(stopErr, r.cmd.Process.Signal(syscall.SIGCONT)); err != nil {
		t.Fatal(err)
	}
	if trial := r.finish(3)[0]; trial.Faults[1].TookEffect || !strings.Contains(trial.Reason, "behind its schedule") {
		t.Errorf("%s: %+v", trial.Reason, trial.Faults)
	}
}

func TestANodeThatDiesByItselfFailsTheTrialAndShowsItsLog(t *testing.T) {
	t.Parallel()
	r := start(t, long)
	node, _ := r.secondTrial()
	if err := node.Kill(); err != nil {
		t.Fatal(err)
	}
	trial := r.finish(1)[1]
	if out := r.output.String(); trial.Status != results.Failed || !strings.Contains(out, "died by itself") || !strings.Contains(out, "leader changed") {
		t.Errorf("%s\n%s", trial.Status, out)
	}
}
