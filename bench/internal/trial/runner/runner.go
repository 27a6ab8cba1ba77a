// Package runner turns trials into a result folder: for each, a fresh cluster, the load, the faults, the checks and
// the verdict.
package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/exit"
	"github.com/raftbench/raftbench/bench/internal/machine/agent"
	"github.com/raftbench/raftbench/bench/internal/machine/placement"
	"github.com/raftbench/raftbench/bench/internal/suite"
	"github.com/raftbench/raftbench/bench/internal/trial/sampler"
	"github.com/raftbench/raftbench/bench/internal/trial/system"
	"github.com/raftbench/raftbench/bench/internal/trial/system/choose"
	"github.com/raftbench/raftbench/bench/internal/trial/verdict"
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
	// Resume finishes the run in Dir. Command is the command's name with those of its own arguments that decide the
	// results, which must then be the same.
	Resume   bool
	Command  []string
	Progress func(Progress) // may be nil; called by one goroutine at a time
}

// Measuring is the stage in which Progress has a look at the load.
const Measuring = "measuring"

// Progress is what a trial is doing.
type Progress struct {
	Trial suite.Trial
	Stage string
	Live  sampler.Live // in the stage Measuring
}

// Runner runs one trial at a time.
type Runner struct {
	Config
	Summary *results.Summary
	// Machines is where the trials run.
	Machines *placement.Cluster

	lock     io.Closer // of the folder; nil where the file system has no locks
	manifest Manifest
	kept     *trial           // whose cluster still runs; it is the last of Summary.Trials
	finished []results.Trial  // of the run that is resumed, and not asked for yet
	spent    map[string]int64 // see backends.Demand
}

// Open claims the result folder and reaches the machines.
func Open(ctx context.Context, cfg Config) (*Runner, error) {
	started := time.Now()
	r := &Runner{Config: cfg, spent: map[string]int64{}}
	made := false
	var err error
	if !cfg.Resume {
		if r.Dir, made, err = claim(cfg.Dir, started.Format("20060102-150405")+"-"+suite.FolderName(cfg.Suite.Name)); err != nil {
			return nil, err
		}
	}
	if err = r.prepare(); err == nil {
		err = r.open(ctx, started)
	}
	if err == nil {
		return r, nil
	}
	_ = r.unlock()
	if !cfg.Resume {
		release(r.Dir, made)
	}
	return nil, err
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
	r.Summary.Environment.Version, r.Summary.Environment.Commit = version.String(), version.Commit()
	if err = r.checkMemory(); err == nil && r.Resume {
		err = r.takeOver()
	} else if err == nil {
		err = errors.Join(os.WriteFile(filepath.Join(r.Dir, results.SuiteFile), r.Suite.YAML(), 0o644), r.writeManifest(), results.Write(r.Dir, r.Summary))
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

// Run runs one trial and adds it to summary.json. A trial that fails is a result. An error means that the run cannot
// go on: it was interrupted, or a machine is lost or full. The trial is on record even then.
func (r *Runner) Run(ctx context.Context, t suite.Trial) (results.Trial, error) {
	factory, _ := t.Factory(r.Factories)
	if fitClients(&t); r.Replaying() > 0 {
		return r.replay(t)
	}
	if !t.KeepCluster {
		if _, err := r.Release(ctx); err != nil {
			return results.Trial{}, err
		}
	}
	if err := r.clearFor(t); err != nil {
		return results.Trial{}, err
	}
	result, err := r.runAnew(ctx, newTrial(r, t, factory, choose.System(t, factory)))
	return result, errors.Join(err, results.Write(r.Dir, r.Summary))
}

// runAnew adds the trial to the summary.
func (r *Runner) runAnew(ctx context.Context, run *trial) (results.Trial, error) {
	if m, ok := run.system.(system.Mounter); ok {
		m.SetMountCheck(func() error { return r.Machines.CheckMount(ctx) })
	}
	err := run.checkSupport()
	if r.kept != nil {
		run.follow(r.kept)
		r.kept = nil
	} else if _, lost := errors.AsType[*agent.LostError](err); err != nil && !lost && ctx.Err() == nil {
		result := run.seen.Result
		result.Status, result.Reason = results.Unsupported, err.Error()
		r.Summary.Trials = append(r.Summary.Trials, result)
		return result, nil
	}
	if err == nil {
		err = run.run(ctx)
	}
	if err == nil {
		if result, keep := run.keepable(); keep {
			r.kept, r.Summary.Trials = run, append(r.Summary.Trials, result)
			return result, nil
		}
	}
	return r.conclude(ctx, run, err)
}

// conclude stops a trial's cluster, judges the trial and adds it to the summary.
func (r *Runner) conclude(ctx context.Context, run *trial, err error) (results.Trial, error) {
	if run.live != nil {
		err = run.finish(ctx, err)
	}
	run.seen.Err, run.seen.Interrupted = err, err != nil && ctx.Err() != nil
	result := verdict.Judge(run.Trial, run.seen)
	run.settleHistory(result)
	r.noteMachines(len(system.ChildrenOf(run.system)), result.Nodes)
	shareCheck(result, r.Summary.Trials[len(r.Summary.Trials)-run.followed:])
	r.Summary.Trials = append(r.Summary.Trials, result)
	return result, r.noteHalt(run.Trial, run.endsRun(ctx, err))
}

// noteMachines gives the machines' warnings once for the whole run.
func (r *Runner) noteMachines(children, nodes int) {
	for _, warning := range r.Machines.Warnings(min(children, nodes)) {
		if !slices.Contains(r.Summary.Warnings, warning) {
			r.Summary.Warnings = append(r.Summary.Warnings, warning)
		}
	}
}

// halt is an error that ends the run, not just the trial.
type halt struct{ error }

func (h halt) Unwrap() error { return h.error }

// endsRun returns a trial's error if the next trial could do no better, and otherwise nil.
func (t *trial) endsRun(ctx context.Context, err error) error {
	var lost *agent.LostError
	var died *system.DiedError
	switch {
	case err == nil:
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.As(err, &lost):
		return exit.With(exit.Failed, lost)
	case exhausted(err.Error()) != "":
		return exit.With(exit.CouldNotRun, fmt.Errorf("%s: %w", exhausted(err.Error()), err))
	case errors.As(err, new(halt)), errors.As(err, new(system.SetupError)), t.generators.exclusive && !errors.As(err, &died):
		return err
	}
	return nil
}

// Close ends the agents, and whatever they started.
func (r *Runner) Close() error { return errors.Join(r.Machines.Close(), r.unlock()) }
