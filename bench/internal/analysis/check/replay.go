package check

import (
	"cmp"
	"context"
	"slices"

	"github.com/tidwall/btree"

	"github.com/raftbench/raftbench/backends"
)

// clock verifies that an order keeps to real time, by giving each event the earliest moment that the order allows.
// Reads between two writes commute, so they are held only to the write before them.
type clock struct {
	written int64 // the moment of the last write
	latest  int64 // the latest start so far
}

func (c *clock) admit(e *event, writes bool) bool {
	c.latest = max(c.latest, e.start)
	if writes {
		c.written = c.latest
	}
	return e.end >= c.written
}

// register is the model of one key.
type register struct {
	clock
	value   uint64
	events  int
	sum     uint32
	suspect bool // its replay failed
	broken  bool // a write or the read-back did not fit, so writes may be lost
}

// wish names the unknown writes that would give a key a value.
type wish struct {
	value uint64
	key   int32
}

// replay runs a history, in the order of its positions, on a model of the store. It goes on after a mismatch, to
// find every key that needs a closer look.
type replay struct {
	table     *keyTable
	registers []register
	pending   map[wish][]event // by start

	sorted    btree.Map[string, int32] // filled only when a scan needs it
	scanStart int64                    // the latest of any scan so far

	// Keys are independent, so their own clocks prove a history without scans. Scans need one clock for all.
	whole      clock
	outOfStep  bool
	scans      bool // other than the read-back, which runs alone and so can be taken key by key
	readBack   bool
	misshapen  *event
	revisions  revisionCheck
	suspects   []int32 // in the order found
	operations int64
}

func runReplay(ctx context.Context, src source) (*replay, error) {
	r := &replay{table: src.keys(), pending: map[wish][]event{}, scanStart: longAgo, whole: clock{longAgo, longAgo}}
	err := src.open(ctx, func(e *event) {
		r.operations++
		if !e.writes() {
			return
		}
		r.addRegisters()
		r.registers[e.key].events++
		if e.outcome == backends.Unknown {
			w := wish{e.value, e.key}
			r.pending[w] = append(r.pending[w], *e)
		}
	})
	if err != nil {
		return nil, err
	}
	for _, writes := range r.pending {
		slices.SortFunc(writes, byStart)
	}
	var order sorter
	err = src.finished(ctx, func(batch []event, horizon int64) {
		r.operations += int64(len(batch))
		r.addRegisters()
		order.add(batch, horizon, r.step)
	})
	return r, err
}

func byStart(a, b event) int { return cmp.Compare(a.start, b.start) }

// addRegisters covers the keys that are new. Any earlier scan may have seen them absent.
func (r *replay) addRegisters() {
	for len(r.registers) < len(r.table.names) {
		r.registers = append(r.registers, register{clock: clock{longAgo, r.scanStart}})
	}
}

func (r *replay) step(e *event) {
	r.readBack = r.readBack || e.readBack
	if e.kind == backends.Scan {
		r.stepScan(e)
		return
	}
	reg, writes := &r.registers[e.key], e.writes()
	reg.events++
	if e.hasRevision {
		r.revisions.add(e)
	}
	switch {
	case e.blind:
		if e.kind == backends.CAS && reg.value == e.expect {
			r.suspect(e.key)
		}
	case reg.value != e.seen && !r.reach(e.key, e.seen):
		reg.broken = reg.broken || writes || e.readBack
		r.suspect(e.key)
	case !e.swapIsSound(), e.kind == backends.Get && e.seen != absent && e.sum != reg.sum:
		r.suspect(e.key)
	}
	r.apply(e, writes)
}

func (r *replay) apply(e *event, writes bool) {
	reg := &r.registers[e.key]
	if !reg.admit(e, writes) {
		reg.broken = reg.broken || writes // as when a store falls back, and is read at a position before the write
		r.suspect(e.key)
	}
	if !r.whole.admit(e, writes) {
		r.outOfStep = true
	}
	if writes {
		reg.value, reg.sum = e.value, e.sum
	}
}

// reach gives the key a value through unknown writes. As they have no end, the last moment before a reply names
// them is as good as their true one. Of equal writes the oldest is used, since it suits the most readers.
func (r *replay) reach(key int32, value uint64) bool {
	if r.registers[key].value == value {
		return true
	}
	w := wish{value, key}
	writes := r.pending[w]
	switch len(writes) {
	case 0:
		return false
	case 1:
		delete(r.pending, w)
	default:
		r.pending[w] = writes[1:]
	}
	if writes[0].kind == backends.CAS && !r.reach(key, writes[0].expect) {
		return false
	}
	r.apply(&writes[0], true)
	return true
}

func (r *replay) stepScan(e *event) {
	if !wellFormed(e, r.table.names) {
		if r.misshapen == nil {
			r.misshapen = new(*e)
		}
		return
	}
	for key := r.sorted.Len(); key < len(r.registers); key++ {
		r.sorted.Set(r.table.names[key], int32(key))
	}
	r.scans = r.scans || !e.readBack
	r.scanStart = max(r.scanStart, e.start)
	rest, full := e.scan.items, e.scan.full()
	part := e.part(item{})
	r.sorted.Ascend(r.table.names[e.key], func(_ string, key int32) bool {
		part.key, part.seen = key, absent
		if len(rest) > 0 && rest[0].key == key {
			part.seen, part.sum, rest = rest[0].value, rest[0].sum, rest[1:]
		} else if len(rest) == 0 && full {
			return false
		}
		r.step(&part)
		return true
	})
}

// wellFormed says whether some state of the store could give the scan's reply.
func wellFormed(e *event, names []string) bool {
	last := names[e.key]
	for i, it := range e.scan.items {
		name := names[it.key]
		if it.value == absent || name < last || i > 0 && name == last {
			return false
		}
		last = name
	}
	return len(e.scan.items) <= e.scan.limit
}

func (r *replay) suspect(key int32) {
	if reg := &r.registers[key]; !reg.suspect {
		reg.suspect = true
		r.suspects = append(r.suspects, key)
	}
}

// proven says whether the order that was replayed is a linearization.
func (r *replay) proven() bool {
	return r.misshapen == nil && r.revisions.conflict == nil && len(r.suspects) == 0 && (!r.scans || !r.outOfStep)
}
