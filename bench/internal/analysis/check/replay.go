package check

import (
	"cmp"
	"context"
	"slices"

	"github.com/tidwall/btree"

	"github.com/raftbench/raftbench/backends"
)

// clock verifies that an order respects real time. It gives each event the earliest linearization point that the
// order allows, which must not be after the event's end. Reads need not be ordered among themselves.
type clock struct {
	written int64 // the linearization point of the last write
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

// groupOrder is the replay of one Raft group. Each has positions of its own, and no operation spans two. So a history is
// linearizable exactly if each group's part of it is.
type groupOrder struct {
	// Without scans, each key can be checked alone, by its own clock. A scan spans keys, so it needs this shared one.
	clock
	scanStart      int64 // the latest of any scan so far
	operations     int64
	scans          bool // other than the read-back, which runs alone and so can be taken key by key
	breaksRealTime bool
	hasSuspect     bool
}

// scansInDoubt says that the replay does not show that each scan saw its keys at one moment.
func (g groupOrder) scansInDoubt() bool { return g.scans && (g.breaksRealTime || g.hasSuspect) }

// pendingKey groups the writes of unknown outcome by the key and the value that they would store.
type pendingKey struct {
	value uint64
	key   int32
}

// replay runs a history, in the order of its positions, on a model of the store. It goes on after a mismatch, to
// find every key that needs a closer look.
type replay struct {
	table     *keyTable
	registers []register
	pending   map[pendingKey][]event // by start

	groups []groupOrder
	sorted btree.Map[string, int32] // filled only when a scan needs it

	readBack      bool
	malformedScan *event
	revisions     revisionCheck
	suspects      []int32 // in the order found
	operations    int64
}

func runReplay(ctx context.Context, src source) (*replay, error) {
	r := &replay{table: src.keys(), pending: map[pendingKey][]event{}}
	r.groups = slices.Repeat([]groupOrder{{clock: clock{longAgo, longAgo}, scanStart: longAgo}}, r.table.groupCount())
	err := src.open(ctx, func(e *event) {
		r.operations++
		r.groupOf(e.key).operations++
		if !e.writes() {
			return
		}
		r.addRegisters()
		r.registers[e.key].events++
		if e.outcome == backends.Unknown {
			w := pendingKey{e.value, e.key}
			r.pending[w] = append(r.pending[w], *e)
		}
	})
	if err != nil {
		return nil, err
	}
	for _, writes := range r.pending {
		slices.SortFunc(writes, byStart)
	}
	order := newSorter(r.table)
	err = src.finished(ctx, func(batch []event, horizon int64) {
		r.operations += int64(len(batch))
		r.addRegisters()
		order.add(batch, horizon, func(e *event) {
			r.groupOf(e.key).operations++
			r.step(e)
		})
	})
	return r, err
}

func (r *replay) groupOf(key int32) *groupOrder { return &r.groups[r.table.group(key)] }

func byStart(a, b event) int { return cmp.Compare(a.start, b.start) }

// addRegisters covers the keys that are new. Any earlier scan may have seen them absent.
func (r *replay) addRegisters() {
	for key := len(r.registers); key < len(r.table.names); key++ {
		r.registers = append(r.registers, register{clock: clock{longAgo, r.groupOf(int32(key)).scanStart}})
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
	case reg.value != e.seen && !r.applyPending(e.key, e.seen):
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
	if g := r.groupOf(e.key); !g.admit(e, writes) {
		g.breaksRealTime = true
	}
	if writes {
		reg.value, reg.sum = e.value, e.sum
	}
}

// applyPending looks for a write of unknown outcome that stores the value, and applies it now. Such a write may take
// effect at any time after it began. If several would do, it takes the one that began first.
func (r *replay) applyPending(key int32, value uint64) bool {
	if r.registers[key].value == value {
		return true
	}
	w := pendingKey{value, key}
	writes := r.pending[w]
	switch len(writes) {
	case 0:
		return false
	case 1:
		delete(r.pending, w)
	default:
		r.pending[w] = writes[1:]
	}
	if writes[0].kind == backends.CAS && !r.applyPending(key, writes[0].expect) {
		return false
	}
	r.apply(&writes[0], true)
	return true
}

func (r *replay) stepScan(e *event) {
	if !wellFormed(e, r.table) {
		if r.malformedScan == nil {
			r.malformedScan = new(*e)
		}
		return
	}
	for key := r.sorted.Len(); key < len(r.registers); key++ {
		r.sorted.Set(r.table.names[key], int32(key))
	}
	g := r.groupOf(e.key)
	g.scans = g.scans || !e.readBack
	g.scanStart = max(g.scanStart, e.start)
	rest, full := e.scan.items, e.scan.full()
	part := e.part(item{})
	r.sorted.Ascend(r.table.names[e.key], func(_ string, key int32) bool {
		part.key, part.seen = key, absent
		if len(rest) > 0 && rest[0].key == key {
			part.seen, part.sum, rest = rest[0].value, rest[0].sum, rest[1:]
		} else if len(rest) == 0 && (full || r.groupOf(key) != g) {
			return false
		}
		r.step(&part)
		return true
	})
}

// wellFormed says whether some state of its group could give the scan's reply.
func wellFormed(e *event, table *keyTable) bool {
	last := table.names[e.key]
	for i, it := range e.scan.items {
		name := table.names[it.key]
		if it.value == absent || name < last || i > 0 && name == last || table.group(it.key) != table.group(e.key) {
			return false
		}
		last = name
	}
	return len(e.scan.items) <= e.scan.limit
}

func (r *replay) suspect(key int32) {
	if reg := &r.registers[key]; !reg.suspect {
		reg.suspect, r.groupOf(key).hasSuspect = true, true
		r.suspects = append(r.suspects, key)
	}
}

// proven says whether the order that was replayed is a linearization.
func (r *replay) proven() bool {
	return r.malformedScan == nil && r.revisions.conflict == nil && len(r.suspects) == 0 && !slices.ContainsFunc(r.groups, groupOrder.scansInDoubt)
}
