package custom

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/raftbench/raftbench/custom/internal/replica"
	"github.com/raftbench/raftbench/internal/wake"
)

const (
	// maxBatchBytes ends a write of the shared log. The groups that are left go into the next.
	maxBatchBytes = 8 << 20
	// helpAfter is how long one goroutine applies before it wakes another. For less, the wake-up costs more than it saves.
	helpAfter = 250 * time.Microsecond
)

// queue holds the groups that wait for one kind of work, in order.
type queue struct {
	wake   chan struct{}
	length atomic.Int32

	mu     sync.Mutex
	groups []*group
	head   int
	taken  uint64 // so far
}

func (q *queue) push(g *group) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.groups) == cap(q.groups) && q.head >= len(q.groups)/2 {
		q.groups, q.head = q.groups[:copy(q.groups, q.groups[q.head:])], 0
	}
	q.groups = append(q.groups, g)
	q.length.Add(1)
}

// pop returns nil if no group waits.
func (q *queue) pop() *group {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.head == len(q.groups) {
		return nil
	}
	g := q.groups[q.head]
	q.groups[q.head] = nil
	q.head++
	q.taken++
	q.length.Add(-1)
	return g
}

// signal wakes a goroutine that serves the queue, if a group waits.
func (q *queue) signal() {
	if q.length.Load() > 0 {
		wake.Signal(q.wake)
	}
}

// stuckSince reports whether groups wait although none has been taken since the count was *taken, which it updates.
func (q *queue) stuckSince(taken *uint64) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	before := *taken
	*taken = q.taken
	return q.head < len(q.groups) && q.taken == before
}

// writeLoop is the group commit: each sync takes all that arrived, for any group, during the one before.
func (h *Host) writeLoop() {
	var groups []*group
	var writes []replica.Pending
	h.serve(h.writes.wake, func() {
		for {
			if groups, writes = h.takeWrites(groups[:0], writes[:0]); len(writes) == 0 {
				return
			}
			h.finishWrites(groups, h.log.Persist(writes))
		}
	})
}

func (h *Host) takeWrites(groups []*group, writes []replica.Pending) ([]*group, []replica.Pending) {
	for bytes := 0; bytes < maxBatchBytes; {
		g := h.writes.pop()
		if g == nil {
			break
		}
		g.mu.Lock()
		g.writeQueued = false
		if w := g.nextWrite(); w != nil {
			g.jobs++
			groups, writes = append(groups, g), append(writes, replica.Pending{Replica: g.raft, Write: w})
			bytes += entryBytes(w.Entries)
		}
		g.mu.Unlock()
	}
	return groups, writes
}

// finishWrites acknowledges the writes of these groups, unless they failed.
func (h *Host) finishWrites(groups []*group, err error) {
	now := h.now()
	for _, g := range groups {
		g.mu.Lock()
		if err == nil && g.err == nil {
			g.raft.Saved(g.advance(now))
			g.collect(now)
		}
		g.endJob()
		g.mu.Unlock()
	}
	if err != nil {
		h.fail(err)
		return
	}
	h.sendQueued()
	h.applies.signal()
	if h.log.WantsReclaim() {
		wake.Signal(h.wakeReclaimer)
	}
}

func (h *Host) reclaimLoop() {
	h.serve(h.wakeReclaimer, func() {
		for h.ctx.Err() == nil && h.log.WantsReclaim() {
			if err := h.log.Reclaim(); err != nil {
				h.fail(err)
				return
			}
		}
	})
}

// applyQueued gives one turn to each group that waits for its state machine. A connection's reader calls it too, which
// saves a hand-off. If that blocks, the transport goes on reading on another goroutine.
func (h *Host) applyQueued() {
	waiting := h.applies.length.Load()
	if waiting == 0 {
		return
	}
	entries := entrySlices.Get().(*[]Entry)
	defer entrySlices.Put(entries)
	for helpAt := h.now() + helpAfter; waiting > 0; waiting-- {
		g := h.applies.pop()
		if g == nil {
			break
		}
		g.takeApplyTurn(entries)
		if now := h.now(); now >= helpAt {
			helpAt = now + helpAfter
			h.applies.signal()
		}
	}
	h.applies.signal()
}

// entrySlices lends out the slices that are given to Apply, so that no group keeps one.
var entrySlices = sync.Pool{New: func() any { return new([]Entry) }}

func (g *group) takeApplyTurn(entries *[]Entry) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.hasApplyWork() && g.raft.WantsRestore() {
		g.running.Go(func() { // it takes too long to keep other groups waiting
			g.mu.Lock()
			defer g.mu.Unlock()
			g.applyOnce(new([]Entry))
			g.host.applies.signal()
		})
		return
	}
	g.applyOnce(entries)
}

// applyOnce does one turn, and queues the group again if it has more. The caller holds the lock.
func (g *group) applyOnce(entries *[]Entry) {
	if g.hasApplyWork() {
		g.jobs++
		g.applier.entries = *entries
		g.applyTurn()
		*entries, g.applier.entries = g.applier.entries, nil
		g.endJob()
	}
	g.applyQueued = false
	g.queueApply()
}

// fetchLoop reads old entries back for the groups in turn, and frees them once a group has stopped asking.
func (h *Host) fetchLoop() {
	lastFetch := map[*group]time.Duration{}
	var sweep <-chan time.Time
	for {
		select {
		case <-h.fetches.wake:
			if g := h.fetches.pop(); g != nil {
				g.takeFetchTurn()
				lastFetch[g] = h.now()
			}
			h.fetches.signal()
		case <-sweep:
			for g, at := range lastFetch {
				if h.now()-at >= fetchedLife {
					g.forgetFetched()
					delete(lastFetch, g)
				}
			}
			sweep = nil
		case <-h.ctx.Done():
			return
		}
		if sweep == nil && len(lastFetch) > 0 {
			sweep = time.After(fetchedLife)
		}
	}
}

func (g *group) takeFetchTurn() {
	g.mu.Lock()
	f := g.fetching
	g.fetching = nil
	g.mu.Unlock()
	g.fetch(f)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.endJob()
}

func (h *Host) reportLoop() {
	h.serve(h.reports.wake, func() {
		for g := h.reports.pop(); g != nil; g = h.reports.pop() {
			g.mu.Lock()
			g.reportQueued = false
			g.mu.Unlock()
			g.report(decisionLevel)
			g.mu.Lock()
			g.endJob()
			g.mu.Unlock()
		}
	})
}
