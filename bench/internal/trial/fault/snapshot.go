package fault

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/raftbench/raftbench/bench/internal/trial/system"
)

// Snapshot is the kind that forces snapshots.
const Snapshot Kind = "snapshot"

func init() {
	define(Snapshot, Definition{
		Summary: "A snapshot is taken, and the log compacted",
		Target:  "all", Params: []Param{count, raftGroup},
		Needs: []system.Feature{system.Snapshots},
		Play:  snapshot,
	})
}

func snapshot(ctx context.Context, a *Action) error {
	a.begin()
	defer a.end()
	scope := a.System.(system.Snapshotter)
	if g, ok := a.group(); ok {
		scope = g
	}
	var mu sync.Mutex
	var took []NodeID
	err := Each(a.Targets, func(id NodeID) error {
		err := scope.Snapshot(ctx, id)
		mu.Lock()
		defer mu.Unlock()
		if _, partly := errors.AsType[*system.PartialError](err); partly {
			err, took = fmt.Errorf("node %d in %w", id, err), append(took, id)
		} else if err == nil {
			took = append(took, id)
		}
		return err
	})
	if a.saw(len(took) > 0, fmt.Sprintf("nodes %v made a snapshot durable", distinct(took))); err != nil {
		a.Record.Evidence += "; " + strings.ReplaceAll(err.Error(), "\n", "; ")
	}
	return nil
}
