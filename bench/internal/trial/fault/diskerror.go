package fault

import (
	"context"
	"fmt"

	"github.com/raftbench/raftbench/bench/internal/trial/system"
)

// DiskError is the kind that fails syncs.
const DiskError Kind = "disk-error"

func init() {
	define(DiskError, Definition{
		Summary: "Syncs fail. The node must stop, and is restarted when the fault heals",
		Target:  "leader", Params: []Param{length, count},
		Needs: []system.Feature{system.DiskFaults},
		Play: func(ctx context.Context, a *Action) error {
			exits, forced, failed := a.watch(system.Exits), a.watch(system.ForcedStops), a.watch(system.FailedSyncs)
			err := a.hold(ctx, Effect{Nodes: a.Targets, Condition: system.Condition{SyncFails: true}})
			a.saw(false, "no sync was made")
			if _, ranOn := forced(); len(ranOn) > 0 {
				count, _ := failed()
				a.saw(true, fmt.Sprintf("%d syncs failed; nodes %v ran on, and were restarted when the fault healed", count, ranOn))
			} else if _, stopped := exits(); len(stopped) > 0 {
				a.saw(true, fmt.Sprintf("nodes %v stopped while their syncs failed", stopped))
			}
			return err
		},
	})
}
