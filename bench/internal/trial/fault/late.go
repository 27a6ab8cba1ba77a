package fault

import (
	"github.com/raftbench/raftbench/bench/internal/trial/system"
)

// Late is the kind that makes a node slow in audits.
const Late Kind = "late"

func init() {
	define(Late, Definition{
		Summary: "The node answers audits late, by delay or just past the limit",
		Target:  "follower", Params: []Param{length, count, delay},
		Needs: []system.Feature{system.Bugs, system.Audits}, Byzantine: true,
		Check: func(_ Fault, _ Selection, r *Rehearsal) error { return r.needDetector() },
		Play:  plantBug("statements were held back"),
	})
}
