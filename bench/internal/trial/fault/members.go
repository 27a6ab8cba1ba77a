package fault

import (
	"context"
	"fmt"

	"github.com/raftbench/raftbench/bench/internal/trial/system"
)

var needsChanges = []system.Feature{system.Changes}

// changeMembers makes the change that plan returns, when its turn comes. One that is given up is a finding.
func (a *Action) changeMembers(ctx context.Context, plan func() (replaces, remove []NodeID)) (added []uint64, err error) {
	a.due(a.Start.Add(a.At))
	change, err := a.Nemesis.ChangeMembers(ctx, a, func() (replaces, remove []NodeID) {
		a.beginUnscheduled()
		return plan()
	})
	if change == nil {
		return []uint64{}, err
	}
	a.end()
	if a.saw(true, fmt.Sprintf("the voters became %v", system.Voters(a.System.Members()))); change.Error != "" {
		a.saw(false, change.Error)
	}
	return change.Added, err
}
