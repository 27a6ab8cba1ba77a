package embedded

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/replica/node"
	"github.com/raftbench/raftbench/bench/internal/trial/system"
	"github.com/raftbench/raftbench/results"
)

// elections is who has led each group, as the nodes report it.
type elections struct {
	mu     sync.Mutex
	all    []election
	place  map[groupTerm]int // in all
	latest []election        // by group
}

type groupTerm struct {
	group int
	term  uint64
}

type election struct {
	groupTerm
	leader backends.NodeID
	at     time.Time
}

func newElections(groups int) elections {
	return elections{place: map[groupTerm]int{}, latest: make([]election, groups)}
}

// note takes one node's report of an election. Every node makes one, and the earliest gives its time.
func (e *elections) note(seen election) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if seen.term >= e.latest[seen.group].term {
		e.latest[seen.group] = seen
	}
	if i, known := e.place[seen.groupTerm]; !known {
		e.place[seen.groupTerm], e.all = len(e.all), append(e.all, seen)
	} else if seen.at.Before(e.all[i].at) {
		e.all[i].at = seen.at
	}
}

// leaders returns, for each group, the leader of the latest term that is known to have had one.
func (e *elections) leaders() []backends.NodeID {
	e.mu.Lock()
	defer e.mu.Unlock()
	leaders := make([]backends.NodeID, len(e.latest))
	for g, latest := range e.latest {
		leaders[g] = latest.leader
	}
	return leaders
}

func (e *elections) events() (events []groupEvent) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, one := range e.all {
		event := system.Event{At: one.at, Kind: results.ElectionEvent, Node: one.leader, Text: fmt.Sprintf("leads term %d", one.term)}
		events = append(events, groupEvent{event, one.group, "won %d elections"})
	}
	return events
}

// Elections implements [system.Grouped].
func (s *System) Elections(since time.Time) []int {
	s.elections.mu.Lock()
	defer s.elections.mu.Unlock()
	counts := make([]int, s.Trial.Groups)
	for _, e := range s.elections.all {
		if !e.at.Before(since) {
			counts[e.group]++
		}
	}
	return counts
}

// Leads implements [system.Grouped].
func (s *System) Leads() map[backends.NodeID]int { return countLeads(s.elections.leaders()) }

func countLeads(leaders []backends.NodeID) map[backends.NodeID]int {
	leads := map[backends.NodeID]int{}
	for _, id := range leaders {
		if id != 0 {
			leads[id]++
		}
	}
	return leads
}

// leadsMost returns the node that leads most groups, of those that count. In a tie it is the one with the lowest group.
func leadsMost(leaders []backends.NodeID, counts func(backends.NodeID) bool) (most backends.NodeID) {
	leads := countLeads(leaders)
	for id := range leads {
		if !counts(id) {
			delete(leads, id)
		}
	}
	for _, id := range leaders {
		if leads[id] > leads[most] {
			most = id
		}
	}
	return most
}

// Leader implements [system.System]. It is asked twice a second while a trial is measured, so with many groups it goes
// by the elections that the nodes report, and has no node go through all its groups.
func (s *System) Leader(ctx context.Context) (backends.NodeID, error) {
	if s.Trial.Groups == 1 {
		return s.Group(0).Leader(ctx)
	}
	s.survey(ctx, node.Poll{Brief: true})
	leaders := s.elections.leaders()
	awake := func(id backends.NodeID) bool {
		state := s.State(id)
		return state.Running && !state.Stopped
	}
	if leader := leadsMost(leaders, awake); leader != 0 {
		return leader, nil
	}
	return leadsMost(leaders, func(backends.NodeID) bool { return true }), system.ErrNoLeader
}

// chosenLeaders deals the groups out over the nodes in turn, beginning with the trial's leader. Every backend thus has
// the same groups together on a node, which matters under a skewed workload.
func (s *System) chosenLeaders() []backends.NodeID {
	var turns []backends.NodeID
	for i := range s.Trial.Nodes {
		if id := backends.NodeID((int(s.Trial.Leader)-1+i)%s.Trial.Nodes + 1); id != s.Trial.LeadsNone || s.Trial.Nodes == 1 {
			turns = append(turns, id)
		}
	}
	return slices.Repeat(turns, s.Trial.Groups/len(turns)+1)[:s.Trial.Groups]
}

// placeLeaders returns once each group has been seen with its chosen leader, or with any if the library cannot move
// leadership. The limit is on the time without progress, so it suits any number of groups.
func (s *System) placeLeaders(ctx context.Context) error {
	timeout := 30*time.Second + 20*s.Trial.Raft.ElectionTimeout
	chosen, placed := s.chosenLeaders(), make([]bool, s.Trial.Groups)
	for progress := time.Now(); ; {
		reports := s.survey(ctx, node.Poll{})
		var leaderless, misplaced []int
		for g := range placed {
			switch leader := reports.leader(g); {
			case placed[g]:
			case leader == 0:
				leaderless = append(leaderless, g)
			case leader != chosen[g] && s.factory.Capabilities.Transfer:
				misplaced = append(misplaced, g)
			default:
				placed[g], progress = true, time.Now()
			}
		}
		if leaderless == nil && misplaced == nil {
			return nil
		}
		stalled := time.Since(progress) > timeout // before the transfers, whose effect only the next survey shows
		err := s.inEach(misplaced, func(g group) error { return g.Transfer(ctx, reports.leader(g.index), chosen[g.index]) })
		switch {
		case leaderless != nil:
			err = fmt.Errorf("%s%w", s.prefix(leaderless[0]), system.ErrNoLeader)
		case err == nil && !stalled:
			continue
		case err == nil:
			err = fmt.Errorf("%snode %d does not stay the leader", s.prefix(misplaced[0]), chosen[misplaced[0]])
		}
		if stalled || !system.Sleep(ctx, s.surveyInterval()) {
			return fmt.Errorf("no progress for %s: %w", timeout, err)
		}
	}
}
