package etcdraft

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"sync"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/internal/logstore"
	"github.com/raftbench/raftbench/internal/varint"
	"github.com/raftbench/raftbench/internal/wake"
)

// batchTerm is the term of every batch. The journal wants one.
const batchTerm = 1

// sharedLog is the store of many groups. Like TiKV's Raft Engine, it appends all their writes to one log, and never
// sorts them. Each sync writes one batch, which is one entry of a journal. A batch is a run of records, in uvarints:
//
//	record: group term vote commit reset first len(entries) entry...
//
// The entries replace those of the group from `first` on, or with `reset`, all of them. The journal's own snapshot is
// empty, and only says which batches have been dropped.
type sharedLog struct {
	journal  *journal
	files    []*logstore.Snapshots // by group
	wake     chan struct{}         // there may be something to trim
	trimming sync.Mutex

	mu     sync.Mutex
	states []hardState // by group
	needs  retention
	batch  []byte
	notes  []recordNote // of the batch
}

// openSharedLog returns what each group has on disk.
func openSharedLog(cfg backends.Config, groups int) (*sharedLog, []recovered, error) {
	outer := cfg
	outer.Members = nil // so that the batches are numbered from 1
	j, batches, err := openJournal(outer)
	if err != nil {
		return nil, nil, err
	}
	l := &sharedLog{
		journal: j, wake: make(chan struct{}, 1), states: make([]hardState, groups),
		needs: newRetention(groups, batches.base.index+1),
	}
	found, err := l.recover(cfg, batches.entries)
	if err != nil {
		return nil, nil, errors.Join(err, j.close())
	}
	return l, found, nil
}

func (l *sharedLog) recover(cfg backends.Config, batches []*pb.Entry) (_ []recovered, err error) {
	l.files, err = logstore.OpenSnapshots(filepath.Join(cfg.Dir, "snapshots"), len(l.states), logstore.Options{NoSync: !cfg.Fsync})
	if err != nil {
		return nil, err
	}
	logs := make([][]*pb.Entry, len(l.states))
	for _, batch := range batches {
		if err := l.replay(batch.Data, logs); err != nil {
			return nil, fmt.Errorf("read batch %d of the shared log: %w", batch.GetIndex(), err)
		}
	}
	found := make([]recovered, len(logs))
	for group, stored := range logs {
		if found[group], err = l.recoverGroup(cfg, group, stored); err != nil {
			return nil, fmt.Errorf("group %d: %w", group+1, err)
		}
	}
	return found, l.writeBatch()
}

// replay applies a batch to the groups' logs and states.
func (l *sharedLog) replay(batch []byte, logs [][]*pb.Entry) error {
	for d := varint.NewReader(batch); len(d.Rest()) > 0; {
		before := len(d.Rest())
		group, state := d.Uvarint(), hardState{d.Uvarint(), d.Uvarint(), d.Uvarint()}
		reset, first, count := d.Uvarint() != 0, d.Uvarint(), d.Uvarint()
		entries := decodeEntries(&d, first, count)
		if d.Failed() {
			return errDamaged
		}
		if group >= uint64(len(logs)) {
			return fmt.Errorf("it holds group %d, and this node has %d", group+1, len(logs))
		}
		log := logs[group]
		switch {
		case !reset && count == 0:
		case reset || len(log) == 0 || first <= log[0].GetIndex():
			log = entries
		case first > log[len(log)-1].GetIndex()+1:
			return fmt.Errorf("group %d lacks the entries before index %d", group+1, first)
		default:
			log = append(log[:first-log[0].GetIndex()], entries...)
		}
		logs[group], l.states[group] = log, state
		l.notes = append(l.notes, recordNote{group: int(group), reset: reset, first: first, count: count, bytes: before - len(d.Rest())})
	}
	l.needs.add(l.notes)
	l.notes = l.notes[:0]
	return nil
}

// recoverGroup fits a group's stored entries to its newest snapshot.
func (l *sharedLog) recoverGroup(cfg backends.Config, group int, stored []*pb.Entry) (found recovered, err error) {
	newest, err := l.files[group].Newest()
	if err != nil {
		return found, err
	}
	if found, err = findBase(newest, cfg.Members); err != nil {
		return found, err
	}
	if err := found.keepEntries(stored); err != nil {
		return found, err
	}
	for _, e := range found.entries {
		e.Data = bytes.Clone(e.Data) // or it would keep its whole batch in memory
	}
	found.state = l.states[group]
	found.alignState()
	l.states[group] = found.state
	l.needs.cover(group, found.base.index)
	if len(stored) > 0 && len(found.entries) == 0 { // later entries must not be read as following these
		l.addRecord(group, true, found.base.index+1, nil)
	}
	return found, nil
}

func (l *sharedLog) save(writes []write) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, w := range writes {
		saved := l.states[w.group]
		l.states[w.group] = hardState{w.state.term, w.state.vote, max(w.state.commit, saved.commit)}
		if w.snapshot != nil {
			l.addRecord(w.group, true, w.snapshot.Metadata.GetIndex()+1, nil)
		}
		switch {
		case w.rewriteFrom != 0:
			l.addRecord(w.group, true, w.rewriteFrom, w.entries)
		case len(w.entries) > 0:
			l.addRecord(w.group, false, w.entries[0].GetIndex(), w.entries)
		case w.snapshot == nil && w.needsSync(saved):
			l.addRecord(w.group, false, 0, nil)
		}
	}
	return l.writeBatch()
}

func (l *sharedLog) saveCommit(group int, index uint64) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.states[group].commit = max(l.states[group].commit, index)
	l.addRecord(group, false, 0, nil)
	return l.writeBatch()
}

// addRecord adds the group's state, and entries from `first` on, to the next batch.
func (l *sharedLog) addRecord(group int, reset bool, first uint64, entries []*pb.Entry) {
	var flag uint64
	if reset {
		flag = 1
	}
	state, start, count := l.states[group], len(l.batch), uint64(len(entries))
	for _, v := range [...]uint64{uint64(group), state.term, state.vote, state.commit, flag, first, count} {
		l.batch = binary.AppendUvarint(l.batch, v)
	}
	l.batch = appendEntries(l.batch, entries)
	l.notes = append(l.notes, recordNote{group: group, reset: reset, first: first, count: count, bytes: len(l.batch) - start})
}

// writeBatch makes the added records durable. With none, it still reports an earlier failure.
func (l *sharedLog) writeBatch() error {
	if len(l.notes) == 0 {
		return l.journal.save(nil)
	}
	batch := makeEntries(l.needs.end.batch, 1, func(uint64) record { return record{term: batchTerm, data: l.batch} })
	err := l.journal.save([]write{{state: hardState{term: batchTerm}, entries: batch}})
	if err == nil && l.needs.add(l.notes) {
		wake.Signal(l.wake)
	}
	l.batch, l.notes = l.batch[:0], l.notes[:0]
	return err
}

func (l *sharedLog) snapshots(group int) *logstore.Snapshots { return l.files[group] }

// compact ignores `through`. Entries before the snapshot are kept only in memory, as after a restart with one group.
func (l *sharedLog) compact(group int, snapshot *pb.SnapshotMetadata, _ uint64) error {
	if err := l.files[group].Prune(snapshot.GetIndex()); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.needs.cover(group, snapshot.GetIndex())
	wake.Signal(l.wake)
	return nil
}

// trim drops the batches that no group needs, if they take at least so many bytes.
func (l *sharedLog) trim(atLeast int64) error {
	l.trimming.Lock()
	defer l.trimming.Unlock()
	l.mu.Lock()
	start, moved := l.needs.advance(atLeast)
	l.mu.Unlock()
	if !moved {
		return nil
	}
	dropped := describeSnapshot(position{start.batch - 1, batchTerm}, membership{})
	meta := logstore.Meta{Index: start.batch - 1, Term: batchTerm, Config: dropped.Data}
	if _, err := l.journal.snapshots(0).Save(meta, func(io.Writer) (int64, error) { return 0, nil }); err != nil {
		return fmt.Errorf("trim the shared log: %w", err)
	}
	return l.journal.compact(0, dropped.Metadata, meta.Index)
}

func (l *sharedLog) stragglers() []straggler {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.needs.stragglers()
}

func (l *sharedLog) purge() error {
	if err := l.trim(1); err != nil {
		return err
	}
	return l.journal.purge()
}

func (l *sharedLog) syncCount() uint64 { return l.journal.syncCount() }

func (l *sharedLog) close() error { return l.journal.close() }
