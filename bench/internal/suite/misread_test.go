package suite

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// refusal is a suite file, flags, or both, with a part of the error that they must get.
type refusal struct{ file, flags, want string }

// loadCase takes the file's syntax from how it starts. An empty one is no file.
func loadCase(t *testing.T, file, flags string) string {
	switch {
	case file == "":
		return flags
	case strings.HasPrefix(file, "{"):
		return write(t, "s.json", file) + " " + flags
	case strings.HasPrefix(file, "#toml"):
		return write(t, "s.toml", file) + " " + flags
	}
	return suiteFile(t, file) + " " + flags
}

func mustRefuse(t *testing.T, cases []refusal) {
	t.Helper()
	inFolder(t)
	for _, c := range cases {
		if _, err := load(loadCase(t, c.file, c.flags)); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%.70q %s: got %.300v, want %s", c.file, c.flags, err, c.want)
		}
	}
}

func TestAmbiguousNumbersAreRefused(t *testing.T) {
	mustRefuse(t, []refusal{
		{"clients: [1,024]", "", "024 starts with 0"},
		{"rate: 01000", "", "01000 starts with 0"},
		{"rate: [1,500]", "", "as in 1500, and a list with spaces, as in [1, 500]"},
		{"#toml\nkeys = [2,500]", "", "could be one number or a list"},
		{"rate: 1.500", "", "could be 1.5 or 1500"},
		{"keys: 1.000", "", "not a whole number"},
		{"keys: 1.5e0", "", "not a whole number"},
		{"keys: 0o17", "", "not a whole number"},
		{"workloads: {name: m, mix: {read: 1,5}}", "", `unknown key "5"`},
		{"", "--rate 1,500", "as in 1500, and a list with spaces, as in '1, 500'"},
		{"", "--keys 1,500,2,600", "could be one number or a list"},
		{"", "--set rate=[1,500]", "could be one number or a list"},
		{"", "RAFTBENCH_KEYS=25,600", "could be one number or a list"},
		{"", "--sweep rate=1,500", "could be one number or a list"},
		{"", "--sweep snapshot.every=10,000", "starts with 0"},
	})
}

func TestPlainListsAndNumbersAreRead(t *testing.T) {
	inFolder(t)
	for _, c := range [][3]string{
		{"", "--clients 64,256", "0/64/10000 0/256/10000 "},
		{"", "--rate 1,~500", "1/4096/10000 500/4096/10000 "},
		{"", "--rate 100 --rate 200", "100/4096/10000 200/4096/10000 "},
		{"", "--rate 500,1000", "500/4096/10000 1000/4096/10000 "},
		{"rate: [1, 500]", "", "1/4096/10000 500/4096/10000 "},
		{`{"rate":[1,500],"keys":1e3,"clients":8.0,"duration":null}`, "", "1/8/1000 500/8/1000 "},
		{"rate: &r 1_000\nkeys: *r\nraft: {<<: {fsync: no, pack: no}, pack: yes}\n---\n", "", "1000/4096/1000 "},
	} {
		var got string
		for _, trial := range mustLoad(t, loadCase(t, c[0], c[1])+" --backend custom").Trials {
			rate := 0.0
			if trial.Pace != nil {
				rate = trial.Pace.Rate
			}
			got += fmt.Sprintf("%v/%d/%d ", rate, trial.Clients, trial.Workload.Records)
		}
		if got != c[2] {
			t.Errorf("%q: rate/clients/keys are %s", c, got)
		}
	}
}

func TestTextIsKeptAsTyped(t *testing.T) {
	inFolder(t)
	for _, typed := range []string{"3.10", "0123", "1e3", "0x1F", "True", "1_000", "2030-01-31", "12345678901234567890.0"} {
		files := []string{fmt.Sprintf("name: %s\nbackends: [{name: etcd, as: %[1]s, options: {prefix: %[1]s}}]", typed)}
		if typed == "3.10" || typed == "1e3" {
			files = append(files, fmt.Sprintf(`{"name": %s, "backends": [{"name": "etcd", "as": %[1]s, "options": {"prefix": %[1]s}}]}`, typed),
				fmt.Sprintf("#toml\nname = %s\n[[backends]]\nname = 'etcd'\nas = %[1]s\n[backends.options]\nprefix = %[1]s", typed))
		}
		for _, file := range files {
			s := mustLoad(t, loadCase(t, file, ""))
			if trial := s.Trials[0]; s.Name != typed || trial.Label != typed || trial.Options["prefix"] != typed {
				t.Errorf("%q gives the name %s, the label %s and %v", file, s.Name, trial.Label, trial.Options)
			}
		}
	}
	for _, words := range []string{suiteFile(t, "backends: {name: etcd, options: {prefix: ' a '}}"), "--backend etcd --option etcd.prefix=~a~"} {
		if got := mustLoad(t, words).Trials[0].Options["prefix"]; got != " a " {
			t.Errorf("%s: the prefix is %q", words, got)
		}
	}
	if got := mustLoad(t, loadCase(t, `{"seed": 9007199254740993}`, "")).Seed; got != 9007199254740993 {
		t.Errorf("the seed is %d", got)
	}
}

func TestWhatIsSaidTwiceIsRefused(t *testing.T) {
	const mine = "scenarios: {name: x, faults: [], "
	mustRefuse(t, []refusal{
		{"{\"thresholds\": [\"p99 < 1us\"],\n\"thresholds\": [\"errors == 0\"]}", "", "line 2: thresholds is given twice"},
		{`{"raft": {"fsync": true}, "RAFT": {"pack": true}}`, "", "raft is given twice"},
		{"rate: 1\nRate: 2", "", "line 2: rate is given twice"},
		{"raft: {fsync: true}\nraft.fsync: false", "", "raft.fsync is given twice"},
		{"#toml\nrate = 1\nRATE = 2", "", "line 3: rate is given twice"},
		{"#toml\n'raft.fsync' = true\n[raft]\nfsync = false", "", "fsync is given twice"},
		{"workloads: {name: m, mix: {read: 1, READ: 2}}", "", "read is given twice"},
		{mine + "set: {raft.pack: on, raft: {pack: off}}}", "", "raft.pack is given twice"},
		{mine + "set: {raft.pack: on}}\nraft: {pack: off}", "", "set.raft.pack: the same setting is given twice"},
		{mine + "expect: {converged: any}}\nexpect: {converged: yes}", "", "given twice"},
		{"workloads: {name: write, keys: 5}\nkeys: 6", "", "given twice"},
		{"workloads: {name: ycsb-a, properties: target=1}\nproperties: Target=2", "", "given twice"},
		{"workloads: ycsb-a\nproperties: [target=1, target=2]", "", "given twice"},
		{"workloads: ycsb-a\nkeys: 5", "-p recordcount=6", "given twice"},
		{"backends: {name: etcdraft, options: {pre_vote: no}}\noptions: etcdraft.pre_vote=yes", "", "given twice"},
		{"backends: {name: etcdraft, as: a}\noptions: [etcdraft.pre_vote=yes, a.pre_vote=no]", "", "given twice"},
		{"rate: [1000, 1e3]", "", "1e3 is there twice"},
		{"value_size: [1024, 1KiB]", "", "1KiB is there twice"},
		{"thresholds: [p99 < 1s, P99<1000ms]", "", "is there twice"},
		{"warmup: 1s\nsweep: {warmup: [1s, 2s]}", "", "given twice"},
		{"", "--rate 5 --set rate=6", "given twice"},
		{"", "--set thresholds=p99<1us --set thresholds=errors==0", "given twice"},
		{"", "--set raft.pack=on --set raft={pack:~off}", "given twice"},
		{"", "--backend service --endpoints a --option service.endpoints=b", "given twice"},
		{"", "RAFTBENCH_BACKEND=custom RAFTBENCH_BACKENDS=etcdraft", "given twice"},
	})
}

// A source with precedence may say a thing again. mustLoad checks that the effective suite then says it once.
func TestOverridesAreNotRepeats(t *testing.T) {
	inFolder(t)
	file := suiteFile(t, `
backends: [{name: etcdraft, as: a, options: {window: 2}}, {name: etcdraft, as: b}]
options: b.window=3
workloads: {name: ycsb-a, keys: 5, value_size: 5, properties: [target=1, recordcount=7]}
properties: fieldlength=3
scenarios: {name: x, faults: [], set: {raft.pack: on, retry_after: 1s}, expect: {converged: any}}`)
	trial := mustLoad(t, file+" --backend a --option a.window=4 --option a.window=5 --keys 6 --value-size 9 -p target=2 "+
		"--set raft.pack=on --set raft.pack=off --set expect.converged=yes --warmup 1s --warmup 3s").Trials[0]
	got := fmt.Sprint(trial.Options["window"], " ", trial.Workload.Records, trial.Workload.Values.Max, trial.Pace.Rate, trial.Raft.Pack,
		trial.RetryAfter, trial.Warmup, " ", trial.Expect.Converged)
	if got != "5 6 9 2 false 1s 3s yes" {
		t.Errorf("got %s", got)
	}
	// A stored suite held the overridden values too.
	stored := "format: 1\nworkloads: {name: ycsb-a, keys: 5}\nkeys: 6\nproperties: [target=1, target=2]\nthresholds: [max<1s, max<1s]"
	if s := mustLoad(t, suiteFile(t, stored)); s.Trials[0].Workload.Records != 6 || s.Trials[0].Pace.Rate != 2 {
		t.Errorf("format 1 gives\n%s", s.YAML())
	}
}

func TestWhatIsNotReadIsRefused(t *testing.T) {
	mustRefuse(t, []refusal{
		{"rate: 1\n---\nthresholds: p99 < 1us", "", "line 2: a second document"},
		{`{"rate": 1} {"rate": 2}`, "", "not valid JSON"},
		{"rate: 1\nrafft: {}", "", `did you mean "raft"?`},
		{"backends: [{name: custom, optons: }]", "", `did you mean "options"?`},
		{"backends: [{name: etcdraft, options: {pre_vote:false}}]", "", "unknown etcdraft option"},
		{"faults: {do: kill, at: 1s, for:2s}", "", "has no value"},
		{"workloads: {name: m, mix: {read: , update: 1}}", "", "mix.read: has no weight"},
		{"raft:\n\tfsync: no", "", "spaces, not tabs"},
		{"rate:\u00a05\nkeys: 5", "", "line 1 has a no-break space"},
		{"```yaml\nrate: 5\n```", "", "Markdown fence"},
		{"name: !important", "", "tags are not read"},
		{"backends: custom\noptions: etcdraft.pre_vote=no", "", "not a backend of this run"},
		{"workloads: {name: write, scan_length: 5}", "", "the mix has no scans"},
		{"workloads: t.csv\nkeys: 5", "", "no effect on a trace"},
		{"", "--backend service --set raft.election_timeout=5s", "raft.election_timeout has no effect on service"},
		{"", "--backend service --set raft.fsync=true", "raft.fsync has no effect on service"},
		{"", "--backend service --nodes 5", "nodes has no effect on service"},
		{"", "--backend service,etcd --leader 2", "leader has no effect on service or etcd"},
		{"snapshot: {every: 5}", "--backend etcd", "snapshot.every has no effect on etcd"},
	})
}

func TestResultsListOnlySettingsThatTookEffect(t *testing.T) {
	inFolder(t)
	s := mustLoad(t, "--backend custom,etcd,service --set raft.election_timeout=1s")
	for i, want := range []string{"1s 50ms 2s", "1s  2s", "  2s"} {
		m := s.Trials[i].Settings
		if got := m["raft.election_timeout"] + " " + m["raft.heartbeat"] + " " + m["warmup"]; got != want {
			t.Errorf("%s lists %v", s.Trials[i].Label, m)
		}
	}
	if len(s.Warnings) != 1 || !strings.Contains(s.Warnings[0], "no effect on service, so") {
		t.Errorf("the warnings are %q", s.Warnings)
	}
	// Suites from result folders list the defaults, and in format 1 whatever was given.
	for _, file := range []string{string(mustLoad(t, "").YAML()), "format: 1\nnodes: 5\nraft: {heartbeat: 1ms}"} {
		if text := string(mustLoad(t, suiteFile(t, file)+" --backend service").YAML()); strings.Contains(text, "raft:") || strings.Contains(text, "nodes:") {
			t.Errorf("the effective suite is\n%s", text)
		}
	}
}

func TestOptionsHaveBounds(t *testing.T) {
	mustRefuse(t, []refusal{
		{"", "--option etcdraft.window=9", "outside the limits of 2 to 8"},
		{"", "--option etcdraft.window=1", "outside the limits of 2 to 8"},
		{"", "--option etcdraft.buffer=2MiB", "past the limit of 1 MiB"},
		{"", "--option etcdraft.segment=1", "below the limit of 1 KiB"},
		{"", "--backend etcd --set raft.election_timeout=2m", "backend etcd: too slow"},
	})
}

func TestAFileRunsNoProgramUnasked(t *testing.T) {
	const file = "backends: {name: etcd, options: {binary: bin/etcd, cert: c.pem}}"
	mustRefuse(t, []refusal{
		{file, "", "only with --allow-commands"},
		{"format: 1\nbackends: etcd\noptions: etcd.binary=x", "", "only with --allow-commands"},
		{"backends: etcd\nsweep: {etcd.binary: [a, b]}", "", "only with --allow-commands"},
		{"backends: {name: etcd, as: e, options: {binary: x}}", "--backend e", "only with --allow-commands"},
	})
	here, err := os.Getwd()
	if err != nil {
		t.Fatal(err)
	}
	for flags, want := range map[string]string{
		"--allow-commands": filepath.Join(here, "my suites/bin/etcd"), "--etcd-binary etcd": "etcd", "--option etcd.binary=./e": filepath.Join(here, "e"),
	} {
		if got := mustLoad(t, suiteFile(t, file)+" "+flags).Trials[0].Options; got["binary"] != want || got["cert"] != filepath.Join(here, "my suites/c.pem") {
			t.Errorf("%s: got %v", flags, got)
		}
	}
}

func TestAFilesFaultRunsNoProgramUnasked(t *testing.T) {
	const file = `faults: [{do: command, at: 1s, run: [sh, -c, "kill $(cat a,b+c)"], heal: start now}]`
	mustRefuse(t, []refusal{
		{file, "", "only with --allow-commands"},
		{"faults: ['do=command,at=1s,run=true']", "", "only with --allow-commands"},
		{"scenarios: [{name: s, faults: [{do: UPGRADE, at: 1s, binary: x}]}]", "", "only with --allow-commands"},
		{"faults: [{do: command, at: 1s, run: 'a; b'}]", "--allow-commands", "not run by a shell"},
	})
	f := mustLoad(t, suiteFile(t, file)+" --allow-commands").Trials[0].Faults[0]
	if got := fmt.Sprintf("%q %q", f.RunCommand, f.HealCommand); got != `["sh" "-c" "kill $(cat a,b+c)"] ["start" "now"]` {
		t.Errorf("got %s", got)
	}
	mustLoad(t, "--fault do=command,at=1s,run=true")
}

func TestHugeAndNestedFilesAreRefused(t *testing.T) {
	const n = 400000
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 7; i++ {
		bomb += fmt.Sprintf("a%d: &a%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 10))
	}
	mustRefuse(t, []refusal{
		{"#toml\nrate = " + strings.Repeat("[", n) + strings.Repeat("]", n), "", "limit of 20,000"},
		{"#toml\nrate = " + strings.Repeat("[", 19000) + strings.Repeat("]", 19000), "", "limit of 16 deep"},
		{"#toml\n" + strings.Repeat("a.", n) + "a = 1", "", "limit of 16 deep"},
		{"#toml\n[" + strings.Repeat("a.", n) + "a]", "", "limit of 16 deep"},
		{"#toml\nrate = [" + strings.Repeat("1,", n) + "]", "", "limit of 20,000"},
		{`{"rate": ` + strings.Repeat("[", n) + strings.Repeat("]", n) + "}", "", "max depth"},
		{`{"rate": ` + strings.Repeat("[", 17) + strings.Repeat("]", 17) + "}", "", "limit of 16 deep"},
		{"rate: " + strings.Repeat("[", n) + strings.Repeat("]", n), "", "max depth"},
		{"rate: &a [*a]", "", "limit of 16 deep"},
		{bomb, "", "limit of 20,000"},
	})
}
