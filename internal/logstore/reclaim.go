package logstore

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
)

const (
	// headerCost is about the size of a record's header.
	headerCost = 16
	// slackSegments is how much dead data the log may hold beyond as much as is live. It lets busy groups give up their
	// entries by themselves, so that only quiet ones are rewritten.
	slackSegments = 4
	// moveBytes bounds one batch of moved records, and so how long it delays the groups' own writes.
	moveBytes = 256 << 10
)

// Bug is a mistake that can be planted in a shared log. The library never sets one.
type Bug uint8

// The bugs that can be planted.
const (
	NoBug                 Bug = iota
	BugRewriteWithoutVote     // leave the vote out when a quiet group's state is rewritten
	BugDropWithoutRewrite     // drop a segment that holds a quiet group's entries
)

// usage counts the bytes of records in each segment, and how many of them are live.
type usage struct {
	list        []segmentUsage // oldest first
	total, live int64
}

type segmentUsage struct {
	seq, last   uint64 // last is its last batch
	total, live int64
}

func (e extent) cost() int64 { return headerCost + int64(e.size) }

// cost counts a record's state and its entries apart, since either can outlive the other.
func (r record) cost(at extent) (bytes int64) {
	if !r.moved {
		bytes = headerCost
	}
	if at.count > 0 {
		bytes += at.cost()
	}
	return bytes
}

// extend notes that a new batch lies in segment seq.
func (u *usage) extend(seq, batch uint64) {
	if n := len(u.list); n == 0 || u.list[n-1].seq != seq {
		u.list = append(u.list, segmentUsage{seq: seq})
	}
	u.list[len(u.list)-1].last = batch
}

// find returns the segment that holds a batch. That is nearly always the newest.
func (u *usage) find(batch uint64) *segmentUsage {
	n := len(u.list)
	if n == 1 || u.list[n-2].last < batch {
		return &u.list[n-1]
	}
	return &u.list[sort.Search(n, func(i int) bool { return u.list[i].last >= batch })]
}

// add counts bytes that a batch takes, live or not.
func (u *usage) add(batch uint64, bytes int64) {
	u.find(batch).total += bytes
	u.total += bytes
}

// hold counts bytes of a batch as live, until they are released.
func (u *usage) hold(batch uint64, bytes int64) {
	u.find(batch).live += bytes
	u.live += bytes
}

func (u *usage) release(batch uint64, bytes int64) { u.hold(batch, -bytes) }

func (u *usage) releaseExtent(e extent) { u.release(e.batch, e.cost()) }

// reclaimable returns the oldest segment, and whether it is to go. One with live records goes only while most of the
// log is dead, so the bytes that are rewritten stay in proportion to those that are freed.
func (s *Shared) reclaimable() (segmentUsage, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	u := &s.segments
	if len(u.list) < 2 {
		return segmentUsage{}, false
	}
	return u.list[0], u.list[0].live == 0 || u.total > 2*u.live+slackSegments*s.log.opts.SegmentBytes
}

// WantsReclaim reports whether Reclaim has work. It never waits for the disk.
func (s *Shared) WantsReclaim() bool {
	_, ok := s.reclaimable()
	return ok
}

// Reclaim frees the oldest segment, if that is due. It first copies the segment's live records to the end of the log,
// so that a quiet group cannot keep the log from shrinking. Appends go on while it reads them.
func (s *Shared) Reclaim() error {
	s.reclaiming.Lock()
	defer s.reclaiming.Unlock()
	oldest, ok := s.reclaimable()
	if !ok {
		return nil
	}
	if oldest.live > 0 {
		if err := s.evacuate(oldest.last); err != nil {
			return err
		}
	}
	// Compact syncs first. A crash leaves the originals, the copies or both.
	if err := s.log.Compact(oldest.last); err != nil {
		return err
	}
	s.mu.Lock()
	s.segments.total -= oldest.total
	s.segments.list = s.segments.list[1:]
	s.mu.Unlock()
	return s.reader.close()
}

// Rewritten counts the records that Reclaim has written.
func (s *Shared) Rewritten() uint64 { return s.rewritten.Load() }

// move is a live record on its way to the end of the log.
type move struct {
	log  *GroupLog
	from extent
	data []byte
}

// evacuate rewrites all that is live in the batches up to last.
func (s *Shared) evacuate(last uint64) error {
	s.mu.Lock()
	groups := s.ordered
	s.mu.Unlock()
	var moves []move
	for _, g := range groups {
		for _, e := range g.pinning(last) {
			moves = append(moves, move{log: g, from: e})
		}
	}
	if s.log.opts.Bug == BugDropWithoutRewrite {
		moves = nil
	}
	slices.SortFunc(moves, func(a, b move) int {
		return cmp.Or(cmp.Compare(a.from.batch, b.from.batch), cmp.Compare(a.from.offset, b.from.offset))
	})
	start, bytes := 0, int64(0)
	for i := range moves {
		var err error
		if moves[i].data, err = s.reader.read(s.log, moves[i].from); err != nil {
			return fmt.Errorf("rewrite the entries of group %d: %w", moves[i].log.id, err)
		}
		if bytes += moves[i].from.cost(); bytes >= moveBytes {
			if err := s.rewrite(moves[start:i+1], nil, last); err != nil {
				return err
			}
			start, bytes = i+1, 0
		}
	}
	return s.rewrite(moves[start:], groups, last)
}

// rewrite appends one batch: the moves that are still live, and the state of each of the groups that has written no
// record after batch last.
func (s *Shared) rewrite(moves []move, groups []*GroupLog, last uint64) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.beginBatch()
	for _, m := range moves {
		if now := m.log.find(m.from.first); now != nil && now.batch == m.from.batch {
			s.addRecord(m.log, record{group: m.log.id, moved: true, first: now.first, count: now.count}, m.data)
		}
	}
	for _, g := range groups {
		if g.stateIn != 0 && g.stateIn <= last {
			r := g.stateRecord()
			if s.log.opts.Bug == BugRewriteWithoutVote {
				r.vote = 0
			}
			s.addRecord(g, r)
		}
	}
	s.rewritten.Add(uint64(len(s.placed)))
	return s.writeBatch()
}
