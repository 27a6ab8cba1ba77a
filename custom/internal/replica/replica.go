// Package replica joins the Raft core to the log store: what is read at start, what is written for each batch, and
// how snapshots travel. It starts no goroutine and takes its file system from the caller, so the simulator and the
// library run the same code.
//
// The core's methods need the caller's lock. Those that do slow I/O are the Replica's own, and need none:
//
//	if w := r.NextWrite(); w != nil { err = r.Persist(w); r.Saved(now) }
//	if a := r.NextApply(); a != nil { /* a.Entries, or r.OpenSnapshot(a.Restore.Index) */ r.Applied() }
//	if f := r.NextFetch(); f != nil { r.Load(f); err = r.Fetched(f) }
//	if s, ok := r.SnapshotAt(); ok { err = r.SaveSnapshot(s, write); r.SnapshotSaved(s, keep); err = r.Prune(r.Snapshot().Index) }
//
//	// Messages gave a MsgSnapshot m:
//	file, err := r.OpenSnapshot(m.Index); err = replica.SendSnapshot(w, &m, file); r.SnapshotSent(&m)
//	// and at the other end:
//	m, err := r.ReceiveSnapshot(stream); r.Step(now, &m); err = r.Prune(r.Snapshot().Index)
package replica

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/raftbench/raftbench/custom/internal/core"
	"github.com/raftbench/raftbench/internal/logstore"
)

// Replica is a Raft server with its storage.
type Replica struct {
	*core.Node
	// Torn says that recovery cut an unfinished write from the log.
	Torn bool
	// DeferReads keeps the core from waiting for entries to be read back. The caller must then serve NextFetch.
	DeferReads bool

	log   storage
	own   *logstore.Log      // nil if the log is shared
	group *logstore.GroupLog // nil if it is not

	heads []byte // Persist's scratch space
	parts [][]byte

	logReader logReader
}

// storage is what a log of one's own and a part of a shared one have in common.
type storage interface {
	Read(index uint64) (logstore.EntryBatch, error)
	Snapshots() *logstore.Snapshots
	Syncs() uint64
}

// Open recovers the server in dir, or starts a new one. It sets cfg.ReadStored and opts.Replay itself.
func Open(dir string, cfg core.Config, opts logstore.Options, now time.Duration) (*Replica, error) {
	r := &Replica{}
	opts.Replay = r.replayer(cfg)
	log, found, err := logstore.Open(dir, opts)
	if err != nil {
		return nil, err
	}
	r.log, r.own = log, log
	if err = r.start(cfg, found, now); err != nil {
		return nil, errors.Join(fmt.Errorf("recover %s: %w", dir, err), log.Close())
	}
	return r, nil
}

// replayer returns the function that takes the stored batches.
func (r *Replica) replayer(cfg core.Config) func(logstore.Meta, logstore.Batch) error {
	return func(snapshot logstore.Meta, b logstore.Batch) error {
		if err := r.makeCore(cfg, snapshot); err != nil {
			return err
		}
		return r.replay(b)
	}
}

// start ends recovery.
func (r *Replica) start(cfg core.Config, found logstore.Recovered, now time.Duration) error {
	if err := r.makeCore(cfg, found.Snapshot); err != nil {
		return err
	}
	r.Torn = found.Torn
	r.ReplayCompact(found.Base)
	return r.Start(now, core.State{Term: found.State.Term, Vote: found.State.Vote})
}

// makeCore creates the core once: before the first stored batch is replayed, or after Open has found none.
func (r *Replica) makeCore(cfg core.Config, newest logstore.Meta) error {
	if r.Node != nil {
		return nil
	}
	cfg.ReadStored = r.readStored
	r.logReader.limit = max(cmp.Or(cfg.CacheBytes, maxFetchedBytes), minFetchedBytes)
	snapshot, err := snapshotFromMeta(newest)
	if err == nil {
		r.Node, err = core.New(cfg, snapshot)
	}
	return err
}

func (r *Replica) replay(b logstore.Batch) error {
	if b.Reset {
		r.ReplayReset(b.First - 1)
	}
	if b.Count == 0 {
		return nil
	}
	var room [4]core.EntryBatch // on the stack, for most batches
	entries, err := decodeStored(room[:0], logstore.EntryBatch{First: b.First, Count: b.Count, Data: b.Data[0]})
	for _, batch := range entries {
		r.Replay(batch)
	}
	return err
}

// decodeStored appends the entries of a stored batch, without those that a later batch replaced.
func decodeStored(entries []core.EntryBatch, stored logstore.EntryBatch) ([]core.EntryBatch, error) {
	entries, err := core.DecodeBatches(entries, stored.First, stored.Data)
	if err != nil {
		return nil, fmt.Errorf("stored entries from %d: %w", stored.First, err)
	}
	last := stored.First + uint64(stored.Count) - 1
	for i, batch := range entries {
		if batch.Last() >= last {
			entries[i] = batch.Through(last)
			return entries[:i+1], nil
		}
	}
	return nil, fmt.Errorf("stored entries from %d end before %d: %w", stored.First, last, core.ErrMalformed)
}

// Persist carries out a Write with one sync. After an error the server must stop, and not call Saved.
// A replica of a shared log leaves this and Close to Shared.
func (r *Replica) Persist(w *core.Write) error {
	if w.StateChanged || w.Reset != 0 || len(w.Entries) > 0 {
		if err := r.own.Append(r.batch(w)); err != nil {
			return err
		}
		clear(r.parts)
		if err := r.own.Sync(); err != nil {
			return err
		}
	}
	if w.Compact != 0 {
		return r.own.Compact(w.Compact)
	}
	return nil
}

func (r *Replica) batch(w *core.Write) logstore.Batch {
	b := logstore.Batch{State: logstore.State{Term: w.State.Term, Vote: w.State.Vote}}
	if w.Reset != 0 {
		b.Reset, b.First = true, w.Reset+1
	} else if len(w.Entries) > 0 {
		b.First = w.Entries[0].First
	}
	r.heads, r.parts = r.heads[:0], r.parts[:0]
	for _, batch := range w.Entries {
		start := len(r.heads)
		r.heads = core.AppendBatchHeader(r.heads, batch)
		r.parts = append(r.parts, r.heads[start:], batch.Data)
		b.Count += int(batch.Count)
	}
	b.Data = r.parts
	return b
}

// Syncs counts the syncs of the log.
func (r *Replica) Syncs() uint64 { return r.log.Syncs() }

// Close releases the folder.
func (r *Replica) Close() error { return r.own.Close() }
