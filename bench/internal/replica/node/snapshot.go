package node

import (
	"context"
	"math"
	"runtime"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/internal/wake"
)

// SnapshotPolicy says when a node snapshots, and how much log it keeps. Every and Keep count commands, however many
// share an entry. Of each pair of limits, the one that is reached first applies.
type SnapshotPolicy struct {
	Every, EveryBytes uint64
	Keep, KeepBytes   uint64
}

// trigger decides when a snapshot is due. It counts applied commands and reads no clock, so the same commands set off
// the same snapshots on every backend. The machine's lock guards it.
type trigger struct {
	policy SnapshotPolicy
	id     backends.NodeID
	wake   chan struct{}

	commands, bytes uint64 // since a snapshot was last due
	tail            logTail
	due             bool
	running         int
}

func newTrigger(policy SnapshotPolicy, id backends.NodeID) *trigger {
	t := &trigger{policy: policy, id: id, wake: make(chan struct{}, 1)}
	t.restart(0)
	return t
}

// restart sets the count for a state that origin saved, or for the empty state if origin is 0. Each node starts part of
// the way into an interval, so that replicas snapshot in turn and not all at once. Multiples of the golden ratio spread
// any run of ids evenly, so this needs no list of members.
func (t *trigger) restart(origin backends.NodeID) {
	turns := (float64(t.id) - float64(origin)) * math.Phi
	headStart := turns - math.Floor(turns)
	t.commands, t.bytes = uint64(headStart*float64(t.policy.Every)), uint64(headStart*float64(t.policy.EveryBytes))
}

// add counts one log entry, which holds that many commands and bytes.
func (t *trigger) add(commands, bytes int) {
	t.commands += uint64(commands)
	t.bytes += uint64(bytes)
	t.tail.add(uint64(commands), uint64(bytes), &t.policy)
	switch p := &t.policy; {
	case p.Every > 0 && t.commands >= p.Every:
		t.commands, t.bytes = t.commands%p.Every, 0 // a packed entry's surplus counts towards the next
	case p.EveryBytes > 0 && t.bytes >= p.EveryBytes:
		t.commands, t.bytes = 0, t.bytes%p.EveryBytes
	default:
		return
	}
	t.due = true
	wake.Signal(t.wake)
}

// keep turns the policy's two limits into a number of entries, which is what the libraries count.
func (t *trigger) keep() uint64 { return t.tail.keep(&t.policy) }

// Snapshot takes one now. The next one that the policy asks for comes no later for it.
func (n *Node) Snapshot(ctx context.Context) (uint64, error) {
	m, t := n.machine, n.machine.trigger
	m.mu.Lock()
	keep := t.keep()
	t.due = false
	t.running++
	select {
	case <-t.wake:
	default:
	}
	m.mu.Unlock()
	defer func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		t.running--
	}()
	return n.backend.Snapshot(ctx, keep)
}

func (n *Node) snapshotWhenDue() {
	for {
		select {
		case <-n.ctx.Done():
			return
		case <-n.machine.trigger.wake:
			// A library may decline, as while it installs one. The trigger comes round again.
			if _, err := n.Snapshot(n.ctx); err != nil && n.ctx.Err() == nil {
				n.log.Warn("snapshot failed", "error", err)
			}
		}
	}
}

// snapshotting reports whether a snapshot is due, being written, or waiting for the log to be compacted.
func (n *Node) snapshotting() bool {
	n.machine.mu.Lock()
	defer n.machine.mu.Unlock()
	return n.machine.trigger.due || n.machine.trigger.running > 0
}

// Quiesce finishes the work that the commands applied so far have left behind, so that none of it falls into a
// measurement that follows. The node must carry no load meanwhile.
func (n *Node) Quiesce(ctx context.Context) error {
	for n.snapshotting() {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(5 * time.Millisecond):
		}
	}
	if p, ok := n.backend.(backends.Purger); ok {
		if err := p.Purge(ctx); err != nil {
			return err
		}
	}
	runtime.GC()
	return nil
}
