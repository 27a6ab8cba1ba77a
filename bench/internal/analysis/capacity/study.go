// Package capacity finds the highest rate at which a cluster meets an SLO, whole and with a node down, and plans for
// a rate that is needed. It decides which trials to run and what they mean, and starts nothing itself.
package capacity

import (
	"cmp"
	"context"
	"fmt"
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
	Repeats    int // how many probes must meet the SLO at the rate that is reported

	Need       float64 // if above 0, a plan is made
	MTBF, MTTR time.Duration

	Command []string // the arguments that repeat the study
}

// Runner runs the trials of a study, and keeps its results.
type Runner struct {
	Run         func(context.Context, suite.Trial) (results.Trial, error)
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
}

// candidate is one cluster whose capacity is wanted, with what has been found of it.
type candidate struct {
	cluster
	peak     *results.Trial // the closed loop at the cap on clients
	searches []*search      // by condition
	plan     *results.Plan
}

// Run does every search, and makes the plans. When it returns an error, it also returns what it had found by then.
func Run(ctx context.Context, cfg Config, runner Runner) (*results.CapacityStudy, error) {
	s := newStudy(cfg, runner)
	err := s.run(ctx)
	found := s.result()
	return found, cmp.Or(err, runner.Save(found))
}

func newStudy(cfg Config, runner Runner) *study {
	s := &study{Config: cfg, runner: runner}
	for _, base := range cfg.Clusters {
		cand := &candidate{cluster: cluster{base: base, system: cfg.System(base), work: base.Workload.Describe()}}
		cand.nodes = cand.system.Describe().Nodes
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
		var open []*search
		for _, cand := range s.candidates {
			if sr := cand.under(condition); sr != nil && !sr.done {
				if err := s.begin(ctx, sr); err != nil {
					return err
				}
				open = append(open, sr)
			}
		}
		// One probe each in turn, so that a slow minute of the machine falls on all backends alike.
		for slices.ContainsFunc(open, func(sr *search) bool { return !sr.done }) {
			for _, sr := range open {
				if err := s.step(ctx, sr); err != nil {
					return err
				}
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

func (cand *candidate) under(condition Condition) *search {
	if i := slices.IndexFunc(cand.searches, func(sr *search) bool { return sr.condition == condition }); i >= 0 {
		return cand.searches[i]
	}
	return nil
}

// runTrial runs one trial. Each has a seed of its own, as repeats do.
func (s *study) runTrial(ctx context.Context, t suite.Trial, purpose string) (*results.Trial, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	s.trials++
	t.Dir = suite.TrialDir(s.trials, t.Label, purpose)
	t.Seed += uint64(s.trials)
	done, err := s.runner.Run(ctx, t)
	if err == nil && done.Status == results.Interrupted {
		err = cmp.Or(ctx.Err(), context.Canceled)
	}
	if err != nil {
		return nil, fmt.Errorf("probe %s: %w", t.Dir, err)
	}
	return &done, nil
}

func (s *study) result() *results.CapacityStudy {
	out := &results.CapacityStudy{Format: results.Format, Command: s.Command, Need: s.Need}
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
			plan := cmp.Or(cand.plan, s.verdict(cand))
			out.Plans = append(out.Plans, *plan)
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

// Estimate names the searches, and says about how many trials they take and for how long. A noisy machine needs more.
func Estimate(cfg Config) (searches []string, trials int, length time.Duration) {
	const (
		toBracket = 6               // probes, beside those that confirm
		overhead  = 2 * time.Second // to start, load, check and stop a cluster
	)
	for _, cand := range newStudy(cfg, Runner{}).candidates {
		probes, closed := 0, 0
		for _, sr := range cand.searches {
			if sr.done {
				continue
			}
			searches = append(searches, fmt.Sprintf("%s, %s", cand.name(), sr.condition))
			if probes += cfg.Repeats + toBracket/2; closed == 0 { // later ones start from its answer, and often that holds
				probes, closed = probes+toBracket/2, 1
			}
			if sr.condition == OneDown && cand.base.Regions != nil {
				probes += cand.nodes
			}
		}
		if cfg.Need > 0 {
			probes, closed = probes+1, closed+len(clientCounts(cand.base.Clients))
			if cand.survives() {
				probes += cfg.Repeats
			}
		}
		trials += probes + closed
		length += time.Duration(probes)*(cand.base.Duration+cand.base.Warmup+overhead) +
			time.Duration(closed)*(closedLength+closedWarmup+overhead)
	}
	return searches, trials, length
}

func (cand *candidate) name() string { return cand.base.Label + " on " + units.Nodes(cand.nodes) }

// survives reports whether a node can be taken away, and leave a majority.
func (cand *candidate) survives() bool { return cand.can(system.Restarts) && cand.nodes >= 3 }
