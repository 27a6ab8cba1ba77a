package kv

import (
	"cmp"
	"slices"

	"github.com/raftbench/raftbench/bench/internal/replica/wire"
)

// maxSessions bounds the table. Opening one more expires the one that was used longest ago, at the same log index
// on every replica.
const maxSessions = 256

// outcome is the remembered reply to a write. Position 0 means that it has not been applied.
type outcome struct {
	position uint64
	seen     uint64
	swapped  bool
}

type session struct {
	id   uint32
	used uint64 // log index
	low  uint64 // replies below it are forgotten, and writes below it refused
	// buf[head:] holds the outcomes from low on.
	buf  []outcome
	head int
}

type sessions struct {
	last uint32
	all  []*session // by id
}

func (t *sessions) open(index uint64) uint32 {
	if len(t.all) == maxSessions {
		oldest := slices.MinFunc(t.all, func(a, b *session) int { return cmp.Compare(a.used, b.used) })
		t.all = slices.DeleteFunc(t.all, func(s *session) bool { return s == oldest })
	}
	t.last++
	t.all = append(t.all, &session{id: t.last, used: index})
	return t.last
}

// slot returns where the outcome of a write is kept, or why the write is refused.
func (t *sessions) slot(req *wire.Request, index uint64) (*outcome, wire.Status) {
	for _, s := range slices.Backward(t.all) {
		if s.id == req.Session {
			s.used = index
			return s.slot(req), wire.Refused
		}
	}
	return nil, wire.NoSession
}

func (s *session) slot(req *wire.Request) *outcome {
	if req.ID < s.low {
		return nil
	}
	if req.Low > s.low {
		s.head += int(min(req.Low-s.low, uint64(len(s.buf)-s.head)))
		s.low = req.Low
		if s.head >= len(s.buf)/2 {
			s.buf, s.head = s.buf[:copy(s.buf, s.buf[s.head:])], 0
		}
	}
	i := s.head + int(req.ID-s.low) // below wire.MaxGap, as low is at least req.Low
	for len(s.buf) <= i {
		s.buf = append(s.buf, outcome{})
	}
	return &s.buf[i]
}

// clone costs what is in flight, not what is stored.
func (t *sessions) clone() sessions {
	c := sessions{last: t.last}
	for _, s := range t.all {
		c.all = append(c.all, &session{id: s.id, used: s.used, low: s.low, buf: slices.Clone(s.buf[s.head:])})
	}
	return c
}
