package kv

import (
	"bufio"
	"cmp"
	"math"
	"slices"

	"github.com/raftbench/raftbench/bench/internal/replica/wire"
)

// outcome is the remembered reply to a write. Position 0 means that the write has not been applied.
type outcome struct {
	id       uint64
	position uint64
	seen     uint64
	swapped  bool
}

// session makes a client's retried write take effect once (section 6.3 of Ongaro's thesis).
type session struct {
	id  uint32
	low uint64 // outcomes below this request id are forgotten, and writes below it are refused
	// buf[head:] holds the outcomes from low on, by request id.
	buf  []outcome
	head int
}

// sessions is replicated state, so everything about it depends on the log alone. A session starts with its first write.
// It never expires, since a retry would then pass for a first write. There is room for every connection of a trial.
type sessions struct {
	all    []session // in the order of their first writes
	places map[uint32]int32
	latest int // the place of the last one to be found, since a connection's writes come in runs
}

// find returns nil if the session is new and the table is full.
func (t *sessions) find(id uint32) *session {
	if t.latest < len(t.all) && t.all[t.latest].id == id {
		return &t.all[t.latest]
	}
	place, known := t.places[id]
	if !known {
		if len(t.all) == wire.MaxConnections {
			return nil
		}
		place = t.add(session{id: id})
	}
	t.latest = int(place)
	return &t.all[place]
}

func (t *sessions) add(s session) (place int32) {
	if t.places == nil {
		t.places = map[uint32]int32{}
	}
	place = int32(len(t.all))
	t.all, t.places[s.id] = append(t.all, s), place
	return place
}

// slot returns where the outcome of a write is kept, or why the write is refused.
func (t *sessions) slot(req *wire.Request) (*outcome, wire.Status) {
	s := t.find(req.Session)
	if s == nil {
		return nil, wire.NoSession
	}
	return s.slot(req), wire.Refused
}

func (s *session) slot(req *wire.Request) *outcome {
	if req.ID < s.low {
		return nil
	}
	if req.Low > s.low {
		s.forget(req.Low)
	}
	if last := len(s.buf) - 1; last < s.head || s.buf[last].id < req.ID { // all but retries
		s.buf = append(s.buf, outcome{id: req.ID})
		return &s.buf[last+1]
	}
	i, found := slices.BinarySearchFunc(s.buf[s.head:], req.ID, func(o outcome, id uint64) int { return cmp.Compare(o.id, id) })
	if i += s.head; !found {
		s.buf = slices.Insert(s.buf, i, outcome{id: req.ID})
	}
	return &s.buf[i]
}

func (s *session) forget(low uint64) {
	for s.low = low; s.head < len(s.buf) && s.buf[s.head].id < low; {
		s.head++
	}
	if s.head >= len(s.buf)/2 {
		s.buf, s.head = s.buf[:copy(s.buf, s.buf[s.head:])], 0
	}
}

// clone returns a copy for saving. Its cost grows with the sessions and the writes in flight, not with the store.
func (t *sessions) clone() sessions {
	c, outcomes := sessions{all: slices.Clone(t.all)}, 0
	for i := range c.all {
		outcomes += len(c.all[i].buf) - c.all[i].head
	}
	slab := make([]outcome, 0, outcomes)
	for i := range c.all {
		s, start := &c.all[i], len(slab)
		slab = append(slab, s.buf[s.head:]...)
		s.buf, s.head = slab[start:len(slab):len(slab)], 0
	}
	return c
}

func (t *sessions) save(w *bufio.Writer) {
	numbers(w, uint64(len(t.all)))
	for _, s := range t.all {
		numbers(w, uint64(s.id), s.low, uint64(len(s.buf)-s.head))
		for _, o := range s.buf[s.head:] {
			numbers(w, o.id-s.low, o.position, o.seen, bit(o.swapped))
		}
	}
}

func (d *decoder) sessions() sessions {
	var t sessions
	for left := d.number(wire.MaxConnections); left > 0 && d.err == nil; left-- {
		s := session{id: uint32(d.number(math.MaxUint32)), low: d.number(math.MaxUint64)}
		for n := d.number(wire.MaxGap); n > 0 && d.err == nil; n-- {
			s.buf = append(s.buf, outcome{s.low + d.number(wire.MaxGap), d.number(math.MaxUint64), d.number(math.MaxUint64), d.number(1) == 1})
		}
		t.add(s)
	}
	return t
}
