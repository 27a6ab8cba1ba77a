package capacity

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/suite"
	"github.com/raftbench/raftbench/results"
)

const (
	// betweenTrials is about what it takes to compare the replicas, and to open the next window.
	betweenTrials = 300 * time.Millisecond
	// mostOperations bounds the history of a cluster that is kept, which waits on disk until it is checked.
	mostOperations = 40e6
)

// bench is a cluster under one condition. Its trials follow each other on the same nodes where that is sound.
type bench struct {
	*candidate
	condition Condition
	lost      backends.NodeID // 0 when healthy
	spent     time.Duration   // worked out from the results and not from a clock, so that a search can be replayed
	// broken is the first trial whose failure no other rate would avoid.
	broken *results.Trial
}

func (b *bench) offer(rate float64, length time.Duration) suite.Trial {
	return b.under(b.condition, b.lost, rate, length)
}

// setUp is what trials must have in common to share a cluster.
type setUp struct {
	*bench
	withoutSnapshots bool
}

// runOn runs a trial, on the cluster of the last one if that was set up alike.
func (s *study) runOn(ctx context.Context, on setUp, t suite.Trial, purpose string) (*results.Trial, error) {
	if on != s.current || s.operations > mostOperations {
		if err := s.release(ctx); err != nil {
			return nil, err
		}
		on.spent += on.startTime()
	}
	if t.KeepCluster = on.reusable() && on.condition != Rebuilding; t.KeepCluster {
		s.current = on
	}
	if on.withoutSnapshots {
		withoutSnapshots(&t)
	}
	done, err := s.runTrial(ctx, t, purpose)
	if err != nil {
		return nil, err
	}
	on.spent += t.Warmup + t.Duration + betweenTrials
	if done.Latency != nil {
		on.spent += min(time.Duration(done.Latency.P99)*time.Microsecond, t.Timeout) // a backlog drains
		s.operations += done.Ops.Intended
	}
	if done.Status == results.Unsupported || done.Status == results.Failed && (brokeSafety(done) || done.Ops == nil) {
		on.broken = cmp.Or(on.broken, done)
	}
	return done, nil
}

// release stops the cluster that was kept, if any. Only then is the history of its trials checked.
func (s *study) release(ctx context.Context) error {
	on := s.current
	if s.current, s.operations = (setUp{}), 0; on.bench == nil {
		return nil
	}
	last, err := s.runner.Release(ctx)
	if last != nil && last.Status == results.Failed {
		on.broken = cmp.Or(on.broken, last)
	}
	return err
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
