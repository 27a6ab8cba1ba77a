package external

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/backends/backendtest"
	"github.com/raftbench/raftbench/results"
)

func program(t *testing.T, name string) backendtest.Option {
	return backendtest.WithOptions(backends.Options{optCommand: self(t), optArgs: "program-" + name, optHang: "60"})
}

func TestContract(t *testing.T) {
	t.Parallel()
	backendtest.Run(t, Factory(), program(t, "custom"),
		backendtest.Only("commit", "close", "deposed-leader", "transfer", "snapshot", "join-after-compaction", "joint-change"))
}

func TestContractWithNoCapability(t *testing.T) {
	t.Parallel()
	backendtest.Run(t, Factory(), program(t, "minimal"),
		backendtest.Only("read-barrier", "close", "unsupported", "no-read-without-majority", "deposed-leader"))
}

func TestConformSaysThatAProgramAcknowledgesBeforeAMajority(t *testing.T) {
	t.Parallel()
	// An election at the wrong moment would let the program through, and a long timeout rules that out.
	contains(t, raftbench(t, 1, "eager", "conform --case description,no-commit-without-majority,snapshot --election-timeout 1s"),
		"ok    description", "skip  snapshot: it needs Capabilities.Snapshots", "1 passed, 1 failed, 1 skipped",
		"FAIL  no-commit-without-majority", "expected: A write is applied, and so acknowledged, only once a majority has the entry.",
		"happened: a command was applied before it was committed")
}

func TestBadInputIsRefusedBeforeATrial(t *testing.T) {
	t.Parallel()
	for line, want := range map[string]string{
		"conform --case comit":                            `did you mean "commit"`,
		"run --dry-run --option external.prevote=true":    `did you mean "pre_vote"`,
		"run --dry-run --option external.pre_vote=7":      "external.pre_vote",
		"run --dry-run --sweep external.hang_seconds=5,6": "cannot be swept",
	} {
		contains(t, raftbench(t, 2, "custom", line), want)
	}
	contains(t, raftbench(t, 2, "minimal", "run --dry-run"), "raft.fsync=false")
	contains(t, raftbench(t, 0, "custom", "run --dry-run --rate 1 --sweep external.pre_vote=true,false"), "external.pre_vote: [true, false]")
}

func TestASuiteFileRunsNoProgramUnasked(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	suite, trace := filepath.Join(dir, "suite.yaml"), filepath.Join(dir, "ran")
	text := "backends: [{name: external, options: {command: touch, args: " + trace + "}}]"
	if err := os.WriteFile(suite, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, allowed := range []bool{false, true} {
		output, _ := exec.Command(self(t), "run", suite, "--dry-run", fmt.Sprint("--allow-commands=", allowed)).CombinedOutput()
		if _, err := os.Stat(trace); (err == nil) != allowed {
			t.Errorf("allowed: %t, but looking for the program's trace gave %v\n%s", allowed, err, output)
		}
	}
}

func runTrial(t *testing.T, wantCode int, program, flags string) results.Trial {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "out")
	raftbench(t, wantCode, program, "run --workload mixed --keys 20 --rate 100 --clients 8 --warmup 0s --timeout 60s --option external.hang_seconds=60 "+
		"--set raft.election_timeout=300ms --set raft.heartbeat=30ms --out "+dir+" "+flags)
	summary, err := results.Read(dir)
	if err != nil {
		t.Fatal(err)
	}
	return summary.Trials[0]
}

// A leader's program that a fault missed would go on sending heartbeats, and there would be no election.
func TestFaultsReachTheProgramAndItsResourcesCount(t *testing.T) {
	for _, fault := range []string{"kill", "pause", "isolate"} {
		t.Run(fault, func(t *testing.T) {
			t.Parallel()
			trial := runTrial(t, 0, "heavy", "--duration 2500ms --fault at=100ms,for=2s,target=leader,do="+fault)
			if *trial.Elections < 1 || !trial.Faults[0].TookEffect || trial.Linearizable != "yes" || !*trial.Converged {
				t.Errorf("%d elections, faults %+v, linearizable %s, converged %t", *trial.Elections, trial.Faults, trial.Linearizable, *trial.Converged)
			}
			if got := *trial.RSSPeak.Nodes; got < 3*ballastSize {
				t.Errorf("the nodes' memory of %v bytes leaves out their programs'", got)
			}
			if !slices.Contains(trial.Warnings, overhead) || trial.Options["pre_vote"] != "true" || trial.Implementation.LogStore == "" {
				t.Errorf("warnings %q, options %v, %+v", trial.Warnings, trial.Options, trial.Implementation)
			}
		})
	}
}

func TestACrashFailsTheTrialWithItsCause(t *testing.T) {
	t.Parallel()
	trial := runTrial(t, 1, "crashing", "--duration 60s")
	contains(t, trial.Reason, "ended (exit status 7)", "the index is too high")
}

func TestAProgramThatIsNotDurableIsNeverRestarted(t *testing.T) {
	t.Parallel()
	trial := runTrial(t, 4, "minimal", "--duration 5s --set raft.fsync=false --scenario all-crash")
	contains(t, trial.Reason, "does not keep its log")
}
