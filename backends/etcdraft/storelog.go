package etcdraft

import (
	"fmt"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/raftbench/raftbench/internal/logstore"
	"github.com/raftbench/raftbench/internal/varint"
)

// storeLog keeps the log in the custom Raft's store, which shows how much of a difference is due to storage.
type storeLog struct {
	store *logstore.Log
	buf   []byte
}

// openStoreLog fills in the state and the entries after found.base.
func openStoreLog(store *logstore.Log, stored logstore.Recovered, found *recovered) (logFiles, error) {
	found.state = hardState{stored.State.Term, stored.State.Vote, stored.State.Commit}
	var entries []*pb.Entry
	for _, run := range stored.Entries {
		d := varint.NewReader(run.Data)
		if entries = append(entries, decodeEntries(&d, run.First, uint64(run.Count))...); d.Failed() {
			return nil, fmt.Errorf("read the log at index %d: %w", run.First, errDamaged)
		}
	}
	if err := found.keepEntries(entries); err != nil {
		return nil, err
	}
	l := &storeLog{store: store}
	if len(found.entries) == 0 {
		return l, l.write(found.state, logstore.Batch{First: found.base.index + 1, Reset: true})
	}
	return l, nil
}

func (l *storeLog) save(state hardState, entries []*pb.Entry) error {
	if len(entries) == 0 {
		return l.write(state, logstore.Batch{})
	}
	l.buf = appendEntries(l.buf[:0], entries)
	return l.write(state, logstore.Batch{First: entries[0].GetIndex(), Count: len(entries), Data: [][]byte{l.buf}})
}

func (l *storeLog) restart(state hardState, snapshot *pb.SnapshotMetadata) error {
	if err := l.write(state, logstore.Batch{First: snapshot.GetIndex() + 1, Reset: true}); err != nil {
		return err
	}
	return l.store.Compact(snapshot.GetIndex())
}

func (l *storeLog) write(state hardState, b logstore.Batch) error {
	b.State = logstore.State{Term: state.term, Vote: state.vote, Commit: state.commit}
	if err := l.store.Append(b); err != nil {
		return err
	}
	return l.store.Sync()
}

func (l *storeLog) compact(_ *pb.SnapshotMetadata, through uint64) error {
	return l.store.Compact(through)
}

func (l *storeLog) purge() error { return nil }

func (l *storeLog) close() error { return nil } // the journal closes the store
