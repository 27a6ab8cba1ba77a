package embedded

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/machine/control"
	"github.com/raftbench/raftbench/bench/internal/replica/node"
	"github.com/raftbench/raftbench/bench/internal/trial/system"
)

// comparison is one look at one group.
type comparison struct {
	system.Convergence
	members []backends.Member // as the leader has them
}

// Compare implements [system.Replicas].
func (s *System) Compare(ctx context.Context) system.Convergence {
	groups := s.comparePositions(ctx)
	c := sumUp(groups)
	if c.Reason != "" {
		return c
	}
	members := map[backends.NodeID]backends.Member{}
	for _, g := range groups {
		for _, m := range g.members {
			members[m.ID] = m
		}
	}
	digests, err := askAll(ctx, s, slices.Collect(maps.Values(members)), node.CallDigests)
	if err != nil {
		c.Reason = err.Error()
		return c
	}
	for i := range groups {
		groups[i].compareDigests(func(id backends.NodeID) node.Digest { return digests[id][i] })
	}
	return sumUp(groups)
}

func (c *comparison) compareDigests(of func(backends.NodeID) node.Digest) {
	first := of(c.members[0].ID)
	for _, m := range c.members {
		d := of(m.ID)
		c.Differ = c.Differ || d.Index == first.Index && d != first
		if d.Sum != first.Sum {
			c.Reason = fmt.Sprintf("nodes %d and %d hold different data, at positions %d and %d", c.members[0].ID, m.ID, first.Index, d.Index)
			c.Final = d.Index == first.Index
			return
		}
	}
	c.Digest, c.Final = first.Sum, true
}

// sumUp says that the system has converged only if every group has. Its reason names the first that has not.
func sumUp(groups []comparison) system.Convergence {
	if len(groups) == 1 {
		return groups[0].Convergence
	}
	sum := system.Convergence{Final: true, Reasons: map[int]string{}}
	var digests strings.Builder
	for i, g := range groups {
		sum.Voters = append(sum.Voters, g.Voters...)
		sum.Differ, sum.Final, sum.Slowest = sum.Differ || g.Differ, sum.Final && g.Final, sum.Slowest+g.Slowest
		if digests.WriteString(g.Digest); g.Reason != "" {
			sum.Reasons[i+1] = g.Reason
		}
	}
	slices.Sort(sum.Voters)
	if sum.Voters = slices.Compact(sum.Voters); slices.ContainsFunc(groups, func(g comparison) bool { return g.Voters == nil }) {
		sum.Voters = nil // some keys cannot be read
	}
	if apart := slices.Sorted(maps.Keys(sum.Reasons)); len(apart) > 0 {
		if sum.Reason = fmt.Sprintf("group %d: %s", apart[0], sum.Reasons[apart[0]]); len(apart) > 1 {
			sum.Reason += fmt.Sprintf("; %d of %d groups disagree%s", len(apart), len(groups), inGroups(apart))
		}
	} else if sum.Final {
		hash := sha256.Sum256([]byte(digests.String()))
		sum.Digest = hex.EncodeToString(hash[:16])
	}
	return sum
}

func (s *System) comparePositions(ctx context.Context) []comparison {
	reports, groups := s.survey(ctx, node.Poll{}), make([]comparison, s.Trial.Groups)
	for g := range groups {
		c := &groups[g]
		*c = reports.comparePositions(g)
		// The verdict checks the voters of the whole system, in which one group's could hide.
		if want := system.Voters(s.membersOf(g)); len(groups) > 1 && c.Reason == "" && !slices.Equal(c.Voters, want) {
			c.Reason = fmt.Sprintf("the voters are %v, not %v", c.Voters, want)
		}
	}
	return groups
}

// comparePositions gives no reason if a group's members agree on the leader, the voters and how far they have applied.
func (s survey) comparePositions(group int) (c comparison) {
	leader := s.leader(group)
	if leader == 0 {
		c.Reason = system.ErrNoLeader.Error()
		return c
	}
	lead := s[leader][group]
	if c.Voters, c.members = system.Voters(lead.Members), lead.Members; len(c.Voters) == 0 {
		c.Reason = system.NoVoters
		return c
	}
	if lead.Changing {
		c.Reason = "a membership change has not ended"
		return c
	}
	slowest := lead.Applied
	for _, m := range lead.Members {
		if s[m.ID] == nil {
			c.Reason = fmt.Sprintf("node %d does not answer", m.ID)
			return c
		}
		r := s[m.ID][group]
		switch {
		case r.Detector.Recovering:
			c.Reason = fmt.Sprintf("node %d is still recovering", m.ID)
		case r.Applied != lead.Applied:
			c.Reason = fmt.Sprintf("node %d stays at position %d, and the leader at %d", m.ID, r.Applied, lead.Applied)
		case r.Leader != leader || !slices.Equal(system.Voters(r.Members), c.Voters):
			c.Reason = fmt.Sprintf("node %d has leader %d and voters %v, not %d and %v", m.ID, r.Leader, system.Voters(r.Members), leader, c.Voters)
		}
		slowest = min(slowest, r.Applied)
	}
	c.Slowest = slowest
	return c
}

// askAll makes a call that may have to go through the whole store on all members at once.
func askAll[Resp any](ctx context.Context, s *System, members []backends.Member, m control.Method[struct{}, Resp]) (map[backends.NodeID]Resp, error) {
	replies := make([]Resp, len(members))
	var calls errgroup.Group
	for i, member := range members {
		calls.Go(func() (err error) {
			replies[i], err = ask(ctx, s.Node(member.ID), 10*time.Minute, m, struct{}{})
			return err
		})
	}
	err, byNode := calls.Wait(), map[backends.NodeID]Resp{}
	for i, member := range members {
		byNode[member.ID] = replies[i]
	}
	return byNode, err
}

// caughtUp compares positions only, which is cheap.
type caughtUp struct{ *System }

func (s caughtUp) Compare(ctx context.Context) system.Convergence {
	c := sumUp(s.comparePositions(ctx))
	c.Final = c.Reason == ""
	return c
}

// Quiesce implements [system.Quiescer].
func (s *System) Quiesce(ctx context.Context) error {
	if c := system.Converge(ctx, caughtUp{s}, system.ProgressTimeout(s.Trial.Raft.ElectionTimeout)); !c.Final {
		return fmt.Errorf("the replicas did not catch up: %s", c.Reason)
	}
	if _, err := askAll(ctx, s, s.Members(), node.CallQuiesce); err != nil {
		return err
	}
	if err := s.placeLeaders(ctx); err != nil { // the load may have set off elections
		return fmt.Errorf("the leaders could not be put back: %w", err)
	}
	return nil
}
