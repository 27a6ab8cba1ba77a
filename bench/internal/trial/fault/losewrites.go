package fault

import (
	"github.com/raftbench/raftbench/bench/internal/trial/system"
)

// LoseWrites is a kind that the history check must catch.
const LoseWrites Kind = "lose-writes"

func init() {
	define(LoseWrites, Definition{
		Summary: "The node acknowledges writes, and drops them",
		Target:  "leader", Params: []Param{length, count, raftGroup},
		Needs: []system.Feature{system.Bugs},
		Check: func(_ Fault, _ Selection, r *Rehearsal) error { return r.needWrites() },
		Play:  plantBug("writes were acknowledged and dropped"),
	})
}
