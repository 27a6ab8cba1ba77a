package managed_test

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/backends/etcd"
	"github.com/raftbench/raftbench/backends/nats"
	"github.com/raftbench/raftbench/bench/internal/exit"
	"github.com/raftbench/raftbench/bench/internal/trial/runner"
	"github.com/raftbench/raftbench/bench/internal/trial/system/systemtest"
	"github.com/raftbench/raftbench/results"
)

var factories = []backends.Factory{etcd.Factory(), nats.Factory()}

func TestMain(m *testing.M) { systemtest.Main(m, factories...) }

// installed returns the path of a product's server.
func installed(t *testing.T, backend string) string {
	variable := "RAFTBENCH_" + strings.ToUpper(backend)
	name := map[string]string{"etcd": "etcd", "nats": "nats-server"}[backend]
	path, err := exec.LookPath(cmp.Or(os.Getenv(variable), name))
	if err != nil && os.Getenv(variable) == "" {
		t.Skipf("no server: put %s on PATH, or name it in %s", name, variable)
	} else if err != nil {
		t.Fatal(err)
	}
	return path
}

// wrapped returns a script that starts the server. Before a restart, it runs a shell command in the trial's folder.
func wrapped(t *testing.T, backend, beforeRestart string) string {
	script := filepath.Join(t.TempDir(), "server")
	text := fmt.Sprintf("#!/bin/sh\nif [ -e started ]; then %s; fi\ntouch started\nexec %q \"$@\"\n", beforeRestart, installed(t, backend))
	if err := os.WriteFile(script, []byte(text), 0o755); err != nil {
		t.Fatal(err)
	}
	return script
}

func run(t *testing.T, backend, binary, flags string) (results.Trial, error) {
	t.Helper()
	flags = fmt.Sprintf("--backend %s --option %[1]s.binary=%s --rate 100 --connections 4 %s", backend, binary, flags)
	r, err := runner.Open(t.Context(), runner.Config{
		Suite: systemtest.Suite(t, flags, factories...), Dir: filepath.Join(t.TempDir(), "out"), Factories: factories,
	})
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	return r.Run(t.Context(), r.Suite.Trials[0])
}

// survives runs a trial that must be safe, and in which every fault must act. A busy machine may make them late.
func survives(t *testing.T, backend, flags string) results.Trial {
	t.Helper()
	r, err := run(t, backend, installed(t, backend), "--workload mixed --timeout 1s "+flags)
	if err != nil || r.Linearizable != "yes" || r.Converged == nil || !*r.Converged || r.LostWrites == nil || *r.LostWrites != 0 {
		t.Fatalf("%s: %s; %v", r.Status, r.Reason, err)
	}
	for _, f := range r.Faults {
		if !f.TookEffect {
			t.Errorf("%s had no effect: %s", f.Do, f.Evidence)
		}
	}
	if len(r.Servers) < r.Nodes || r.Implementation.Version == "" || len(r.PerNode) < r.Nodes || r.Snapshots != nil {
		t.Errorf("servers %+v, version %q, usage %+v, snapshots %v", r.Servers, r.Implementation.Version, r.PerNode, r.Snapshots)
	}
	return r
}

func TestAProductSurvivesFaultsOfItsProcessesAndLinks(t *testing.T) {
	for _, backend := range []string{"etcd", "nats"} {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			r := survives(t, backend, "--duration 2s --leader 2 --fault do=delay,target=3,delay=1ms,at=0s "+
				"--fault do=pause,target=3,at=0s,for=200ms --fault do=kill,target=3,at=1s,for=100ms")
			if r.LeaderAtStart != 2 || r.Elections == nil {
				t.Errorf("node %d led at the start", r.LeaderAtStart)
			}
		})
	}
}

func TestTheLeaderOfAProductCanBeReplaced(t *testing.T) {
	for _, backend := range []string{"etcd", "nats"} {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			flags := "--duration 1s --fault do=replace,target=1,at=0s"
			if backend == "etcd" { // or it would wait five seconds before each step
				flags += " --option etcd.flags=--strict-reconfig-check=false"
			}
			if r := survives(t, backend, flags); !slices.Equal(r.Members.End, []uint64{2, 3, 4}) || *r.Elections == 0 {
				t.Errorf("%+v after %d elections", r.Members, *r.Elections)
			}
		})
	}
}

func TestEtcdIsDefragmentedAndUpgraded(t *testing.T) {
	t.Parallel()
	newer := wrapped(t, "etcd", "true")
	r := survives(t, "etcd", "--duration 1s --fault do=defragment,target=2,mode=kill,at=0s --fault do=upgrade,target=3,at=500ms,binary="+newer)
	if last := r.Servers[len(r.Servers)-1]; len(r.Servers) != 4 || last.Node != 3 || last.Command[0] != newer || last.Version == "" {
		t.Errorf("the servers were %+v", r.Servers)
	}
}

func TestAMemberThatCannotStartAgainFailsTheTrial(t *testing.T) {
	t.Parallel()
	damaged := wrapped(t, "etcd", "echo garbage >node-1/member/snap/db")
	r, err := run(t, "etcd", damaged, "--nodes 1 --duration 1s --timeout 200ms --fault do=kill,at=0s,for=50ms")
	if err != nil || r.Status != results.Failed || !strings.Contains(r.Reason, "node-1 could not start again from its own data") {
		t.Errorf("%s: %s; %v", r.Status, r.Reason, err)
	}
}

func TestAStoreThatHasVanishedFailsTheTrial(t *testing.T) {
	t.Parallel()
	forgetful := wrapped(t, "nats", "rm -r node-1/jetstream")
	r, err := run(t, "nats", forgetful, "--nodes 1 --duration 500ms --timeout 200ms --fault do=kill,at=0s,for=50ms")
	if err != nil || r.Status != results.Failed || !strings.Contains(r.Reason, "the store has vanished on node 1") {
		t.Errorf("%s: %s; %v", r.Status, r.Reason, err)
	}
}

func TestWhatAProductCannotDoIsUnsupported(t *testing.T) {
	for flags, reason := range map[string]string{
		"nats --workload ycsb-e":                  "cannot read a range of keys",
		"nats --workload ycsb-b --reads any":      "no linearizable read at a follower",
		"nats --nodes 7":                          "at most 5",
		"nats --nodes 5 --scenario grow":          "needs 7 members",
		"nats --fault do=defragment,at=1s":        "no such maintenance",
		"etcd --scenario snapshot-catch-up":       "no call that makes a member snapshot",
		"etcd --scenario corrupt-state":           "unmodified",
		"etcd --scenario reconfigure-under-crash": "unmodified",
	} {
		backend, flags, _ := strings.Cut(flags, " ")
		if r, err := run(t, backend, "no-such-server", flags); err != nil || r.Status != results.Unsupported || !strings.Contains(r.Reason, reason) {
			t.Errorf("%s %s: %s, %s; %v", backend, flags, r.Status, r.Reason, err)
		}
	}
}

func TestAServerThatIsNotInstalledEndsTheRun(t *testing.T) {
	if _, err := run(t, "nats", "no-such-server", ""); err == nil || exit.Of(err) != exit.CouldNotRun || !strings.Contains(err.Error(), "nats.binary") {
		t.Errorf("got %v", err)
	}
}
