package fault

import (
	"context"
)

// Add is the kind that grows the cluster.
const Add Kind = "add"

func init() {
	define(Add, Definition{
		Summary: "New nodes join, catch up and get a vote",
		Params:  []Param{count},
		Needs:   needsChanges,
		Check:   func(f Fault, _ Selection, r *Rehearsal) error { return r.change(f, f.Count, nil) },
		Play: func(ctx context.Context, a *Action) (err error) {
			a.Record.Targets, err = a.changeMembers(ctx, func() (replaces, remove []NodeID) { return make([]NodeID, a.Count), nil })
			return err
		},
	})
}
