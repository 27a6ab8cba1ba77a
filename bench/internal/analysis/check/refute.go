package check

import (
	"cmp"
	"fmt"
	"slices"
	"sort"

	"github.com/anishathalye/porcupine"

	"github.com/raftbench/raftbench/backends"
)

// violation is a reason for "no", with the few events that show it.
type violation struct {
	reason  string
	events  []event
	initial uint64 // what the key held before them
	store   bool   // the events span keys
}

// version is what one key's events say of one value.
type version struct {
	writers []*event // by start; those that failed are left out
	longest []*event // longest[i] ends last among writers[:i+1]
	failed  *event
	first   *event // of those that saw the value, the one that ended first
	last    *event // of those that saw it and changed nothing, the one that began last
	next    *event // a write that replaced it
	// once says that the key can have had the value for only one stretch of time.
	once bool

	gone      *event // of those that show that the value was replaced, the one that ended first
	goneKnown bool
}

// keyHistory is one key's events, by start, and their versions.
type keyHistory struct {
	describer
	events   []event
	versions map[uint64]*version
}

func newKeyHistory(src source, events []event) *keyHistory {
	h := &keyHistory{describer{src}, events, map[uint64]*version{}}
	for i := range events {
		e := &events[i]
		if e.outcome == backends.Failed {
			h.version(e.value).failed = e
			continue
		}
		if e.writes() {
			v := h.version(e.value)
			longest := top(v.longest)
			if longest == nil || e.end > longest.end {
				longest = e
			}
			v.writers, v.longest = append(v.writers, e), append(v.longest, longest)
		}
		if e.blind {
			continue
		}
		v := h.version(e.seen)
		v.first = endsFirst(v.first, e)
		if !e.writes() {
			v.last = e
		} else if v.next == nil {
			v.next = e
		}
	}
	for value, v := range h.versions {
		v.once = value == absent && len(v.writers) == 0 || value != absent && len(v.writers) == 1
	}
	return h
}

func (h *keyHistory) version(value uint64) *version {
	v := h.versions[value]
	if v == nil {
		v = &version{}
		h.versions[value] = v
	}
	return v
}

func endsFirst(a, b *event) *event {
	if a == nil || b != nil && b.end < a.end {
		return b
	}
	return a
}

// refute looks for a violation that needs no search. It uses values and times, never positions.
func (h *keyHistory) refute() *violation {
	var definite []*event
	for i := range h.events {
		if _, known := h.events[i].leaves(); known {
			definite = append(definite, &h.events[i])
		}
	}
	slices.SortFunc(definite, func(a, b *event) int { return cmp.Compare(a.end, b.end) })
	var past newest
	for i := range h.events {
		e := &h.events[i]
		if e.blind {
			continue
		}
		for ; len(definite) > 0 && definite[0].end < e.start; definite = definite[1:] {
			past.add(definite[0])
		}
		v := h.versions[e.seen]
		if found := cmp.Or(h.unwritten(e, v), h.replaced(e, v), h.overtaken(e, v, past.otherThan(e.seen))); found != nil {
			return found
		}
	}
	return nil
}

// unwritten finds a reply that no write accounts for.
func (h *keyHistory) unwritten(e *event, v *version) *violation {
	sameBytes := func(w *event) bool { return w.sum == e.sum }
	switch {
	case !e.swapIsSound():
		return h.violation("a swap must happen exactly when the key holds what was expected", e)
	case e.seen == absent:
		return nil
	case len(v.writers) == 0 && v.failed != nil:
		return h.violation(h.cite(v.failed)+" certainly had no effect", e)
	case len(v.writers) == 0:
		return h.violation("that was never written to this key", e)
	case v.once && v.writers[0] == e:
		return h.violation("a write that replaces itself was applied twice", e)
	case v.writers[0].start > e.end:
		return h.violation(h.cite(v.writers[0])+" began only after that", e, v.writers[0])
	case e.kind == backends.Get && !slices.ContainsFunc(v.writers, sameBytes):
		e.damaged = true
		return h.violation("the bytes are not those of "+h.cite(v.writers[0]), e, v.writers[0])
	}
	return nil
}

// replaced follows the writes that name what they replaced.
func (h *keyHistory) replaced(e *event, v *version) *violation {
	if !v.once || v.next == nil || v.next == e {
		return nil
	}
	if e.writes() {
		return h.violation(h.cite(v.next)+" replaced the same value, so one write was lost or applied twice",
			e, top(v.writers), v.next)
	}
	if gone := h.goneBy(v); gone != nil && gone.end < e.start {
		return h.violation(h.cite(v.next)+" had replaced that before it began", e, top(v.writers), v.next, gone)
	}
	return nil
}

func (h *keyHistory) goneBy(v *version) *event {
	if !v.goneKnown && v.next != nil {
		v.goneKnown, v.gone = true, v.next // set first, as a false history can hold a cycle
		if after := h.versions[v.next.value]; after.once {
			v.gone = endsFirst(endsFirst(v.next, after.first), h.goneBy(after))
		}
	}
	return v.gone
}

// overtaken finds a stale read. The event other showed another value, and ended before e began, so e is correct
// only if some write stored its value again in between.
func (h *keyHistory) overtaken(e *event, v *version, other *event) *violation {
	if other == nil {
		return nil
	}
	begun := sort.Search(len(v.writers), func(i int) bool { return v.writers[i].start > e.end })
	writer := top(v.longest[:begun])
	inPlace := writer // by its end, the value had been written for the last time
	if v.once {
		inPlace = endsFirst(writer, v.first)
	}
	if writer != nil && inPlace.end >= other.start {
		return nil
	}
	var origin *event
	if shown := h.versions[left(other)]; shown.once {
		origin = top(shown.writers)
	}
	but := h.cite(other) + " had ended before it began, and no write can have brought that back"
	if e.kind == backends.Get {
		but += ": a stale read"
	}
	return h.violation(but, e, writer, inPlace, other, origin)
}

// violation describes a finding against the first of the events. The others may be nil or repeat.
func (h *keyHistory) violation(but string, events ...*event) *violation {
	found := &violation{initial: anything}
	found.reason = fmt.Sprintf("key %s: %s, but %s", h.keyName(events[0].key), h.cite(events[0]), but)
	for i, e := range events {
		if e != nil && !slices.Contains(events[:i], e) {
			found.events = append(found.events, *e)
		}
	}
	if porcupine.CheckOperations(keyModel(anything), operations(found.events)) {
		found.initial = absent // or the drawing would explain the value as having been there all along
	}
	return found
}

// newest keeps the event that began last, and the last that left a different value.
type newest struct{ first, second *event }

func (n *newest) add(e *event) {
	switch {
	case n.first == nil:
		n.first = e
	case e.start > n.first.start:
		if left(e) != left(n.first) {
			n.second = n.first
		}
		n.first = e
	case left(e) != left(n.first) && (n.second == nil || e.start > n.second.start):
		n.second = e
	}
}

func (n *newest) otherThan(value uint64) *event {
	if n.first != nil && left(n.first) == value {
		return n.second
	}
	return n.first
}

func left(e *event) uint64 {
	value, _ := e.leaves()
	return value
}

// essential returns the events that a search needs, by start. They are linearizable exactly if all events are,
// provided that refute found nothing.
func (h *keyHistory) essential() []event {
	expected, lostSwaps := map[uint64]bool{}, false
	for _, e := range h.events {
		if e.kind == backends.CAS && e.blind {
			expected[e.expect] = true
			lostSwaps = lostSwaps || e.outcome == backends.OK
		}
	}
	var kept []event
	for i, e := range h.events {
		switch {
		case e.outcome == backends.Failed:
			continue
		case e.outcome == backends.Unknown:
			v := h.versions[e.value]
			if v.first == nil && !expected[e.value] && !lostSwaps {
				continue // it explains nothing
			}
			if v.first != nil && v.once { // it took effect, and before it was seen
				e.outcome, e.end = backends.OK, v.first.end
				if e.kind == backends.CAS {
					e.seen, e.swapped, e.blind = e.expect, true, false
				}
			}
		case !e.blind && !e.writes():
			if v := h.versions[e.seen]; v.once && v.first != &h.events[i] && v.last != &h.events[i] {
				continue // the value's one stretch of time reaches from first to last, and so meets this read
			}
		}
		kept = append(kept, e)
	}
	return kept
}
