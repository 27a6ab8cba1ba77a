package etcdraft

import (
	"math"

	pb "go.etcd.io/raft/v3/raftpb"
)

// spanBytes is the grain at which the shared log tracks what each group needs. Tests make it smaller.
var spanBytes int64 = 4 << 20

const (
	// trimSpans is the least that is worth a trim, which costs a few syncs.
	trimSpans = 4
	// A group writes its entries again once they are older than slackSpans, plus liveFactor times the most that all
	// groups have ever needed at once. Under an even load, a group's oldest entry is about twice that old at most, so
	// busy groups get to their snapshots first and write nothing twice.
	slackSpans, liveFactor = 16, 3
)

// retention works out which batches of the shared log are still needed. A group needs its newest record, for its term
// and vote, and every record with an entry beyond its snapshot.
type retention struct {
	start, end place // of the log
	groups     []groupNeeds
	live, peak int64 // bytes that are needed now, and the most there have been
}

// place is the start of a batch.
type place struct {
	batch  uint64
	offset int64 // in bytes, from where the log started at Open
}

type groupNeeds struct {
	covered uint64 // the index of its snapshot
	spans   []span // oldest first
}

// span sums up a group's records in a stretch of the log.
type span struct {
	place
	last  uint64 // their highest index
	bytes int64
}

// recordNote is what retention needs to know of a record.
type recordNote struct {
	group        int
	reset        bool
	first, count uint64
	bytes        int
}

// straggler is a group that holds back too much of the log, and the first index that its snapshot does not cover.
type straggler struct {
	group int
	from  uint64
}

func newRetention(groups int, firstBatch uint64) retention {
	return retention{start: place{batch: firstBatch}, end: place{batch: firstBatch}, groups: make([]groupNeeds, groups)}
}

// add notes a durable batch. It reports whether it is time to look for something to trim.
func (t *retention) add(records []recordNote) (look bool) {
	at := t.end
	for _, rec := range records {
		g := &t.groups[rec.group]
		if rec.reset {
			t.dropSpans(g, len(g.spans))
			g.covered, look = max(g.covered, rec.first-1), true
		}
		if n := len(g.spans); n == 0 || at.offset-g.spans[n-1].offset >= spanBytes {
			g.spans = append(g.spans, span{place: at})
			t.cover(rec.group, g.covered)
		}
		if s := &g.spans[len(g.spans)-1]; rec.count > 0 {
			s.last, s.bytes = max(s.last, rec.first+rec.count-1), s.bytes+int64(rec.bytes)
			t.live += int64(rec.bytes)
		}
		t.end.offset += int64(rec.bytes)
	}
	t.end.batch++
	t.peak = max(t.peak, t.live)
	return look || at.offset/spanBytes != t.end.offset/spanBytes
}

// cover notes that a group has a durable snapshot at index.
func (t *retention) cover(group int, index uint64) {
	g := &t.groups[group]
	g.covered = max(g.covered, index)
	for len(g.spans) > 0 && g.spans[0].last <= g.covered {
		if len(g.spans) == 1 { // it is still needed for the term and vote
			t.live, g.spans[0].bytes = t.live-g.spans[0].bytes, 0
			return
		}
		t.dropSpans(g, 1)
	}
}

func (t *retention) dropSpans(g *groupNeeds, count int) {
	for _, s := range g.spans[:count] {
		t.live -= s.bytes
	}
	g.spans = g.spans[count:]
}

// advance moves the start to the oldest batch that is needed, if that frees at least so many bytes.
func (t *retention) advance(atLeast int64) (start place, moved bool) {
	start = t.end
	for _, g := range t.groups {
		if len(g.spans) > 0 && g.spans[0].batch < start.batch {
			start = g.spans[0].place
		}
	}
	if moved = start.offset-t.start.offset >= atLeast; moved {
		t.start = start
	}
	return start, moved
}

// stragglers returns groups that should write their entries again. It stops after a few spans' worth, so that one sync
// does not take long. Their writes bring the next call.
func (t *retention) stragglers() (found []straggler) {
	oldest, budget := t.end.offset-slackSpans*spanBytes-liveFactor*t.peak, trimSpans*spanBytes
	for group, g := range t.groups {
		if budget > 0 && len(g.spans) > 0 && g.spans[0].offset < oldest {
			found = append(found, straggler{group, g.covered + 1})
			for _, s := range g.spans {
				budget -= s.bytes
			}
		}
	}
	return found
}

// trimLog keeps the shared log short until the host stops.
func (h *host) trimLog(l *sharedLog) {
	for {
		select {
		case <-l.wake:
		case <-h.ctx.Done():
			return
		}
		for _, s := range l.stragglers() {
			r := h.replicas[s.group]
			r.post(func() { r.rewrite = s.from })
		}
		if err := l.trim(trimSpans * spanBytes); err != nil {
			h.fail(err)
			return
		}
	}
}

// startRewrite writes a straggler's log again at the end of the shared log, so that a quiet group does not pin the old
// files. It waits until no write is under way, because only then is the log in memory the same as that on disk.
func (r *replica) startRewrite() {
	if r.rewrite == 0 || r.writing > 0 {
		return
	}
	from := max(r.rewrite, r.log.base.index+1)
	var entries []*pb.Entry
	if from <= r.log.last {
		entries, _ = r.log.Entries(from, r.log.last+1, math.MaxUint64) // it has them all
	}
	r.worker.writes = append(r.worker.writes, write{group: r.group, state: r.state, rewriteFrom: from, entries: entries})
	if r.rewrite = 0; r.host.async {
		r.writing++
	}
}
