package custom

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/raftbench/raftbench/custom/internal/core"
)

// maxApplyEntries keeps the slice given to Apply small enough to stay in the processor's cache.
const maxApplyEntries = 1024

// maxWaitingReads bounds what piles up at a leader that is cut off, or whose state machine is stuck.
const maxWaitingReads = 1 << 16

// applier guards the state machine, which one goroutine uses at a time, for one turn.
type applier struct {
	busy bool

	reads  []read // in order of arrival
	freeze func() // a snapshot that waits for its turn; it runs under the lock

	// These belong to whoever is busy.
	entries []Entry
	due     []read
}

type read struct {
	ticket  core.ReadTicket
	done    func(error)
	decided bool
	index   uint64
	err     error
}

// ReadBarrier calls done(nil) once a read of the state machine is linearizable: a majority has confirmed this
// server's leadership since the call, and all that was committed before it has been applied. It does not wait.
//
// A server that does not lead gives ErrNotLeader, unless it has Config.FollowerReads. Then it asks the leader for its
// commit index, in one request for all the barriers that wait, and applies that far. It gives ErrNotLeader only if it
// knows no leader, the leader changes, or the answer and its entries do not come within ElectionTimeout.
//
// done is called exactly once. done(nil) never runs beside a method of the state machine, and the same rules hold
// for it. A refusal may come before ReadBarrier returns.
func (n *Node) ReadBarrier(done func(error)) {
	if err := n.queueRead(done); err != nil {
		done(err)
	}
}

func (n *Node) queueRead(done func(error)) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.err != nil {
		return n.err
	}
	if len(n.applier.reads) >= maxWaitingReads {
		return ErrBusy
	}
	ticket, err := n.raft.Read()
	if err == nil {
		n.applier.reads = append(n.applier.reads, read{ticket: ticket, done: done})
		n.processOutputs(n.now())
	}
	return err
}

// isDue reports whether a read can be answered, either way, once index is applied.
func (n *Node) isDue(r *read, index uint64) bool {
	if !r.decided {
		r.index, r.decided, r.err = n.raft.ReadIndex(r.ticket)
		r.decided = r.decided || r.err != nil
	}
	return r.decided && r.index <= index
}

func (n *Node) hasApplyWork() bool {
	a := &n.applier
	if a.busy || n.err != nil {
		return false
	}
	return n.raft.WantsApply() || a.freeze != nil || len(a.reads) > 0 && n.isDue(&a.reads[0], n.raft.Status().Applied)
}

// failReads refuses the reads that wait at a Node that has stopped.
func (n *Node) failReads() {
	n.mu.Lock()
	reads, err := n.applier.reads, n.err
	n.applier.reads = nil
	n.mu.Unlock()
	for _, r := range reads {
		r.done(err)
	}
}

// applyTurn does one bounded piece of the state machine's work. The caller holds the lock, which is let go meanwhile.
func (n *Node) applyTurn() {
	a := &n.applier
	a.busy = true
	defer func() { a.busy = false }()
	if freeze := a.freeze; freeze != nil {
		a.freeze = nil
		freeze()
	}
	work := n.raft.NextApply()
	n.fetchIfWanted()
	switch {
	case n.raft.Err() != nil:
		n.fail(n.raft.Err())
	case work != nil && work.Restore.Index != 0:
		if err := n.restore(work.Restore.Index); err != nil {
			n.fail(err)
			return
		}
		n.raft.Applied()
		n.trigger.bytes = 0
	case work != nil:
		n.applyAndAnswerReads(work.Entries, work.Last)
		n.countTowardSnapshot(work.Entries)
		n.raft.Applied()
	default:
		n.applyAndAnswerReads(nil, n.raft.Status().Applied)
	}
}

// applyAndAnswerReads applies the entries up to index last, and then answers the reads that need no later one.
func (n *Node) applyAndAnswerReads(batches []core.EntryBatch, last uint64) {
	a, due := &n.applier, 0
	for due < len(a.reads) && n.isDue(&a.reads[due], last) {
		due++
	}
	a.due = append(a.due[:0], a.reads[:due]...)
	a.reads = slices.Delete(a.reads, 0, due)
	n.mu.Unlock()
	defer n.mu.Lock()
	n.applyBatches(batches)
	for _, r := range a.due {
		r.done(r.err)
	}
	clear(a.due)
}

func (n *Node) applyBatches(batches []core.EntryBatch) {
	entries := n.applier.entries[:0]
	for _, batch := range batches {
		if batch.Kind != core.KindCommand {
			continue
		}
		for index, rest := batch.First, batch.Data; len(rest) > 0; index++ {
			if len(entries) == maxApplyEntries {
				n.cfg.Machine.Apply(entries)
				entries = entries[:0]
			}
			var data []byte
			data, rest = core.NextEntry(rest)
			entries = append(entries, Entry{Index: index, Data: data})
		}
	}
	if len(entries) > 0 {
		n.cfg.Machine.Apply(entries)
	}
	n.applier.entries = entries
}

// restore loads a snapshot into the state machine. The caller holds the lock, which is let go meanwhile.
func (n *Node) restore(index uint64) error {
	file, err := n.raft.OpenSnapshot(index)
	if err != nil {
		return err
	}
	n.mu.Unlock()
	defer n.mu.Lock()
	defer file.Close()
	if err := n.cfg.Machine.Restore(contextReader{n.ctx, file}); err != nil {
		return fmt.Errorf("restore snapshot %d: %w", index, err)
	}
	return nil
}

type contextReader struct {
	ctx context.Context
	r   io.Reader
}

func (c contextReader) Read(p []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.r.Read(p)
}
