package suite

import (
	"fmt"
	"strings"
	"testing"
)

func TestBadFlags(t *testing.T) {
	inFolder(t)
	t.Chdir("my suites")
	for words, want := range map[string]string{
		"quik":                                       `did you mean "quick"?`,
		"missing.yaml":                               "missing.yaml: no such file",
		"ycsb/own":                                   "goes after --workload",
		"--backend custon":                           `--backend: unknown backend "custon": did you mean "custom"?`,
		"--backend custom,Custom":                    "there twice",
		"--backend=":                                 "--backend: is empty",
		"--workload ycsb-g":                          "neither a file nor built in",
		"--workload ycsb":                            "is a folder",
		"--scenario leader-crsh":                     `did you mean "leader-crash"?`,
		"--scenario shrink --nodes 3":                "--nodes: the scenario shrink needs at least 5 nodes",
		"--scenario all-crash --operations 5":        "all-crash: fault",
		"--fault do=kill,target=9,at=1s":             "there is no node 9",
		"--fault do=kill,at=10s":                     "not before the end",
		"--fault do=stale-reads,at=1s":               "no reads",
		"--fault do=kill,at=5s --workload t.csv":     "after the last operation, at 4s",
		"--fault do=kill,at=3s --workload ycsb/own":  "after the last operation, at 2s",
		"--duration 10":                              "--duration: 10 needs a unit",
		"--duration 0s":                              "outside the limits",
		"--rate -5":                                  "--rate: -5 is negative",
		"--rate 0":                                   "must be above 0",
		"--rate NaN":                                 "not a number",
		"--keys 10,000":                              "could be one number or a list",
		"--keys 0":                                   "no keys to choose from",
		"--clients 8 --connections 9":                "9 connections need at least as many clients",
		"--backend etcd --option etcd.connections=4": "connections is a key of the suite",
		"--nodes 16":                                 "1 to 15",
		"--leader 4":                                 "no node 4",
		"--value-size 4194305":                       "limit of 4 MiB",
		"--value-size 1.5":                           "not a size",
		"--repeat 3334":                              "10002 trials, past the limit of 10,000",
		"--seed -1":                                  "--seed",
		"--set raft.fsnc=false":                      `did you mean "raft.fsync"?`,
		"--set fsync=false":                          `did you mean "raft.fsync"?`,
		"--set raft=1":                               "takes a map",
		"--set raft.heartbeat=400ms":                 "three heartbeats",
		"--option etcdraft.prevote=false":            `did you mean "pre_vote"?`,
		"--option etcdraft.pre_vote=maybe":           "neither true nor false",
		"--option etcdraft.log=raftbnch":             `did you mean "raftbench"?`,
		"--option service.endpoints=a":               "not a backend of this run",
		"--endpoints a:1":                            "add --backend service",
		"-p recordcount=5":                           "there is none here",
		"-p recordcount --workload ycsb-a":           "key=value",
		"--speed 2":                                  "there is none here",
		"--speed 2 --rate 5 --workload t.csv":        "not both",
		"--arrival poisson":                          "set a rate",
		"--rate 5 --set rate_profile.shape=ramp":     "needs rate_profile.peak",
		"--threshold latncy<5ms":                     `unknown metric "latncy"`,
		"--threshold read.p99<5ms":                   "has no read",
		"--threshold throughput>90%":                 "closed loop",
		"--set regions.nodes=us-east1":               `did you mean "us-east-1"?`,
		"--set regions.table=gcp":                    "needs regions.nodes",
		"RAFTBENCH_DURATON=1s":                       "did you mean RAFTBENCH_DURATION?",
		"RAFTBENCH_WARMUP=1":                         "RAFTBENCH_WARMUP: 1 needs a unit",
	} {
		if _, err := load(words); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", words, err, want)
		}
	}
}

func TestBadFiles(t *testing.T) {
	inFolder(t)
	const mix = "workloads: {name: m, mix: {read: 1}, "
	for text, want := range map[string]string{
		"":                                                 "the suite is empty",
		"duraton: 1s":                                      `s.yaml: duraton: unknown key: did you mean "duration"?`,
		"format: 3\nnew_key: 1":                            `s.yaml: format is "3", but this raftbench reads suites of formats 1 and 2`,
		"duraton:":                                         `did you mean "duration"?`,
		"raft: {hartbeat: 1s}":                             `s.yaml: raft.hartbeat: unknown key: did you mean "raft.heartbeat"?`,
		"warmup: 2":                                        "s.yaml: warmup: 2 needs a unit",
		"warmup: [1s, 2s]":                                 "takes one value",
		"rate: 1,500":                                      "not a number",
		"rate: 1\nrate: 2":                                 "line 2",
		"rate: 1\n\tnodes: 3":                              "line 2",
		"backends: [{nme: custom}]":                        `backends[1]: unknown key "nme"`,
		"workloads: missing.csv":                           "my suites/missing.csv",
		"workloads: {name: m}":                             "neither a file nor built in",
		"workloads: {name: m, mix: {red: 1}}":              `did you mean "read"?`,
		"workloads: {name: m, mix: {read: 0}}":             "the mix is empty",
		mix + "distribution: zipfan}":                      `did you mean "zipfian"?`,
		mix + "distribution: zipfian, exponent: 2}":        "goes with the distribution zipf",
		mix + "distribution: hotspot, hot_ops: 80}":        "shares from 0 to 1",
		mix + "key_size: 4097}":                            "limit of 4 KiB",
		mix + "key_size: 3}":                               "the least is 5",
		mix + "value_size: {min: 9, max: 1}}":              "above the most",
		"workloads: {file: t.csv, keys: 5}":                "a trace decides this itself",
		"scenarios: {name: x, faults: [], set: {rate: 5}}": "only the suite can set rate",
		"faults: {do: kil, at: 1s}":                        `did you mean "kill"?`,
		"expect: {linearizable: no}":                       "unknown value",
		"#" + strings.Repeat(" ", 1<<20):                   "limit of 1.0 MiB",
	} {
		if _, err := load(suiteFile(t, text)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%.60q: got %v, want %s", text, err, want)
		}
	}
	for _, c := range [][3]string{
		{"s.json", "{\n\"rate\": 5,\n}", "s.json: line 3: not valid JSON"},
		{"s.toml", "rate = 5\nwarmup = 1s", "s.toml: line 2: not valid TOML"},
	} {
		if _, err := load(write(t, c[0], c[1])); !strings.Contains(fmt.Sprint(err), c[2]) {
			t.Errorf("%q: got %v, want %s", c[1], err, c[2])
		}
	}
}

func TestAForeignVariableOnlyWarns(t *testing.T) {
	s, err := load("RAFTBENCH_SERVICE_HOST=x")
	if err != nil || len(s.Warnings) != 1 {
		t.Fatalf("got %v, %+v", err, s)
	}
}
