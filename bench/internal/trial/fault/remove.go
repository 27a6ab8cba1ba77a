package fault

import (
	"context"
)

// Remove is the kind that shrinks the cluster.
const Remove Kind = "remove"

func init() {
	define(Remove, Definition{
		Summary: "The targets leave the cluster",
		Target:  "follower", Params: []Param{count},
		Needs: needsChanges,
		Check: func(f Fault, s Selection, r *Rehearsal) error { return r.change(f, 0, s.Targets) },
		Play: func(ctx context.Context, a *Action) error {
			_, err := a.changeMembers(ctx, func() (replaces, remove []NodeID) { return nil, a.Targets })
			return err
		},
	})
}
