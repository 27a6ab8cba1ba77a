package check

import (
	"cmp"
	"context"
	"slices"

	"github.com/raftbench/raftbench/backends"
)

// countLost counts the acknowledged writes that the store has lost. Values and revisions each show some of them, and
// may show the same ones, so the larger count stands.
func countLost(ctx context.Context, src source, r *replay) (int64, error) {
	if !r.readBack {
		return 0, nil
	}
	lost, err := countUnreached(ctx, src, r)
	if err != nil || r.revisions.conflict == nil {
		return lost, err
	}
	reissued, err := countReissued(ctx, src)
	return max(lost, reissued), err
}

// countUnreached counts the acknowledged writes that are not in the ancestry of what was read back. On a key that is
// not broken, the replay has already followed that ancestry through every write.
func countUnreached(ctx context.Context, src source, r *replay) (int64, error) {
	keys := slices.DeleteFunc(slices.Clone(r.suspects), func(key int32) bool { return !r.registers[key].broken })
	var lost int64
	for len(keys) > 0 {
		var taken []int32
		taken, keys = r.takeKeys(keys, gatherEvents)
		found, err := gather(ctx, src, taken, func(e *event) bool {
			return e.readBack || e.writes() && e.outcome != backends.Failed
		})
		if err != nil {
			return 0, err
		}
		for _, events := range found {
			lost += lostOnKey(events)
		}
	}
	return lost, nil
}

// ancestry walks from a key's final value back through what each write says it replaced. An unknown write and an
// absent key do not say what came before. There it goes on from the latest write that could have, so that a write
// is counted as lost only if nothing accounts for it.
type ancestry struct {
	writers       map[uint64]*event // by value; each is removed as it is passed
	puts, deletes []*event          // acknowledged, and named by no later write; the latest is last
	unknownDelete int64             // the start of the first
	spareDeletes  int               // how many unknown deletes are unused
	before        int64             // whatever is still to be passed took effect by then
	blind         bool              // some acknowledged write does not say what it replaced
}

func lostOnKey(events []event) int64 {
	a := ancestry{writers: map[uint64]*event{}, unknownDelete: never, before: never}
	var final *event
	var lost int64
	replaced := map[uint64]bool{}
	for i := range events {
		if e := &events[i]; !e.writes() {
			final = e
		} else if e.outcome == backends.OK {
			lost++
			replaced[e.seen] = true
		}
	}
	if final == nil {
		return 0
	}
	for i := range events {
		if e := &events[i]; e.writes() {
			a.add(e, replaced[e.value])
		}
	}
	slices.SortFunc(a.puts, a.order)
	slices.SortFunc(a.deletes, a.order)
	for e := final; e != nil; e = a.previous(e) {
		if e != final && e.outcome == backends.OK {
			lost--
		}
	}
	return lost
}

func byPosition(a, b *event) int {
	return cmp.Or(cmp.Compare(a.position, b.position), cmp.Compare(a.end, b.end))
}

// order guesses which of two writes came first. Among blind writes, taking the last to begin first leaves the most
// of the others accounted for.
func (a *ancestry) order(x, y *event) int {
	if a.blind {
		return cmp.Compare(x.start, y.start)
	}
	return byPosition(x, y)
}

func (a *ancestry) add(e *event, replaced bool) {
	a.blind = a.blind || e.hasRevision
	switch {
	case e.kind == backends.Delete && e.outcome == backends.OK:
		a.deletes = append(a.deletes, e)
	case e.kind == backends.Delete:
		a.unknownDelete = min(a.unknownDelete, e.start)
		a.spareDeletes++
	default:
		a.writers[e.value] = e
		if e.outcome == backends.OK && !replaced {
			a.puts = append(a.puts, e)
		}
	}
}

// previous passes and returns the write that came before e, or nil.
func (a *ancestry) previous(e *event) *event {
	a.before = min(a.before, e.end)
	held := e.seen
	if e.blind && e.kind == backends.CAS {
		held = e.expect
	} else if e.blind {
		return a.pass(a.latest())
	}
	if w := a.writers[held]; w != nil {
		return a.pass(w)
	}
	if held != absent {
		return a.pass(a.latest())
	}
	return a.pass(a.beforeAbsence())
}

// beforeAbsence is an acknowledged delete, or a write that an unknown delete can have removed. Each unknown delete
// accounts for only one write that itself found the key absent. For other writes there is no such limit, since
// wrongly skipping one would count all its predecessors as lost.
func (a *ancestry) beforeAbsence() *event {
	for w := a.latest(); w != nil; w = a.latest() {
		switch {
		case w.kind == backends.Delete:
			return w
		case a.unknownDelete > a.before:
			return top(a.deletes)
		case w.seen != absent || w.blind:
			return w
		case a.spareDeletes > 0:
			a.spareDeletes--
			return w
		}
		a.puts = a.puts[:len(a.puts)-1]
	}
	return nil
}

// latest is the last write that nothing is known to have replaced, and that began early enough.
func (a *ancestry) latest() *event {
	for p := top(a.puts); p != nil && (p.start > a.before || a.writers[p.value] != p); p = top(a.puts) {
		a.puts = a.puts[:len(a.puts)-1]
	}
	for d := top(a.deletes); d != nil && d.start > a.before; d = top(a.deletes) {
		a.deletes = a.deletes[:len(a.deletes)-1]
	}
	p, d := top(a.puts), top(a.deletes)
	if p == nil || d != nil && a.order(d, p) > 0 {
		return d
	}
	return p
}

func (a *ancestry) pass(w *event) *event {
	if w != nil && w.kind == backends.Delete {
		a.deletes = a.deletes[:len(a.deletes)-1]
	} else if w != nil {
		delete(a.writers, w.value)
	}
	return w
}

func top(stack []*event) *event {
	if len(stack) == 0 {
		return nil
	}
	return stack[len(stack)-1]
}
