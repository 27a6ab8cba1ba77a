package runner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/raftbench/raftbench/bench/internal/analysis/check"
	"github.com/raftbench/raftbench/bench/internal/exit"
	"github.com/raftbench/raftbench/bench/internal/machine/agent"
	"github.com/raftbench/raftbench/bench/internal/trial/cluster"
	"github.com/raftbench/raftbench/results"
)

// halt is an error that ends the run, not just the trial.
type halt struct{ error }

func (h halt) Unwrap() error { return h.error }

// skew is the most by which two generators' clocks can differ by now.
func (t *trial) skew() time.Duration {
	if len(t.generators) < 2 {
		return 0
	}
	const drift = 200e-6 // two crystals, each within 100 ppm
	var bound time.Duration
	for _, g := range t.generators {
		bound = max(bound, g.host.Bound)
	}
	return 2*bound + 100*time.Microsecond + time.Duration(drift*float64(time.Since(t.origin)))
}

func (t *trial) checkHistory(ctx context.Context) error {
	r := &t.result
	if r.Linearizable = "skipped"; !t.Check {
		return nil
	}
	verdict, err := check.Trial(ctx, t.dir, check.Options{Skew: t.skew(), Budget: check.DefaultBudget})
	if err != nil {
		r.Linearizable = ""
		return fmt.Errorf("checking the history: %w", err)
	}
	r.Linearizable, t.nonlinear = verdict.Linearizable, verdict.Reason
	if verdict.ReadBack {
		r.LostWrites = &verdict.LostWrites
	}
	return nil
}

// conclude gives the trial its status. It returns an error if the run cannot go on.
func (t *trial) conclude(ctx context.Context, err error) error {
	r := &t.result
	if t.merged != nil {
		t.warnings()
	}
	if err == nil {
		t.judge()
	} else {
		r.Status, r.Reason = results.Failed, err.Error()
	}
	if t.KeepHistory == "never" || t.KeepHistory == "failed" && r.Status == results.OK && r.Linearizable != check.No {
		for _, g := range t.generators {
			_ = os.Remove(filepath.Join(t.dir, g.history)) // there is none if the check is off
		}
		_ = os.Remove(filepath.Join(t.dir, "clock-skew.json"))
	}
	var lost *agent.LostError
	var died *cluster.DiedError
	switch {
	case err == nil:
	case ctx.Err() != nil:
		r.Status, r.Reason = results.Interrupted, "the run was interrupted"
		return ctx.Err()
	case errors.As(err, &lost):
		return exit.With(exit.Failed, lost)
	case starved(err.Error()) != "":
		return exit.With(exit.CouldNotRun, fmt.Errorf("%s: %w", starved(err.Error()), err))
	case errors.As(err, new(halt)), t.factory.Connect != nil && !errors.As(err, &died):
		return err
	}
	return nil
}

// judge holds what was observed against what the trial expects.
func (t *trial) judge() {
	r := &t.result
	var failed, undecided []string
	if t.Expect.Linearizable != "any" {
		switch r.Linearizable {
		case check.No:
			failed = append(failed, "not linearizable: "+t.nonlinear)
		case check.Unknown:
			undecided = append(undecided, "linearizability was not decided: "+t.nonlinear)
		}
		if r.LostWrites != nil && *r.LostWrites > 0 {
			failed = append(failed, fmt.Sprintf("%d acknowledged writes were lost", *r.LostWrites))
		}
	}
	if r.Converged != nil && !*r.Converged && t.Expect.Converged != "any" {
		failed = append(failed, "the replicas did not converge: "+t.unconverged)
	}
	if t.cluster != nil && len(r.Members.End) > 0 {
		if want := cluster.Numbers(cluster.Voters(t.cluster.Members())); !slices.Equal(r.Members.End, want) {
			failed = append(failed, fmt.Sprintf("the voters ended as %v, not %v", r.Members.End, want))
		}
	}
	failed = append(failed, judgeAudit(r, t.Expect)...)
	for _, rule := range t.Thresholds {
		verdict := rule.Judge(r)
		r.Thresholds = append(r.Thresholds, verdict)
		if verdict.Held == nil {
			undecided = append(undecided, verdict.Rule+" was not measured")
		} else if !*verdict.Held {
			failed = append(failed, fmt.Sprintf("%s did not hold: it was %s", verdict.Rule, verdict.Observed))
		}
	}
	switch r.Status, r.Reason = results.OK, strings.Join(append(failed, undecided...), "; "); {
	case len(failed) > 0:
		r.Status = results.Failed
	case len(undecided) > 0:
		r.Status = results.Undecided
	}
}
