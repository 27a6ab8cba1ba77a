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
	peak      float64         // the throughput of its last closed loop, or 0
	// broken is the first trial whose failure no other rate would avoid.
	broken *results.Trial
	failed []*results.Trial
}

func (b *bench) offer(rate float64, length time.Duration) suite.Trial {
	return b.under(b.condition, b.lost, rate, length)
}

func (b *bench) keepsCluster() bool { return b.reusable() && b.condition != Rebuilding }

// setUp is what trials must have in common to share a cluster.
type setUp struct {
	*bench
	withoutSnapshots bool
}

func (s *study) reuses(on setUp) bool { return on == s.current && !s.worn }

// runOn runs a trial, on the cluster of the last one if that was set up alike.
func (s *study) runOn(ctx context.Context, on setUp, t suite.Trial, purpose string) (*results.Trial, error) {
	if !s.reuses(on) {
		if err := s.release(ctx); err != nil {
			return nil, err
		}
		on.spent, s.logged = on.spent+on.startTime(), on.loggedAtStart()
	}
	if t.KeepCluster = on.keepsCluster(); t.KeepCluster {
		s.current = on
	}
	if on.withoutSnapshots {
		withoutSnapshots(&t)
	}
	done, err := s.runTrial(ctx, t, purpose)
	if err != nil {
		return nil, err
	}
	if t.Operations > 0 { // they end it long before its duration
		t.Duration = time.Duration(done.WindowMillis * float64(time.Millisecond))
	}
	on.spent += t.Warmup + t.Duration + betweenTrials
	if done.Latency != nil {
		on.spent += min(time.Duration(done.Latency.P99)*time.Microsecond, t.Timeout) // a backlog drains
		s.operations += done.Ops.Intended
		s.logged += on.writeShare() * (float64(done.Ops.OK) + throughput(done)*t.Warmup.Seconds())
	}
	// The runner does not keep a cluster that has had a failure or an election.
	s.worn = s.operations > mostOperations || done.Status != results.OK || done.Elections != nil && *done.Elections > 0
	if done.Status == results.Failed {
		on.failed = append(on.failed, done)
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
