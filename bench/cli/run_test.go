package cli

import (
	"os"
	"strings"
	"testing"

	"github.com/raftbench/raftbench/bench/internal/exit"
	"github.com/raftbench/raftbench/bench/internal/trial/system/systemtest"
	"github.com/raftbench/raftbench/results"
)

func TestMain(m *testing.M) { systemtest.Main(m, shipped...) }

func TestRunAndResume(t *testing.T) {
	inFolderWith(t, map[string]string{"own": "recordcount=3\noperationcount=5"})
	const line = "run --backend noop --workload own --warmup 0s --timeout 60s --threshold max<1ns --out out"
	stdout, stderr, code := call(t, line+" --metrics :0")
	if _, err := os.Stat("out/report.html"); err != nil || code != exit.Failed || !strings.Contains(stderr, "Metrics are at http://127.0.0.1:") {
		t.Fatalf("exit %d, %v\n%s%s", code, err, stdout, stderr)
	}
	// A trial that failed is finished, so resuming cannot turn it into a pass.
	if _, stderr, code := call(t, line+" --resume out"); code != exit.Failed || !strings.Contains(stderr, "Resuming with 1 trial finished") {
		t.Errorf("exit %d\n%s", code, stderr)
	}
	if s := decode[results.Summary](t, "run --resume out"); len(s.Trials) != 1 || strings.Contains(strings.Join(s.Warnings, " "), "resumed") {
		t.Errorf("got %+v", s)
	}
	refuses(t, map[string]string{
		line:                          "finish its run with --resume",
		"run --resume out --out more": "takes no other --out",
		"run --resume=":               "names the folder to finish",
		"run --resume missing":        "no such file",
		"run --resume out --keys 4":   `has no "keys: 4"`,
		"capacity --resume out":       `begun by "run"`,
		"run --metrics 9464":          "not an address such as :9464",
	})
	if err := os.WriteFile("own", []byte("recordcount=3\noperationcount=6"), 0o600); err != nil {
		t.Fatal(err)
	}
	refuses(t, map[string]string{"run --resume out": "a file that it names, has changed"})
}

func TestExitCodeOfTrials(t *testing.T) {
	for want, statuses := range map[exit.Code][]results.Status{
		exit.Done: {results.OK, results.Unsupported}, exit.Failed: {results.Undecided, results.Failed},
		exit.Undecided: {results.OK, results.Undecided}, exit.CouldNotRun: {results.Unsupported},
	} {
		var trials []results.Trial
		for _, status := range statuses {
			trials = append(trials, results.Trial{Status: status})
		}
		if got := exit.Of(verdictOf(trials)); got != want {
			t.Errorf("%v: exit %d, want %d", statuses, got, want)
		}
	}
}
