package suite

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/trial/fault"
	"github.com/raftbench/raftbench/internal/workloads"
)

var replicated = backends.Capabilities{Replicated: true, TLS: true}

func open(backends.Config) (backends.Backend, error) { return nil, nil }

var factories = []backends.Factory{
	{Name: "custom", Open: open, Capabilities: replicated},
	{Name: "dragonboat", Open: open, Capabilities: replicated},
	{Name: "etcdraft", Open: open, Capabilities: replicated, Options: []backends.Option{
		{Name: "pre_vote", Kind: backends.BoolOption, Default: "true"},
		{Name: "buffer", Kind: backends.BytesOption, Default: "1024", Max: 1 << 20},
		{Name: "max_inflight", Kind: backends.IntOption, Default: "512"},
		{Name: "window", Kind: backends.IntOption, Default: "0", Min: 2, Max: 8},
		{Name: "segment", Kind: backends.BytesOption, Default: "4096", Min: 1024},
		{Name: "log", Default: "etcd", Choices: []string{"etcd", "raftbench"}},
	}},
	{Name: "etcd", Options: []backends.Option{
		{Name: "binary", Flag: "etcd-binary", Command: true, Path: true},
		{Name: "cert", Path: true},
		{Name: "prefix"},
	}, Settings: func(backends.Options) []string { return []string{"nodes", "raft.election_timeout"} },
		CheckTimers: func(_ backends.Options, _, electionTimeout time.Duration) error {
			if electionTimeout > time.Minute {
				return errors.New("too slow")
			}
			return nil
		}},
	{Name: "service", Options: []backends.Option{
		{Name: "endpoints", Flag: "endpoints"},
		{Name: "password", Flag: "password", Secret: true},
		{Name: "pin", Kind: backends.IntOption, Default: "0", Secret: true},
	}, Connect: func(context.Context, backends.Options, backends.Demand) (backends.System, error) { return nil, nil }},
}

var files = map[string]string{
	"ycsb/own":  "workload=core\nrecordcount=100\noperationcount=500\nthreadcount=8\ntarget=250\n",
	"other/own": "workload=core\nrecordcount=7\nmaxexecutiontime=3\n",
	"t.csv":     "time_s,op,key,size\n0.5,get,a,\n4.5,put,a,9\n",
	"rtt.csv":   "from,a,b\na,0,40\n",
}

// inFolder moves to a folder whose subfolder "my suites" holds the files.
func inFolder(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, text := range files {
		write(t, "my suites/"+name, text)
	}
}

func write(t *testing.T, path, text string) string {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// load takes words that are flags, RAFTBENCH_* variables or the suite. In them, ~ stands for a space.
func load(words string) (*Suite, error) {
	set, input := pflag.NewFlagSet("test", pflag.ContinueOnError), Input{DefaultName: "run"}
	flags := AddFlags(set, factories)
	var args []string
	for word := range strings.FieldsSeq(words) {
		if word = strings.ReplaceAll(word, "~", " "); word == "--allow-commands" {
			input.AllowCommands = true
		} else if strings.HasPrefix(word, envPrefix) {
			input.Environ = append(input.Environ, word)
		} else {
			args = append(args, word)
		}
	}
	if err := set.Parse(args); err != nil {
		return nil, err
	}
	input.Source = set.Arg(0)
	return flags.Load(input)
}

// mustLoad also checks that the effective suite, from another folder, gives the same trials.
func mustLoad(t *testing.T, words string) *Suite {
	t.Helper()
	s, err := load(words)
	if err != nil {
		t.Fatalf("%s: %v", words, err)
	}
	again, err := load(write(t, "results/suite.yaml", string(s.YAML())) + " --allow-commands")
	if err != nil {
		t.Fatalf("%s: the effective suite: %v\n%s", words, err, s.YAML())
	}
	if again.Name != s.Name || again.Digest() != s.Digest() || !reflect.DeepEqual(withoutWarnings(again), withoutWarnings(s)) {
		t.Errorf("%s: the effective suite gives other trials:\n%s", words, s.YAML())
	}
	return s
}

// withoutWarnings leaves out the warnings, as they name files as they were typed.
func withoutWarnings(s *Suite) []Trial {
	trials := slices.Clone(s.Trials)
	for i := range trials {
		spec := *trials[i].Workload
		spec.Warnings, trials[i].Workload = nil, &spec
	}
	return trials
}

func suiteFile(t *testing.T, text string) string {
	return strings.ReplaceAll(write(t, "my suites/s.yaml", text), " ", "~")
}

func TestDefaults(t *testing.T) {
	inFolder(t)
	s := mustLoad(t, "")
	got := s.Trials[0]
	got.Workload, got.Work, got.Settings = nil, nil, nil
	want := Trial{
		Dir: "001-custom-write-none", Seed: 1, Backend: "custom", Label: "custom", Options: backends.Options{},
		WorkloadName: "write", Nodes: 3, Leader: 1, Groups: 1, Clients: 64, Connections: 64, Duration: 10 * time.Second, Warmup: 2 * time.Second,
		Timeout: 5 * time.Second, RetryAfter: 250 * time.Millisecond, Scenario: "none", Check: true, KeepHistory: "failed",
		Raft:     Raft{50 * time.Millisecond, 500 * time.Millisecond, true, false},
		Snapshot: Snapshot{Every: 500000, EveryBytes: 256 << 20, Keep: 50000, KeepBytes: 64 << 20},
		BFT:      BFT{Enabled: true, Interval: time.Second},
	}
	if len(s.Trials) != 3 || !reflect.DeepEqual(got, want) {
		t.Errorf("%d trials, the first\n%+v, want\n%+v", len(s.Trials), got, want)
	}
}

func TestRepeatsAreInterleaved(t *testing.T) {
	inFolder(t)
	var order string
	for _, trial := range mustLoad(t, "--repeat 3 --seed 5 --rate 1,2").Trials {
		order += fmt.Sprintf("%c%v%d ", trial.Backend[0], trial.Pace.Rate, trial.Seed)
	}
	if want := "c15 e15 d15 c25 e25 d25 e16 d16 c16 e26 d26 c26 d17 c17 e17 d27 c27 e27 "; order != want {
		t.Errorf("got %s", order)
	}
}

func TestPrecedence(t *testing.T) {
	inFolder(t)
	file := suiteFile(t, "backends: [custom, {name: etcdraft, as: mine, options: {pre_vote: no, buffer: 1, log: raftbench}}]\n"+
		"rate: 1\nwarmup: 1s\ntimeout: 1s\noperations: 5\nraft: {fsync: false}")
	s := mustLoad(t, file+" RAFTBENCH_RATE=2 RAFTBENCH_WARMUP=2s RAFTBENCH_RAFT_ELECTION_TIMEOUT=2s RAFTBENCH_OPTION=mine.buffer=2;mine.log=etcd "+
		"RAFTBENCH_CORPUS=x RAFTBENCH_ETCD=x RAFTBENCH_TEST_RATE=x --rate 3 --duration 3s --backend mine --option etcdraft.buffer=3KiB --set bft={action:~recover}")
	got := s.Trials[0]
	if summary := fmt.Sprint(s.Name, len(s.Trials), s.Warnings, got.Pace.Rate, got.Warmup, got.Timeout, got.Duration, got.Operations, got.Raft, got.RetryAfter,
		got.Options, got.BFT.Recover); summary != "s1 [] 3 2s 1s 3s 0 {50ms 2s false false} 1s map[buffer:3072 log:etcd max_inflight:512 pre_vote:false segment:4096 window:0] true" {
		t.Errorf("got %s", summary)
	}
}

func TestACommandsDefaultsYieldToTheFile(t *testing.T) {
	flags := AddFlags(pflag.NewFlagSet("test", pflag.ContinueOnError), factories)
	s, err := flags.Load(Input{Source: "quick", Defaults: map[string]string{"rate": "1000", "duration": "4s"}})
	if err != nil {
		t.Fatal(err)
	}
	if got := s.Trials[0]; got.Pace.Rate != 1000 || got.Duration != 5*time.Second || !strings.Contains(string(s.YAML()), "rate: 1000") {
		t.Errorf("got\n%s", s.YAML())
	}
}

func TestFormatsAndEncodingsAgree(t *testing.T) {
	inFolder(t)
	const clean = "rate: [100, 1000000]\nworkloads:\n  - {name: Mine, mix: {read: 9, update: 1}}\nraft:\n  fsync: false\n"
	utf16 := "\xff\xfe" + strings.Join(strings.Split(clean, ""), "\x00") + "\x00"
	want := mustLoad(t, write(t, "clean/s.yaml", clean))
	for path, text := range map[string]string{
		"s.toml":       "rate = [100, 1_000_000]\n[[workloads]]\nname = 'Mine'\nmix = {read = 9, update = 1}\n[raft]\nfsync = false\n",
		"s.JSON":       "\ufeff" + `{"rate": [100, 1e6], "workloads": {"name": "Mine", "mix": {"read": 9, "update": 1}}, "raft.fsync": false}`,
		"crlf/s.yml":   "\ufeff" + strings.ReplaceAll(clean, "\n", " \r\n\r\n"),
		"café/s.yaml":  utf16,
		"cased/s.yaml": strings.NewReplacer("rate", "Rate", "read", "READ", "fsync: false", "FSync: False").Replace(clean),
	} {
		if got := mustLoad(t, write(t, path, text)); !reflect.DeepEqual(got.Trials, want.Trials) {
			t.Errorf("%s gives\n%s", path, got.YAML())
		}
	}
}

func TestWhoDecidesLoadAndLength(t *testing.T) {
	inFolder(t)
	t.Chdir("my suites")
	for words, want := range map[string]string{
		"--rate 50":                                     "rate 50, speed 0, 4096 clients, 10s, 0 operations, 10000 keys",
		"--workload ycsb-a --value-size 1KiB":           "rate 0, speed 0, 64 clients, 10s, 0 operations, 1000 keys",
		"--workload ycsb/own":                           "rate 250, speed 0, 8 clients, 0s, 500 operations, 100 keys",
		"--workload ycsb/own --rate 9 -p recordcount=5": "rate 9, speed 0, 4096 clients, 0s, 500 operations, 5 keys",
		"--workload ycsb/own --clients 2 --duration 1s": "rate 0, speed 0, 2 clients, 1s, 0 operations, 100 keys",
		"--workload other/own,ycsb/own --keys 30":       "rate 0, speed 0, 1 clients, 3s, 0 operations, 30 keys",
		"--workload other/own --operations 4":           "rate 0, speed 0, 1 clients, 0s, 4 operations, 7 keys",
		"--workload t.csv":                              "rate 0, speed 1, 4096 clients, 0s, 2 operations, 1 keys",
		"--workload t.csv --speed 4 --clients 3":        "rate 0, speed 4, 3 clients, 0s, 2 operations, 1 keys",
		"--workload t.csv --clients 3":                  "rate 0, speed 0, 3 clients, 0s, 2 operations, 1 keys",
		"--workload t.csv --rate 7 --keys 5":            "rate 7, speed 0, 4096 clients, 0s, 2 operations, 1 keys",
		"latency --rate max --arrival constant":         "rate 0, speed 0, 64 clients, 10s, 0 operations, 10000 keys",
	} {
		trial, rate := mustLoad(t, words).Trials[0], 0.0
		if trial.Pace != nil {
			rate = trial.Pace.Rate
		}
		got := fmt.Sprintf("rate %v, speed %v, %d clients, %v, %d operations, %d keys", rate, trial.Speed, trial.Clients, trial.Duration, trial.Operations, trial.Workload.Records)
		if trace := trial.Workload.Trace; got != want || trace != nil && trace.Speed != trial.Speed {
			t.Errorf("%s: got %s, want %s", words, got, want)
		}
	}
}

func TestScenariosYieldToTheUser(t *testing.T) {
	inFolder(t)
	const words = "--backend custom --scenario none,shrink,snapshot-catch-up"
	describe := func(s *Suite) (text string) {
		for _, trial := range s.Trials {
			text += fmt.Sprintf("%d/%d ", trial.Nodes, trial.Snapshot.Keep)
		}
		return text
	}
	if got := describe(mustLoad(t, words)); got != "3/50000 5/50000 3/100 " {
		t.Errorf("got %s", got)
	}
	if got := describe(mustLoad(t, words+" --nodes 7 --set snapshot.keep=9")); got != "7/9 7/9 7/9 " {
		t.Errorf("got %s", got)
	}
}

func TestOwnScenarioMixAndRegions(t *testing.T) {
	inFolder(t)
	trials := mustLoad(t, suiteFile(t, `
name: "1.10"
backends: {name: custom, as: "../=Ünï <b>"}
workloads:
  - name: mine
    mix: {read: 80%, scan: 20%}
    distribution: zipf
    exponent: 1.2
    key_size: 32
    value_size: [{size: 100, weight: 3}, {size: 1KiB, weight: 1}]
    scan_length: {min: 5, max: 9}
  - {file: ycsb/own, properties: [recordcount=3]}
scenarios:
  - name: split
    nodes: 5
    set: {raft: {election_timeout: 1s}}
    expect: {converged: any}
    faults: [{do: partition, groups: [[1, 2], [3, 4, 5]], at: 50%}]
faults: ["do=cut,links=1>2,at=1s", {do: cut, links: [[2, 3]], at: 2s}]
expect: {linearizable: any}
regions: {table: rtt.csv, nodes: [A, b]}
rate: 100
duration: 8s
rate_profile: {shape: steps, peak: 400, steps: 2}
`)).Trials
	got := trials[0]
	wantWork := map[string]string{
		"workload.mix": "read 80%, scan 20%", "workload.distribution": "zipf, exponent 1.2", "workload.keys": `"k" and 31 or more digits, ordered`,
		"workload.value_size": "100 (weight 3), 1024 (weight 1)", "workload.scan_length": "uniform from 5 to 9",
		"arrival": "constant", "duration": "8s", "rate_profile": "1x for 4s, 4x for 4s",
		"faults":        "do=partition,groups=1+2/3+4+5,at=50%; do=cut,links=1>2,at=1s; do=cut,links=2-3,at=2s",
		"regions.nodes": "a,b", "regions.clients": "a", "regions.table": "a: 0s 40ms; b: 40ms 0s",
	}
	if !reflect.DeepEqual(got.Work, wantWork) {
		t.Errorf("work %q", got.Work)
	}
	if got.Dir != "001-n-b-mine-split" || got.Nodes != 5 || got.RetryAfter != 500*time.Millisecond || len(got.Faults) != 3 ||
		got.Expect != (fault.Expect{Linearizable: "any", Converged: "any"}) || trials[1].Workload.Records != 3 {
		t.Errorf("got %+v", got)
	}
}

func TestEverythingBuiltInLoads(t *testing.T) {
	inFolder(t)
	entries, err := builtinFiles.ReadDir("builtin")
	if len(entries) != len(Builtins()) {
		t.Errorf("%d files for %d suites, %v", len(entries), len(Builtins()), err)
	}
	for _, b := range Builtins() {
		if s := mustLoad(t, b.Name); s.Name != b.Name || len(s.Warnings) > 0 {
			t.Errorf("%s is called %s, and warns %q", b.Name, s.Name, s.Warnings)
		}
	}
	for _, s := range fault.Scenarios() {
		mustLoad(t, "--workload mixed --scenario "+s.Name)
	}
	mustLoad(t, suiteFile(t, Example))
	// Every line that the example comments out must work too.
	var all []string
	for line := range strings.Lines(Example) {
		indent, rest, commented := strings.Cut(line, "# ")
		if commented && strings.TrimSpace(indent) == "" && (strings.HasPrefix(strings.TrimSpace(rest), "- ") || slices.ContainsFunc(keys, func(k key) bool {
			group, _, _ := strings.Cut(k.name, ".")
			return strings.HasPrefix(rest, group+":")
		})) {
			line = indent + rest
		}
		all = append(all, line)
	}
	if s := mustLoad(t, suiteFile(t, strings.Join(all, ""))); len(s.Trials) != 24 || s.Trials[0].Regions == nil {
		t.Errorf("the whole example gives\n%s", s.YAML())
	}
}

func TestEtcdPresets(t *testing.T) {
	inFolder(t)
	for name, want := range map[string][2]int{"s": {150, 50}, "m": {1000, 200}, "l": {8000, 500}, "xl": {15000, 1000}} {
		trial := mustLoad(t, "etcd-perf-"+name).Trials[0]
		stream, err := trial.Workload.Run(1)
		if err != nil {
			t.Fatal(err)
		}
		var op workloads.Op
		stream.Next(&op)
		if [2]int{int(trial.Pace.Rate), trial.Clients} != want || trial.Duration != time.Minute || len(op.Key) != 256 || op.Size != 1024 || len(trial.Thresholds) != 4 {
			t.Errorf("%s: %+v, first %+v", name, trial, op)
		}
	}
}

func TestSecretsStayOutOfFilesAndMessages(t *testing.T) {
	inFolder(t)
	const secret = " hunter2"
	for _, words := range []string{"--password ~hunter2", "--option service.password=~hunter2", "RAFTBENCH_PASSWORD=~hunter2",
		suiteFile(t, "options: ['service.password= hunter2']")} {
		s, err := load("--backend service --endpoints a:1,b:2 " + words)
		if err != nil {
			t.Fatal(err)
		}
		trial := s.Trials[0]
		shown := fmt.Sprint(string(s.YAML()), trial.Work, trial.Settings, s.Warnings)
		if !strings.HasSuffix(secret, trial.Options["password"]) || len(trial.Options["password"]) < 7 || strings.Contains(shown, "hunter2") || !strings.Contains(shown, "a:1,b:2") {
			t.Errorf("%s: options %q, shown %s", words, trial.Options, shown)
		}
	}
	for _, words := range []string{"--option service.pasword=hunter2", "--option servce.password=hunter2", "--option hunter2",
		"--option service.pin=hunter2", "--set password=hunter2", "RAFTBENCH_PASWORD=hunter2", "--backend service --password hunter2"} {
		if _, err := load("--backend service " + words); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", words, err)
		}
	}
}

func TestEstimate(t *testing.T) {
	inFolder(t)
	for words, want := range map[string]string{
		"--duration 20s":                       "1m15s true",
		"--operations 3000 --rate 100":         "1m45s true",
		"--operations 3000 --clients 1":        "24s false",
		"--workload my~suites/t.csv --speed 2": "21s true",
	} {
		if got := fmt.Sprint(mustLoad(t, words+" --keys 1").Estimate()); got != want {
			t.Errorf("%s: got %s, want %s", words, got, want)
		}
	}
}

func TestMemory(t *testing.T) {
	inFolder(t)
	const memory = 4 << 30
	for words, want := range map[string]string{
		"":                                   "<nil>",
		"--keys 2000000":                     "<nil>",
		"--keys 2000000 --nodes 5":           "504 MiB in all; on 5 nodes",
		"--keys 100000000":                   "scale it down with --keys 1120000",
		"--keys 1120000":                     "<nil>",
		"--keys 100000000 --backend service": "<nil>",
		"etcd-perf-xl":                       "900,000 records",
	} {
		if got := fmt.Sprint(mustLoad(t, words).CheckMemory(memory)); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", words, got, want)
		}
	}
}

func TestLargePublicWorkloadIsRefusedUnlessItFits(t *testing.T) {
	corpus := os.Getenv("RAFTBENCH_CORPUS")
	if corpus == "" {
		t.Skip("RAFTBENCH_CORPUS does not name the folder of public test files")
	}
	s, err := load("--workload " + strings.ReplaceAll(filepath.Join(corpus, "ycsb/wild/cachereplay-zipfian-lengths"), " ", "~"))
	if err != nil {
		t.Fatal(err)
	}
	if small, large := s.CheckMemory(8<<30), s.CheckMemory(64<<30); !strings.Contains(fmt.Sprint(small), "--keys") || large != nil {
		t.Errorf("in 8 GiB: %v; in 64 GiB: %v", small, large)
	}
}

func TestConnections(t *testing.T) {
	inFolder(t)
	const etcd = "format: 1\nbackends: [{name: etcd, options: {connections: 4}}"
	for _, c := range []struct{ file, flags, want string }{
		{"backends: custom", "--clients 1,64,4096", "1/1 64/64 4096/1024 "},
		{"backends: custom", "--rate 5 --clients 8,4096", "8/8 4096/64 "},
		{"backends: custom", "--workload my~suites/t.csv", "4096/64 "},
		{"backends: custom", "--connections 1,2000", "64/1 2000/2000 "},
		{"backends: custom", "--clients 2,64 --connections 4,16", "2/2 64/4 64/16 "},
		{"format: 2\nbackends: custom", "", "64/64 "},
		{"format: 1\nbackends: custom", "", "64/1 "},
		{"format: 1\nbackends: custom", "--connections 8", "64/8 "},
		{etcd + "]", "", "64/4 "},
		{etcd + "]", "--clients 2", "2/2 "},
		{etcd + "]\noptions: etcd.connections=7", "", "64/7 "},
		{"format: 1\nbackends: etcd", "", "64/4 "},
		{etcd + "]\noptions: etcd.connections=1", "", "64/1 "},
		{etcd + ", custom]", "", "64/4 64/4 64/1 64/1 "},
	} {
		var got string
		for _, trial := range mustLoad(t, suiteFile(t, c.file)+" "+c.flags).Trials {
			got += fmt.Sprintf("%d/%d ", trial.Clients, trial.Connections)
		}
		if got != c.want {
			t.Errorf("%q %s: clients/connections are %s, want %s", c.file, c.flags, got, c.want)
		}
	}
}
