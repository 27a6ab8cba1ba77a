package runner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/raftbench/raftbench/bench/internal/exit"
	"github.com/raftbench/raftbench/bench/internal/trial/system/systemtest"
	"github.com/raftbench/raftbench/results"
)

func TestResumeRunsOnlyWhatIsNotFinished(t *testing.T) {
	t.Parallel()
	const flags = "--backend noop --operations 5 --repeat 2"
	cfg := Config{Suite: systemtest.Suite(t, flags, factories...), Dir: filepath.Join(t.TempDir(), "out"), Factories: factories, Command: []string{"run"}}
	begun, err := Open(t.Context(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	cfg.Resume = true
	refused := func(want string, change func(*Config)) {
		t.Helper()
		changed := cfg
		change(&changed)
		if _, err := Open(t.Context(), changed); exit.Of(err) != exit.BadInput || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	refused("still running", func(*Config) {})
	begun.spent["a service"] = 7
	kept := first(t, begun)
	interrupted, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := begun.Run(interrupted, cfg.Suite.Trials[1]); !errors.Is(err, context.Canceled) || begun.Close() != nil {
		t.Fatal(err)
	}

	refused(`has no "seed: 2"`, func(c *Config) { c.Suite = systemtest.Suite(t, flags+" --seed 2", factories...) })
	refused(`begun by "run"`, func(c *Config) { c.Command = []string{"capacity"} })
	refused("without --profile", func(c *Config) { c.Profile = true })
	refused("data in the default place", func(c *Config) { c.Placement.DataDir = t.TempDir() })
	refused("not a result folder", func(c *Config) { c.Dir = t.TempDir() })
	for file, edit := range map[string][3]string{
		manifestFile:        {`"build": "`, `"build": "0`, "another build"},
		results.SummaryFile: {`"placement": "local"`, `"placement": "ssh"`, "give the same machines"},
	} {
		path := filepath.Join(cfg.Dir, file)
		text, err := os.ReadFile(path)
		err = errors.Join(err, os.WriteFile(path, []byte(strings.Replace(string(text), edit[0], edit[1], 1)), 0o600))
		refused(edit[2], func(*Config) {})
		if err = errors.Join(err, os.WriteFile(path, text, 0o600)); err != nil {
			t.Fatal(err)
		}
	}

	leftovers := []string{filepath.Join(cfg.Dir, "raftbench-data-1"), filepath.Join(cfg.Dir, cfg.Suite.Trials[1].Dir, "half-written")}
	if err := errors.Join(os.MkdirAll(leftovers[0], 0o700), os.MkdirAll(leftovers[1], 0o700)); err != nil {
		t.Fatal(err)
	}
	r, err := Open(t.Context(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	if _, err := r.Run(t.Context(), cfg.Suite.Trials[1]); exit.Of(err) != exit.BadInput {
		t.Errorf("a trial out of turn: %v", err)
	}
	replayed := first(t, r)
	second, err := r.Run(t.Context(), cfg.Suite.Trials[1])
	if err != nil || *replayed.Latency != *kept.Latency || second.Status != results.OK || len(r.Summary.Trials) != 2 || r.spent["a service"] != 7 {
		t.Errorf("%v: %+v", err, r.Summary)
	}
	for _, path := range leftovers {
		if _, err := os.Stat(path); err == nil {
			t.Errorf("%s is still there", path)
		}
	}
}

func TestResumeRepeatsATrialThatEndedTheRun(t *testing.T) {
	t.Parallel()
	cfg := Config{Suite: systemtest.Suite(t, "--backend remote", factories...), Dir: filepath.Join(t.TempDir(), "out"), Factories: factories, Command: []string{"run"}}
	for _, cfg.Resume = range []bool{false, true} {
		r, err := Open(t.Context(), cfg)
		if err != nil {
			t.Fatal(err)
		}
		_, err = r.Run(t.Context(), cfg.Suite.Trials[0])
		noted := strings.Contains(strings.Join(r.Summary.Warnings, " "), "was run again")
		if !strings.Contains(fmt.Sprint(err), "nobody listens") || len(r.Summary.Trials) != 1 || noted != cfg.Resume || r.Close() != nil {
			t.Errorf("%v: %+v", err, r.Summary)
		}
	}
}
