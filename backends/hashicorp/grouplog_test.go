package hashicorp

import (
	"errors"
	"log/slog"
	"reflect"
	"runtime"
	"sync"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/raftbench/raftbench/backends"
)

func openTestLog(t *testing.T, dir string, guard *syncGuard, groups ...int) (*sharedLog, []*groupLog) {
	shared, err := openSharedLog(dir, backends.Config{Log: slog.New(slog.DiscardHandler)}, guard)
	if err != nil {
		t.Fatal(err)
	}
	var logs []*groupLog
	for _, g := range groups {
		log, err := shared.group(g)
		if err != nil {
			t.Fatal(err)
		}
		logs = append(logs, log)
	}
	return shared, logs
}

// Each step changes one of two neighbouring groups, and both must then read as the library's store in memory does.
func TestGroupLogsAgreeWithTheLibrarysStore(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	shared, logs := openTestLog(t, dir, new(syncGuard), 255, 256)
	defer func() { shared.Close() }()
	models := []*raft.InmemStore{raft.NewInmemStore(), raft.NewInmemStore()}
	for term, step := range []struct {
		group       int
		store       bool
		first, last uint64
		reopen      bool
	}{
		{0, true, 1, 600, false}, {1, true, 1, 10, false},
		{0, false, 500, 600, false}, {0, true, 500, 520, false}, // a conflicting end is replaced
		{0, false, 1, 300, true},
		{1, false, 1, 10, false}, {1, true, 901, 905, true}, // a snapshot is installed
		{0, false, 301, 520, true},
	} {
		var entries []*raft.Log
		for i := step.first; i <= step.last; i++ {
			entries = append(entries, &raft.Log{Index: i, Term: uint64(term), Data: []byte{byte(i), byte(step.group)}})
		}
		_ = logs[step.group].GetLog(step.first, new(raft.Log)) // reads ahead what is about to change
		for _, log := range []raft.LogStore{logs[step.group], models[step.group]} {
			change := func() error { return log.DeleteRange(step.first, step.last) }
			if step.store {
				change = func() error { return log.StoreLogs(entries) }
			}
			if err := change(); err != nil {
				t.Fatal(err)
			}
		}
		if step.reopen {
			if err := shared.Close(); err != nil {
				t.Fatal(err)
			}
			shared, logs = openTestLog(t, dir, new(syncGuard), 255, 256)
		}
		for g := range logs {
			if got, want := contents(t, logs[g]), contents(t, models[g]); !reflect.DeepEqual(got, want) {
				t.Fatalf("after %+v, group %d holds %v, want %v", step, g, got, want)
			}
			runtime.GC() // which would take the blocks of a cache
		}
	}
}

// contents starts with an entry that stands for the first and last index.
func contents(t *testing.T, log raft.LogStore) []raft.Log {
	first, _ := log.FirstIndex()
	last, _ := log.LastIndex()
	all := []raft.Log{{Index: first, Term: last}}
	for i := range uint64(1000) {
		var entry raft.Log
		if err := log.GetLog(i, &entry); err == nil {
			all = append(all, entry)
		} else if !errors.Is(err, raft.ErrLogNotFound) {
			t.Fatal(err)
		}
	}
	return all
}

func TestWritesDuringASyncShareTheNext(t *testing.T) {
	t.Parallel()
	syncing, finish := make(chan struct{}, 8), make(chan struct{})
	guard := &syncGuard{before: func() error { syncing <- struct{}{}; <-finish; return nil }}
	guard.armed.Store(true)
	shared, logs := openTestLog(t, t.TempDir(), guard, 0, 1, 2, 3)
	defer shared.Close()
	var writers sync.WaitGroup
	for g, log := range logs {
		writers.Go(func() {
			if err := log.SetUint64([]byte("term"), uint64(g+1)); err != nil {
				t.Error(err)
			}
		})
		if g == 0 {
			<-syncing
		}
	}
	for joined := false; !joined; runtime.Gosched() {
		shared.mu.Lock()
		joined = shared.next != nil && shared.next.batch.Count() == 3
		shared.mu.Unlock()
	}
	close(finish)
	writers.Wait()
	if syncs := guard.count.Load(); syncs != 2 {
		t.Errorf("four writes took %d syncs, want 2", syncs)
	}
	for g, log := range logs {
		if term, err := log.GetUint64([]byte("term")); term != uint64(g+1) || err != nil {
			t.Errorf("group %d reads %d, %v", g, term, err)
		}
	}
}
