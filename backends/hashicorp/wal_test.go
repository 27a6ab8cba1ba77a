package hashicorp

import (
	"errors"
	"fmt"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	wal "github.com/hashicorp/raft-wal"
	"github.com/hashicorp/raft-wal/metadb"
	"github.com/hashicorp/raft-wal/types"
)

const testSegment = 1 << 16

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func entries(first, last, term uint64, size int) (logs []*raft.Log) {
	for index := first; index <= last; index++ {
		logs = append(logs, &raft.Log{Index: index, Term: term, Data: make([]byte, size)})
	}
	return logs
}

// holds checks the terms of the entries from index 1 on.
func holds(store raft.LogStore, terms ...uint64) error {
	for i, term := range terms {
		var log raft.Log
		if err := store.GetLog(uint64(i+1), &log); err != nil || log.Term != term {
			return fmt.Errorf("entry %d has term %d, want %d: %w", i+1, log.Term, term, err)
		}
	}
	return nil
}

// needsWorkaround demands that use fails on the library as it is, and works with the workaround. When an upgrade makes the first
// half fail, that workaround can go.
func needsWorkaround(t *testing.T, prepare func(*wal.WAL), meta func(*metadb.BoltMetaDB) types.MetaStore, use func(raft.LogStore) error) {
	t.Helper()
	prepared := func() string {
		dir, bolt := t.TempDir(), new(metadb.BoltMetaDB)
		w, err := wal.Open(dir, wal.WithMetaStore(meta(bolt)), wal.WithSegmentSize(testSegment), wal.WithLogger(hclog.NewNullLogger()))
		check(t, err)
		prepare(w)
		check(t, errors.Join(w.Close(), bolt.Close()))
		return dir
	}
	bolt := new(metadb.BoltMetaDB)
	plain, err := wal.Open(prepared(), wal.WithMetaStore(bolt), wal.WithSegmentSize(testSegment))
	check(t, err)
	if err := use(plain); err == nil {
		t.Error("raft-wal no longer has this defect")
	}
	check(t, errors.Join(plain.Close(), bolt.Close()))

	patched, err := openWAL(prepared(), testSegment, hclog.NewNullLogger())
	check(t, err)
	check(t, errors.Join(use(patched), patched.Close()))
}

func asItIs(bolt *metadb.BoltMetaDB) types.MetaStore { return bolt }

func TestALogThatWasCutIsReadableAfterARestart(t *testing.T) {
	needsWorkaround(t, func(w *wal.WAL) {
		check(t, w.StoreLogs(entries(1, 4, 1, 10)))
		check(t, w.DeleteRange(3, 4))
		check(t, w.StoreLogs(entries(3, 5, 2, 10)))
	}, asItIs, func(store raft.LogStore) error { return holds(store, 1, 1, 2, 2, 2) })
}

// stopsBeforeRotating is a process that dies before it can record a second segment.
type stopsBeforeRotating struct{ types.MetaStore }

func (s stopsBeforeRotating) CommitState(state types.PersistentState) error {
	if len(state.Segments) > 1 {
		return errors.New("stopped")
	}
	return s.MetaStore.CommitState(state)
}

func TestAppendsGoOnAfterAStopAtAFullSegment(t *testing.T) {
	needsWorkaround(t, func(w *wal.WAL) { check(t, w.StoreLogs(entries(1, 2, 1, testSegment/2))) },
		func(bolt *metadb.BoltMetaDB) types.MetaStore { return stopsBeforeRotating{bolt} },
		func(store raft.LogStore) error {
			return errors.Join(store.StoreLogs(entries(3, 3, 2, 10)), holds(store, 1, 1, 2))
		})
}

func TestCompactedEntriesAreGone(t *testing.T) {
	needsWorkaround(t, func(w *wal.WAL) { check(t, w.StoreLogs(entries(1, 4, 1, 10))) }, asItIs, func(store raft.LogStore) error {
		check(t, store.DeleteRange(1, 2))
		check(t, store.GetLog(3, new(raft.Log)))
		if err := store.GetLog(2, new(raft.Log)); !errors.Is(err, raft.ErrLogNotFound) {
			return errors.New("entry 2 is still there")
		}
		return nil
	})
}
