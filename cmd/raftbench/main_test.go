package main

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/backends/customraft"
	"github.com/raftbench/raftbench/bench/cli"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"raftbench": func() {
		if os.Getenv("WITHOUT_BARRIER") != "" {
			cli.Main(withoutBarrier(customraft.Factory()))
		}
		main()
	}})
}

type hasty struct{ backends.Backend }

func (hasty) ReadBarrier(done func(error)) { done(nil) }

// withoutBarrier makes a backend that serves reads for as long as it believes that it leads.
func withoutBarrier(f backends.Factory) backends.Factory {
	open := f.Open
	f.Open = func(cfg backends.Config) (backends.Backend, error) {
		b, err := open(cfg)
		return hasty{b}, err
	}
	return f
}

// TestScripts runs testdata/*.txtar. Beside testscript's own commands they have `exits CODE PROGRAM ARGS...`, and the
// condition [corpus], which holds if $RAFTBENCH_CORPUS names the public test files.
func TestScripts(t *testing.T) {
	corpus := os.Getenv("RAFTBENCH_CORPUS")
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Setenv("RAFTBENCH_CORPUS", corpus)
			root, err := filepath.Abs("../..")
			env.Setenv("EXAMPLES", filepath.Join(root, "examples"))
			env.Setenv("FORMAT1", filepath.Join(root, "results", "testdata", "format-1"))
			env.Setenv("FORMAT2", filepath.Join(root, "results", "testdata", "format-2"))
			return err
		},
		Condition: func(name string) (bool, error) {
			if name != "corpus" {
				return false, errors.New("unknown condition")
			}
			return corpus != "", nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits},
	})
}

func exits(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) < 2 {
		ts.Fatalf("usage: exits CODE PROGRAM ARGS...")
	}
	code := 0
	var exit *exec.ExitError
	if err := ts.Exec(args[1], args[2:]...); errors.As(err, &exit) {
		code = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("exit status %d, want %s", code, args[0])
	}
}
