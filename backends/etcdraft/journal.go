package etcdraft

import (
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"sync/atomic"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/internal/logstore"
)

type hardState struct{ term, vote, commit uint64 }

func hardStateOf(s *pb.HardState) hardState {
	return hardState{s.GetTerm(), s.GetVote(), s.GetCommit()}
}

func (s hardState) proto() *pb.HardState {
	return &pb.HardState{Term: &s.term, Vote: &s.vote, Commit: &s.commit}
}

// write is what one Ready wants made durable, and the messages that wait for it.
type write struct {
	group       int
	state       hardState
	rewriteFrom uint64       // if not 0, the entries are durable already, and are the whole log from this index on
	snapshot    *pb.Snapshot // its file is durable already; it replaces the log
	entries     []*pb.Entry
	responses   []*pb.Message
}

// needsSync is false if only the commit index has moved, which can be saved with a later write.
func (w write) needsSync(saved hardState) bool {
	return len(w.entries) > 0 || w.snapshot != nil || w.state.term != saved.term || w.state.vote != saved.vote
}

// store is all that a host keeps on disk: a journal for one group, or a sharedLog for many. It is safe for concurrent
// use, and what it writes is durable on return.
type store interface {
	// save writes with one sync, unless a snapshot is among the writes.
	save(writes []write) error
	// saveCommit makes sure that a restart finds index committed. The entry must be durable.
	saveCommit(group int, index uint64) error
	// compact drops the older snapshots, and the log that a durable snapshot covers.
	compact(group int, snapshot *pb.SnapshotMetadata, through uint64) error
	snapshots(group int) *logstore.Snapshots
	// purge deletes the files that compact has left for later.
	purge() error
	syncCount() uint64
	close() error
}

// logFiles is a log on disk. Its methods are not called concurrently, and what they write is durable on return.
type logFiles interface {
	// save replaces the log from the first of the entries on. There may be none.
	save(state hardState, entries []*pb.Entry) error
	// restart makes the log go on from a snapshot that a leader sent.
	restart(state hardState, snapshot *pb.SnapshotMetadata) error
	// compact drops the entries up to `through`, which the snapshot covers.
	compact(snapshot *pb.SnapshotMetadata, through uint64) error
	// purge deletes the files that compact has left for later.
	purge() error
	close() error
}

// journal is the store of one group.
type journal struct {
	store      *logstore.Log // the snapshots and the folder's lock; with log=raftbench, the log too
	fsync      bool
	ownLog     bool // log=raftbench: the store calls BeforeSync and counts its syncs, as it does for custom
	beforeSync func() error
	syncs      atomic.Uint64

	mu      sync.Mutex
	files   logFiles
	state   hardState
	entries []*pb.Entry
	err     error // the first failure, after which nothing is written
}

type recovered struct {
	base        position // of the snapshot, or of the initial configuration
	hasSnapshot bool
	members     membership
	state       hardState
	entries     []*pb.Entry // those after base
}

// alignState brings the term and commit index in line with the snapshot, whose file may be newer after a crash.
func (f *recovered) alignState() {
	if f.state.term < f.base.term {
		f.state.term, f.state.vote = f.base.term, 0
	}
	f.state.commit = min(max(f.state.commit, f.base.index), f.base.index+uint64(len(f.entries)))
}

// keepEntries takes those of the stored entries that follow from the base. A snapshot may have overruled them all.
func (f *recovered) keepEntries(stored []*pb.Entry) error {
	if len(stored) == 0 {
		return nil
	}
	switch base, first := f.base, stored[0].GetIndex(); {
	case first > base.index+1:
		return fmt.Errorf("the log starts at index %d, and the snapshot ends at %d", first, base.index)
	case first == base.index+1:
		f.entries = stored
	case base.index-first < uint64(len(stored)) && stored[base.index-first].GetTerm() == base.term:
		f.entries = stored[base.index-first+1:]
	}
	return nil
}

func openJournal(cfg backends.Config) (_ *journal, found recovered, err error) {
	options, ownLog := logstore.Options{NoSync: !cfg.Fsync}, cfg.Options[optLog] == logRaftbench
	if ownLog {
		options.BeforeSync, options.Log = cfg.BeforeSync, cfg.Log
	} else { // its log stays empty, so it must not spend the disk's time on preparing segments
		options.Inline, options.SegmentBytes = true, 4096
	}
	store, stored, err := logstore.Open(filepath.Join(cfg.Dir, "store"), options)
	if err != nil {
		return nil, found, err
	}
	j := &journal{store: store, fsync: cfg.Fsync, ownLog: ownLog, beforeSync: cfg.BeforeSync}
	if found, err = findBase(stored.Snapshot, cfg.Members); err == nil {
		if ownLog {
			j.files, err = openStoreLog(store, stored, &found)
		} else {
			j.files, err = openWAL(cfg, &found)
		}
	}
	if err != nil {
		return nil, found, errors.Join(err, store.Close())
	}
	found.alignState()
	j.state = found.state
	return j, found, nil
}

// findBase returns where the log starts. Initial members begin at index 1 with their configuration in place, as the
// library advises; a node that joins begins with nothing.
func findBase(snapshot logstore.Meta, initial []backends.Member) (recovered, error) {
	switch {
	case snapshot.Index > 0:
		members, err := decodeMembership(snapshot.Config)
		return recovered{base: position{snapshot.Index, snapshot.Term}, hasSnapshot: true, members: members}, err
	case len(initial) > 0:
		return recovered{base: position{1, 1}, members: membershipOf(initial)}, nil
	}
	return recovered{}, nil
}

func (j *journal) save(writes []write) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	saved, entries := j.state, j.entries[:0]
	for _, w := range writes {
		j.state = hardState{w.state.term, w.state.vote, max(w.state.commit, j.state.commit)}
		if w.snapshot != nil {
			entries = entries[:0]
			j.sync(func() error { return j.files.restart(j.state, w.snapshot.Metadata) })
		}
		if len(entries) > 0 && len(w.entries) > 0 { // a new leader may replace what is not yet written
			first := entries[0].GetIndex()
			entries = entries[:max(w.entries[0].GetIndex(), first)-first]
		}
		entries = append(entries, w.entries...)
	}
	if (write{state: j.state, entries: entries}).needsSync(saved) {
		j.sync(func() error { return j.files.save(j.state, entries) })
	}
	clear(entries)
	j.entries = entries
	return j.err
}

func (j *journal) saveCommit(_ int, index uint64) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.state.commit = max(j.state.commit, index)
	j.sync(func() error { return j.files.save(j.state, nil) })
	return j.err
}

func (j *journal) snapshots(int) *logstore.Snapshots { return j.store.Snapshots() }

func (j *journal) compact(_ int, snapshot *pb.SnapshotMetadata, through uint64) error {
	if err := j.store.Snapshots().Prune(snapshot.GetIndex()); err != nil {
		return err
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.err == nil {
		if err := j.files.compact(snapshot, through); err != nil {
			j.err = fmt.Errorf("compact the log: %w", err)
		}
	}
	return j.err
}

func (j *journal) purge() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.files.purge()
}

// sync runs a write that ends in a sync, and leaves its failure in j.err.
func (j *journal) sync(write func() error) {
	if j.err != nil {
		return
	}
	var err error
	if j.beforeSync != nil && !j.ownLog {
		err = j.beforeSync()
	}
	if err == nil {
		err = write()
	}
	if err != nil {
		j.err = fmt.Errorf("write the log: %w", err)
	} else if j.fsync {
		j.syncs.Add(1)
	}
}

func (j *journal) syncCount() uint64 {
	if j.ownLog {
		return j.store.Syncs()
	}
	return j.syncs.Load()
}

func (j *journal) close() error { return errors.Join(j.files.close(), j.store.Close()) }
