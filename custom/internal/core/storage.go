package core

import (
	"fmt"
	"math"
	"math/rand/v2"
	"time"
)

// Write is one batch for the disk, to be carried out in the order of its fields.
type Write struct {
	State        State
	StateChanged bool
	Reset        uint64       // if not 0, drop the whole log, which goes on after this index
	Entries      []EntryBatch // consecutive; they replace any stored entries from the first one's index on
	Compact      uint64       // if not 0, entries up to this index are no longer needed
}

// storageState tracks how far the disk has followed the log.
type storageState struct {
	state            State // synced
	written, durable uint64
	resetTo          uint64
	compactTo        uint64
	busy             bool
	write            Write
}

func (s *storageState) truncate(index uint64) {
	s.written, s.durable = min(s.written, index-1), min(s.durable, index-1)
}

// reset counts the log as durable at once. The snapshot is on disk, and recovery drops a log that does not reach it.
func (s *storageState) reset(index uint64) { s.resetTo, s.written, s.durable = index, index, index }

func (n *Node) stateSynced() bool { return n.State == n.store.state }

// New returns a Node that is ready for Replay and Start. snapshot is the newest on disk, if any.
func New(cfg Config, snapshot Snapshot) (*Node, error) {
	if err := cfg.complete(); err != nil {
		return nil, err
	}
	n := &Node{
		cfg: cfg, rand: rand.New(rand.NewPCG(cfg.Seed, cfg.ID)),
		snapshot: snapshot, configs: []configEntry{{0, cfg.InitialMembers}},
	}
	n.boot = n.rand.Uint64N(maxIndex)
	n.log.readStored, n.log.cache.chunkBytes = cfg.ReadStored, cfg.MaxAppendBytes
	n.log.reset(0, 0)
	return n, nil
}

// Replay takes a stored batch, in the order written, and copies it. A batch at an earlier index replaces what follows.
func (n *Node) Replay(r EntryBatch) {
	switch {
	case r.First <= n.log.base || r.First > n.log.last+1:
		n.ReplayReset(r.First - 1)
	case r.First <= n.log.last:
		n.log.truncate(r.First)
		n.dropConfigsFrom(r.First)
	}
	n.appendBatch(r)
	n.store.durable = n.log.last
	n.trimCache()
}

// ReplayReset takes a stored Write.Reset, in its place among the batches.
func (n *Node) ReplayReset(index uint64) {
	n.log.reset(index, 0) // the term is unknown until Start
	n.configs = n.configs[:1]
}

// ReplayCompact takes a stored Write.Compact, after all the batches, so that no entry is relied on that the disk may drop.
func (n *Node) ReplayCompact(index uint64) {
	if n.log.base < index && index <= n.log.last {
		n.log.compact(index)
	}
}

// Start ends recovery. Everything replayed, and state, must be synced.
func (n *Node) Start(now time.Duration, state State) error {
	s, l := n.snapshot, &n.log
	switch {
	case l.base > s.Index:
		return fmt.Errorf("the log starts after entry %d, but the newest snapshot ends at %d", l.base, s.Index)
	case l.base == s.Index:
		l.terms[0].term = s.Term
	case l.base > 0 && l.base < l.last:
		l.compact(l.base + 1) // the term of base is not stored, so the first stored entry becomes base
	}
	n.store.state, n.store.written, n.store.durable = state, l.last, l.last
	if s.Index > 0 {
		n.install(s)
		n.apply.restore = true
	}
	if n.cfg.Bug == BugForgetVote {
		state.Vote, n.store.state.Vote = 0, 0
	}
	// A received snapshot can be synced before its term is. We cannot have sent a vote in that term, so we enter it afresh.
	if n.State = state; n.Term < l.lastTerm() {
		n.enterTerm(l.lastTerm())
	}
	n.now = now
	n.resetElectionTimer()
	if n.quorum(func(id ID) uint64 { return boolToUint(id == n.cfg.ID) }) == 1 {
		n.electionAt = now // there is nobody to wait for
	}
	return n.err
}

// WantsWrite reports whether NextWrite has something.
func (n *Node) WantsWrite() bool {
	s := &n.store
	return !s.busy && n.err == nil &&
		(s.written < n.log.last || !n.stateSynced() || s.resetTo != 0 || n.compactable() > n.log.base)
}

// NextWrite returns all that is waiting for the disk, or nil if nothing is or a write is outstanding. The Write and
// its bytes last until Saved, and may be read while other methods run.
func (n *Node) NextWrite() *Write {
	if !n.WantsWrite() {
		return nil
	}
	s := &n.store
	batches, err := n.log.read(s.write.Entries[:0], s.written+1, n.log.last, math.MaxInt)
	if err != nil {
		n.fail(err)
		return nil
	}
	s.write = Write{State: n.State, StateChanged: !n.stateSynced(), Reset: s.resetTo, Entries: batches}
	s.busy, s.written, s.resetTo = true, n.log.last, 0
	if index := n.compactable(); index > n.log.base {
		n.log.compact(index)
		s.write.Compact = index
	}
	return &s.write
}

// Saved says that the outstanding Write is synced.
func (n *Node) Saved(now time.Duration) {
	n.now = now
	s := &n.store
	s.busy, s.state, s.durable = false, s.write.State, s.written
	clear(s.write.Entries)
	if s.write.StateChanged && n.stateSynced() {
		n.outbox, n.held = append(n.outbox, n.held...), n.held[:0]
		if n.role == Candidate {
			n.countVotes()
		}
	}
	if n.role == Leader {
		n.advanceCommit()
	}
	n.trimCache()
}

// trimCache evicts buffers that nobody needs. Past CacheBytes it also evicts needed ones that can be read back from disk.
// An idle server keeps none at all.
func (n *Node) trimCache() {
	if n.idle && min(n.applied, n.store.durable) == n.log.last && n.log.readStored != nil {
		n.log.cache.release()
	}
	for c := &n.log.cache; len(c.chunks) > 1; {
		last := c.chunks[0].last
		applied := last <= n.applied
		wanted := !applied
		for _, p := range n.lead.followers {
			wanted = wanted || last > p.match
		}
		// A leader keeps what it has not applied, since that is how it measures its backlog.
		spill := c.bytesAfter(last) >= n.cfg.CacheBytes && (applied || n.role != Leader)
		if last > n.store.durable || last > n.log.base && (n.log.readStored == nil || wanted && !spill) {
			return
		}
		c.evict(applied)
	}
}
