package inject

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/trial/cluster"
	"github.com/raftbench/raftbench/bench/internal/trial/fault"
	"github.com/raftbench/raftbench/results"
)

// mend replaces condemned nodes while the load runs. It is here because membership changes take turns, and it goes
// by the proofs alone, never by the schedule.
func (r *Run) mend(ctx context.Context) {
	for cluster.Sleep(r.load, 50*time.Millisecond) {
		r.replaceCondemned(ctx)
	}
}

func (r *Run) replaceCondemned(ctx context.Context) {
	c := r.cluster
	if !c.Trial.BFT.Recover || !c.Factory.Capabilities.Membership {
		return
	}
	for _, v := range c.Convictions() {
		if !v.Replace || slices.Contains(r.condemned, v.Node) {
			continue
		}
		r.condemned = append(r.condemned, v.Node)
		r.changing <- struct{}{}
		if ids := []backends.NodeID{v.Node}; slices.Contains(cluster.Voters(c.Members()), v.Node) {
			if _, err := r.change(ctx, ids, ids); err != nil && ctx.Err() == nil {
				c.Fail(fmt.Errorf("replacing node %d, which %s: %w", v.Node, v.Verdict, err))
			}
		}
		<-r.changing
	}
}

// Settle follows Finish. It lets the cluster settle and, where there is cause for doubt, closes with audits of the
// whole state, so that the result does not depend on how near the end the damage came. It returns all changes.
func (r *Run) Settle(ctx context.Context) (cluster.Settled, []results.Change) {
	const audits = 6 // enough to roll back, fail again, be replaced and be cleared
	c := r.cluster
	s := c.Settle(ctx)
	doubt := s.Differ || len(c.Convictions()) > 0 || slices.ContainsFunc(c.Trial.Faults, func(f fault.Fault) bool { return f.Do.Byzantine() })
	if !c.Audited() || !doubt || s.Digest == "" && !s.Differ {
		return s, r.changes
	}
	for i, final := 0, false; i < audits && !final; i++ {
		final = c.AuditAll(ctx)
		r.replaceCondemned(ctx)
		r.running.Wait()
	}
	return c.Settle(ctx), r.changes
}
