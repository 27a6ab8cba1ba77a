package inject

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/trial/cluster"
	"github.com/raftbench/raftbench/bench/internal/trial/fault"
	"github.com/raftbench/raftbench/bench/internal/trial/membership"
	"github.com/raftbench/raftbench/results"
)

// patience is how long a step of a membership change, or a snapshot, may show no progress. Sending a large snapshot
// shows none.
const patience = time.Minute

func (s *shot) changeMembers(ctx context.Context) error {
	r := s.run
	select {
	case r.changing <- struct{}{}:
		defer func() { <-r.changing }()
	case <-r.load.Done():
		s.saw(false, "an earlier change had not ended")
		return nil
	}
	if !s.takeAim(ctx) { // again, as the change before may have altered the members
		return nil
	}
	var seats []backends.NodeID // whose place each new node takes
	switch s.Do {
	case fault.Add:
		seats = make([]backends.NodeID, s.Count)
	case fault.Replace:
		seats = s.aim.Targets
	}
	s.begin()
	defer s.healed()
	change, err := r.change(ctx, seats, s.aim.Targets)
	if s.Do == fault.Add {
		s.record.Targets = change.Added
	}
	s.saw(change.Error == "", fmt.Sprintf("the voters became %v", cluster.Voters(r.cluster.Members())))
	if change.Error != "" {
		s.record.Evidence = change.Error
	}
	return err
}

// change starts a node for each seat and runs the plan. The caller holds r.changing. A change that is given up is a
// finding, not an error.
func (r *Run) change(ctx context.Context, seats, remove []backends.NodeID) (results.Change, error) {
	c := r.cluster
	plan := membership.Plan{
		Cluster: c, Capabilities: c.Factory.Capabilities, ElectionTimeout: c.Trial.Raft.ElectionTimeout,
		Patience: patience, Members: c.Members(), Remove: remove,
	}
	change := results.Change{Method: plan.Method(), Removed: cluster.Numbers(remove), AtMillis: r.now(), Added: []uint64{}}
	involved := slices.Clone(remove)
	for _, seat := range seats {
		m, err := c.Join(ctx, seat)
		if err != nil {
			change.Error = err.Error()
			return change, err
		}
		plan.Add, change.Added, involved = append(plan.Add, m), append(change.Added, uint64(m.ID)), append(involved, m.ID)
	}
	if len(seats) > 0 {
		change.Phases = []results.Phase{{Name: "start", TookMillis: r.now() - change.AtMillis}}
	}
	phases, err := plan.Run(ctx)
	if change.Phases = append(change.Phases, phases...); err != nil {
		change.Error = err.Error()
	}
	change.TookMillis = r.now() - change.AtMillis
	c.SetMembers(plan.Members)
	r.changes = append(r.changes, change)
	for _, id := range involved {
		if !slices.ContainsFunc(plan.Members, func(m backends.Member) bool { return m.ID == id }) {
			r.running.Go(func() { r.retire(ctx, id) })
		}
	}
	return change, nil
}

// retire shuts down a removed node after a while, so that what it can do to the cluster shows: hand over leadership,
// or come back from behind a cut link and call an election.
func (r *Run) retire(ctx context.Context, id backends.NodeID) {
	c := r.cluster
	for c.CutOff(id) && cluster.Sleep(r.load, 50*time.Millisecond) {
	}
	cluster.Sleep(r.load, 4*c.Trial.Raft.ElectionTimeout)
	if err := c.Node(id).Retire(ctx); err != nil && ctx.Err() == nil {
		c.Fail(err)
	}
}
