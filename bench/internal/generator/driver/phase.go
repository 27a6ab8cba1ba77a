package driver

import (
	"encoding/binary"
	"math/rand/v2"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/internal/workloads"
)

// Share is one generator's part of a stream: every Of-th operation, from number Part on.
type Share struct{ Part, Of int }

// count returns the generator's part of a total.
func (s Share) count(total int) int { return (total + s.Of - 1 - s.Part) / s.Of }

// phase draws operations lazily, so that a backlog costs no memory.
type phase struct {
	stream workloads.Stream
	// schedule gives each operation's due time after start. It is nil in a closed loop.
	schedule   func(*workloads.Op) time.Duration
	share      Share
	start, end time.Duration
	limit      int64 // operations of the whole stream; 0 is none
	clients    int
	timeout    time.Duration
	salt       uint64 // makes the phase's values its own
	measured   bool
	readBack   bool
	resend     bool // its puts get a second request if the first fails
	ended      func(*operation, *backends.Reply)

	op        workloads.Op // the next one, if ready
	due       time.Duration
	ready     bool
	drawn     int64
	exhausted bool // the operations ran out before the time did
}

func (p *phase) paced() bool { return p.schedule != nil }

// peek makes op and due the next operation, and returns false if there is none.
func (p *phase) peek(now time.Duration) bool {
	// The measured phase accounts for its backlog after its end. The warm-up drops it.
	if now >= p.end && (!p.measured || !p.paced()) {
		return false
	}
	for !p.ready {
		if p.limit > 0 && p.drawn >= p.limit || !p.stream.Next(&p.op) {
			p.exhausted = true
			return false
		}
		if p.paced() {
			p.due = max(p.due, p.start+min(p.schedule(&p.op), never-p.start)) // never backwards
		}
		p.ready = p.drawn%int64(p.share.Of) == int64(p.share.Part)
		p.drawn++
	}
	if !p.paced() {
		p.due = max(now, p.start)
	}
	return p.due < p.end
}

func (p *phase) take() { p.ready = false }

// expiry is when a phase that finds no room must look again, though no reply came.
func (p *phase) expiry() time.Duration {
	switch {
	case !p.paced():
		return p.end
	case p.measured:
		return p.due + p.timeout
	}
	return min(p.due+p.timeout, p.end)
}

// values cuts every value out of one pool of random bytes, too large for a log store to compress.
type values struct{ pool []byte }

const valueOffsets = 4 << 20

func newValues(seed uint64, maxSize int) *values {
	var key [32]byte
	binary.LittleEndian.PutUint64(key[:], seed)
	v := &values{pool: make([]byte, valueOffsets+maxSize)}
	_, _ = rand.NewChaCha8(key).Read(v.pool) // never fails
	return v
}

// of returns the value of a phase's n-th operation. Neighbours lie side by side, which spares the cache.
func (v *values) of(salt uint64, n int64, size int) []byte {
	offset := int((salt*1_000_003 + uint64(n)*uint64(size|1)) % valueOffsets)
	if missing := offset + size - len(v.pool); missing > 0 { // a trace can outgrow its description
		v.pool = append(v.pool, newValues(uint64(len(v.pool)), missing).pool...)
	}
	return v.pool[offset : offset+size]
}
