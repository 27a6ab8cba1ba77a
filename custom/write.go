package custom

import (
	"time"

	"github.com/raftbench/raftbench/custom/internal/core"
)

// A follower syncs on the goroutine that read the entries, which saves waking another thread. That goroutine reads no
// messages meanwhile, so this is done only within these limits.
const (
	// Receiving and applying more than this takes long enough to be worth doing beside the sync.
	maxInlineBytes = 64 << 10
	// On a disk slower than this, the wake-up does not matter.
	maxInlineTime = 2 * time.Millisecond
	// The leader's read rounds must not wait for syncs, so none is inline for this long after one.
	readQuietTime = time.Second
)

// writer is a standalone Node's side of the log store.
type writer struct {
	writes    chan *core.Write
	slow      bool          // the last write took more than maxInlineTime
	readRound uint64        // the newest that a leader has sent
	readsEnd  time.Duration // readQuietTime after that came
}

// noteAppend watches for signs that the leader is serving reads.
func (w *writer) noteAppend(m *core.Message, now time.Duration) {
	if m.Round != w.readRound {
		w.readRound, w.readsEnd = m.Round, now+readQuietTime
	}
}

func (n *standalone) startWrite() {
	if w := n.nextWrite(); w != nil {
		n.writer.writes <- w // never waits: the core has one write outstanding at most
	}
}

func (n *standalone) mayWriteInline(w *core.Write) bool {
	return n.leader.id != n.cfg.ID && entryBytes(w.Entries) <= maxInlineBytes && !n.writer.slow && n.now() >= n.writer.readsEnd
}

// writeLoop is the group commit: each sync takes all that arrived during the one before, and no timer is involved.
func (n *standalone) writeLoop() {
	for {
		select {
		case w := <-n.writer.writes:
			took, err := n.persist(w)
			n.mu.Lock()
			n.finishWrite(took, err)
			n.signalApplier()
			n.mu.Unlock()
		case <-n.ctx.Done():
			return
		}
	}
}

// writeInline is a turn of writeLoop on the caller's goroutine. The caller holds the lock, which is let go meanwhile.
func (n *standalone) writeInline(w *core.Write) {
	n.mu.Unlock()
	took, err := n.persist(w)
	n.mu.Lock()
	n.finishWrite(took, err)
}

func (n *standalone) persist(w *core.Write) (time.Duration, error) {
	start := n.now()
	err := n.raft.Persist(w)
	return n.now() - start, err
}

// finishWrite acknowledges a write and starts the next. The caller holds the lock.
func (n *standalone) finishWrite(took time.Duration, err error) {
	if err != nil {
		n.fail(err)
		return
	}
	now := n.now()
	n.writer.slow = took > maxInlineTime
	n.raft.Saved(now)
	n.flush(now)
	n.startWrite()
}
