package membership

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/results"
)

// atOnce is how many groups change at a time. It also bounds the snapshots that are on their way to a new node.
const atOnce = 32

// Run makes one change in every group, following each one's leadership wherever it goes, and returns the phases that
// it went through. No group changes its voters until the new nodes have caught up in all, so that a change which is
// given up before then can be undone in all.
func Run(ctx context.Context, groups ...*Plan) ([]results.Phase, error) {
	transfers := new(atomic.Int64)
	for _, p := range groups {
		p.transfers = transfers
	}
	err := inEach(ctx, groups, (*Plan).prepare)
	if err == nil {
		err = inEach(ctx, groups, (*Plan).changeVoters)
	} else {
		err = errors.Join(err, inEach(ctx, groups, (*Plan).undo))
	}
	return phasesOf(groups), err
}

// inEach begins no further group once one has given up. Those under way go on, so that their members stay known.
func inEach(ctx context.Context, groups []*Plan, step func(*Plan, context.Context) error) error {
	var steps errgroup.Group
	var failed atomic.Bool
	steps.SetLimit(atOnce)
	for i, p := range groups {
		steps.Go(func() error {
			if failed.Load() {
				return nil
			}
			err := step(p, ctx)
			if err == nil {
				return nil
			}
			if failed.Store(true); len(groups) > 1 {
				return fmt.Errorf("group %d: %w", i+1, err)
			}
			return err
		})
	}
	return steps.Wait()
}

// span is when a group was in a phase.
type span struct {
	name         string
	began, ended time.Time
}

// phasesOf times each phase from when the first group began it until the last had ended it.
func phasesOf(groups []*Plan) (phases []results.Phase) {
	whole := map[string]span{}
	for _, p := range groups {
		for _, s := range p.phases {
			if w, known := whole[s.name]; known {
				if w.began.Before(s.began) {
					s.began = w.began
				}
				if w.ended.After(s.ended) {
					s.ended = w.ended
				}
			}
			whole[s.name] = s
		}
	}
	for _, name := range []string{"join", "catch-up", "promote", "transfer", "switch", "remove"} {
		if s, ok := whole[name]; ok {
			phases = append(phases, results.Phase{Name: name, TookMillis: units.InMillis(s.ended.Sub(s.began))})
		}
	}
	return phases
}
