package check

import (
	"context"
	"math"

	"github.com/raftbench/raftbench/backends"
)

const (
	absent  uint64 = 0             // the value of a key that has none
	never   int64  = math.MaxInt64 // the end of an operation of unknown outcome
	longAgo int64  = math.MinInt64
)

// event is an operation as the checker holds it. Values are numbers: in a trial the id of the write, in a JSON
// history the number of the text.
type event struct {
	start, end  int64 // end includes the allowance for skew
	position    uint64
	ref         uint64 // what messages call it: the request's id, or the line
	value       uint64 // what a write stores
	seen        uint64
	expect      uint64
	scan        *scan
	key         int32
	sum         uint32
	kind        backends.Op
	outcome     backends.Outcome
	swapped     bool
	blind       bool // it does not say what the key held, so seen means nothing
	hasRevision bool // a blind write whose position is part of its reply, and so is held against the store
	readBack    bool
	ofScan      bool // a Get that stands for what a scan said of one key
	damaged     bool // a Get whose bytes are not those of the write that it names
}

type scan struct {
	limit int
	items []item
}

type item struct {
	value uint64
	key   int32
	sum   uint32
}

// full says that the scan stopped at its limit, and so tells nothing of later keys.
func (s *scan) full() bool { return len(s.items) >= s.limit }

// writes says whether the event changed its key, or, unless it is ok, whether it asked to.
func (e *event) writes() bool {
	switch e.kind {
	case backends.Put:
		return true
	case backends.Delete:
		return e.blind || e.seen != absent
	case backends.CAS:
		return e.swapped || e.outcome != backends.OK
	}
	return false
}

// leaves gives a value that the key certainly held at some moment of the event.
func (e *event) leaves() (value uint64, known bool) {
	if e.writes() {
		return e.value, e.outcome == backends.OK
	}
	return e.seen, !e.blind
}

// swapIsSound says whether a CAS reply agrees with itself. Other events pass.
func (e *event) swapIsSound() bool {
	return e.kind != backends.CAS || e.blind || e.swapped == (e.seen == e.expect)
}

// part is what a scan said of one key.
func (e *event) part(it item) event {
	return event{
		start: e.start, end: e.end, position: e.position, ref: e.ref, seen: it.value, key: it.key, sum: it.sum,
		kind: backends.Get, outcome: backends.OK, readBack: e.readBack, ofScan: true,
	}
}

// reopen turns the event into one of unknown outcome.
func (e *event) reopen() {
	e.outcome, e.end, e.blind = backends.Unknown, never, true
}

// widen adds skew to an end time, short of never.
func widen(end, skew int64) int64 { return min(end, never-1-skew) + skew }

// source is a history that can be read many times.
type source interface {
	// open visits the failed and unknown operations.
	open(ctx context.Context, visit func(*event)) error
	// finished visits the ok operations in batches. None that is still to come starts before horizon.
	finished(ctx context.Context, visit func(batch []event, horizon int64)) error
	// keys names the keys of all events visited so far.
	keys() *keyTable
	valueName(value uint64) string
	refName(ref uint64) string
}
