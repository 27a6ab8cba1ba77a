package custom

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/raftbench/raftbench/custom/internal/core"
	"github.com/raftbench/raftbench/custom/internal/replica"
	"github.com/raftbench/raftbench/internal/logstore"
)

// stallLimit is how long a follower may take no bytes of a snapshot before the leader starts again.
const stallLimit = time.Minute

// frozen is a state on its way to disk. view is nil if the newest snapshot is as new.
type frozen struct {
	core.Snapshot
	view View
}

// Snapshot freezes the state machine and makes the view durable while applies go on. It then deletes older
// snapshots, and the log before this one less `keep` entries, and returns the last index included.
func (n *Node) Snapshot(ctx context.Context, keep uint64) (index uint64, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(n.ctx, func() { cancel(ErrStopped) })()
	select {
	case n.snapshotTurn <- struct{}{}:
		defer func() { <-n.snapshotTurn }()
	case <-ctx.Done():
		return 0, context.Cause(ctx)
	}
	n.mu.Lock()
	if err := n.err; err != nil {
		n.mu.Unlock()
		return 0, err
	}
	n.running.Add(1)
	defer n.running.Done()
	n.mu.Unlock()

	state, err := n.freeze(ctx)
	if err != nil {
		return 0, err
	}
	if state.view != nil {
		err := n.raft.SaveSnapshot(state.Snapshot, func(w io.Writer) (int64, error) {
			return state.view.WriteTo(watchedWriter{w, func() error { return context.Cause(ctx) }})
		})
		state.view.Release()
		if err != nil {
			return 0, n.failIfDisk(err)
		}
	}
	return state.Index, n.registerSnapshot(func(time.Duration) { n.raft.SnapshotSaved(state.Snapshot, keep) })
}

// snapshotTrigger carries out Config.SnapshotBytes.
type snapshotTrigger struct {
	bytes   uint64 // of log, applied since the state was last frozen or restored
	running bool
}

// countTowardSnapshot starts a snapshot if these applied entries make one due. The caller holds the lock.
func (n *Node) countTowardSnapshot(batches []core.EntryBatch) {
	t := &n.trigger
	t.bytes += uint64(entryBytes(batches))
	if n.cfg.SnapshotBytes == 0 || t.bytes < n.cfg.SnapshotBytes || t.running || n.err != nil {
		return
	}
	t.running = true
	n.running.Go(func() {
		if _, err := n.Snapshot(context.Background(), n.cfg.SnapshotKeep); err != nil && !errors.Is(err, ErrStopped) {
			n.cfg.Log.Error("snapshot failed, and will be tried again when the log has grown as much again", "error", err)
		}
		n.mu.Lock()
		defer n.mu.Unlock()
		t.running = false
		n.countTowardSnapshot(nil)
	})
}

// freeze has the applier freeze the state machine between two of its turns.
func (n *Node) freeze(ctx context.Context) (frozen, error) {
	result := make(chan frozen)
	n.mu.Lock()
	n.applier.freeze = func() {
		n.trigger.bytes = 0
		s, fresh := n.raft.SnapshotAt()
		state := frozen{Snapshot: n.raft.Snapshot()}
		n.mu.Unlock()
		defer n.mu.Lock()
		if fresh {
			state = frozen{s, n.cfg.Machine.Freeze()}
		}
		select {
		case result <- state:
		case <-ctx.Done():
			if fresh {
				state.view.Release()
			}
		}
	}
	n.driver.startWork()
	n.mu.Unlock()
	select {
	case state := <-result:
		return state, nil
	case <-ctx.Done():
		return frozen{}, context.Cause(ctx)
	}
}

// registerSnapshot tells the core of a durable snapshot, and deletes those that it no longer needs.
func (n *Node) registerSnapshot(register func(now time.Duration)) error {
	n.mu.Lock()
	err := n.err
	if err == nil {
		now := n.now()
		register(now)
		n.processOutputs(now)
	}
	index := n.raft.Snapshot().Index
	n.mu.Unlock()
	if err != nil {
		return err
	}
	return n.failIfDisk(n.raft.Prune(index))
}

// failIfDisk stops the Node if err is the disk's, and not the network's or the caller's. It returns err.
func (n *Node) failIfDisk(err error) error {
	if errors.As(err, new(*fs.PathError)) || errors.As(err, new(*os.LinkError)) {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.fail(err)
	}
	return err
}

// sendSnapshot sends a snapshot on a connection of its own, so that heartbeats pass it. The caller holds the lock.
func (n *Node) sendSnapshot(m core.Message) {
	file, err := n.raft.OpenSnapshot(m.Index)
	if err != nil {
		n.fail(err)
		return
	}
	if n.network.snapshotSends == nil {
		n.network.snapshotSends = map[uint64]func(){}
	}
	if cancel := n.network.snapshotSends[m.To]; cancel != nil {
		cancel()
	}
	ctx, cancel := context.WithCancel(n.ctx)
	n.network.snapshotSends[m.To] = cancel
	n.running.Go(func() {
		defer cancel()
		defer file.Close()
		if err := n.streamSnapshot(ctx, &m, file); err != nil {
			n.cfg.Log.Warn("snapshot not delivered", "to", m.To, "index", m.Index, "error", n.failIfDisk(err))
		}
		n.mu.Lock()
		defer n.mu.Unlock()
		n.raft.SnapshotSent(&m)
	})
}

func (n *Node) streamSnapshot(ctx context.Context, m *core.Message, file *logstore.Snapshot) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := n.driver.openStream(ctx, m.To)
	if err != nil {
		return err
	}
	watchdog := time.AfterFunc(stallLimit, cancel)
	defer watchdog.Stop()
	progress := func() error { watchdog.Reset(stallLimit); return nil }
	if err = replica.SendSnapshot(watchedWriter{stream, progress}, m, file); err != nil {
		cancel()
	}
	return errors.Join(err, stream.Close())
}

func (n *Node) receiveSnapshot(from uint64, stream io.Reader) error {
	m, err := n.raft.ReceiveSnapshot(stream)
	if err != nil {
		return n.failIfDisk(fmt.Errorf("snapshot from server %d: %w", from, err))
	}
	return n.registerSnapshot(func(now time.Duration) { n.raft.Step(now, &m) })
}

// watchedWriter calls before ahead of each write, and fails if that does.
type watchedWriter struct {
	w      io.Writer
	before func() error
}

func (w watchedWriter) Write(p []byte) (int, error) {
	if err := w.before(); err != nil {
		return 0, err
	}
	return w.w.Write(p)
}
