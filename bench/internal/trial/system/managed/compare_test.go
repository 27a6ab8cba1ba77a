package managed

import (
	"testing"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/machine/observer"
	"github.com/raftbench/raftbench/bench/internal/trial/system"
)

// Only the members on the leader's list are read, so an empty list would pass whatever the followers hold.
func TestALeaderThatListsNoMembersHasNotConverged(t *testing.T) {
	members := []backends.Member{{ID: 1}, {ID: 2}}
	for want, listed := range map[string][]backends.Member{"": members, system.NoVoters: nil} {
		status := observer.Status{ServerStatus: backends.ServerStatus{Leader: 1, Applied: 7, Members: listed}}
		v := survey{leader: 1, statuses: map[backends.NodeID]observer.Status{1: status, 2: status}}
		if c := v.comparePositions(members); c.Reason != want {
			t.Errorf("a list of %d: got %q, want %q", len(listed), c.Reason, want)
		}
	}
}
