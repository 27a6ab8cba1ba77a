package fault

import (
	"context"
)

// Replace is the kind that swaps nodes for new ones.
const Replace Kind = "replace"

func init() {
	define(Replace, Definition{
		Summary: "A new node takes the place of each target",
		Target:  "follower", Params: []Param{count},
		Needs: needsChanges,
		Check: func(f Fault, s Selection, r *Rehearsal) error { return r.change(f, len(s.Targets), s.Targets) },
		Play: func(ctx context.Context, a *Action) error {
			_, err := a.changeMembers(ctx, func() (replaces, remove []NodeID) { return a.Targets, a.Targets })
			return err
		},
	})
}
