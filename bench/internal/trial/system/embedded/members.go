package embedded

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/trial/membership"
	"github.com/raftbench/raftbench/results"
)

// Reconfigure implements [system.Reconfigurer]. A change that is given up may leave the groups with different members.
// The next one starts from what each has, and Members has every node that any of them still needs.
func (s *System) Reconfigure(ctx context.Context, add, remove []backends.NodeID) (string, []results.Phase, error) {
	var joining []backends.Member
	for _, id := range add {
		joining = append(joining, s.Node(id).Member())
	}
	plans := make([]*membership.Plan, s.Trial.Groups)
	for g := range plans {
		plans[g] = &membership.Plan{Cluster: group{s, g}, Capabilities: s.factory.Capabilities,
			ElectionTimeout: s.Trial.Raft.ElectionTimeout, Timeout: stepTimeout, Members: s.membersOf(g), Add: joining, Remove: remove}
	}
	phases, err := membership.Run(ctx, plans...)
	all := map[backends.NodeID]backends.Member{}
	s.mu.Lock()
	for g, p := range plans {
		s.members[g] = p.Members
		for _, m := range p.Members {
			if _, known := all[m.ID]; !known || !m.Learner {
				all[m.ID] = m
			}
		}
	}
	s.mu.Unlock()
	s.SetMembers(slices.SortedFunc(maps.Values(all), func(a, b backends.Member) int { return cmp.Compare(a.ID, b.ID) }))
	return plans[0].Method(), phases, err
}

// membersOf returns a group's configuration, as the controller last saw it committed.
func (s *System) membersOf(group int) []backends.Member {
	s.mu.Lock()
	members, changed := s.members[group]
	s.mu.Unlock()
	if !changed {
		return s.Members()
	}
	return members
}
