package etcdraft

import (
	"io"
	"os"
	"path/filepath"
	"testing"

	"go.etcd.io/etcd/server/v3/storage/wal"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/internal/logstore"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var initial = []backends.Member{{ID: 1, Address: "127.0.0.1:1"}}

// folder is a store that can be opened again. The tests use the last of its groups.
type folder struct {
	store
	t      *testing.T
	cfg    backends.Config
	groups int
}

func newFolder(t *testing.T, log string, groups int) *folder {
	f := &folder{t: t, groups: groups, cfg: backends.Config{Dir: t.TempDir(), Members: initial, Options: backends.Options{optLog: log}}}
	f.open()
	t.Cleanup(func() { must(t, f.close()) })
	return f
}

func (f *folder) open() []recovered {
	f.t.Helper()
	h := host{cfg: f.cfg}
	found, err := h.openStore(f.groups)
	must(f.t, err)
	f.store = h.disk
	return found
}

func (f *folder) save(writes []write) error {
	for i := range writes {
		writes[i].group = f.groups - 1
	}
	return f.store.save(writes)
}

func (f *folder) wal() *walLog { return f.store.(*journal).files.(*walLog) }

func (f *folder) wantAfterRestart(state hardState, entries []*pb.Entry) {
	f.t.Helper()
	must(f.t, f.close())
	if found := f.open()[f.groups-1]; found.state != state || !sameEntries(found.entries, entries) {
		f.t.Errorf("found %+v and %v, want %+v and %v", found.state, found.entries, state, entries)
	}
}

func (f *folder) saveSnapshot(at position) *pb.Snapshot { return f.saveSnapshotOf(f.groups-1, at) }

func (f *folder) saveSnapshotOf(group int, at position) *pb.Snapshot {
	f.t.Helper()
	s := describeSnapshot(at, membershipOf(initial))
	_, err := f.snapshots(group).Save(logstore.Meta{Index: at.index, Term: at.term, Config: s.Data}, func(io.Writer) (int64, error) { return 0, nil })
	must(f.t, err)
	return s
}

func TestJournal(t *testing.T) {
	for name, test := range map[string]func(*folder){
		"a later write of one batch replaces an earlier": func(f *folder) {
			must(f.t, f.save([]write{{state: hardState{2, 1, 1}, entries: run(2, 2, 5)}, {state: hardState{3, 0, 3}, entries: run(4, 3, 1)}}))
			f.wantAfterRestart(hardState{3, 0, 3}, append(run(2, 2, 2), run(4, 3, 1)...))
		},
		"a vote alone is kept": func(f *folder) {
			must(f.t, f.save([]write{{state: hardState{2, 3, 1}}}))
			f.wantAfterRestart(hardState{2, 3, 1}, nil)
		},
		"a saved commit is not undone by a write that was queued before it": func(f *folder) {
			must(f.t, f.save([]write{{state: hardState{2, 1, 1}, entries: run(2, 2, 3)}}))
			must(f.t, f.saveCommit(f.groups-1, 4))
			must(f.t, f.save([]write{{state: hardState{2, 1, 2}, entries: run(5, 2, 1)}}))
			f.wantAfterRestart(hardState{2, 1, 4}, run(2, 2, 4))
		},
		"the log goes on after a leader's snapshot": func(f *folder) {
			must(f.t, f.save([]write{
				{state: hardState{2, 1, 1}, entries: run(2, 2, 5)},
				{state: hardState{4, 0, 90}, snapshot: f.saveSnapshot(position{90, 4}), entries: run(91, 4, 2)},
			}))
			f.wantAfterRestart(hardState{4, 0, 90}, run(91, 4, 2))
		},
		"a crash right after a snapshot's file drops the entries that it overrules": func(f *folder) {
			must(f.t, f.save([]write{{state: hardState{2, 1, 1}, entries: run(2, 2, 20)}}))
			f.saveSnapshot(position{10, 3})
			f.wantAfterRestart(hardState{3, 0, 10}, nil)
			must(f.t, f.save([]write{{state: hardState{3, 0, 10}, entries: run(11, 3, 1)}}))
			f.wantAfterRestart(hardState{3, 0, 10}, run(11, 3, 1))
		},
		"and keeps those that follow from it": func(f *folder) {
			must(f.t, f.save([]write{{state: hardState{2, 1, 1}, entries: run(2, 2, 20)}}))
			f.saveSnapshot(position{10, 2})
			f.wantAfterRestart(hardState{2, 1, 10}, run(11, 2, 11))
		},
	} {
		for _, log := range []string{logEtcd, logRaftbench} {
			t.Run(log+"/"+name, func(t *testing.T) { test(newFolder(t, log, 1)) })
			t.Run(log+"/shared/"+name, func(t *testing.T) { test(newFolder(t, log, 2)) })
		}
	}
}

func walFiles(f *folder) []string {
	names, err := filepath.Glob(filepath.Join(f.cfg.Dir, "wal", "*.wal"))
	must(f.t, err)
	return names
}

func bigEntry(index uint64, size int) []*pb.Entry {
	entries := run(index, 2, 1)
	for entries[0].Data = make([]byte, size); size > 0; size-- {
		entries[0].Data[size-1] = 1
	}
	return entries
}

func TestATornWALIsRepaired(t *testing.T) {
	f := newFolder(t, logEtcd, 1)
	must(t, f.save([]write{{state: hardState{2, 1, 1}, entries: run(2, 2, 3)}}))
	must(t, f.save([]write{{state: hardState{2, 1, 4}, entries: bigEntry(5, 8192)}}))
	file, err := os.OpenFile(walFiles(f)[0], os.O_WRONLY, 0)
	must(t, err)
	defer file.Close()
	_, err = file.WriteAt(make([]byte, 8192), 4096)
	must(t, err)
	f.wantAfterRestart(hardState{2, 1, 1}, run(2, 2, 3))
}

func TestOldWALFilesOutliveASnapshotUntilAPurgeThatKeepsFive(t *testing.T) {
	defer func(size int64) { wal.SegmentSizeBytes = size }(wal.SegmentSizeBytes)
	wal.SegmentSizeBytes = 64 << 10
	f := newFolder(t, logEtcd, 1)
	f.wal().stopPurging() // its first pass, at Open, must not come late
	index := uint64(2)
	for ; len(walFiles(f)) < 8; index++ {
		must(t, f.save([]write{{state: hardState{2, 1, 1}, entries: bigEntry(index, 32<<10)}}))
	}
	must(t, f.save([]write{{state: hardState{2, 1, 1}, entries: run(index, 2, 3)}}))
	if must(t, f.purge()); len(walFiles(f)) != 8 {
		t.Fatalf("files that no snapshot covers were deleted, leaving %q", walFiles(f))
	}
	if must(t, f.compact(0, f.saveSnapshot(position{index + 1, 2}).Metadata, index+1)); len(walFiles(f)) != 8 {
		t.Fatalf("the snapshot itself deleted files, leaving %q", walFiles(f))
	}
	if must(t, f.purge()); len(walFiles(f)) != 5 {
		t.Fatalf("after a purge the WAL has %q", walFiles(f))
	}
	f.wantAfterRestart(hardState{2, 1, index + 1}, run(index+2, 2, 1))
}
