package logstore

import (
	"errors"
	"fmt"
	"math"
	"sort"
)

// GroupLog is one group's part of a Shared log.
type GroupLog struct {
	shared *Shared
	id     uint64

	// These are guarded by the Shared's locks.
	term, vote uint64
	base, next uint64   // the live entries lie between these
	stateIn    uint64   // the batch of the newest record that is not a moved one; 0 if there is none
	extents    []extent // contiguous
	snapshots  *Snapshots
}

// recordFor checks a change and makes its record.
func (g *GroupLog) recordFor(c *Change) (record, error) {
	r := g.stateRecord()
	switch {
	case c.Count < 0 || c.Count > MaxBatchBytes:
		return r, fmt.Errorf("a batch of %d entries is past the limit of %d", c.Count, MaxBatchBytes)
	case c.First == 0 && (c.Count > 0 || c.Reset), c.First > math.MaxUint64-uint64(c.Count), c.First != 0 && c.First <= g.base:
		return r, fmt.Errorf("a batch cannot start at index %d of a log that is compacted through %d", c.First, g.base)
	case c.First > g.next && !c.Reset:
		return r, fmt.Errorf("a batch at index %d would leave a gap after %d", c.First, g.next-1)
	}
	if c.State != (State{}) {
		r.term, r.vote = c.State.Term, c.State.Vote
	}
	if c.First != 0 {
		r.first, r.count = c.First, uint32(c.Count)
	}
	if c.Reset {
		r.base = c.First - 1
	}
	r.base = max(r.base, min(c.Compact, r.first+uint64(r.count)-1))
	return r, nil
}

// stateRecord returns a record that changes nothing.
func (g *GroupLog) stateRecord() record {
	return record{group: g.id, first: g.next, term: g.term, vote: g.vote, base: g.base}
}

// advance enters a new record in the index, and releases what it makes obsolete.
func (g *GroupLog) advance(r record, at extent) {
	if g.stateIn != 0 {
		g.shared.segments.release(g.stateIn, headerCost)
	}
	if r.first < g.next {
		g.truncate(r.first)
	}
	if at.count > 0 {
		g.extents = append(g.extents, at)
	}
	if r.base > g.base || r.first < g.next {
		g.compact(r.base)
	}
	g.term, g.vote, g.base, g.next, g.stateIn = r.term, r.vote, r.base, at.end(), at.batch
}

// truncate drops the entries from index on.
func (g *GroupLog) truncate(index uint64) {
	kept := len(g.extents)
	for ; kept > 0 && g.extents[kept-1].first >= index; kept-- {
		g.shared.segments.releaseExtent(g.extents[kept-1])
	}
	g.extents = g.extents[:kept]
	if kept > 0 && g.extents[kept-1].end() > index {
		g.extents[kept-1].count = uint32(index - g.extents[kept-1].first)
	}
}

// compact drops the extents that hold no entry after base.
func (g *GroupLog) compact(base uint64) {
	dead := 0
	for ; dead < len(g.extents) && g.extents[dead].end()-1 <= base; dead++ {
		g.shared.segments.releaseExtent(g.extents[dead])
	}
	switch live := g.extents[dead:]; {
	case dead < len(live):
		g.extents = live
	case len(g.extents) < cap(g.extents)/4: // the group has become quieter
		g.extents = append([]extent(nil), live...)
	default:
		g.extents = g.extents[:copy(g.extents, live)]
	}
}

// relocate points the index at the new copy of a record.
func (g *GroupLog) relocate(to extent) {
	old := g.find(to.first)
	g.shared.segments.releaseExtent(*old)
	*old = to
}

// find returns the extent that holds index, or nil.
func (g *GroupLog) find(index uint64) *extent {
	i := sort.Search(len(g.extents), func(i int) bool { return g.extents[i].end() > index })
	if i == len(g.extents) || g.extents[i].first > index {
		return nil
	}
	return &g.extents[i]
}

func (g *GroupLog) locate(index uint64) (extent, bool) {
	g.shared.mu.Lock()
	defer g.shared.mu.Unlock()
	if e := g.find(index); e != nil {
		return *e, true
	}
	return extent{}, false
}

// Read returns the record that holds the entry at index, from disk. It does not wait for an Append or a Sync in progress.
func (g *GroupLog) Read(index uint64) (EntryBatch, error) {
	e, ok := g.locate(index)
	if !ok {
		return EntryBatch{}, ErrNoEntry
	}
	data, err := g.shared.reader.read(g.shared.log, e)
	if errors.Is(err, ErrNoEntry) {
		if now, _ := g.locate(index); now != e { // it was moved or compacted meanwhile
			return g.Read(index)
		}
	}
	if err != nil {
		return EntryBatch{}, fmt.Errorf("read entry %d of group %d: %w", index, g.id, err)
	}
	return EntryBatch{First: e.first, Count: int(e.count), Data: data}, nil
}

// Recover gives replay the group's live entries in order, as Options.Replay gets those of a Log. The first batch of a
// compacted log has Reset. No change of this group may be appended meanwhile.
func (g *GroupLog) Recover(replay func(snapshot Meta, b Batch) error) (Recovered, error) {
	s := g.shared
	s.mu.Lock()
	found := Recovered{State: State{Term: g.term, Vote: g.vote}, Next: g.next, Base: g.base, Torn: s.torn}
	index := g.next
	if len(g.extents) > 0 {
		index = g.extents[0].first
	}
	s.mu.Unlock()

	var err error
	if found.Snapshot, err = g.Snapshots().Newest(); err == nil && index > 1 {
		err = replay(found.Snapshot, Batch{First: index, Reset: true, Data: [][]byte{nil}})
	}
	for err == nil && index < found.Next {
		var b EntryBatch
		if b, err = g.Read(index); err == nil {
			index += uint64(b.Count)
			err = replay(found.Snapshot, Batch{First: b.First, Count: b.Count, Data: [][]byte{b.Data}})
		}
	}
	return found, err
}

// Snapshots returns the group's snapshots.
func (g *GroupLog) Snapshots() *Snapshots {
	g.shared.mu.Lock()
	defer g.shared.mu.Unlock()
	if g.snapshots == nil {
		g.snapshots = g.shared.log.folder.snapshotsOf(g.id)
	}
	return g.snapshots
}

// Syncs counts the syncs of the whole shared log.
func (g *GroupLog) Syncs() uint64 { return g.shared.Syncs() }

// pinning returns the extents that lie in batches up to last.
func (g *GroupLog) pinning(last uint64) (old []extent) {
	g.shared.mu.Lock()
	defer g.shared.mu.Unlock()
	for _, e := range g.extents {
		if e.batch <= last {
			old = append(old, e)
		}
	}
	return old
}
