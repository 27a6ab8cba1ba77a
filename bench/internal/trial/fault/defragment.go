package fault

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/raftbench/raftbench/bench/internal/trial/system"
)

// Defragment is the kind that runs a product's own maintenance.
const Defragment Kind = "defragment"

func init() {
	define(Defragment, Definition{
		Summary: "A product rewrites the targets' storage, one after another; mode kill then crashes each at once",
		Target:  "follower", Params: []Param{count}, Modes: []string{"online", "kill"},
		Needs: []system.Feature{system.Defragmenting, system.Restarts},
		Play:  defragment,
	})
}

func defragment(ctx context.Context, a *Action) error {
	a.begin()
	defer a.end()
	var done []NodeID
	var failures []string
	for _, id := range a.Targets {
		if err := a.await(ctx, []NodeID{id}); err != nil { // it may be starting again
			return err
		}
		limited, cancel := context.WithTimeout(ctx, 5*time.Minute)
		err := a.System.(system.Defragmenter).Defragment(limited, id)
		if cancel(); err != nil {
			failures = append(failures, fmt.Sprintf("node %d: %v", id, err))
			continue
		}
		done = append(done, id)
		// No kill with a time of its own could come this soon after an operation whose length is not known.
		if a.Mode == "kill" {
			if err := a.Nemesis.Impose(ctx, a, down(id)); err != nil {
				return err
			}
			if err := a.heal(ctx, []NodeID{id}); err != nil {
				return err
			}
		}
	}
	if len(done) == 0 {
		a.saw(false, strings.Join(failures, "; "))
		return nil
	}
	evidence := fmt.Sprintf("nodes %v reported their storage defragmented", done)
	if a.Mode == "kill" {
		evidence += ", and were then killed and restarted"
	}
	a.saw(true, strings.Join(append([]string{evidence}, failures...), "; "))
	return nil
}
