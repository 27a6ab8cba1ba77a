// Package sim is a deterministic simulator for the custom Raft. It runs the real
// core, wire format and log store on a simulated clock, network and disk, so a
// seed replays any run exactly.
//
// [Run] looks for violations of Raft's guarantees under faults. [Elections]
// repeats the leader-election experiment that was published with Raft.
package sim

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"runtime"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/raftbench/raftbench/custom/internal/core"
	"github.com/raftbench/raftbench/internal/logstore"
)

// Options say which runs to make.
type Options struct {
	// Seed is that of the first run. Each later run takes the next number.
	Seed uint64
	Runs int
	// Trace, if set, gets a line for each event of each run.
	Trace io.Writer
	// Progress, if set, is told from time to time how many runs are done.
	Progress func(runs int)

	bug          core.Bug
	logBug       logstore.Bug
	outcomesOnly bool // leave out the checks that catch a cause before it has done harm
}

// Report is the result of a series of runs.
type Report struct {
	// Runs counts those that were made, a failed one included.
	Runs int
	// Steps counts their events.
	Steps int64
	// Reached says how many runs came to each hard state.
	Reached []Reach
	// Failure is that of the lowest seed that failed, or nil.
	Failure *Failure
}

// Reach counts the runs that came to a state at least once.
type Reach struct {
	State string
	Runs  int
}

// Failure is a guarantee that a run broke.
type Failure struct {
	Seed uint64
	// At is the simulated time.
	At            time.Duration
	Check, Detail string
}

func (f *Failure) String() string {
	return fmt.Sprintf("seed %d broke %q after %v: %s", f.Seed, f.Check, f.At, f.Detail)
}

// Run simulates one cluster for each seed, on all cores, and stops at the first
// that fails. The report depends only on the seeds. If ctx ends first, it covers
// the runs so far and comes with ctx's error.
func Run(ctx context.Context, opts Options) (Report, error) {
	if opts.Runs < 1 || uint64(opts.Runs-1) > math.MaxUint64-opts.Seed {
		return Report{}, errors.New("there must be at least one run, and the last seed must fit in 64 bits")
	}
	report := Report{Reached: make([]Reach, numStates)}
	for s, name := range stateNames {
		report.Reached[s].State = name
	}
	workers := runtime.GOMAXPROCS(0)
	batch := 8 * workers
	if opts.Trace != nil {
		batch = 1
	}
	for report.Runs < opts.Runs {
		if err := ctx.Err(); err != nil {
			return report, err
		}
		outcomes := make([]outcome, min(batch, opts.Runs-report.Runs))
		var g errgroup.Group
		g.SetLimit(workers)
		for i := range outcomes {
			g.Go(func() error {
				outcomes[i] = simulate(opts.Seed+uint64(report.Runs+i), opts)
				return nil
			})
		}
		_ = g.Wait() // a failure is an outcome, not an error
		for _, o := range outcomes {
			if report.add(o); report.Failure != nil {
				return report, nil
			}
		}
		if opts.Trace == nil { // cores wait for each other at the end of a batch, so later ones are longer
			batch = min(2*batch, 256*workers)
		}
		if opts.Progress != nil {
			opts.Progress(report.Runs)
		}
	}
	return report, nil
}

// outcome is the result of one run.
type outcome struct {
	steps   int64
	reached [numStates]bool
	failure *Failure
}

func (r *Report) add(o outcome) {
	r.Runs, r.Steps, r.Failure = r.Runs+1, r.Steps+o.steps, o.failure
	for s, reached := range o.reached {
		if reached {
			r.Reached[s].Runs++
		}
	}
}

// state is one that is hard to reach and easy to get wrong. A pass says little
// about a state that few runs came to.
type state int

const (
	leaderChange state = iota
	leaderOverlap
	transfer
	jointConfig
	jointElection
	leaderOutside
	truncation
	configTruncation
	snapshotInstall
	snapshotRestart
	tornTail
	garbledBlock
	recoveryCrash
	followerRead
	learnerRead
	staleFollowerRead
	followerReadRefused
	sharedSync
	sharedWriteCrash
	rewrite
	rewriteRestart
	idleGroup
	idleFailover
	numStates
)

var stateNames = [numStates]string{
	leaderChange:     "leader change",
	leaderOverlap:    "read at a deposed leader",
	transfer:         "leadership transfer",
	jointConfig:      "joint configuration",
	jointElection:    "election while joint",
	leaderOutside:    "leader outside its configuration",
	truncation:       "truncation",
	configTruncation: "truncated configuration",
	snapshotInstall:  "snapshot install",
	snapshotRestart:  "restart from a snapshot",
	tornTail:         "torn tail",
	garbledBlock:     "block turned to garbage",
	recoveryCrash:    "crash during recovery",

	followerRead:        "read served by a follower",
	learnerRead:         "read served by a learner",
	staleFollowerRead:   "read at a deposed leader's follower",
	followerReadRefused: "follower's read given up",

	sharedSync:       "shared log: one sync for several groups",
	sharedWriteCrash: "shared log: crash during such a sync",
	rewrite:          "shared log: quiet group rewritten",
	rewriteRestart:   "shared log: restart after a rewrite",
	idleGroup:        "idle group",
	idleFailover:     "election timeout in an idle group",
}
