package fault

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/raftbench/raftbench/bench/internal/trial/system"
)

// Transfer is the kind that moves leadership.
const Transfer Kind = "transfer"

func init() {
	define(Transfer, Definition{
		Summary: "Leadership moves to the target",
		Target:  "follower",
		Needs:   []system.Feature{system.Transfers},
		Check: func(f Fault, s Selection, _ *Rehearsal) error {
			if len(s.Targets) != 1 || slices.Equal(f.Target, Nodes{"leader"}) {
				return errors.New("its target is the one node that shall lead next")
			}
			return nil
		},
		Play: transfer,
	})
}

func transfer(ctx context.Context, a *Action) error {
	a.begin()
	defer a.end()
	to := a.Targets[0]
	leader, err := a.System.Leader(ctx)
	if err == nil && leader == to {
		err = fmt.Errorf("node %d leads already", to)
	}
	if err == nil {
		err = a.System.(system.Transferrer).Transfer(ctx, leader, to)
	}
	if a.saw(true, fmt.Sprintf("node %d took over from node %d", to, leader)); err != nil {
		a.saw(false, err.Error())
	}
	return nil
}
