package fault

import (
	"context"

	"github.com/raftbench/raftbench/bench/internal/trial/system"
)

// SlowDisk is the kind that delays syncs.
const SlowDisk Kind = "slow-disk"

func init() {
	define(SlowDisk, Definition{
		Summary: "Each sync of the log takes longer by delay",
		Target:  "leader", Params: []Param{delay.required(), length, count},
		Needs: []system.Feature{system.DiskFaults},
		Play: func(ctx context.Context, a *Action) error {
			return a.holdAndCount(ctx, system.Condition{SyncDelay: a.Delay}, system.SlowSyncs, "syncs were delayed")
		},
	})
}
