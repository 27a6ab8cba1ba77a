package fault

import (
	"context"
	"fmt"
	"slices"

	"github.com/raftbench/raftbench/bench/internal/trial/system"
)

// Pause is the kind that freezes nodes.
const Pause Kind = "pause"

func init() {
	define(Pause, Definition{
		Summary: "SIGSTOP, then SIGCONT",
		Target:  "leader", Params: []Param{length, count},
		Needs: []system.Feature{system.Pauses},
		Caveat: func(f Fault, s Setting) string {
			if s.Nodes > 1 && !s.Reads && slices.Equal(f.Target, Nodes{"leader"}) {
				return "The workload has no reads, so this trial could not show a stale one."
			}
			return ""
		},
		Play: func(ctx context.Context, a *Action) error {
			stops := a.watch(system.Stops)
			err := a.hold(ctx, Effect{Nodes: a.Targets, Condition: system.Condition{Paused: true}})
			a.saw(false, "it was down throughout")
			if _, stopped := stops(); len(stopped) > 0 {
				a.saw(true, fmt.Sprintf("the operating system showed nodes %v as stopped", stopped))
			}
			return err
		},
	})
}
