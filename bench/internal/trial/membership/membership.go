// Package membership is the one plan by which every backend changes its members: join without a vote, catch up, move
// leadership off a node that is leaving, and change the voters, at once where the library can and step by step where
// it cannot.
package membership

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/raftbench/raftbench/backends"
)

// Cluster is what the plan acts on. Each call makes one attempt.
type Cluster interface {
	Leader(ctx context.Context) (backends.NodeID, error)
	Applied(ctx context.Context, node backends.NodeID) (uint64, error)
	Reconfigure(ctx context.Context, leader backends.NodeID, to []backends.Member) error
	Transfer(ctx context.Context, leader, to backends.NodeID) error
}

// Plan is one change of one Raft group.
type Plan struct {
	Cluster         Cluster
	Capabilities    backends.Capabilities
	ElectionTimeout time.Duration
	// Timeout is how long a step may go without progress before the change is given up.
	Timeout time.Duration
	// Members is the configuration. Run keeps it up to date, whether or not it succeeds.
	Members []backends.Member
	Add     []backends.Member
	Remove  []backends.NodeID

	phases []span
	// transfers counts those of all the groups that change together, and turn is this group's among them. So the groups
	// of a leader that leaves are dealt out over the nodes that stay.
	transfers *atomic.Int64
	turn      int
}

// Method names how the voters change.
func (p *Plan) Method() string {
	if p.Capabilities.JointConsensus {
		return "joint"
	}
	return "single-step"
}

// prepare adds the new nodes without a vote, and waits for them to catch up.
func (p *Plan) prepare(ctx context.Context) error {
	if len(p.Add) == 0 {
		return nil
	}
	if err := p.phase("join", func() error { return p.each(ctx, p.added(), p.joined) }); err != nil {
		return err
	}
	return p.phase("catch-up", func() error { return p.catchUp(ctx) })
}

// undo takes out the nodes that prepare may have added.
func (p *Plan) undo(ctx context.Context) error {
	if len(p.phases) == 0 {
		return nil
	}
	return p.each(ctx, p.added(), without)
}

func (p *Plan) changeVoters(ctx context.Context) error {
	joint := p.Capabilities.JointConsensus
	if !joint && len(p.Add) > 0 {
		if err := p.phase("promote", func() error { return p.each(ctx, p.added(), promoted) }); err != nil {
			return err
		}
	}
	if leader, err := p.Cluster.Leader(ctx); err == nil && p.successor(leader, 0) != 0 {
		p.turn = int(p.transfers.Add(1) - 1)
		// If this fails, reach tries again, or the library steps down by itself.
		_ = p.phase("transfer", func() error { return p.Cluster.Transfer(ctx, leader, p.successor(leader, 0)) })
	}
	switch {
	case joint:
		return p.phase("switch", func() error { return p.reach(ctx, without(promoted(p.Members, p.added()), p.Remove)) })
	case len(p.Remove) > 0:
		return p.phase("remove", func() error { return p.each(ctx, p.Remove, without) })
	}
	return nil
}

func (p *Plan) phase(name string, run func() error) error {
	began := time.Now()
	err := run()
	p.phases = append(p.phases, span{name, began, time.Now()})
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

func (p *Plan) added() (ids []backends.NodeID) {
	for _, m := range p.Add {
		ids = append(ids, m.ID)
	}
	return ids
}

type edit func(members []backends.Member, ids []backends.NodeID) []backends.Member

func (p *Plan) joined(members []backends.Member, ids []backends.NodeID) []backends.Member {
	members = slices.Clone(members)
	for _, m := range p.Add {
		if m.Learner = true; slices.Contains(ids, m.ID) {
			members = append(members, m)
		}
	}
	slices.SortFunc(members, func(a, b backends.Member) int { return cmp.Compare(a.ID, b.ID) })
	return members
}

func promoted(members []backends.Member, ids []backends.NodeID) []backends.Member {
	members = slices.Clone(members)
	for i, m := range members {
		members[i].Learner = m.Learner && !slices.Contains(ids, m.ID)
	}
	return members
}

func without(members []backends.Member, ids []backends.NodeID) []backends.Member {
	return slices.DeleteFunc(slices.Clone(members), func(m backends.Member) bool { return slices.Contains(ids, m.ID) })
}

// each applies an edit to the nodes, in as few changes as the library allows.
func (p *Plan) each(ctx context.Context, ids []backends.NodeID, e edit) error {
	size := 1
	if p.Capabilities.JointConsensus {
		size = len(ids)
	}
	for some := range slices.Chunk(ids, size) {
		if err := p.reach(ctx, e(p.Members, some)); err != nil {
			return err
		}
	}
	return nil
}

// successor returns a voter that stays, if the leader is leaving; otherwise 0. Each attempt picks the next one.
func (p *Plan) successor(leader backends.NodeID, attempt int) backends.NodeID {
	staying := slices.DeleteFunc(without(p.Members, p.Remove), func(m backends.Member) bool { return m.Learner })
	if !p.Capabilities.Transfer || !slices.Contains(p.Remove, leader) || len(staying) == 0 {
		return 0
	}
	return staying[(p.turn+attempt)%len(staying)].ID
}

// reach retries a configuration on whichever node leads.
func (p *Plan) reach(ctx context.Context, to []backends.Member) error {
	ctx, cancel := context.WithTimeout(ctx, p.Timeout)
	defer cancel()
	for attempt := 0; ; attempt++ {
		err := p.try(ctx, to, attempt)
		if err == nil {
			p.Members = to
			return nil
		}
		if pause(ctx) != nil {
			return fmt.Errorf("given up: %w", err)
		}
	}
}

func (p *Plan) try(ctx context.Context, to []backends.Member, attempt int) error {
	leader, err := p.Cluster.Leader(ctx)
	if err != nil {
		return err
	}
	leaving := !slices.ContainsFunc(to, func(m backends.Member) bool { return m.ID == leader })
	if next := p.successor(leader, attempt); leaving && next != 0 && !p.Capabilities.JointConsensus {
		if err := p.Cluster.Transfer(ctx, leader, next); err != nil {
			return err
		}
		leader = next
	}
	return p.Cluster.Reconfigure(ctx, leader, to)
}

func pause(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(10 * time.Millisecond):
		return nil
	}
}

// catchUp waits, round after round, for each new node to apply what the leader had when the round began. A round
// shorter than an election timeout means that giving it a vote cannot stall the cluster for longer than that.
func (p *Plan) catchUp(ctx context.Context) error {
	const maxRounds = 20
	for _, id := range p.added() {
		for round := 0; ; round++ {
			began := time.Now()
			if err := p.round(ctx, id); err != nil {
				return err
			}
			if time.Since(began) < p.ElectionTimeout {
				break
			}
			if round == maxRounds {
				return fmt.Errorf("node %d was still behind after %d rounds", id, maxRounds)
			}
		}
	}
	return nil
}

func (p *Plan) round(ctx context.Context, id backends.NodeID) error {
	var goal, reached uint64
	known := false
	for progress := time.Now(); time.Since(progress) < p.Timeout; {
		if !known {
			leader, err := p.Cluster.Leader(ctx)
			if err == nil {
				goal, err = p.Cluster.Applied(ctx, leader)
			}
			known = err == nil
		}
		if applied, err := p.Cluster.Applied(ctx, id); err == nil && known && applied >= goal {
			return nil
		} else if applied > reached {
			reached, progress = applied, time.Now()
		}
		if err := pause(ctx); err != nil {
			return err
		}
	}
	return fmt.Errorf("node %d made no progress for %s, at position %d of %d", id, p.Timeout, reached, goal)
}
