package logstore

import (
	"errors"
	"fmt"
	"hash/crc32"
	"sync"
	"sync/atomic"
)

// Shared is one log for many Raft groups. It is safe for concurrent use.
//
// It is built on a Log, and so is as durable and finds the same damage. Each Append becomes one entry of that Log,
// which holds a record for each group. An index in memory says where each group's live records lie.
type Shared struct {
	log       *Log
	torn      bool
	rewritten atomic.Uint64
	reader    recordReader

	reclaiming sync.Mutex

	writing sync.Mutex // held from encoding a batch until it is in the index
	last    uint64     // the number of the last batch
	heads   []byte
	parts   [][]byte
	placed  []placedRecord

	// mu guards the index, and is never held during I/O. Changing the index takes writing too, so either lock is
	// enough to read a group's part of it.
	mu       sync.Mutex
	groups   map[uint64]*GroupLog
	ordered  []*GroupLog // as they appeared, so that a simulation is deterministic
	segments usage
}

// Change is what one group has waiting.
type Change struct {
	Group *GroupLog
	// Batch means what it does for a Log, except that State.Commit is not stored.
	Batch
	// Compact, if not 0, then gives up the group's entries through that index, which a durable snapshot must cover.
	Compact uint64
}

// placedRecord is a record of the batch that is being written.
type placedRecord struct {
	log *GroupLog
	record
	at extent
}

// Append writes the changes of different groups as one batch, which is stored whole or not at all. It is durable after
// the next Sync.
func (s *Shared) Append(changes []Change) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.beginBatch()
	for i := range changes {
		c := &changes[i]
		r, err := c.Group.recordFor(c)
		if err != nil {
			return fmt.Errorf("group %d: %w", c.Group.id, err)
		}
		s.addRecord(c.Group, r, c.Data...)
	}
	return s.writeBatch()
}

func (s *Shared) beginBatch() { s.heads, s.parts, s.placed = s.heads[:0], s.parts[:0], s.placed[:0] }

// addRecord puts a record in the batch, without copying its entries.
func (s *Shared) addRecord(g *GroupLog, r record, data ...[]byte) {
	at := extent{first: r.first, count: r.count, batch: s.last + 1}
	for _, part := range data {
		at.size, at.sum = at.size+uint32(len(part)), crc32.Update(at.sum, castagnoli, part)
	}
	start := len(s.heads)
	s.heads = r.appendHeader(s.heads, at.size)
	at.offset = uint32(len(s.heads) - start)
	if n := len(s.placed); n > 0 {
		at.offset += s.placed[n-1].at.offset + s.placed[n-1].at.size
	}
	s.parts = append(append(s.parts, s.heads[start:]), data...)
	s.placed = append(s.placed, placedRecord{g, r, at})
}

// writeBatch writes the records that were added, and then enters them in the index.
func (s *Shared) writeBatch() error {
	if len(s.placed) == 0 {
		return nil
	}
	err := s.log.Append(Batch{First: s.last + 1, Count: 1, Data: s.parts})
	clear(s.parts)
	if err != nil {
		return err
	}
	s.last++
	where, _ := s.log.locations.find(s.last)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.segments.extend(where.seq, s.last)
	for i := range s.placed {
		p := &s.placed[i]
		s.segments.add(s.last, p.cost(p.at))
		s.segments.hold(s.last, p.cost(p.at))
		if p.moved {
			p.log.relocate(p.at)
		} else {
			p.log.advance(p.record, p.at)
		}
	}
	return nil
}

// Sync makes every appended change durable.
func (s *Shared) Sync() error { return s.log.Sync() }

// Syncs counts the syncs of segments, as Log.Syncs does.
func (s *Shared) Syncs() uint64 { return s.log.Syncs() }

// Group returns a group's part of the log, which is empty if the group is new.
func (s *Shared) Group(id uint64) *GroupLog {
	s.mu.Lock()
	defer s.mu.Unlock()
	g := s.groups[id]
	if g == nil {
		g = &GroupLog{shared: s, id: id, next: 1}
		s.groups[id], s.ordered = g, append(s.ordered, g)
	}
	return g
}

// Groups returns the id of each group that has stored something.
func (s *Shared) Groups() (ids []uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, g := range s.ordered {
		if g.stateIn != 0 {
			ids = append(ids, g.id)
		}
	}
	return ids
}

// Close does what Log.Close does.
func (s *Shared) Close() error { return errors.Join(s.log.Close(), s.reader.close()) }
