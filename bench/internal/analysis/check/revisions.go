package check

import (
	"cmp"
	"context"
	"fmt"
	"slices"
)

// A blind write does not say what it replaced, so a lost one leaves no trace in the values once its key is written
// again. But its reply gives its revision, and a store that has lost writes hands their revisions out a second time.

// revisionCheck finds two blind writes whose revisions contradict each other.
type revisionCheck struct {
	highest  *event
	conflict []event // the later write, then the earlier
}

// add takes the writes in the order in which the sorter releases them, which is by revision if the store is correct.
func (c *revisionCheck) add(e *event) {
	if c.highest == nil {
		c.highest = new(*e)
		return
	}
	earlier, later := c.highest, e
	if later.end < earlier.start {
		earlier, later = later, earlier
	}
	reused := later.position == earlier.position || later.position < earlier.position && earlier.end < later.start
	if reused && c.conflict == nil {
		c.conflict = []event{*later, *earlier}
	}
	if e.position > c.highest.position {
		*c.highest = *e
	}
}

func (c *revisionCheck) violation(d describer) *violation {
	later, earlier := &c.conflict[0], &c.conflict[1]
	reason := fmt.Sprintf("key %s: %s, but %s on key %s already had that revision or a higher one, so the store had lost it",
		d.keyName(later.key), d.cite(later), d.cite(earlier), d.keyName(earlier.key))
	return &violation{reason: reason, events: c.conflict, store: true}
}

// countReissued counts the blind writes whose revision, or a lower one, was given out again after they had ended.
func countReissued(ctx context.Context, src source) (lost int64, err error) {
	type write struct {
		start, end int64
		revision   uint64
		lowest     uint64 // of this write and all that began later
	}
	var writes []write
	err = src.finished(ctx, func(batch []event, _ int64) {
		for i := range batch {
			if e := &batch[i]; e.hasRevision {
				writes = append(writes, write{e.start, e.end, e.position, e.position})
			}
		}
	})
	slices.SortFunc(writes, func(a, b write) int { return cmp.Compare(a.start, b.start) })
	for i := len(writes) - 2; i >= 0; i-- {
		writes[i].lowest = min(writes[i].lowest, writes[i+1].lowest)
	}
	for _, w := range writes {
		after, _ := slices.BinarySearchFunc(writes, w.end+1, func(w write, t int64) int { return cmp.Compare(w.start, t) })
		if after < len(writes) && writes[after].lowest <= w.revision {
			lost++
		}
	}
	return lost, err
}
