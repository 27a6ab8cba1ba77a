package runner

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/backends/customraft"
	"github.com/raftbench/raftbench/bench/internal/trial/system"
	"github.com/raftbench/raftbench/bench/internal/trial/system/choose"
	"github.com/raftbench/raftbench/bench/internal/trial/verdict"
	"github.com/raftbench/raftbench/results"
)

const briefly = " --workload mixed --keys 50 --rate 200 --duration 1500ms --warmup 100ms --set raft.heartbeat=20ms --set raft.election_timeout=200ms "

// costlyHook is a library that, like dragonboat, would rather have its disk faults from the file system.
func costlyHook() backends.Factory {
	f := customraft.Factory()
	f.Name, f.SyncHookCaveat, f.LogFiles = "costly", "The hook is slow", "*.log"
	return f
}

func withFUSE(t *testing.T, flags string) results.Trial {
	t.Helper()
	r := open(t, flags)
	if err := r.Machines.CheckMount(t.Context()); err != nil {
		t.Skip("this test needs FUSE, but", err)
	}
	return first(t, r)
}

func warns(r results.Trial, text string) bool {
	return slices.ContainsFunc(r.Warnings, func(w results.Warning) bool { return strings.Contains(w, text) })
}

func TestAPowerLossTakesOnlyWhatWasNotSynced(t *testing.T) {
	t.Parallel()
	r := withFUSE(t, "--backend custom"+briefly+"--set snapshot.every=50 --fault do=kill,target=3,at=100ms,for=300ms "+
		"--fault do=power-loss,target=all,at=200ms,for=50ms --fault do=power-loss,target=all,mode=torn,at=1s,for=50ms")
	if r.Status == results.Failed || r.Linearizable != "yes" || *r.LostWrites != 0 || !warns(r, "FUSE") {
		t.Errorf("%s: %s; %q", r.Status, r.Reason, r.Warnings)
	}
	for _, f := range r.Faults[1:] {
		if !f.TookEffect || !strings.HasPrefix(f.Evidence, "nodes [1 2 3] lost power") {
			t.Errorf("%+v", f)
		}
	}
}

func TestWithoutSyncsOnlyAPowerLossLosesWrites(t *testing.T) {
	for kind, loses := range map[string]bool{"kill": false, "power-loss": true} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			r := withFUSE(t, "--backend custom --set raft.fsync=false"+briefly+"--fault do="+kind+",target=all,at=1s,for=50ms")
			if (r.Status == results.Failed) != loses || r.LostWrites == nil || (*r.LostWrites > 0) != loses || warns(r, "FUSE") != loses {
				t.Errorf("%s: %s; %q", r.Status, r.Reason, r.Warnings)
			}
		})
	}
}

const diskFaults = "--fault do=slow-disk,target=all,delay=1ms,at=0s,for=600ms --fault do=disk-error,target=2,at=700ms"

func TestACostlyHookGivesWayToTheFileSystem(t *testing.T) {
	t.Parallel()
	r := withFUSE(t, "--backend costly"+briefly+diskFaults)
	if r.Status == results.Failed || !warns(r, "wrote through a FUSE") || warns(r, "The hook is slow") {
		t.Errorf("%s: %s; %q", r.Status, r.Reason, r.Warnings)
	}
	if !r.Faults[0].TookEffect || !strings.Contains(r.Faults[1].Evidence, "nodes [2] stopped") {
		t.Errorf("%+v", r.Faults)
	}
}

func TestWithoutFUSE(t *testing.T) {
	t.Parallel()
	prepare := func(flags string) (*trial, error) {
		r := open(t, "--backend costly"+briefly+flags)
		s := choose.System(r.Suite.Trials[0], costlyHook())
		s.(system.Mounter).SetMountCheck(func() error { return errors.New("install it") })
		run := newTrial(r, r.Suite.Trials[0], costlyHook(), s)
		return run, run.checkSupport()
	}
	if _, err := prepare("--scenario all-power-loss"); err == nil || !strings.Contains(err.Error(), "power-loss: install it") {
		t.Errorf("a power loss: %v", err)
	}
	run, err := prepare("--duration 5m --scenario chaos")
	if err != nil || len(run.seen.LeftOut) != 1 || slices.Contains(run.needs(), system.PowerLosses) || len(run.Faults) != len(run.runner.Suite.Trials[0].Faults) {
		t.Errorf("chaos leaves out %v and needs %v: %v", run.seen.LeftOut, run.needs(), err)
	}
	if run, err = prepare(diskFaults); err == nil {
		err = run.finish(t.Context(), run.run(t.Context()))
	}
	if r := verdict.Judge(run.Trial, run.seen); err != nil || !r.Faults[0].TookEffect || !warns(r, "The hook is slow. FUSE would avoid that, but install it.") {
		t.Errorf("disk faults: %v; %+v; %q", err, r.Faults, r.Warnings)
	}
}
