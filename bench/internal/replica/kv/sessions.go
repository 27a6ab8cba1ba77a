package kv

import (
	"bufio"
	"cmp"
	"math"
	"slices"

	"github.com/raftbench/raftbench/bench/internal/replica/wire"
)

// maxSessions bounds the table. It leaves room for sessions that were opened twice because a reply was lost.
const maxSessions = 2 * wire.MaxConnections

// outcome is the remembered reply to a write. Position 0 means that the write has not been applied.
type outcome struct {
	id       uint64
	position uint64
	seen     uint64
	swapped  bool
}

// session makes a client's retried write take effect once (section 6.3 of Ongaro's thesis).
type session struct {
	id   uint32
	used uint64 // the revision of its last command
	low  uint64 // outcomes below this request id are forgotten, and writes below it are refused
	// buf[head:] holds the outcomes from low on, by request id.
	buf  []outcome
	head int
}

// sessions is replicated state, so everything about it, expiry included, depends on the log alone.
type sessions struct {
	last uint32
	all  []session // by id
}

func (t *sessions) open(revision uint64) uint32 {
	if len(t.all) == maxSessions {
		t.expire()
	}
	t.last++
	t.all = append(t.all, session{id: t.last, used: revision})
	return t.last
}

// expire drops the quarter of the sessions that were used longest ago. Dropping many at once keeps opening cheap.
func (t *sessions) expire() {
	used := make([]uint64, len(t.all))
	for i := range t.all {
		used[i] = t.all[i].used
	}
	slices.Sort(used)
	t.all = slices.DeleteFunc(t.all, func(s session) bool { return s.used <= used[len(used)/4] })
}

func (t *sessions) find(id uint32) *session {
	// Ids go up by one, so a session is at a known distance from the end unless a later one has expired.
	i := len(t.all) - 1 - int(t.last-id)
	if i >= 0 && t.all[i].id == id {
		return &t.all[i]
	}
	if i, ok := slices.BinarySearchFunc(t.all, id, func(s session, id uint32) int { return cmp.Compare(s.id, id) }); ok {
		return &t.all[i]
	}
	return nil
}

// slot returns where the outcome of a write is kept, or why the write is refused.
func (t *sessions) slot(req *wire.Request, revision uint64) (*outcome, wire.Status) {
	s := t.find(req.Session)
	if s == nil {
		return nil, wire.NoSession
	}
	s.used = revision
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

// clone returns a copy for reading. Its cost grows with the sessions and the writes in flight, not with the store.
func (t *sessions) clone() sessions {
	c, outcomes := sessions{t.last, slices.Clone(t.all)}, 0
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
	numbers(w, uint64(t.last), uint64(len(t.all)))
	for _, s := range t.all {
		numbers(w, uint64(s.id), s.used, s.low, uint64(len(s.buf)-s.head))
		for _, o := range s.buf[s.head:] {
			numbers(w, o.id-s.low, o.position, o.seen, bit(o.swapped))
		}
	}
}

func (d *decoder) sessions() sessions {
	t := sessions{last: uint32(d.number(math.MaxUint32))}
	for left := d.number(maxSessions); left > 0 && d.err == nil; left-- {
		s := session{id: uint32(d.number(math.MaxUint32)), used: d.number(math.MaxUint64), low: d.number(math.MaxUint64)}
		for n := d.number(wire.MaxGap); n > 0 && d.err == nil; n-- {
			s.buf = append(s.buf, outcome{s.low + d.number(wire.MaxGap), d.number(math.MaxUint64), d.number(math.MaxUint64), d.number(1) == 1})
		}
		t.all = append(t.all, s)
	}
	return t
}
