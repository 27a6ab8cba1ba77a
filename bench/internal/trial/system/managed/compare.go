package managed

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/machine/observer"
	"github.com/raftbench/raftbench/bench/internal/trial/system"
)

// Compare implements [system.Replicas]. It reads every member's whole store, once they have applied the same entries.
func (s *System) Compare(ctx context.Context) system.Convergence {
	v := s.survey(ctx)
	c := v.comparePositions(s.Members())
	if c.Reason != "" {
		// A member can get the store back from its peers, but a lone one has none.
		members := s.Members()
		c.Final = len(members) == 1 && v.statuses[members[0].ID].StoreGone
		return c
	}
	view := s.view()
	view.Members = v.statuses[v.leader].Members
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	found, err := observer.CallCompare.Call(ctx, s.observer.Caller(), observer.Request{Cluster: view, Leader: v.leader})
	if err != nil {
		c.Reason = err.Error()
		return c
	}
	// A write that the load gave up on may land between two members' readings, so a difference must be seen twice.
	s.mu.Lock()
	c.Differ, s.differed = found.Difference != "" && found.Difference == s.differed, found.Difference
	s.mu.Unlock()
	if c.Digest, c.Reason, c.Final = found.Digest, found.Difference, found.Digest != "" || c.Differ; !c.Final {
		system.Sleep(ctx, 500*time.Millisecond)
	}
	return c
}

// comparePositions gives no reason if all members have the store, and agree on the leader and how far they have applied.
func (v survey) comparePositions(expected []backends.Member) (c system.Convergence) {
	lead := v.statuses[v.leader]
	c.Voters, c.Slowest = system.Voters(lead.Members), lead.Applied
	members := slices.Concat(expected, lead.Members)
	for _, m := range members {
		if v.statuses[m.ID].StoreGone {
			c.Reason, c.Slowest = fmt.Sprintf("%v on node %d", backends.ErrStoreGone, m.ID), 0
			return c
		}
	}
	for _, m := range members {
		switch status := v.statuses[m.ID]; {
		case v.errors[m.ID] != nil:
			c.Reason, c.Slowest = fmt.Sprintf("node %d does not answer: %v", m.ID, v.errors[m.ID]), 0
			return c
		case v.leader == 0:
			c.Reason = system.ErrNoLeader.Error()
		case status.Applied != lead.Applied:
			c.Reason = fmt.Sprintf("node %d stays at position %d, and the leader at %d", m.ID, status.Applied, lead.Applied)
		case status.Leader != v.leader:
			c.Reason = fmt.Sprintf("node %d has leader %d, not %d", m.ID, status.Leader, v.leader)
		}
		c.Slowest = min(c.Slowest, v.statuses[m.ID].Applied)
	}
	if c.Reason == "" && len(c.Voters) == 0 {
		c.Reason = system.NoVoters
	}
	return c
}

// caughtUp compares positions only, which is cheap.
type caughtUp struct{ *System }

func (s caughtUp) Compare(ctx context.Context) system.Convergence {
	c := s.survey(ctx).comparePositions(s.Members())
	c.Final = c.Reason == ""
	return c
}

// Quiesce implements [system.Quiescer]. A product does not tell of its background work, so this waits only for
// every member to have applied what was written.
func (s *System) Quiesce(ctx context.Context) error {
	if c := system.Converge(ctx, caughtUp{s}, system.ProgressTimeout(s.Trial.Raft.ElectionTimeout)); !c.Final {
		return fmt.Errorf("the members did not catch up: %s", c.Reason)
	}
	return nil
}
