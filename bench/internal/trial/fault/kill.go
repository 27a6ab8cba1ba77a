package fault

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/raftbench/raftbench/bench/internal/trial/system"
)

// Kill is the kind that crashes nodes.
const Kill Kind = "kill"

// The modes of Kill.
const (
	Rolling   = "rolling"    // one target after another
	MidChange = "mid-change" // the node dies once it has begun to change the voters
)

func init() {
	define(Kill, Definition{
		Summary: "SIGKILL, then a restart from the node's data",
		Target:  "leader", Params: []Param{length, count}, Modes: []string{"together", Rolling, MidChange},
		Needs: []system.Feature{system.Restarts},
		Check: func(f Fault, _ Selection, r *Rehearsal) error {
			if f.Mode == Rolling && f.For == 0 {
				return errors.New("a rolling restart needs for, the time that all of it takes")
			}
			if f.Mode == MidChange && !r.changed {
				return errors.New("mid-change needs an add, remove or replace before it")
			}
			return nil
		},
		Prepare: armMidChange,
		Play: func(ctx context.Context, a *Action) error {
			switch a.Mode {
			case Rolling:
				return killInTurn(ctx, a)
			case MidChange:
				return killMidChange(ctx, a)
			}
			return killTogether(ctx, a)
		},
	})
}

func down(nodes ...NodeID) Effect {
	return Effect{Nodes: nodes, Condition: system.Condition{Down: true}}
}

func killTogether(ctx context.Context, a *Action) error {
	kills := a.watch(system.Kills)
	a.begin()
	if err := a.Nemesis.Impose(ctx, a, down(a.Targets...)); err != nil {
		return err
	}
	if _, killed := kills(); len(killed) > 0 {
		a.saw(true, fmt.Sprintf("the processes of nodes %v ended on SIGKILL", killed))
	} else if slices.ContainsFunc(a.Targets, func(id NodeID) bool { return !a.state(id).Removed }) {
		a.saw(true, fmt.Sprintf("nodes %v were down already, and were kept down", a.Targets))
	} else {
		a.saw(false, "it had been removed")
	}
	a.last()
	return a.heal(ctx, a.Targets)
}

// killInTurn gives each target an equal turn, and keeps it down for the first half of that. A node that is slow to
// restart holds up the next, as it would for an operator.
func killInTurn(ctx context.Context, a *Action) error {
	a.begin()
	turn, restarted := a.For/time.Duration(len(a.Targets)), 0
	for i, id := range a.Targets {
		from := max(time.Duration(i)*turn, time.Since(a.began))
		if !a.sleepUntil(from) {
			break
		}
		if err := a.Nemesis.Impose(ctx, a, down(id)); err != nil {
			return err
		}
		a.sleepUntil(from + turn/2)
		if err := a.heal(ctx, []NodeID{id}); err != nil {
			return err
		}
		restarted++
	}
	a.end()
	a.saw(restarted == len(a.Targets), fmt.Sprintf("%d of %d nodes ended on SIGKILL and restarted", restarted, len(a.Targets)))
	return nil
}

// armMidChange tells the targets before the change can begin. No signal from outside could hit that millisecond.
func armMidChange(ctx context.Context, a *Action) error {
	if a.Mode != MidChange {
		return nil
	}
	bug := a.bug()
	bug.Fatal = true
	if err := a.Nemesis.Impose(ctx, a, Effect{Nodes: a.Targets, Condition: system.Condition{Bugs: []system.Bug{bug}}}); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_ = a.await(ctx, a.Targets) // a node that is told too late shows as a fault with no effect
	return nil
}

// killMidChange waits for the target that leads the change to kill itself, and keeps it down.
func killMidChange(ctx context.Context, a *Action) error {
	a.saw(false, "no target led a change of voters")
	for exits := a.watch(system.Exits); system.Sleep(a.Load, 2*time.Millisecond); {
		if _, hit := exits(); len(hit) > 0 {
			a.beginUnscheduled()
			a.Record.Targets = system.Numbers(hit)
			a.saw(true, fmt.Sprintf("node %d ended on SIGKILL while its library reported a change of voters under way", hit[0]))
			if err := a.Nemesis.Impose(ctx, a, down(hit...)); err != nil {
				return err
			}
			a.last()
			break
		}
	}
	return a.heal(ctx, a.Targets)
}
