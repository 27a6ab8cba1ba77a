package fault

import (
	"errors"

	"github.com/raftbench/raftbench/bench/internal/trial/system"
)

// StaleReads is a kind that the history check must catch.
const StaleReads Kind = "stale-reads"

func init() {
	define(StaleReads, Definition{
		Summary: "The node answers reads from the state that it had when the fault began",
		Target:  "leader", Params: []Param{length, count, raftGroup},
		Needs: []system.Feature{system.Bugs},
		Check: func(_ Fault, _ Selection, r *Rehearsal) error {
			if !r.Reads {
				return errors.New("the workload has no reads, so nothing could be stale")
			}
			return r.needWrites()
		},
		Play: plantBug("reads were answered from an old state"),
	})
}
