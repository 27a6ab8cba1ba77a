package placement

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/raftbench/raftbench/bench/internal/exit"
	"github.com/raftbench/raftbench/bench/internal/machine/agent"
	"github.com/raftbench/raftbench/results"
)

// TestMain lets the test binary stand in for `raftbench agent`.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "agent" {
		if err := agent.Serve(context.Background(), os.Stdin, os.Stdout, nil); err != nil {
			fmt.Fprintln(os.Stderr, err)
		}
		syscall.Exit(0) // os.Exit would wait a second under the race detector
	}
	m.Run()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// fakeSSH puts an ssh on the path whose hosts are folders, and returns the folder that holds them. It logs its
// arguments there.
func fakeSSH(t *testing.T, hosts ...string) string {
	dir := t.TempDir()
	for _, host := range hosts {
		must(t, os.Mkdir(filepath.Join(dir, host), 0o755))
	}
	must(t, os.WriteFile(filepath.Join(dir, "ssh"), []byte(`#!/bin/sh
cd "$(dirname "$0")"
echo "$*" >>log
while [ "$1" != -- ]; do shift; done
cd "$2" 2>/dev/null || { echo "ssh: Could not resolve hostname $2" >&2; exit 255; }
printf 'A noisy login script'
PATH=$PWD:$PATH SSH_CONNECTION='127.0.0.1 50000 127.0.0.1 22' exec sh -c "$3"
`), 0o755))
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	return dir
}

func TestSSHCopiesOnceAndKeepsPathsFromTheShell(t *testing.T) {
	dir := fakeSSH(t, "a", "b")
	const dataDir = `x y; $(touch z) 'q"`
	config := Config{DataDir: "~/" + dataDir, SSH: SSH{Hosts: []string{"b", "a"}, DriverHosts: []string{"a", "a"}}}
	for range 2 {
		c, err := Open(t.Context(), config, nil)
		must(t, err)
		scratch, err := c.Nodes[0].Begin(t.Context())
		must(t, err)
		if !strings.HasSuffix(filepath.Dir(scratch), "/b/"+dataDir) || len(c.Drivers) != 2 || c.Drivers[1] != c.Nodes[1] {
			t.Errorf("the scratch folder is %s, and the drivers are %v", scratch, c.Drivers)
		}
		env := c.Environment()
		if a := env.Hosts[1]; env.Placement != "ssh" || len(env.Hosts) != 2 || a.Name != "a" || len(a.Roles) != 2 ||
			a.RoundTripMicros["b"] <= 0 || max(*a.ClockOffsetMicros, -*a.ClockOffsetMicros) > *a.ClockBoundMicros+1 {
			t.Errorf("got %+v", env)
		}
		must(t, c.Close())
		if _, err := os.Stat(scratch); err == nil {
			t.Error("the scratch folder is left")
		}
	}
	log, err := os.ReadFile(filepath.Join(dir, "log"))
	must(t, err)
	if bytes.Count(log, []byte("mktemp")) != 2 || bytes.Contains(log, []byte("touch")) {
		t.Errorf("want one copy a host and no path of the user's in:\n%s", log)
	}
}

func TestHalfACopyIsNotInstalled(t *testing.T) {
	dir := fakeSSH(t, "a")
	_, err := output(t.Context(), SSH{}.command("a", fmt.Sprintf(copyScript, "sum", 100)), strings.NewReader("too short"))
	if left, _ := filepath.Glob(filepath.Join(dir, "a", hostFolder, "bin/sum/*")); err == nil || len(left) > 0 {
		t.Errorf("got %v, and %v is left", err, left)
	}
}

func TestAStalledCopyEnds(t *testing.T) {
	dir := fakeSSH(t, "a")
	must(t, os.WriteFile(filepath.Join(dir, "a", "sleep"), []byte("#!/bin/sh\n"), 0o755)) // its seconds take no time
	silent, open, err := os.Pipe()
	must(t, err)
	defer silent.Close()
	defer open.Close()
	_, err = output(t.Context(), SSH{}.command("a", fmt.Sprintf(copyScript, "sum", 100)), silent)
	if left, _ := filepath.Glob(filepath.Join(dir, "a", hostFolder, "bin/sum/*")); err == nil || len(left) > 0 {
		t.Errorf("got %v, and %v is left", err, left)
	}
}

func TestAHostThatCannotBeUsedIsNamed(t *testing.T) {
	dir := fakeSSH(t, "odd")
	must(t, os.WriteFile(filepath.Join(dir, "odd", "uname"), []byte("#!/bin/sh\necho Linux riscv64\n"), 0o755))
	for host, want := range map[string]string{
		"absent": "host absent: out of reach: ssh: Could not resolve",
		"odd":    "GOARCH=riscv64 go build` and name it with --host-binary",
	} {
		_, err := Open(t.Context(), Config{SSH: SSH{Hosts: []string{host}}}, nil)
		if exit.Of(err) != exit.CouldNotRun || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", host, err)
		}
	}
}

func TestHostNames(t *testing.T) {
	for name, valid := range map[string]bool{
		"h1": true, "me@db-1.example": true, "ssh://me@[2001:db8::1]:2222": true, "2001:db8::1": true, "rechner_ä": true,
		"": false, "-oPort=1": false, "a b": false, "a;b": false, "$(a)": false, "`a`": false, "a\n": false,
	} {
		if err := (Config{SSH: SSH{Hosts: []string{"h"}, DriverHosts: []string{name}}}).Validate(); (err == nil) != valid {
			t.Errorf("%q: %v", name, err)
		}
	}
}

func TestSharing(t *testing.T) {
	c := new(Cluster)
	for i, machine := range []string{"m1", "m2", "m3", "m3", "m4"} {
		a, err := agent.NewLocal(fmt.Sprint("h", i+1), loopback, t.TempDir(), nil)
		must(t, err)
		c.Nodes, c.hosts = append(c.Nodes, a), append(c.hosts, results.Host{Machine: machine})
	}
	c.Nodes, c.Drivers = c.Nodes[:4], c.Nodes[4:]
	for nodes, want := range map[int]string{3: "", 4: "(h3, h4)", 5: "(h1, h3, h4)"} {
		if got := c.sharing(nodes); (got == "") != (want == "") || !strings.Contains(got, want) {
			t.Errorf("%d nodes: got %q", nodes, got)
		}
	}
	c.hosts[4].Machine = "m2"
	if got := c.sharing(3); !strings.Contains(got, "Replicas and load generators share a machine (h5)") {
		t.Errorf("got %q", got)
	}
}

func TestFreePageReportingIsNamedWhereANodeRuns(t *testing.T) {
	c := new(Cluster)
	for i, reports := range []bool{false, true, true, true} {
		a, err := agent.NewLocal(fmt.Sprint("h", i+1), loopback, t.TempDir(), nil)
		must(t, err)
		c.Nodes, c.hosts = append(c.Nodes, a), append(c.hosts, results.Host{FreePageReporting: reports})
	}
	c.Nodes, c.Drivers = c.Nodes[:3], c.Nodes[3:]
	for nodes, want := range map[int]string{0: "", 1: "", 2: "reporting on h2)", 3: "reporting on h2, h3)"} {
		if got := c.Warnings(nodes); len(got) != min(len(want), 1) || !strings.Contains(strings.Join(got, ""), want) {
			t.Errorf("%d nodes: got %q", nodes, got)
		}
	}
}

func TestAPodsSettingsStayValues(t *testing.T) {
	const odd = `x", "hostNetwork": true, "y": "`
	kube := Kube{Image: odd, DriverPods: 2, CPU: "2", NodeSelector: map[string]string{odd: odd}, StorageClass: odd}
	pods := planPods(Config{Replicas: 5, Kube: kube}, "run")
	if len(pods) != 7 || pods[6].Name != "run-driver-2" {
		t.Fatalf("got %+v", pods)
	}
	for _, p := range pods {
		var text bytes.Buffer
		must(t, podTemplate.Execute(&text, p))
		var got struct {
			Spec struct {
				HostNetwork  bool
				NodeSelector map[string]string
				Containers   []struct {
					Image     string
					Resources struct{ Limits map[string]string }
				}
				Volumes []struct{ Ephemeral *struct{} }
			}
		}
		must(t, json.Unmarshal(text.Bytes(), &got))
		s := got.Spec
		if s.HostNetwork || s.NodeSelector[odd] != odd || s.Containers[0].Image != odd ||
			!reflect.DeepEqual(s.Containers[0].Resources.Limits, map[string]string{"cpu": "2"}) ||
			(s.Volumes[0].Ephemeral != nil) != (p.Role == "node") {
			t.Errorf("got %s", &text)
		}
	}
}

func TestPodProgress(t *testing.T) {
	const container = `"containerStatuses": [{"name": "agent", "state": `
	for status, want := range map[string]string{
		`"phase": "Pending", "conditions": [{"status": "False", "message": "no node fits"}]`:          "false no node fits false",
		`"phase": "Pending", ` + container + `{"waiting": {"reason": "ContainerCreating"}}}]`:         "false ContainerCreating false",
		`"phase": "Pending", ` + container + `{"waiting": {"reason": "ImagePullBackOff"}}}]`:          "false ImagePullBackOff true",
		`"phase": "Running", ` + container + `{"terminated": {"reason": "Error", "message": "no"}}}]`: "false Error no true",
		`"phase": "Failed", "message": "evicted"`:                                                     "false evicted true",
		`"phase": "Running", "podIP": "10.0.0.1", ` + container + `{"running": {}}}]`:                 "true",
	} {
		var state podState
		must(t, json.Unmarshal([]byte(`{"status": {`+status+`}}`), &state))
		if got := fmt.Sprintln(state.progress()); !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %s", status, got)
		}
	}
}

func TestACommandEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	if _, err := output(ctx, exec.Command("sh", "-c", "sleep 3600; true"), nil); err == nil {
		t.Error("it succeeded")
	}
}
