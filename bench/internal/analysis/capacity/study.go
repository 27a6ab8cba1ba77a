// Package capacity finds the highest rate at which a cluster meets an SLO, whole and with a node down, and plans for
// a rate that is needed. It decides which trials to run and what they mean, and starts nothing itself.
package capacity

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/raftbench/raftbench/bench/internal/suite"
	"github.com/raftbench/raftbench/bench/internal/trial/system"
	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/results"
)

// Condition is the state of the cluster during a search.
type Condition string

// The conditions.
const (
	Healthy    Condition = "healthy"
	OneDown    Condition = "one-down"
	Rebuilding Condition = "rebuilding"
)

// conditions are in the order in which they are searched.
var conditions = []Condition{Healthy, OneDown, Rebuilding}

// Config says what to search for.
type Config struct {
	Clusters   []suite.Trial // one for each backend and size, with the least length of a probe
	System     func(suite.Trial) system.System
	SLO        []suite.Threshold
	Conditions []Condition
	Repeats    int // multiplies the time that a search probes and confirms for

	Need       float64 // if above 0, a plan is made
	MTBF, MTTR time.Duration

	Command []string // the arguments that repeat the study
}

// Runner runs the trials of a study, and keeps its results.
type Runner struct {
	Run func(context.Context, suite.Trial) (results.Trial, error)
	// Release stops the cluster that the last trial kept, and returns that trial as it is finally judged, if there is one.
	Release     func(context.Context) (*results.Trial, error)
	Timeline    func(dir string) (*results.Timeline, error)
	Environment results.Environment
	// Save is given the study so far after every probe, so that even a killed search leaves what it had found.
	Save func(*results.CapacityStudy) error
	Note func(line string)
}

// study is all the searches of one run, in progress.
type study struct {
	Config
	runner     Runner
	candidates []*candidate
	trials     int
	current    setUp   // of the cluster that is kept
	operations int64   // that it has served
	worn       bool    // the next trial cannot use it
	logged     float64 // its writes, since its start or the last snapshots that it was told to take
}

// candidate is one cluster whose capacity is wanted, with what has been found of it.
type candidate struct {
	cluster
	searches []*search // by condition
	plan     *results.Plan
	planned  bool // all the trials of the plan have run
}

// Run does every search, and makes the plans. When it returns an error, it also returns what it had found by then.
func Run(ctx context.Context, cfg Config, runner Runner) (*results.CapacityStudy, error) {
	s := newStudy(cfg, runner)
	err := s.run(ctx)
	err = cmp.Or(err, s.release(ctx))
	found := s.result()
	return found, cmp.Or(err, runner.Save(found))
}

func newStudy(cfg Config, runner Runner) *study {
	s := &study{Config: cfg, runner: runner}
	for _, base := range cfg.Clusters {
		cand := &candidate{cluster: cluster{base: base, system: cfg.System(base), work: base.Workload.Describe()}}
		cand.nodes, cand.judgedAlone = cand.system.Describe().Nodes, slices.ContainsFunc(cfg.SLO, needsOwnCluster)
		same := func(o *candidate) bool { return o.base.Label == base.Label && o.nodes == cand.nodes }
		if slices.ContainsFunc(s.candidates, same) {
			continue
		}
		for _, condition := range conditions {
			if slices.Contains(cfg.Conditions, condition) {
				cand.searches = append(cand.searches, newSearch(cand, condition))
			}
		}
		s.candidates = append(s.candidates, cand)
	}
	return s
}

func (s *study) run(ctx context.Context) error {
	if err := s.runner.Save(s.result()); err != nil {
		return err
	}
	for _, condition := range conditions {
		// The backends take turns, so that a slow spell of the machines does not fall on one alone.
		for _, turn := range []func(context.Context, *search) error{s.firstTurn, s.secondTurn, s.lastTurn} {
			if err := s.takeTurns(ctx, condition, turn); err != nil {
				return err
			}
		}
	}
	if s.Need == 0 {
		return nil
	}
	for _, cand := range s.candidates {
		if err := s.plan(ctx, cand); err != nil {
			return err
		}
	}
	return nil
}

func (s *study) takeTurns(ctx context.Context, condition Condition, turn func(context.Context, *search) error) error {
	for _, cand := range s.candidates {
		sr := cand.searchOf(condition)
		if sr == nil || sr.over() {
			continue
		}
		if err := turn(ctx, sr); err != nil {
			return err
		}
		if sr.over() {
			if err := s.release(ctx); err != nil {
				return err
			}
			sr.over() // the check of its history may have failed
		}
		if err := s.runner.Save(s.result()); err != nil {
			return err
		}
	}
	return nil
}

func (cand *candidate) searchOf(condition Condition) *search {
	if i := slices.IndexFunc(cand.searches, func(sr *search) bool { return sr.condition == condition }); i >= 0 {
		return cand.searches[i]
	}
	return nil
}

func (s *study) result() *results.CapacityStudy {
	out := &results.CapacityStudy{Format: results.Format, Command: s.Command, Need: s.Need}
	if s.required() > s.Need {
		out.PeakNeed = s.required()
	}
	for _, rule := range s.SLO {
		out.SLO = append(out.SLO, rule.Rule)
	}
	verdicts := map[string]int{}
	for _, cand := range s.candidates {
		for _, sr := range cand.searches {
			sr.Nodes = cand.nodes
			out.Capacities = append(out.Capacities, sr.Capacity)
		}
		if s.Need > 0 {
			plan := s.planSoFar(cand)
			out.Plans = append(out.Plans, plan)
			verdicts[plan.Verdict]++
		}
	}
	switch {
	case s.Need == 0:
	case verdicts[Yes] > 0:
		out.Verdict = Yes
	case verdicts[Undecided] > 0:
		out.Verdict = Undecided
	default:
		out.Verdict = No
	}
	return out
}

func (cand *candidate) name() string { return cand.base.Label + " on " + units.Nodes(cand.nodes) }

// survives reports whether a node can be taken away, and leave a majority.
func (cand *candidate) survives() bool { return cand.can(system.Restarts) && cand.nodes >= 3 }
