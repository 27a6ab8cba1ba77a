package main

import (
	"bytes"
	"cmp"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/raftbench/raftbench/internal/authority/authoritytest"
	"github.com/raftbench/raftbench/internal/proc"
	"github.com/raftbench/raftbench/results"
)

// privateKey matches a key as PEM, as its body alone, as bytes in JSON, and as bytes that %v has printed.
var privateKey = regexp.MustCompile(`PRIVATE KEY|MIGHAgEAMBMG|LS0tLS1CRUdJTiBQUklWQVRF|80 82 73 86 65 84 69 32 75 69 89`)

func TestUnderTLSNoPortServesAStrangerAndNoKeyGetsOut(t *testing.T) {
	// Each of three nodes has a client port, and one or two ports for its peers, which have relays.
	for backend, peerPorts := range map[string]int{"custom": 2, "etcd": 1, "nats": 1} {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			// The trial cannot end, and give up its ports, while this script runs.
			hold := filepath.Join(t.TempDir(), "hold")
			if err := os.WriteFile(hold, []byte("#!/bin/sh\n: >\"$0.on\"\nwhile [ -e \"$0.on\" ]; do sleep 0.05; done\n"), 0o755); err != nil {
				t.Fatal(err)
			}
			r := &run{T: t, dir: filepath.Join(t.TempDir(), "out")}
			args := "run --tls --workload mixed --keys 100 --rate 200 --duration 1s --warmup 0s --timeout 20s --fault do=delay,target=3,delay=1ms,at=0s " + backendFlags(t, backend)
			r.cmd = exec.CommandContext(t.Context(), "raftbench", append(strings.Fields(args), "--fault", "do=command,at=0s,run="+hold, "--out", r.dir)...)
			r.cmd.Env, r.cmd.Stdout, r.cmd.Stderr = []string{"PATH=" + os.Getenv("PATH")}, &r.output, &r.output
			r.begin().await("the load", func() bool {
				_, err := os.Stat(hold + ".on")
				return err == nil
			})
			defer os.Remove(hold + ".on")

			answers := map[authoritytest.Answer]int{}
			for _, address := range r.inspectProcesses() {
				answers[authoritytest.CallAsStrangers(t, address)]++
			}
			if len(answers) != 2 || answers[authoritytest.Refused] != 3*(1+peerPorts) || answers[authoritytest.HungUp] != 3*peerPorts {
				t.Errorf("the ports: %v", answers)
			}
			keys := r.filesWithKeys()
			for path, mode := range keys {
				if mode != 0o600 || !strings.HasSuffix(path, ".key.pem") {
					t.Errorf("%s holds a key, with mode %s", path, mode)
				}
			}
			if (len(keys) == 3) != (backend != "custom") { // a product takes its key as a file
				t.Errorf("files with keys: %v", keys)
			}

			_ = os.Remove(hold + ".on")
			_ = r.cmd.Wait() // a busy machine may make a fault late, and so the trial undecided
			summary, err := results.Read(r.dir)
			if err != nil {
				t.Fatalf("%v\n%s", err, &r.output)
			}
			if trial := summary.Trials[0]; !trial.TLS || trial.Status == results.Failed || trial.Linearizable != "yes" || !*trial.Converged {
				t.Errorf("TLS %t\n%s", trial.TLS, &r.output)
			}
			if left := r.filesWithKeys(); len(left) > 0 || privateKey.Match(r.output.Bytes()) {
				t.Errorf("a key is in the output, or in %v", left)
			}
			if suite, _ := os.ReadFile(filepath.Join(r.dir, results.SuiteFile)); !bytes.Contains(suite, []byte("\ntls: true\n")) {
				t.Errorf("the suite does not state TLS:\n%s", suite)
			}
		})
	}
}

// backendFlags skips the test if the backend is a product that is not installed.
func backendFlags(t *testing.T, backend string) string {
	name := map[string]string{"etcd": "etcd", "nats": "nats-server"}[backend]
	if name == "" {
		return "--backend " + backend
	}
	variable := "RAFTBENCH_" + strings.ToUpper(backend)
	server, err := exec.LookPath(cmp.Or(os.Getenv(variable), name))
	if err != nil {
		t.Skipf("no server: put %s on PATH, or name it in %s", name, variable)
	}
	return fmt.Sprintf("--backend %s --option %[1]s.binary=%s", backend, server)
}

// inspectProcesses returns the addresses that the run's processes listen on, and checks that none was started with a key.
func (r *run) inspectProcesses() (addresses []string) {
	for _, pid := range proc.Family(r.cmd.Process.Pid) {
		// The errors are of a process that has ended, or of a system that does not tell.
		p := &process.Process{Pid: int32(pid)}
		command, _ := p.Cmdline()
		environment, _ := p.Environ()
		if privateKey.MatchString(command + strings.Join(environment, " ")) {
			r.Errorf("a key is in the command line or the environment of process %d", pid)
		}
		sockets, _ := p.Connections()
		for _, s := range sockets {
			if s.Status == "LISTEN" {
				addresses = append(addresses, net.JoinHostPort(s.Laddr.IP, fmt.Sprint(s.Laddr.Port)))
			}
		}
	}
	return addresses
}

// filesWithKeys searches the result folder, which holds the nodes' folders too while they run.
func (r *run) filesWithKeys() map[string]fs.FileMode {
	const logSegment = 4 << 20 // larger files are space that a log has set aside
	found := map[string]fs.FileMode{}
	_ = filepath.Walk(r.dir, func(path string, info fs.FileInfo, err error) error { // files come and go
		if err == nil && info.Mode().IsRegular() && info.Size() < logSegment {
			if text, _ := os.ReadFile(path); privateKey.Match(text) {
				found[path] = info.Mode()
			}
		}
		return nil
	})
	return found
}
