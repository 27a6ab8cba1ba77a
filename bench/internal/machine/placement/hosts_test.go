package placement

// The tests of this file run the real program on real hosts, which the environment names (docs/machines.md).

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/raftbench/raftbench/results"
)

// cleanUpLimit is how long anything of a run may outlive its controller or its link.
const cleanUpLimit = 30 * time.Second

const libraries = "custom,etcdraft,dragonboat,hashicorp"

// site is a place to run at.
type site struct {
	program   string
	placement string
	flags     []string
	running   func() string // lists what runs there of ours
}

func TestOverSSH(t *testing.T) {
	hosts := strings.Split(os.Getenv("RAFTBENCH_TEST_SSH_HOSTS"), ",")
	if len(hosts) < 4 {
		t.Skip("RAFTBENCH_TEST_SSH_HOSTS does not name four hosts")
	}
	ssh := SSH{ConfigFile: os.Getenv("RAFTBENCH_TEST_SSH_CONFIG")}
	const list = `pgrep -l -U $(id -u) raftbench`
	on := func(host, script string) string {
		text, err := ask(t.Context(), ssh.command(host, script+"; true"), nil)
		if err != nil {
			return err.Error()
		}
		return string(text)
	}
	s := site{program: buildProgram(t), placement: "ssh", flags: []string{
		"--hosts", strings.Join(hosts[:3], ","), "--driver-hosts", hosts[3] + "," + hosts[2],
		"--ssh-config=" + ssh.ConfigFile, "--data-dir", `~/.cache/raftbench/a b; $(false) 'c"`,
	}}
	s.running = func() (all string) {
		for _, host := range hosts {
			all += on(host, list+`; find .cache/raftbench -name "raftbench-data-*"`)
		}
		return all
	}
	s.testEverywhere(t)

	t.Run("strangers", func(t *testing.T) {
		s.testStrangers(t, func() (addresses []string) {
			for _, host := range hosts { // ss names the process only of the login's own sockets
				for line := range strings.Lines(on(host, `ss -Hltnp | grep -E "users:.*(raftbench|etcd|nats-server)"`)) {
					addresses = append(addresses, strings.Fields(line)[3])
				}
			}
			return addresses
		})
	})

	t.Run("cut link", func(t *testing.T) {
		link := os.Getenv("RAFTBENCH_TEST_SSH_LINK")
		if link == "" {
			t.Skip("RAFTBENCH_TEST_SSH_LINK names no program that takes a host's link down and up")
		}
		const listing = ".cache/raftbench/listing"
		r := s.startLongRun(t)
		// The host itself notes what runs at the limit, since bringing the link back would also end the agent.
		limit := time.After(cleanUpLimit + time.Second)
		on(hosts[1], fmt.Sprintf(`(sleep %.0f; %s; echo seen) >%s 2>&1 </dev/null & true`, cleanUpLimit.Seconds(), list, listing))
		must(t, exec.Command(link, hosts[1], "down").Run())
		restore := sync.OnceFunc(func() { must(t, exec.Command(link, hosts[1], "up").Run()) })
		defer restore()
		r.expectLoss(t, hosts[1])
		<-limit
		restore()
		var seen string
		await(t, time.Minute, "the host is back", func() bool {
			seen = on(hosts[1], "cat "+listing)
			return strings.HasSuffix(seen, "seen\n")
		})
		if left := strings.TrimSuffix(seen, "seen\n") + on(hosts[1], "rm "+listing) + s.running(); left != "" {
			t.Errorf("left on the hosts:\n%s", left)
		}
	})
}

func TestOnKubernetes(t *testing.T) {
	image := os.Getenv("RAFTBENCH_TEST_KUBE_IMAGE")
	if image == "" {
		t.Skip("RAFTBENCH_TEST_KUBE_IMAGE is not set")
	}
	// Runs use the first context, which needs only deploy/role.yaml. The second must also list pods.
	context := os.Getenv("RAFTBENCH_TEST_KUBE_CONTEXT")
	observer := Kube{Namespace: os.Getenv("RAFTBENCH_TEST_KUBE_NAMESPACE"), Context: cmp.Or(os.Getenv("RAFTBENCH_TEST_KUBE_OBSERVER"), context)}
	kubectl := func(args ...string) string {
		text, err := ask(t.Context(), observer.command(args...), nil)
		must(t, err)
		return string(text)
	}
	const ours = "--selector=app.kubernetes.io/name=raftbench"
	s := site{program: buildProgram(t), placement: "kubernetes", flags: []string{
		"--image", image, "--kube-namespace=" + observer.Namespace, "--kube-context=" + context, "--kube-drivers", "2",
	}}
	s.running = func() string {
		return kubectl("get", "pods", ours, "--output=name", "--field-selector=status.phase!=Succeeded,status.phase!=Failed")
	}
	s.testEverywhere(t)
	kubectl("delete", "pods", ours) // those of the killed controller have ended, but are still listed

	t.Run("deleted pod", func(t *testing.T) {
		r := s.startLongRun(t)
		victim := r.summary(t).Environment.Hosts[1].Name
		kubectl("delete", "pod", victim, "--wait=false")
		r.expectLoss(t, victim)
		if left := kubectl("get", "pods", ours, "--output=name"); left != "" {
			t.Errorf("pods are left:\n%s", left)
		}
	})
}

func (s site) testEverywhere(t *testing.T) {
	t.Run("doctor", func(t *testing.T) { // first, so that the runs below do not each copy the program
		said, err := exec.Command(s.program, append([]string{"doctor"}, s.flags...)...).CombinedOutput()
		if err != nil || !bytes.Contains(said, []byte("clock offset")) {
			t.Errorf("%v: %s", err, said)
		}
	})
	t.Run("outcomes", func(t *testing.T) {
		var runs sync.WaitGroup // not t.Parallel, which follows the cores: these runs mostly wait
		for backend := range strings.SplitSeq(cmp.Or(os.Getenv("RAFTBENCH_TEST_BACKENDS"), libraries), ",") {
			runs.Go(func() { t.Run(backend, func(t *testing.T) { s.testOutcomes(t, backend) }) })
		}
		runs.Wait()
	})
	t.Run("capacity", s.testCapacity)
	t.Run("killed controller", func(t *testing.T) {
		r := s.startLongRun(t)
		if s.running() == "" {
			t.Fatal("the run cannot be seen")
		}
		must(t, r.cmd.Process.Kill())
		await(t, cleanUpLimit, "nothing is left", func() bool { return s.running() == "" })
	})
}

func (s site) testOutcomes(t *testing.T, backend string) {
	const rate, seconds = 200, 6
	scenarios := cmp.Or(os.Getenv("RAFTBENCH_TEST_SCENARIOS"), "leader-crash,leader-isolated,replace-leader,corrupt-state")
	args := []string{"run", "--backend", backend, "--scenario", scenarios, "--workload", "mixed", "--keys", "500",
		"--rate", fmt.Sprint(rate), "--duration", fmt.Sprint(seconds, "s"), "--warmup", "500ms"}
	here, there := site{program: s.program}.start(t, args...), s.start(t, args...)
	here.expectExit(t, 0)
	there.expectExit(t, 0)
	t.Logf("took %.0f s here and %.0f s there", here.took.Seconds(), there.took.Seconds())
	want, got := here.summary(t), there.summary(t)
	if len(got.Trials) != strings.Count(scenarios, ",")+1 || got.Environment.Placement != s.placement {
		t.Fatalf("%d trials ran, placed by %s", len(got.Trials), got.Environment.Placement)
	}
	for _, host := range got.Environment.Hosts {
		if host.SyncMicros <= 0 || host.ClockBoundMicros == nil || len(host.RoundTripMicros) != len(got.Environment.Hosts) {
			t.Errorf("figures are missing from %+v", host)
		}
	}
	for i, trial := range got.Trials {
		if outcome(trial) != outcome(want.Trials[i]) || trial.Status != results.OK {
			t.Fatalf("%s:\n there %s\n here  %s", trial.Scenario, outcome(trial), outcome(want.Trials[i]))
		}
		if ops := trial.Ops; ops.Intended != rate*seconds || ops.OK+ops.Failed+ops.Unknown != ops.Intended || trial.Generator.Count != 2 {
			t.Errorf("%s: %+v from %d generators", trial.Scenario, ops, trial.Generator.Count)
		}
		if logs, _ := filepath.Glob(filepath.Join(there.out, trial.Dir, "*.log")); len(logs) < trial.Nodes {
			t.Errorf("%s: only these logs came back: %v", trial.Scenario, logs)
		}
		t.Logf("%s: %s; %+v", trial.Scenario, outcome(trial), *trial.Ops)
	}
}

// outcome is what must not depend on where a trial ran.
func outcome(trial results.Trial) string {
	text := fmt.Sprintf("%s, linearizable %s", trial.Status, trial.Linearizable)
	if trial.LostWrites != nil && trial.Converged != nil {
		text += fmt.Sprintf(", lost %d, converged %t", *trial.LostWrites, *trial.Converged)
	}
	if trial.Members != nil {
		text += fmt.Sprintf(", %d members, new one %t", len(trial.Members.End), !slices.Equal(trial.Members.Start, trial.Members.End))
	}
	if trial.BFT != nil {
		text += fmt.Sprintf(", %d convicted", len(trial.BFT.Convicted))
	}
	for _, f := range trial.Faults {
		text += fmt.Sprintf(", %s took effect %t", f.Do, f.TookEffect)
	}
	return text
}

func (s site) testCapacity(t *testing.T) {
	const known = 2000
	r := s.start(t, "capacity", "--json", "--backend", "noop", "--option", fmt.Sprint("noop.max_rate=", known),
		"--slo", "p99<100ms", "--condition", "healthy", "--keys", "100", "--duration", "2s", "--warmup", "200ms")
	r.expectExit(t, 0)
	var got struct {
		Capacities []struct {
			Rate float64 `json:"rate_per_s"`
		}
	}
	must(t, json.Unmarshal(r.stdout.Bytes(), &got))
	if len(got.Capacities) != 1 || got.Capacities[0].Rate < known*0.8 || got.Capacities[0].Rate > known*1.2 {
		t.Errorf("a server of %d a second was found to take %+v", known, got.Capacities)
	}
	t.Logf("found %+v of %d", got.Capacities, known)
}

func buildProgram(t *testing.T) string {
	if program := os.Getenv("RAFTBENCH_TEST_BINARY"); program != "" {
		return program
	}
	program := filepath.Join(t.TempDir(), "raftbench")
	cmd := exec.Command("go", "build", "-o", program, "github.com/raftbench/raftbench/cmd/raftbench")
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if said, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, said)
	}
	return program
}

// run is one command under way.
type run struct {
	cmd            *exec.Cmd
	out            string
	stdout, stderr bytes.Buffer
	ended          chan struct{}
	took           time.Duration
}

func (s site) start(t *testing.T, args ...string) *run {
	r := &run{out: filepath.Join(t.TempDir(), "out"), ended: make(chan struct{})}
	r.cmd = exec.Command(s.program, slices.Concat(args, s.flags, []string{"--out", r.out})...)
	r.cmd.Stdout, r.cmd.Stderr = &r.stdout, &r.stderr
	must(t, r.cmd.Start())
	go func() {
		started := time.Now()
		_ = r.cmd.Wait() // expectExit reads the code
		r.took = time.Since(started)
		close(r.ended)
	}()
	t.Cleanup(func() {
		_ = r.cmd.Process.Signal(os.Interrupt) // it has usually ended
		<-r.ended
		if t.Failed() {
			t.Logf("%q\n%s%s", r.cmd.Args, &r.stderr, &r.stdout)
		}
	})
	return r
}

// startLongRun returns in the middle of a run's second trial.
func (s site) startLongRun(t *testing.T) *run {
	r := s.start(t, "run", "--backend", "custom", "--rate", "1000,20", "--operations", "2000", "--keys", "100", "--warmup", "100ms")
	r.await(t, "the first trial is done", func() bool {
		summary, err := results.Read(r.out)
		return err == nil && len(summary.Trials) > 0
	})
	time.Sleep(2 * time.Second) // the tests hold wherever this lands, but are most telling under load
	return r
}

// await waits for something that happens while the run goes on.
func (r *run) await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	await(t, 5*time.Minute, what, func() bool {
		select {
		case <-r.ended:
			t.Fatal("the run has ended")
		default:
		}
		return holds()
	})
}

func (r *run) expectExit(t *testing.T, code int) {
	t.Helper()
	<-r.ended
	if got := r.cmd.ProcessState.ExitCode(); got != code {
		t.Fatalf("exit code %d, want %d", got, code)
	}
}

func (r *run) summary(t *testing.T) *results.Summary {
	summary, err := results.Read(r.out)
	must(t, err)
	return summary
}

func (r *run) expectLoss(t *testing.T, host string) {
	t.Helper()
	<-r.ended
	trials := r.summary(t).Trials
	if r.cmd.ProcessState.Success() || len(trials) != 2 || trials[0].Status != results.OK ||
		trials[1].Status != results.Failed || !strings.Contains(trials[1].Reason, "host "+host+" was lost") {
		t.Fatalf("want one trial kept and one failed by the loss of %s, got %+v", host, trials)
	}
	t.Logf("%s; %s", r.cmd.ProcessState, trials[1].Reason)
}

func await(t *testing.T, limit time.Duration, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(limit); !holds(); time.Sleep(200 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %s until %s", limit, what)
		}
	}
}
