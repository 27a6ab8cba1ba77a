package embedded

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/machine/control"
	"github.com/raftbench/raftbench/bench/internal/replica/node"
	"github.com/raftbench/raftbench/bench/internal/trial/system"
)

// Compare implements [system.Replicas].
func (s *System) Compare(ctx context.Context) system.Convergence {
	c, members := s.comparePositions(ctx)
	if c.Reason != "" {
		return c
	}
	digests, err := askAll(ctx, s, members, node.CallDigest)
	if err != nil {
		c.Reason = err.Error()
		return c
	}
	for i, d := range digests {
		c.Differ = c.Differ || d.Index == digests[0].Index && d != digests[0]
		if d.Sum != digests[0].Sum {
			c.Reason = fmt.Sprintf("nodes %d and %d hold different data, at positions %d and %d",
				members[0].ID, members[i].ID, digests[0].Index, d.Index)
			c.Final = d.Index == digests[0].Index
			return c
		}
	}
	c.Digest, c.Final = digests[0].Sum, true
	return c
}

// comparePositions gives no reason if all members agree on the leader, the voters and how far they have applied.
func (s *System) comparePositions(ctx context.Context) (system.Convergence, []backends.Member) {
	reports, leader := s.survey(ctx)
	if leader == 0 {
		return system.Convergence{Reason: system.ErrNoLeader.Error()}, nil
	}
	lead := reports[leader]
	c := system.Convergence{Voters: system.Voters(lead.Members), Slowest: lead.Applied}
	if len(c.Voters) == 0 {
		return system.Convergence{Reason: system.NoVoters}, nil
	}
	if lead.Changing {
		return system.Convergence{Voters: c.Voters, Reason: "a membership change has not ended"}, nil
	}
	for _, m := range lead.Members {
		switch r, ok := reports[m.ID]; {
		case !ok:
			return system.Convergence{Voters: c.Voters, Reason: fmt.Sprintf("node %d does not answer", m.ID)}, nil
		case r.Detector.Recovering:
			c.Reason = fmt.Sprintf("node %d is still recovering", m.ID)
		case r.Applied != lead.Applied:
			c.Reason = fmt.Sprintf("node %d stays at position %d, and the leader at %d", m.ID, r.Applied, lead.Applied)
		case r.Leader != leader || !slices.Equal(system.Voters(r.Members), c.Voters):
			c.Reason = fmt.Sprintf("node %d has leader %d and voters %v, not %d and %v", m.ID, r.Leader, system.Voters(r.Members), leader, c.Voters)
		}
		c.Slowest = min(c.Slowest, reports[m.ID].Applied)
	}
	return c, lead.Members
}

// askAll makes a call that may have to go through the whole store on all members at once.
func askAll[Resp any](ctx context.Context, s *System, members []backends.Member, m control.Method[struct{}, Resp]) ([]Resp, error) {
	replies := make([]Resp, len(members))
	var calls errgroup.Group
	for i, member := range members {
		calls.Go(func() (err error) {
			replies[i], err = ask(ctx, s.Node(member.ID), 10*time.Minute, m, struct{}{})
			return err
		})
	}
	return replies, calls.Wait()
}

// caughtUp compares positions only, which is cheap.
type caughtUp struct{ *System }

func (s caughtUp) Compare(ctx context.Context) system.Convergence {
	c, _ := s.comparePositions(ctx)
	c.Final = c.Reason == ""
	return c
}

// Quiesce implements [system.Quiescer].
func (s *System) Quiesce(ctx context.Context) error {
	if c := system.Converge(ctx, caughtUp{s}, system.ProgressTimeout(s.Trial.Raft.ElectionTimeout)); !c.Final {
		return fmt.Errorf("the replicas did not catch up: %s", c.Reason)
	}
	_, err := askAll(ctx, s, s.Members(), node.CallQuiesce)
	return err
}
