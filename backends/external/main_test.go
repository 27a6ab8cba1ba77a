package external

import (
	"bytes"
	"errors"
	"flag"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/backends/customraft"
	"github.com/raftbench/raftbench/backends/external/internal/frame"
	"github.com/raftbench/raftbench/backends/external/internal/serve"
	"github.com/raftbench/raftbench/bench/cli"
)

// TestMain lets the test binary stand in for raftbench, and for the programs that it runs.
func TestMain(m *testing.M) {
	switch {
	case len(os.Args) < 2 || strings.HasPrefix(os.Args[1], "-"):
		_ = flag.Set("test.parallel", "6") // the tests mostly wait for timeouts
		os.Exit(m.Run())
	case strings.HasPrefix(os.Args[1], "program-"):
		runProgram(os.Args[1])
	}
	cli.Main(Factory(), customraft.Factory())
}

const ballastSize = 96 << 20

func runProgram(name string) {
	f := customraft.Factory()
	d, open := serve.Declare(f), f.Open
	switch name {
	case "program-minimal":
		d.Capabilities = nil
	case "program-eager":
		d.Capabilities = []string{frame.CanDurable, frame.CanReads}
		open = func(cfg backends.Config) (_ backends.Backend, err error) {
			e := &eager{StateMachine: cfg.Machine, seen: map[string]bool{}}
			cfg.Machine = e
			e.Backend, err = f.Open(cfg)
			return e, err
		}
	case "program-heavy":
		open = func(cfg backends.Config) (backends.Backend, error) {
			ballast := bytes.Repeat([]byte{1}, ballastSize)
			cfg.Failed = func(err error) { runtime.KeepAlive(ballast); panic(err) }
			return f.Open(cfg)
		}
	case "program-crashing":
		open = func(cfg backends.Config) (backends.Backend, error) {
			cfg.Machine = &crashing{StateMachine: cfg.Machine}
			return f.Open(cfg)
		}
	}
	serve.Main(d, open)
}

// eager applies a command on the leader as soon as it is proposed, and skips it when it commits.
type eager struct {
	backends.Backend
	backends.StateMachine
	mu   sync.Mutex
	seen map[string]bool
}

func (e *eager) Propose(cmds [][]byte) (int, error) {
	n, err := e.Backend.Propose(cmds)
	for _, cmd := range cmds[:n] {
		e.Apply([]backends.Entry{{Data: cmd}})
	}
	return n, err
}

func (e *eager) Apply(entries []backends.Entry) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, entry := range entries {
		if !e.seen[string(entry.Data)] {
			e.seen[string(entry.Data)] = true
			e.StateMachine.Apply([]backends.Entry{{Index: uint64(len(e.seen)), Data: entry.Data}})
		}
	}
}

type crashing struct{ backends.StateMachine }

func (c *crashing) Apply(entries []backends.Entry) {
	if entries[len(entries)-1].Index > 50 {
		println("the index is too high")
		os.Exit(7)
	}
	c.StateMachine.Apply(entries)
}

func self(t *testing.T) string {
	path, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// raftbench runs a command line on the named program, and returns all that it printed.
func raftbench(t *testing.T, wantCode int, program, line string) string {
	t.Helper()
	args := append(strings.Fields(line), "--backend", "external", "--option", "external.command="+self(t), "--option", "external.args=program-"+program)
	cmd := exec.CommandContext(t.Context(), self(t), args...)
	output, err := cmd.CombinedOutput()
	if err != nil && !errors.As(err, new(*exec.ExitError)) || cmd.ProcessState.ExitCode() != wantCode {
		t.Fatalf("%s: %v, want exit status %d\n%s", line, err, wantCode, output)
	}
	return string(output)
}

func contains(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("%q is missing from:\n%s", want, text)
		}
	}
}
