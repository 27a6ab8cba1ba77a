package fault

import (
	"context"

	"github.com/raftbench/raftbench/bench/internal/trial/system"
)

// Corrupt is the kind that damages a replica's state.
const Corrupt Kind = "corrupt"

// The modes of Corrupt.
const (
	Value    = "value"    // a stored value changes
	Misapply = "misapply" // a command is applied wrongly
)

func init() {
	define(Corrupt, Definition{
		Summary: "The node's state is damaged once, or with for again and again",
		Target:  "follower", Params: []Param{length, count, raftGroup}, Modes: []string{Value, Misapply},
		Needs: []system.Feature{system.Bugs}, Byzantine: true, Convicts: true, OneGroup: true,
		Check: func(f Fault, _ Selection, r *Rehearsal) error {
			if f.Mode == Misapply {
				return r.needWrites()
			}
			return nil
		},
		Play: func(ctx context.Context, a *Action) error {
			bug := a.bug()
			bug.Once = a.For == 0 && !a.Forever
			return a.holdAndCount(ctx, system.Condition{Bugs: []system.Bug{bug}}, bug.Name, "values were damaged")
		},
	})
}
