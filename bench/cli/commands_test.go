package cli

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/backends/customraft"
	"github.com/raftbench/raftbench/backends/dragonboat"
	"github.com/raftbench/raftbench/backends/etcd"
	"github.com/raftbench/raftbench/backends/etcdraft"
	"github.com/raftbench/raftbench/backends/hashicorp"
	"github.com/raftbench/raftbench/backends/noop"
	"github.com/raftbench/raftbench/bench/internal/exit"
)

var shipped = []backends.Factory{
	customraft.Factory(), etcdraft.Factory(), dragonboat.Factory(), hashicorp.Factory(), noop.Factory(), etcd.Factory(),
}

// call runs a command line in this process. What it printed ends with its error, as on a terminal.
func call(t *testing.T, line string) (stdout, stderr string, code exit.Code) {
	t.Helper()
	var out, errs strings.Builder
	err := (&app{backends: shipped}).execute(t.Context(), append([]string{}, strings.Fields(line)...), &out, &errs)
	if err != nil {
		fmt.Fprintln(&errs, err)
	}
	return out.String(), errs.String(), exit.Of(err)
}

// succeeds checks that each command line exits 0 and prints the text.
func succeeds(t *testing.T, cases map[string]string) {
	t.Helper()
	for line, want := range cases {
		if stdout, stderr, code := call(t, line); code != 0 || !strings.Contains(stdout, want) {
			t.Errorf("%s: exit %d, want 0 and %q in\n%s%s", line, code, want, stdout, stderr)
		}
	}
}

// refuses checks that each command line exits 2 with the message, and prints nothing else.
func refuses(t *testing.T, cases map[string]string) {
	t.Helper()
	for line, want := range cases {
		if stdout, stderr, code := call(t, line); code != exit.BadInput || stdout != "" || !strings.Contains(stderr, want) {
			t.Errorf("%s: exit %d, want 2 and %q in\n%s%s", line, code, want, stdout, stderr)
		}
	}
}

// inFolderWith moves to a new folder that holds the files.
func inFolderWith(t *testing.T, files map[string]string) {
	t.Helper()
	t.Chdir(t.TempDir())
	for name, text := range files {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func decode[T any](t *testing.T, line string) (document T) {
	t.Helper()
	stdout, stderr, _ := call(t, line+" --json")
	if err := json.Unmarshal([]byte(stdout), &document); err != nil {
		t.Fatalf("%s: %v\n%s%s", line, err, stdout, stderr)
	}
	return document
}

func TestList(t *testing.T) {
	succeeds(t, map[string]string{
		"list backends":               "dragonboat",
		"list backends hashicorp":     "max_append_entries=NUMBER, from 1 to 1024 (default 0)",
		"list backends etcd":          "endpoints=TEXT, or --endpoints",
		"list workloads YCSB-A":       "read 50%, update 50%",
		"list scenarios leader-crash": "do=kill",
		"list suites wan":             "regions:",
		"list regions aws --json":     `"name": "aws"`,
	})
	refuses(t, map[string]string{"list": "say what to list", "list backend": `did you mean "backends"?`, "list suites quik": `did you mean "quick"?`})
	if all := decode[[]listed](t, "list backends"); len(all) != len(shipped) || all[0].Name != "custom" || all[0].Text != "" {
		t.Errorf("got %+v", all)
	}
}

func TestEveryListedScenarioIsASuiteThatLoads(t *testing.T) {
	inFolderWith(t, nil)
	for _, s := range decode[[]listed](t, "list scenarios") {
		if err := os.WriteFile("s.yaml", []byte(decode[listed](t, "list scenarios "+s.Name).Text), 0o600); err != nil {
			t.Fatal(err)
		}
		const flags = " --backend custom --workload mixed --dry-run"
		fromFile, builtin := decode[runPlan](t, "run s.yaml"+flags).Trials, decode[runPlan](t, "run --scenario "+s.Name+flags).Trials
		if fmt.Sprint(fromFile) != fmt.Sprint(builtin) {
			t.Errorf("%s as a file gives\n%v, want\n%v", s.Name, fromFile, builtin)
		}
	}
}

func TestInit(t *testing.T) {
	inFolderWith(t, map[string]string{"mine.yaml": "rate: 5"})
	succeeds(t, map[string]string{"init": "backends:", "init --json": `"text"`, "init new.yaml": ""})
	succeeds(t, map[string]string{"run new.yaml --dry-run": "# 6 trials"})
	refuses(t, map[string]string{"init mine.yaml": "exists already", "init a.toml": "end the name in .yaml", "init no/such.yaml": "no such file"})
	if text, err := os.ReadFile("mine.yaml"); string(text) != "rate: 5" {
		t.Errorf("init left %q, %v", text, err)
	}
}

func TestDryRun(t *testing.T) {
	inFolderWith(t, map[string]string{"t.csv": "time_s,op,key,size\n0.5,put,a,1\n1.5,get,a,"})
	succeeds(t, map[string]string{
		"run --dry-run": "name: quick",
		"run --dry-run --clients 8 --connections 2":        "3 nodes, closed loop of 8, over 2 connections",
		"run --dry-run --backend noop --rate 5":            "1 node, 5 a second, at most 4096 in flight, over 64 connections",
		"run --dry-run --workload t.csv --speed 2":         "recorded pace times 2",
		"run --dry-run --operations 5":                     "3 trials, at least",
		"run --dry-run --backend etcd --endpoints [::1]:1": "its own nodes",
	})
	plan := decode[runPlan](t, "run --dry-run --backend hashicorp --sweep hashicorp.max_append_entries=64,256")
	if len(plan.Trials) != 2 || plan.Trials[1].Swept["hashicorp.max_append_entries"] != "256" || plan.Trials[1].Dir != "002-hashicorp-write-none-256" {
		t.Errorf("got %+v", plan)
	}
	refuses(t, map[string]string{
		"run --dry-run --backend hashicorp --option hashicorp.max_append_entries=5000":               "outside the limits of 1 to 1024",
		"run --dry-run --option dragonboat.memtable=1":                                               "below the limit of 1 MiB",
		"run --dry-run --option etcdraft.max_inflight_bytes=1":                                       "must be at least max_message_bytes",
		"run --dry-run --backend hashicorp --set raft={heartbeat:,election_timeout:}x":               "not valid YAML",
		"run --dry-run --backend hashicorp --set raft.heartbeat=1ms --set raft.election_timeout=5ms": "HeartbeatTimeout is too low",
		"run --dry-run --backend etcd --endpoints [::1]:1 --set raft.election_timeout=5s":            "has no effect on etcd",
		"run --dry-run --keys 1000000000000":                                                         "scale it down",
		"capacity --dry-run --slo p99<1s --sweep raft.fsync=true,false":                              "takes no sweep",
	})
	if entries, err := os.ReadDir("."); len(entries) != 1 {
		t.Errorf("dry runs left %v, %v", entries, err)
	}
}

func TestEveryNumericOptionHasBounds(t *testing.T) {
	for _, f := range shipped {
		for _, o := range f.Options {
			n := int64(f.Defaults().Int(o.Name))
			if (o.Kind == backends.IntOption || o.Kind == backends.BytesOption) && f.Open != nil && (o.Max == 0 || n > o.Max || n != 0 && n < o.Min) {
				t.Errorf("%s.%s has the default %d and the bounds %d to %d", f.Name, o.Name, n, o.Min, o.Max)
			}
		}
	}
}

func TestEveryFlagHasAVariable(t *testing.T) {
	inFolderWith(t, nil)
	t.Setenv("RAFTBENCH_DRY_RUN", "true")
	t.Setenv("RAFTBENCH_SET", "raft.pack=true;raft.fsync=false")
	succeeds(t, map[string]string{"run --rate 5": "fsync: false, pack: true"})
	t.Setenv("RAFTBENCH_PROFILE", "perhaps")
	refuses(t, map[string]string{"run --rate 5": "RAFTBENCH_PROFILE"})
}

func TestWorkloadCommands(t *testing.T) {
	inFolderWith(t, map[string]string{
		"own":     "recordcount=40\noperationcount=3\nthreadcount=2\ntarget=10\nmaxexecutiontime=9\nscanproportion=1",
		"t.csv":   "0,\"a,b\",3,0,1,get,0\n1,\"a,b\",3,900,1,get,0\n1,c,1,1,1,incr,0",
		"s.yaml":  "workloads: [write, {name: mine, mix: {delete: 1}, keys: 1}]",
		"bad.csv": "op,key\nfrob,a",
	})
	succeeds(t, map[string]string{
		"workload":                             "describe",
		"workload describe own":                "time limit",
		"workload describe ycsb-a":             "YCSB's sends one, 100 bytes",
		"workload describe t.csv":              "1 incr",
		"workload describe ycsb-e --json":      `"max_scan_length": 100`,
		"workload dump t.csv --load":           "op,key,size\ninsert,\"a,b\",900\n",
		"workload dump t.csv --speed 2":        "0.500000000,read,\"a,b\",0\n",
		"workload dump s.yaml --workload mine": "delete,k0000000,0\n",
	})
	refuses(t, map[string]string{
		"workload descibe": `did you mean "describe"?`, "workload dump s.yaml": "there are several", "workload dump bad.csv": "bad.csv:2",
		"workload dump write --keys 1,2": "takes one value here",
	})
	type row struct {
		Seconds float64 `json:"time_s"`
	}
	if got := decode[[]row](t, "workload dump write --rate 2 --duration 1500ms"); !slices.Equal(got, []row{{0}, {0.5}, {1}}) {
		t.Errorf("got %v", got)
	}
}

func TestCheck(t *testing.T) {
	const read = "{:process 1 :type :invoke :f :read} {:process 1 :type :ok :f :read :value 0}\n"
	inFolderWith(t, map[string]string{"h.edn": read, "empty.jsonl": ""})
	succeeds(t, map[string]string{"check h.edn --initial 0": "linearizable: yes\noperations: 1\n"})
	stdout, stderr, code := call(t, "check h.edn --counterexample why.html")
	if _, err := os.Stat("why.html"); err != nil || code != exit.Failed || !strings.Contains(stdout, "reason: ") {
		t.Errorf("exit %d, %v\n%s%s", code, err, stdout, stderr)
	}
	if got := decode[checkResult](t, "check h.edn"); got.Linearizable != "no" || got.Operations != 1 {
		t.Errorf("got %+v", got)
	}
	refuses(t, map[string]string{
		"check h.edn --skew 1ms": "takes no --skew", "check h.edn --budget 0s": "above zero", "check empty.jsonl": "no operations",
		"check missing": "no such file", "check .": "keep_history", "check . --initial 0": "is for a file",
	})
}

func TestAStoredSuiteOnEtcdKeepsItsConnections(t *testing.T) {
	inFolderWith(t, map[string]string{"old.yaml": "format: 1\nbackends: [{name: etcd, options: {connections: 2, endpoints: '[::1]:1,[::1]:2,[::1]:3'}}]"})
	succeeds(t, map[string]string{"run old.yaml --dry-run": "over 6 connections"})
}
