package check

import (
	"context"
	"fmt"
	"slices"
	"sort"

	"github.com/anishathalye/porcupine"

	"github.com/raftbench/raftbench/backends"
)

const (
	searchBytes = 512 << 20 // what one search may remember
	shrinkBytes = 16 << 20  // the same, for one attempt to make a counterexample smaller
	leastPiece  = 32        // events; shorter pieces would cost more to start than to search
	slideEvents = 512       // the size of the windows that are tried in a piece too hard to search whole
)

// search asks porcupine, and gives up when ctx ends or the states that it remembers pass the limit.
func search(ctx context.Context, model porcupine.Model, events []event, stateBytes, limitBytes int) porcupine.CheckResult {
	const entryBytes = 160
	room := limitBytes / (len(events)/8 + stateBytes + entryBytes)
	if room < len(events) {
		return porcupine.Unknown
	}
	// Porcupine takes no context. Refusing every step makes it back out at once.
	gaveUp, step := false, model.Step
	model.Step = func(state, input, output any) (bool, any) {
		if gaveUp = gaveUp || room < 0 || ctx.Err() != nil; gaveUp {
			return false, state
		}
		ok, after := step(state, input, output)
		if ok {
			room--
		}
		return ok, after
	}
	model.Equal = func(a, b any) bool {
		if a == b {
			room++ // it was remembered already
		}
		return a == b
	}
	switch {
	case porcupine.CheckOperations(model, operations(events)):
		return porcupine.Ok
	case gaveUp:
		return porcupine.Unknown
	}
	return porcupine.Illegal
}

// piece is a stretch of one key's events, by start, and what the key held before it.
type piece struct {
	initial uint64
	events  []event
}

func (p piece) search(ctx context.Context, limitBytes int) porcupine.CheckResult {
	return search(ctx, keyModel(p.initial), p.events, 8, limitBytes)
}

// cut splits the events after those that overlap no other ok event and that show the key's value.
func cut(events []event) []piece {
	var pieces []piece
	begin, initial, busyUntil := 0, absent, longAgo
	var lone *event
	for i := range events {
		e := &events[i]
		if e.outcome != backends.OK {
			continue
		}
		idle := e.start > busyUntil
		if idle && lone != nil && i-begin >= leastPiece {
			pieces = append(pieces, piece{initial, events[begin:i]})
			begin, initial = i, left(lone)
		}
		lone, busyUntil = nil, max(busyUntil, e.end)
		if _, known := e.leaves(); known && idle {
			lone = e
		}
	}
	return append(pieces, piece{initial, events[begin:]})
}

// searchKey decides one key piece by piece. If it is illegal, the piece is one that shows it.
//
// An unknown write can take effect in any later piece. So the key is legal if each piece is legal alone, and illegal
// if a piece fails even with all earlier unknown writes. Only in other cases are all events searched at once.
func searchKey(ctx context.Context, events []event) (porcupine.CheckResult, piece) {
	pieces := cut(events)
	var open []event
	undecided := false
	for _, p := range pieces {
		result := p.search(ctx, searchBytes)
		undecided = undecided || result != porcupine.Ok
		offered := p
		if result != porcupine.Ok && len(open) > 0 {
			offered.events = slices.Concat(open, p.events)
			if result == porcupine.Illegal {
				result = offered.search(ctx, searchBytes)
			}
		}
		if result == porcupine.Unknown {
			result, offered = offered.slide(ctx)
		}
		if result == porcupine.Illegal {
			return result, offered
		}
		if ctx.Err() != nil {
			return porcupine.Unknown, piece{}
		}
		for _, e := range p.events {
			if e.outcome == backends.Unknown {
				open = append(open, e)
			}
		}
	}
	whole := piece{absent, events}
	switch {
	case !undecided:
		return porcupine.Ok, piece{}
	case len(pieces) == 1:
		return porcupine.Unknown, piece{}
	}
	return whole.search(ctx, searchBytes), whole
}

// window keeps what happened between two times. Writes that reach over an edge become unknown and reads that do
// are dropped, so a window is illegal only if the piece is.
func (p piece) window(from, to int64) piece {
	w := piece{initial: anything}
	if from <= p.events[0].start {
		w.initial = p.initial
	}
	for _, e := range p.events {
		if e.start > to {
			break
		}
		if e.start < from || e.end > to {
			if e.end < from || !e.writes() {
				continue
			}
			e.reopen()
		}
		w.events = append(w.events, e)
	}
	return w
}

// slide looks for an illegal window. It cannot show that the piece is legal.
func (p piece) slide(ctx context.Context) (porcupine.CheckResult, piece) {
	for i := 0; len(p.events) > slideEvents && i < len(p.events) && ctx.Err() == nil; i += slideEvents / 2 {
		w := p.window(p.events[i].start, p.events[min(i+slideEvents, len(p.events))-1].start)
		if w.search(ctx, shrinkBytes) == porcupine.Illegal {
			return porcupine.Illegal, w
		}
	}
	return porcupine.Unknown, piece{}
}

// shrink narrows an illegal piece: to the earliest end, and then the latest start, at which it is still illegal.
func (p piece) shrink(ctx context.Context) piece {
	var ends []int64
	for _, e := range p.events {
		ends = append(ends, e.end)
	}
	slices.Sort(ends)
	smallest, to := p, never
	illegal := func(from, until int64) bool {
		w := p.window(from, until)
		if w.search(ctx, shrinkBytes) != porcupine.Illegal {
			return false
		}
		smallest, to = w, until
		return true
	}
	sort.Search(len(ends), func(i int) bool { return illegal(longAgo, ends[i]) })
	sort.Search(len(p.events), func(i int) bool { return !illegal(p.events[i].start, to) })
	return smallest
}

// violation describes the finding that a piece is illegal.
func (p piece) violation(d describer) *violation {
	var last *event
	for i := range p.events {
		if e := &p.events[i]; e.outcome == backends.OK && (last == nil || e.end > last.end) {
			last = e
		}
	}
	reason := fmt.Sprintf("key %s: no order explains the %d operations that end with %s",
		d.keyName(last.key), len(p.events), d.cite(last))
	return &violation{reason: reason, events: p.events, initial: p.initial}
}
