package fault

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/raftbench/raftbench/bench/internal/trial/system"
)

// Transfer is the kind that moves leadership.
const Transfer Kind = "transfer"

func init() {
	define(Transfer, Definition{
		Summary: "Leadership moves to the target",
		Target:  "follower", Params: []Param{raftGroup},
		Needs: []system.Feature{system.Transfers},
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
	scope := a.System.(system.Transferrer)
	if g, ok := a.group(); ok {
		scope = g
	}
	leader, err := a.Leader(ctx)
	if err == nil && leader == to {
		err = fmt.Errorf("node %d leads already", to)
	}
	if err == nil {
		err = scope.Transfer(ctx, leader, to)
	}
	a.saw(true, fmt.Sprintf("node %d took over from node %d", to, leader))
	if partly, ok := errors.AsType[*system.PartialError](err); ok {
		a.Record.Evidence += " in " + partly.Error()
	} else if err != nil {
		a.saw(false, err.Error())
	} else if a.Leads != nil {
		a.Record.Evidence += " in " + english.Plural(a.Leads[leader], "group", "")
	}
	return nil
}
