// Package kv is the state machine that every backend replicates: an ordered key-value store with client sessions,
// which can be frozen in constant time.
package kv

import (
	"slices"
	"sync/atomic"

	"github.com/tidwall/btree"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/replica/wire"
)

// record fills one cache line, with a small value inside it, so that a write to a large store misses the cache less.
type record struct {
	id    uint64 // the write that stored the value
	value []byte
	born  uint32 // Store.freezes when it was made: any later view or sample shares it
	cell  uint32 // its place in Store.ordered
	small [24]byte
}

// newRecord leaves the value's bytes to be filled in.
func newRecord(id uint64, size int) *record {
	r := &record{id: id}
	if size <= len(r.small) {
		r.value = r.small[:size]
	} else {
		r.value = slices.Grow(r.value, size)[:size]
	}
	return r
}

// Store is not safe for concurrent use, but its views are.
type Store struct {
	// Unattested is set while the state stems from another node's, and no audit has matched since. Snapshots carry it.
	Unattested bool
	// Unaudited spares a node that has no detector the running digest. It must be the same on all replicas.
	Unaudited bool

	byKey    index // a point lookup here costs a fraction of one in the tree
	ordered  ordered
	sessions sessions
	index    uint64
	revision uint64
	bytes    int // of all values
	replaced uint64
	sweep    sweep

	freezes  uint32
	views    *atomic.Int64 // not yet released
	sampled  sampled
	recycler recycler
}

// New returns an empty Store.
func New() *Store {
	return &Store{ordered: ordered{tree: new(btree.Map[string, uint32])}, views: new(atomic.Int64)}
}

// Index returns the log index of the last command.
func (s *Store) Index() uint64 { return s.index }

// Revision returns the position that replies give for the last command. It is the log index until several commands
// share an entry. From then on it runs ahead, so that every command still has a position of its own.
func (s *Store) Revision() uint64 { return s.revision }

// Apply executes the write at a log index, once however often it is repeated, and fills in its reply.
func (s *Store) Apply(index uint64, req *wire.Request, reply *wire.Reply) {
	s.index, s.revision = index, max(index, s.revision+1)
	*reply = wire.Reply{Status: wire.Done, ID: req.ID, Position: s.revision}
	kept, refusal := s.sessions.slot(req)
	if kept == nil {
		reply.Status = refusal
		return
	}
	if kept.position == 0 {
		kept.position, kept.seen = s.revision, s.write(req)
	}
	reply.Position, reply.Seen = kept.position, kept.seen
	if req.Op == backends.CAS && req.Expect == kept.seen {
		reply.Status = wire.Swapped
	}
}

func (s *Store) write(req *wire.Request) (seen uint64) {
	old := s.byKey.get(req.Key)
	if old != nil {
		seen = old.id
	}
	switch {
	case req.Op == backends.Put, req.Op == backends.CAS && req.Expect == seen:
		s.put(old, req)
	case req.Op == backends.Delete && old != nil:
		s.retire(old)
		s.byKey.remove(string(req.Key))
		s.ordered.remove(string(req.Key))
	}
	return seen
}

func (s *Store) put(old *record, req *wire.Request) {
	s.bytes += len(req.Value)
	if old == nil {
		s.insert(req.Key, req.ID, req.Value)
		return
	}
	shared := old.born != s.freezes && (s.views.Load() > 0 || s.sampled.covers(req.Key))
	s.retire(old)
	if shared {
		s.supersede(old, req.Key, req.ID, req.Value)
	} else {
		old.overwrite(req.ID, req.Value)
	}
}

// overwrite keeps the record's buffer, unless that is too small or far too large.
func (r *record) overwrite(id uint64, value []byte) {
	if r.id = id; len(value) <= cap(r.value) && cap(r.value) <= 4*len(value)+64 {
		r.value = append(r.value[:0], value...)
	} else {
		r.value = clone(value)
	}
}

func clone(b []byte) []byte { return append([]byte(nil), b...) }

func (s *Store) record(id uint64, value []byte) *record {
	r := s.recycler.take()
	if r == nil {
		r = newRecord(id, len(value))
	}
	r.born = s.freezes
	r.overwrite(id, value)
	return r
}

// insert adds a key that the store does not have.
func (s *Store) insert(key []byte, id uint64, value []byte) {
	r, name := s.record(id, value), string(key)
	s.byKey.set(name, r)
	s.ordered.place(r)
	s.ordered.tree.Set(name, r.cell)
}

// supersede gives a key a new record, and leaves the old one as it is for the views that share it.
func (s *Store) supersede(old *record, key []byte, id uint64, value []byte) {
	r := s.record(id, value)
	r.cell = old.cell
	s.byKey.slot(key).record = r
	s.ordered.set(r.cell, r)
	s.recycler.add(old, s.ordered.len())
}

// Holds returns the id of the write that a key holds, or 0.
func (s *Store) Holds(key []byte) uint64 {
	if r := s.byKey.get(key); r != nil {
		return r.id
	}
	return 0
}

// Read appends the reply to a Get or a Scan.
func (s *Store) Read(out []byte, req *wire.Request) []byte {
	if req.Op == backends.Scan {
		return scan(out, &s.ordered, s.revision, req)
	}
	return get(out, s.byKey.get(req.Key), s.revision, req)
}

func get(out []byte, r *record, revision uint64, req *wire.Request) []byte {
	reply := wire.Reply{Status: wire.Done, ID: req.ID, Position: revision}
	if r != nil {
		reply.Seen, reply.Body = r.id, r.value
	}
	return wire.AppendReply(out, &reply)
}

func scan(out []byte, records *ordered, revision uint64, req *wire.Request) []byte {
	frame, fits := len(out), true
	out = wire.AppendReply(out, &wire.Reply{Status: wire.Scanned, ID: req.ID, Position: revision})
	records.ascend(string(req.Key), req.Limit, func(p pair) bool {
		out, fits = wire.AppendItem(out, frame, p.key, p.id, p.value)
		return fits
	})
	if !fits {
		return wire.AppendReply(out[:frame], &wire.Reply{Status: wire.Refused, ID: req.ID})
	}
	return out
}
