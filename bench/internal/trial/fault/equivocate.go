package fault

import (
	"github.com/raftbench/raftbench/bench/internal/trial/system"
)

// Equivocate is the kind that makes a node lie in audits.
const Equivocate Kind = "equivocate"

func init() {
	define(Equivocate, Definition{
		Summary: "The node signs a different digest for each peer",
		Target:  "follower", Params: []Param{length, count},
		Needs: []system.Feature{system.Bugs, system.Audits}, Byzantine: true, Convicts: true,
		Check: func(_ Fault, _ Selection, r *Rehearsal) error { return r.needDetector() },
		Play:  plantBug("false statements were signed"),
	})
}
