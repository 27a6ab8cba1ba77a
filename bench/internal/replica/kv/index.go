package kv

import (
	"github.com/zeebo/xxh3"

	"github.com/raftbench/raftbench/bench/internal/replica/wire"
)

// index finds a record by its key. It stands in for a map because it can be warmed: a lookup misses the cache three
// times in a row, which was half of a node's time, and only a table whose slots are known can overlap those misses.
type index struct {
	// A large index is split into tables that each grow by themselves, so that no write waits for all keys to be moved.
	// A small one is not, as a node may have thousands.
	small  table
	tables *[256]table
	warmed byte // keeps the loads of Warm from being compiled away
}

// table is open-addressed, with linear probing.
type table struct {
	slots []slot // a power of two long, and never full
	used  int
}

type slot struct {
	hash   uint64
	key    string
	record *record // nil in an empty slot
}

// splitAt is the most keys that an index holds in one table.
const splitAt = 3 << 10

func (x *index) table(hash uint64) *table {
	if x.tables == nil {
		return &x.small
	}
	return &x.tables[hash>>56]
}

// find returns where the key is, or the empty slot where it belongs.
func (t *table) find(hash uint64, key string) int {
	mask := len(t.slots) - 1
	i := int(hash) & mask
	for s := &t.slots[i]; s.record != nil && (s.hash != hash || s.key != key); s = &t.slots[i] {
		i = (i + 1) & mask
	}
	return i
}

// slot returns the slot that holds a key, or nil.
func (x *index) slot(key []byte) *slot {
	hash := xxh3.Hash(key)
	t := x.table(hash)
	for i, mask := int(hash), len(t.slots)-1; mask > 0 && t.slots[i&mask].record != nil; i++ {
		if s := &t.slots[i&mask]; s.hash == hash && s.key == string(key) {
			return s
		}
	}
	return nil
}

func (x *index) get(key []byte) *record {
	if s := x.slot(key); s != nil {
		return s.record
	}
	return nil
}

func (x *index) set(key string, r *record) {
	if x.small.used == splitAt {
		old := x.small.slots
		x.small, x.tables = table{}, new([256]table)
		for _, s := range old {
			if s.record != nil {
				x.table(s.hash).set(s.hash, s.key, s.record)
			}
		}
	}
	hash := xxh3.HashString(key)
	x.table(hash).set(hash, key, r)
}

func (t *table) set(hash uint64, key string, r *record) {
	if 4*t.used >= 3*len(t.slots) {
		old := t.slots
		t.slots = make([]slot, max(4, 2*len(old)))
		for _, s := range old {
			if s.record != nil {
				t.slots[t.find(s.hash, s.key)] = s
			}
		}
	}
	s := &t.slots[t.find(hash, key)]
	if s.record == nil {
		t.used++
	}
	*s = slot{hash, key, r}
}

// remove takes out a key that is there, and moves back the later ones that had been pushed past its slot.
func (x *index) remove(key string) {
	hash := xxh3.HashString(key)
	t := x.table(hash)
	hole, mask := t.find(hash, key), len(t.slots)-1
	for i := (hole + 1) & mask; t.slots[i].record != nil; i = (i + 1) & mask {
		if (i-int(t.slots[i].hash))&mask >= (i-hole)&mask {
			t.slots[hole], hole = t.slots[i], i
		}
	}
	t.slots[hole] = slot{}
	t.used--
}

// WarmBatch is the most requests that Warm takes.
const WarmBatch = 64

// Warm pulls what the requests will need into the cache, in loops whose loads do not wait for each other. It changes
// nothing.
func (s *Store) Warm(reqs []wire.Request) {
	if len(reqs) < 2 {
		return
	}
	var hashes [WarmBatch]uint64
	for i := range reqs {
		hashes[i] = xxh3.Hash(reqs[i].Key)
	}
	x, warmed := &s.byKey, byte(0)
	for _, hash := range hashes[:len(reqs)] {
		if slots := x.table(hash).slots; len(slots) > 0 {
			warmed += byte(slots[int(hash)&(len(slots)-1)].hash + slots[int(hash+2)&(len(slots)-1)].hash)
		}
	}
	var found [WarmBatch]pair
	n := 0
	for _, hash := range hashes[:len(reqs)] {
		slots := x.table(hash).slots
		for i, mask := int(hash), len(slots)-1; mask > 0 && slots[i&mask].record != nil; i++ {
			if at := &slots[i&mask]; at.hash == hash {
				found[n] = pair{at.key, at.record}
				n++
				break
			}
		}
	}
	warm(found[:n])
	if s.views.Load() > 0 { // an overwrite then changes the key's cell, and fills a recycled record
		for _, p := range found[:n] {
			warmed += byte(s.ordered.at(p.cell).id)
		}
		free := s.recycler.free[max(0, len(s.recycler.free)-n):]
		for i, r := range free {
			found[i] = pair{record: r}
		}
		warm(found[:len(free)])
	}
	x.warmed = warmed
}
