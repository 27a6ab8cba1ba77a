package suite

import (
	"fmt"
	"strings"
	"testing"
)

func TestSweep(t *testing.T) {
	inFolder(t)
	const timeouts = "sweep: {raft.election_timeout: [300ms, 1 s]}"
	for _, c := range [][3]string{
		{timeouts, "--backend custom", "custom map[raft.election_timeout:300ms] 300ms; custom map[raft.election_timeout:1s] 1s"},
		{"raft: {election_timeout: 9s}", "--backend custom --sweep raft.election_timeout=0.3s,1s",
			"custom map[raft.election_timeout:300ms] 300ms; custom map[raft.election_timeout:1s] 1s"},
		{timeouts, "--backend custom --set raft.election_timeout=2s", "custom map[] 2s"},
		// A backend that a key or an option does not reach runs once.
		{timeouts, "--backend etcd,service", "etcd map[raft.election_timeout:300ms] 300ms; service map[] 300ms; etcd map[raft.election_timeout:1s] 1s"},
		{"", "--backend custom,etcdraft --sweep etcdraft.buffer=1KiB,2KiB",
			"custom map[] 500ms; etcdraft map[etcdraft.buffer:1024] 500ms; etcdraft map[etcdraft.buffer:2048] 500ms"},
		{"backends: {name: etcdraft, as: 3.10}\nsweep: {3.10.window: [2, 3], raft: {pack: [on]}}", "",
			"3.10 map[etcdraft.window:2 raft.pack:true] 500ms; 3.10 map[etcdraft.window:3 raft.pack:true] 500ms"},
	} {
		var got []string
		for _, trial := range mustLoad(t, loadCase(t, c[0], c[1])).Trials {
			got = append(got, fmt.Sprint(trial.Label, " ", trial.Swept, trial.Raft.ElectionTimeout))
			for name, text := range trial.Swept {
				if option, ok := strings.CutPrefix(name, "etcdraft."); ok && trial.Options[option] != text || !ok && trial.Settings[name] != text {
					t.Errorf("%s runs with %v and %v", trial.Dir, trial.Options, trial.Settings)
				}
			}
		}
		if strings.Join(got, "; ") != c[2] {
			t.Errorf("%q %s: got %s", c[0], c[1], strings.Join(got, "; "))
		}
	}
}

func TestEveryKindOfKeyCanBeSwept(t *testing.T) {
	inFolder(t)
	for flags, differs := range map[string]func(a, b Trial) bool{
		"--sweep duration=1s,2s":                    func(a, b Trial) bool { return 2*a.Duration == b.Duration },
		"--sweep seed=3,6":                          func(a, b Trial) bool { return 2*a.Seed == b.Seed },
		"--sweep clients=4,8":                       func(a, b Trial) bool { return 2*a.Clients == b.Clients },
		"--sweep connections=4,8":                   func(a, b Trial) bool { return 2*a.Connections == b.Connections },
		"--sweep value_size=1KiB,2KiB":              func(a, b Trial) bool { return 2*a.Workload.Values.Max == b.Workload.Values.Max },
		"--sweep arrival=constant,poisson --rate 5": func(a, b Trial) bool { return !a.Pace.Poisson && b.Pace.Poisson },
		"--sweep regions.clients=us-east-1,us-west-2 --set regions.nodes=us-east-1": func(_, b Trial) bool { return b.Regions.Clients[0] == "us-west-2" },
	} {
		if trials := mustLoad(t, "--backend custom "+flags).Trials; len(trials) != 2 || !differs(trials[0], trials[1]) || len(trials[1].Swept) != 1 {
			t.Errorf("%s: got %+v", flags, trials)
		}
	}
}

func TestBadSweeps(t *testing.T) {
	many := "1000"
	for i := 1001; i < 1110; i++ {
		many += fmt.Sprint(",", i)
	}
	mustRefuse(t, []refusal{
		{"", "--sweep raft.election_timeout", "takes KEY=A,B,C"},
		{"", "--sweep raft.election_timeout=", "has no values"},
		{"", "--sweep raft.electon_timeout=1s,2s", `did you mean "raft.election_timeout"?`},
		{"", "--sweep raft.election_timeout=1s,1000ms", "1000ms is there twice"},
		{"", "--sweep raft.election_timeout=1s,10ms", "three heartbeats"},
		{"", "--sweep warmup=1s --sweep warmup=2s", "given twice"},
		{"", "--sweep scenarios=none,chaos", "cannot be swept"},
		{"", "--sweep etcdraft.window=2,9", "outside the limits"},
		{"", "--sweep etcdraft.buffer=1024,1KiB", "1KiB is there twice"},
		{"", "--sweep etcdraft.window=2,3 --option etcdraft.window=4", "given twice"},
		{"", "--sweep nosuch.window=2,3", "not a backend of this run"},
		{"", "--backend service --sweep service.password=a,b", "is secret"},
		{"", "--backend service --sweep raft.fsync=true,false", "no effect on service"},
		{"", "--sweep snapshot.every=" + many + " --sweep snapshot.keep=" + many, "past the limit of 10,000"},
		{"backends: [etcdraft, {name: etcdraft, as: a}]\nsweep: {etcdraft.window: [2, 3]}", "--option a.window=4", "sweep it by label"},
	})
}
