// Package capacity finds the highest rate at which a cluster meets an SLO, whole and with a node down, and plans for
// a rate that is needed. It decides which trials to run and what they mean, and starts nothing itself.
package capacity

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/suite"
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

// Config is the question to answer.
type Config struct {
	Clusters   []suite.Trial // one for each backend and size, with the least length of a probe
	Factories  []backends.Factory
	SLO        []suite.Threshold
	Conditions []Condition
	Repeats    int // how many probes must meet the SLO at the rate that is reported

	Need       float64 // if above 0, a plan is made
	MTBF, MTTR time.Duration

	Command []string // the arguments that asked it
}

// Lab is where the trials run.
type Lab struct {
	Run         func(context.Context, suite.Trial) (results.Trial, error)
	Environment results.Environment
	// Save is given the study so far after every probe, so that even a killed search leaves what it had found.
	Save func(*results.CapacityStudy) error
	Note func(line string)
}

// study is a search in progress.
type study struct {
	Config
	lab      Lab
	subjects []*subject
	trials   int
}

// subject is what is known of one cluster.
type subject struct {
	cluster
	peak    *results.Trial // the closed loop at the cap on clients
	inquiry []*inquiry     // by condition
	plan    *results.Plan
}

// Run answers the question. When it returns an error, it also returns what it had found by then.
func Run(ctx context.Context, cfg Config, lab Lab) (*results.CapacityStudy, error) {
	s := newStudy(cfg, lab)
	err := s.run(ctx)
	found := s.result()
	return found, cmp.Or(err, lab.Save(found))
}

func newStudy(cfg Config, lab Lab) *study {
	s := &study{Config: cfg, lab: lab}
	for _, base := range cfg.Clusters {
		sub := &subject{cluster: cluster{base: base, work: base.Workload.Describe()}}
		if i := slices.IndexFunc(cfg.Factories, func(f backends.Factory) bool { return f.Name == base.Backend }); i >= 0 {
			f := cfg.Factories[i]
			sub.nodes, sub.external, sub.can = base.NodesOf(f), f.Connect != nil, f.Capabilities
		}
		same := func(o *subject) bool { return o.base.Label == base.Label && o.nodes == sub.nodes }
		if slices.ContainsFunc(s.subjects, same) {
			continue
		}
		for _, condition := range conditions {
			if slices.Contains(cfg.Conditions, condition) {
				sub.inquiry = append(sub.inquiry, newInquiry(sub, condition))
			}
		}
		s.subjects = append(s.subjects, sub)
	}
	return s
}

func (s *study) run(ctx context.Context) error {
	if err := s.lab.Save(s.result()); err != nil {
		return err
	}
	for _, condition := range conditions {
		var open []*inquiry
		for _, sub := range s.subjects {
			if q := sub.under(condition); q != nil && !q.done {
				if err := s.begin(ctx, q); err != nil {
					return err
				}
				open = append(open, q)
			}
		}
		// One probe each in turn, so that a slow minute of the machine falls on all backends alike.
		for slices.ContainsFunc(open, func(q *inquiry) bool { return !q.done }) {
			for _, q := range open {
				if err := s.step(ctx, q); err != nil {
					return err
				}
			}
		}
	}
	if s.Need == 0 {
		return nil
	}
	for _, sub := range s.subjects {
		if err := s.plan(ctx, sub); err != nil {
			return err
		}
	}
	return nil
}

func (sub *subject) under(condition Condition) *inquiry {
	if i := slices.IndexFunc(sub.inquiry, func(q *inquiry) bool { return q.condition == condition }); i >= 0 {
		return sub.inquiry[i]
	}
	return nil
}

// try runs one trial. Each has a seed of its own, as repeats do.
func (s *study) try(ctx context.Context, t suite.Trial, purpose string) (*results.Trial, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	s.trials++
	t.Dir = suite.TrialDir(s.trials, t.Label, purpose)
	t.Seed += uint64(s.trials)
	done, err := s.lab.Run(ctx, t)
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
	for _, sub := range s.subjects {
		for _, q := range sub.inquiry {
			q.Nodes = sub.nodes
			out.Capacities = append(out.Capacities, q.Capacity)
		}
		if s.Need > 0 {
			plan := cmp.Or(sub.plan, s.verdict(sub))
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
	for _, sub := range newStudy(cfg, Lab{}).subjects {
		probes, closed := 0, 0
		for _, q := range sub.inquiry {
			if q.done {
				continue
			}
			searches = append(searches, fmt.Sprintf("%s, %s", sub.name(), q.condition))
			if probes += cfg.Repeats + toBracket/2; closed == 0 { // later ones start from its answer, and often that holds
				probes, closed = probes+toBracket/2, 1
			}
			if q.condition == OneDown && sub.base.Regions != nil {
				probes += sub.nodes
			}
		}
		if cfg.Need > 0 {
			probes, closed = probes+1, closed+len(sweep(sub.base.Clients))
			if sub.survives() {
				probes += cfg.Repeats
			}
		}
		trials += probes + closed
		length += time.Duration(probes)*(sub.base.Duration+sub.base.Warmup+overhead) +
			time.Duration(closed)*(closedLength+closedWarmup+overhead)
	}
	return searches, trials, length
}

func (sub *subject) name() string { return sub.base.Label + " on " + units.Nodes(sub.nodes) }

// survives reports whether a node can be taken away, and leave a majority.
func (sub *subject) survives() bool { return !sub.external && sub.nodes >= 3 }
