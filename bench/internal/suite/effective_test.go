package suite

import (
	"math/rand/v2"
	"strings"
	"testing"
)

// Whatever loads must load again from its effective suite, as the same trials. mustLoad checks that.
func TestEffectiveSuiteOfAnyMixOfSources(t *testing.T) {
	inFolder(t)
	lines := []string{
		"format: 1", "backends: [custom, {name: etcdraft, as: a, options: {window: 2}}]", "backends: [etcd, service]",
		"options: etcdraft.buffer=5", "workloads: {name: ycsb-a, keys: 5, properties: target=9}", "workloads: t.csv",
		"properties: [fieldlength=3]", "scenarios: {name: x, faults: [], set: {retry_after: 1s, raft.pack: on}, expect: {converged: any}}",
		"scenarios: [none, snapshot-catch-up]", "keys: [3, 4]", "rate: 5", "clients: [1, 8]", "connections: 4", "operations: 50", "nodes: 5",
		"raft: {election_timeout: 1s}", "sweep: {warmup: [0s, 1s]}", "sweep: {a.buffer: [1, 2]}", "regions: {table: rtt.csv, nodes: [a, b]}",
	}
	flags := []string{
		"--backend a", "--backend service", "--backend etcdraft,etcd", "--workload ycsb-b", "--keys 7", "--value-size 1KiB", "-p target=2",
		"--option etcdraft.window=3", "--sweep etcdraft.window=4,5", "--sweep raft.election_timeout=2s,3s", "--sweep clients=4,16",
		"--sweep duration=5s,6s", "--warmup 3s", "--connections 2", "--set raft.pack=off", "--set expect.converged=yes", "--repeat 2",
		"RAFTBENCH_KEYS=9", "RAFTBENCH_OPTION=etcdraft.buffer=7", "RAFTBENCH_SWEEP=seed=1,9",
	}
	random := rand.New(rand.NewPCG(1, 2))
	some := func(all []string, separator string) (text string) {
		for _, i := range random.Perm(len(all))[:1+random.IntN(4)] {
			text += all[i] + separator
		}
		return text
	}
	loaded := 0
	for range 300 {
		file := some(lines, "\n")
		words := suiteFile(t, file) + " " + some(flags, " ")
		if _, err := load(words); err != nil {
			continue
		}
		if loaded++; mustLoad(t, words) != nil && t.Failed() {
			t.Fatalf("the file was %s", strings.ReplaceAll(file, "\n", "; "))
		}
	}
	if loaded < 75 {
		t.Errorf("only %d of the suites loaded", loaded)
	}
}
