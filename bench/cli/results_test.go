package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/raftbench/raftbench/bench/internal/analysis/capacity"
	"github.com/raftbench/raftbench/bench/internal/analysis/compare"
	"github.com/raftbench/raftbench/bench/internal/exit"
	"github.com/raftbench/raftbench/results"
)

// storeRun writes a result folder with one repeat for each throughput.
func storeRun(t *testing.T, dir string, throughputs ...float64) {
	t.Helper()
	s := &results.Summary{Name: dir}
	for i, throughput := range throughputs {
		s.Trials = append(s.Trials, results.Trial{
			Backend: "custom", Workload: "write", Scenario: "none", Nodes: 3, Clients: 8, Connections: 8, RepeatIndex: i, Status: results.OK,
			WindowMillis: 1000, Ops: &results.Ops{Intended: int64(throughput), OK: int64(throughput)}, Throughput: &throughput,
			Latency: &results.Latency{P50: 900, P99: 2000},
		})
	}
	if err := os.Mkdir(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	if err := results.Write(dir, s); err != nil {
		t.Fatal(err)
	}
}

func fileHas(t *testing.T, name, want string) {
	t.Helper()
	if text, err := os.ReadFile(name); !strings.Contains(string(text), want) {
		t.Errorf("%s lacks %q: %v\n%.2000s", name, want, err, text)
	}
}

func TestTheGateSetsTheExitCode(t *testing.T) {
	inFolderWith(t, nil)
	storeRun(t, "before", 1000, 1001, 1002, 1003, 1004, 1005)
	storeRun(t, "slow", 500, 501, 502, 503, 504, 505)
	storeRun(t, "once", 1000)
	for after, want := range map[string]exit.Code{"before": exit.Done, "slow": exit.Failed, "once": exit.Undecided} {
		stdout, stderr, code := call(t, "compare before "+after+" --max-regress throughput=5% --out "+after+".xml")
		if code != want || !strings.Contains(stdout, "throughput") {
			t.Errorf("against %s: exit %d, want %d\n%s%s", after, code, want, stdout, stderr)
		}
	}
	fileHas(t, "slow.xml", "<failure")
	fileHas(t, "once.xml", "<error")
	if c := decode[compare.Comparison](t, "compare before slow"); c.Verdict != "" || c.Rows[0].Finding != compare.Worse {
		t.Errorf("got %+v", c)
	}
	refuses(t, map[string]string{
		"compare before --max-regress p99=5%":     "needs two result folders",
		"compare before slow --max-regress p99=5": "needs a percentage",
		"compare before slow --format csv":        "unknown format",
		"compare before missing":                  "no such file",
	})
}

func TestReportOfAStoredFolder(t *testing.T) {
	stored, err := filepath.Abs("../../results/testdata/format-1/run")
	if err != nil {
		t.Fatal(err)
	}
	inFolderWith(t, nil)
	if err := os.CopyFS("old", os.DirFS(stored)); err != nil {
		t.Fatal(err)
	}
	succeeds(t, map[string]string{"report old --format Markdown": "corrupt-state", "report old --out table.csv": ""})
	fileHas(t, "table.csv", ",replace-leader,")
	refuses(t, map[string]string{
		"report old --json --format csv":    "different things",
		"report old --out old/summary.json": "would overwrite",
		"report old --out no/such.md":       "--out",
		"report .":                          "did you mean old?",
	})
}

func TestCapacityPlansAndResumes(t *testing.T) {
	inFolderWith(t, nil)
	succeeds(t, map[string]string{"capacity --dry-run --slo p99<1s --backend custom --nodes 5": "custom on 5 nodes, rebuilding\nAbout "})
	// A trial that the backend cannot run ends the search at once, with no load.
	const line = "capacity --slo p99<1s --backend noop --scenario all-crash --condition healthy"
	if _, stderr, code := call(t, line+" --out out"); code != exit.CouldNotRun || !strings.Contains(stderr, "no trial is supported") {
		t.Fatalf("exit %d\n%s", code, stderr)
	}
	study := decode[results.CapacityStudy](t, "capacity --resume out")
	if len(study.Capacities) != 1 || study.Capacities[0].Status != results.Unsupported || study.SLO[0] != "p99<1s" {
		t.Errorf("got %+v", study)
	}
	if s, err := results.Read("out"); err != nil || len(s.Trials) != 1 {
		t.Errorf("got %+v, %v", s, err)
	}
	refuses(t, map[string]string{"capacity --resume out --slo p99<2s": "it was begun by"})
}

func TestExitCodeOfAStudy(t *testing.T) {
	ok, found := results.Trial{Status: results.OK}, []results.Capacity{{Status: results.OK, Rate: new(100.0)}}
	for name, c := range map[string]struct {
		want  exit.Code
		study results.CapacityStudy
		trial results.Trial
	}{
		"a rate":             {exit.Done, results.CapacityStudy{Capacities: found}, ok},
		"a late fault":       {exit.Done, results.CapacityStudy{Capacities: found}, results.Trial{Status: results.Undecided, Linearizable: "yes"}},
		"an undecided check": {exit.Undecided, results.CapacityStudy{Capacities: found}, results.Trial{Status: results.Undecided, Linearizable: "unknown"}},
		"a failed trial":     {exit.Failed, results.CapacityStudy{Capacities: found}, results.Trial{Status: results.Failed}},
		"too little":         {exit.Failed, results.CapacityStudy{Capacities: found, Verdict: capacity.No}, ok},
		"an open need":       {exit.Undecided, results.CapacityStudy{Capacities: found, Verdict: capacity.Undecided}, ok},
		"an open search":     {exit.Undecided, results.CapacityStudy{Capacities: []results.Capacity{{Status: results.Undecided}}}, ok},
		"no rate":            {exit.Failed, results.CapacityStudy{Capacities: []results.Capacity{{Status: results.OK, Rate: new(0.0)}}}, ok},
	} {
		if got := exit.Of(verdictOfStudy(&c.study, []results.Trial{ok, c.trial})); got != c.want {
			t.Errorf("%s: exit %d, want %d", name, got, c.want)
		}
	}
}
