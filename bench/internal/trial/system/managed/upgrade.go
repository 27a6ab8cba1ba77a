package managed

import (
	"context"
	"fmt"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/trial/system"
)

// Upgrade implements [system.Upgrader].
func (s *System) Upgrade(ctx context.Context, id backends.NodeID, program string) (version string, err error) {
	s.mu.Lock()
	s.programs[id] = program
	s.mu.Unlock()
	if err := s.Node(id).Restart(ctx); err != nil {
		return "", err
	}
	// It has caught up once it has applied what the leader had when it came back.
	var goal uint64
	err = retry(ctx, func(ctx context.Context) error {
		v := s.survey(ctx)
		status := v.statuses[id]
		switch {
		case v.errors[id] != nil:
			return v.errors[id]
		case v.leader == 0 || status.Leader != v.leader:
			return system.ErrNoLeader
		case goal == 0:
			goal = v.statuses[v.leader].Applied
		}
		if version = status.Version; status.Applied < goal {
			return fmt.Errorf("it stays at position %d of %d", status.Applied, goal)
		}
		return nil
	})
	return version, err
}
