// Package runner turns trials into a result folder: for each, a fresh cluster, the load, the faults, the checks and
// the verdict.
package runner

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/exit"
	"github.com/raftbench/raftbench/bench/internal/machine/placement"
	"github.com/raftbench/raftbench/bench/internal/suite"
	"github.com/raftbench/raftbench/bench/internal/version"
	"github.com/raftbench/raftbench/results"
)

// Config describes a run.
type Config struct {
	Suite     *suite.Suite
	Dir       string // the result folder, which must be new or empty; by default under runs/
	Factories []backends.Factory
	Placement placement.Config
	Profile   bool
	Progress  func(Progress) // may be nil; called by one goroutine at a time
}

// Measuring is the stage in which Progress has figures.
const Measuring = "measuring"

// Progress is what a trial is doing.
type Progress struct {
	Trial suite.Trial
	Stage string
	// While it measures:
	Rate float64
	P99  time.Duration
	Left time.Duration // 0 if not known
}

// Runner runs one trial at a time.
type Runner struct {
	Config
	Summary *results.Summary
	// Machines is where the trials run.
	Machines *placement.Cluster
}

// Open claims the result folder and reaches the machines.
func Open(ctx context.Context, cfg Config) (*Runner, error) {
	started := time.Now()
	dir, made, err := claim(cfg.Dir, started.Format("20060102-150405")+"-"+suite.FolderName(cfg.Suite.Name))
	if err != nil {
		return nil, err
	}
	r := &Runner{Config: cfg}
	r.Dir = dir
	if err := r.open(ctx, started); err != nil {
		_ = os.Remove(filepath.Join(dir, results.SuiteFile)) // nothing was measured, so leave the folder as it was
		if made {
			_ = os.Remove(dir)
		}
		return nil, err
	}
	return r, nil
}

func (r *Runner) open(ctx context.Context, started time.Time) (err error) {
	if !r.Placement.Remote() && r.Placement.DataDir == "" {
		r.Placement.DataDir = r.Dir
	}
	for _, t := range r.Suite.Trials {
		r.Placement.Replicas = max(r.Placement.Replicas, t.Nodes)
	}
	if r.Machines, err = placement.Open(ctx, r.Placement, r.Factories); err != nil {
		return err
	}
	r.Summary = &results.Summary{Format: results.Format, Name: r.Suite.Name, Seed: r.Suite.Seed, Started: started,
		Planned: len(r.Suite.Trials), Environment: r.Machines.Environment(), Trials: []results.Trial{}}
	r.Summary.Environment.Version = version.String()
	if err = r.checkMemory(); err == nil {
		err = os.WriteFile(filepath.Join(r.Dir, results.SuiteFile), r.Suite.YAML(), 0o644)
	}
	if err == nil {
		err = results.Write(r.Dir, r.Summary)
	}
	if err != nil {
		return errors.Join(err, r.Machines.Close())
	}
	return nil
}

// checkMemory counts each machine once, as several agents may share one.
func (r *Runner) checkMemory() error {
	machines := map[string]uint64{}
	for _, a := range r.Machines.Nodes {
		h := r.Machines.Host(a)
		machines[h.Machine] = h.MemoryBytes
	}
	var total uint64
	for _, bytes := range machines {
		total += bytes
	}
	return exit.With(exit.BadInput, r.Suite.CheckMemory(total))
}

// claim makes sure that no other run, earlier or at the same time, has the folder.
func claim(dir, name string) (claimed string, made bool, err error) {
	if dir == "" {
		if err = os.MkdirAll("runs", 0o755); err == nil {
			dir = filepath.Join("runs", name)
			for n := 2; ; n++ {
				if err = os.Mkdir(dir, 0o755); !errors.Is(err, fs.ErrExist) {
					break
				}
				dir = filepath.Join("runs", fmt.Sprintf("%s-%d", name, n))
			}
		}
		if err != nil {
			return "", false, fmt.Errorf("making the result folder (name another with --out): %w", err)
		}
		return dir, true, nil
	}
	taken := exit.With(exit.BadInput, fmt.Errorf("--out %s is not empty: name a new folder", dir))
	entries, err := os.ReadDir(dir)
	if made = errors.Is(err, fs.ErrNotExist); err != nil && !made {
		return "", false, exit.With(exit.BadInput, fmt.Errorf("--out: %w", err))
	}
	if len(entries) > 0 {
		return "", false, taken
	}
	var f *os.File
	if err = os.MkdirAll(dir, 0o755); err == nil {
		f, err = os.OpenFile(filepath.Join(dir, results.SuiteFile), os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o644)
	}
	if errors.Is(err, fs.ErrExist) {
		return "", false, taken
	}
	if err != nil {
		return "", false, fmt.Errorf("writing to the result folder: %w", err)
	}
	return dir, made, f.Close()
}

// Run runs one trial and adds it to summary.json. A trial that fails is a result. An error means that the run cannot
// go on: it was interrupted, or a machine is lost or full. The trial is on record even then.
func (r *Runner) Run(ctx context.Context, t suite.Trial) (results.Trial, error) {
	i := slices.IndexFunc(r.Factories, func(f backends.Factory) bool { return f.Name == t.Backend })
	run := newTrial(r, t, r.Factories[i])
	var err error
	if reason := unsupported(run.Trial, run.factory); reason != "" {
		run.result.Status, run.result.Reason = results.Unsupported, reason
	} else {
		err = run.conclude(ctx, run.run(ctx))
	}
	r.Summary.Trials = append(r.Summary.Trials, run.result)
	return run.result, errors.Join(err, results.Write(r.Dir, r.Summary))
}

// Close ends the agents, and whatever they started.
func (r *Runner) Close() error { return r.Machines.Close() }
