package check

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/anishathalye/porcupine"

	"github.com/raftbench/raftbench/backends"
)

// anything is a key's value at the start of a window: whatever is first seen of it is taken as true.
const anything uint64 = math.MaxUint64

// stepKey is the sequential specification of one key. An unknown operation has no end, so the search can always
// put it last, which is the same as never.
func stepKey(held uint64, e *event) (ok bool, after uint64) {
	switch {
	case !e.blind:
		if held != e.seen && held != anything || e.damaged || !e.swapIsSound() {
			return false, held
		}
		return true, left(e)
	case e.kind != backends.CAS:
		return true, e.value
	case e.outcome == backends.OK: // a lost swap
		return held != e.expect, held
	case held == e.expect || held == anything:
		return true, e.value
	}
	return true, held
}

func keyModel(initial uint64) porcupine.Model {
	return porcupine.Model{
		Init: func() any { return initial },
		Step: func(state, input, _ any) (bool, any) { return stepKey(state.(uint64), input.(*event)) },
		Hash: func(state any) uint64 { return state.(uint64) },
	}
}

// store is the value of every key of a group, eight bytes each. It is a string so that states compare and never change.
type store string

func (s store) get(slot int) uint64 { return binary.LittleEndian.Uint64([]byte(s[8*slot : 8*slot+8])) }

func (s store) with(slot int, value uint64) store {
	if s.get(slot) == value {
		return s
	}
	return s[:8*slot] + store(binary.LittleEndian.AppendUint64(nil, value)) + s[8*slot+8:]
}

// storeModel specifies a whole group, which is what it takes to judge a scan. Its keys are sorted by name.
func storeModel(table *keyTable, keys []int32) porcupine.Model {
	slots := make(map[int32]int, len(keys))
	for slot, key := range keys {
		slots[key] = slot
	}
	return porcupine.Model{
		Init: func() any { return store(make([]byte, 8*len(keys))) },
		Step: func(state, input, _ any) (bool, any) {
			s, e := state.(store), input.(*event)
			if e.kind != backends.Scan {
				ok, after := stepKey(s.get(slots[e.key]), e)
				return ok, s.with(slots[e.key], after)
			}
			ok := wellFormed(e, table)
			splitScan(e, keys, table, func(part *event) { ok = ok && s.get(slots[part.key]) == part.seen })
			return ok, s
		},
	}
}

// operations puts each event on the first row of the drawing that is free.
func operations(events []event) []porcupine.Operation {
	ops := make([]porcupine.Operation, len(events))
	var rows []int64
	for i := range events {
		e := &events[i]
		row := slices.IndexFunc(rows, func(end int64) bool { return end < e.start })
		if row < 0 {
			row, rows = len(rows), append(rows, 0)
		}
		rows[row] = e.end
		ops[i] = porcupine.Operation{ClientId: row, Input: e, Call: e.start, Return: e.end}
	}
	return ops
}
