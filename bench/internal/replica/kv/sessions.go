package kv

import (
	"bufio"
	"cmp"
	"math"
	"slices"

	"github.com/raftbench/raftbench/bench/internal/replica/wire"
)

// outcome is what is remembered of a write. Position 0 means that the write has not been applied.
type outcome struct {
	id       uint64
	position uint64
	seen     uint64
}

// session makes a client's retried write take effect once (section 6.3 of Ongaro's thesis). It fills one cache line.
// Among many groups a session seldom has two unfinished writes, so most writes touch nothing else of it.
type session struct {
	id     uint32
	head   uint32
	low    uint64    // outcomes below this request id are forgotten, and writes below it are refused
	newest outcome   // that of the highest id
	older  []outcome // older[head:] holds the others from low on, by request id
}

// sessions is replicated state, so everything about it depends on the log alone. A session starts with its first write.
// It never expires, since a retry would then pass for a first write. There is room for every connection of a trial.
type sessions struct {
	all []session // in the order of their first writes
	// places is open-addressed, and holds places in all, counted from 1. A map would take three cache misses and not one.
	places []uint32
}

// place returns where a session's place is kept, or the empty slot where it belongs.
func (t *sessions) place(id uint32) *uint32 {
	const goldenRatio = 0x9e3779b9 // spreads a run of ids evenly
	size := uint64(len(t.places))
	for i := uint64(id*goldenRatio) * size >> 32; ; i = (i + 1) & (size - 1) {
		if at := &t.places[i]; *at == 0 || t.all[*at-1].id == id {
			return at
		}
	}
}

// find returns nil if the session is new and the table is full.
func (t *sessions) find(id uint32) *session {
	if 2*len(t.all) >= len(t.places) {
		t.places = make([]uint32, max(4, 2*len(t.places)))
		for i := range t.all {
			*t.place(t.all[i].id) = uint32(i + 1)
		}
	}
	at := t.place(id)
	if *at == 0 {
		if len(t.all) == wire.MaxConnections {
			return nil
		}
		t.all = append(t.all, session{id: id})
		*at = uint32(len(t.all))
	}
	return &t.all[*at-1]
}

// slot returns where the outcome of a write is kept, or why the write is refused.
func (t *sessions) slot(req *wire.Request) (*outcome, wire.Status) {
	s := t.find(req.Session)
	switch {
	case s == nil:
		return nil, wire.NoSession
	case req.ID < s.low:
		return nil, wire.Refused
	case req.Low > s.low:
		s.forget(req.Low)
	}
	return s.slot(req.ID), 0
}

func (s *session) slot(id uint64) *outcome {
	if id > s.newest.id { // all but retries
		if s.newest.position != 0 && s.newest.id >= s.low {
			s.older = append(s.older, s.newest)
		}
		s.newest = outcome{id: id}
	}
	if id == s.newest.id {
		return &s.newest
	}
	i, found := slices.BinarySearchFunc(s.older[s.head:], id, func(o outcome, id uint64) int { return cmp.Compare(o.id, id) })
	if i += int(s.head); !found {
		s.older = slices.Insert(s.older, i, outcome{id: id})
	}
	return &s.older[i]
}

func (s *session) forget(low uint64) {
	if s.low = low; s.newest.id <= low {
		s.older, s.head = s.older[:0], 0
		return
	}
	for int(s.head) < len(s.older) && s.older[s.head].id < low {
		s.head++
	}
	if int(s.head) >= len(s.older)/2 {
		s.older, s.head = s.older[:copy(s.older, s.older[s.head:])], 0
	}
}

// clone returns a copy for saving. Its cost grows with the sessions and the writes in flight, not with the store.
func (t *sessions) clone() sessions {
	c, outcomes := sessions{all: slices.Clone(t.all)}, 0
	for i := range c.all {
		outcomes += len(c.all[i].older) - int(c.all[i].head)
	}
	slab := make([]outcome, 0, outcomes)
	for i := range c.all {
		s, start := &c.all[i], len(slab)
		slab = append(slab, s.older[s.head:]...)
		s.older, s.head = slab[start:len(slab):len(slab)], 0
	}
	return c
}

func (t *sessions) save(w *bufio.Writer) {
	numbers(w, uint64(len(t.all)))
	for _, s := range t.all {
		numbers(w, uint64(s.id), s.low, uint64(len(s.older))-uint64(s.head)+1)
		for _, o := range s.older[s.head:] {
			numbers(w, o.id-s.low, o.position, o.seen)
		}
		numbers(w, s.newest.id-s.low, s.newest.position, s.newest.seen)
	}
}

func (d *decoder) sessions() (t sessions) {
	for left := d.number(wire.MaxConnections); left > 0 && d.err == nil; left-- {
		s := t.find(uint32(d.number(math.MaxUint32)))
		s.low = d.number(math.MaxUint64)
		for n := d.number(wire.MaxGap); n > 0 && d.err == nil; n-- {
			o := outcome{s.low + d.number(wire.MaxGap), d.number(math.MaxUint64), d.number(math.MaxUint64)}
			*s.slot(o.id) = o
		}
	}
	return t
}
