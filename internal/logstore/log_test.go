package logstore

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/raftbench/raftbench/internal/disk"
)

func TestAnAppendAtAnEarlierIndexTruncates(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "not", "there")
	l, _ := mustOpen(t, dir, Options{SegmentBytes: 1 << 16})
	commit(t, l, batch(1, "a", "b", "c"))
	commit(t, l, batch(4, "d"))
	commit(t, l, Batch{State: State{Term: 2, Vote: 3}})
	commit(t, l, batch(3, "C"))
	if run, err := l.Read(2); err != nil || run.First != 1 || run.Count != 2 {
		t.Errorf("Read(2) = %+v, %v; want entries 1 and 2", run, err)
	}
	if _, err := l.Read(4); !errors.Is(err, ErrNoEntry) {
		t.Errorf("reading a truncated entry gave %v", err)
	}
	must(t, l.Close())

	l, found := mustOpen(t, dir, Options{SegmentBytes: 1 << 16})
	defer l.Close()
	wantEntries(t, found, "a", "b", "C")
	if found.State != (State{Term: 2, Vote: 3}) || found.Next != 4 || found.Torn {
		t.Errorf("recovered %+v", found)
	}
}

func TestABadBatchIsRefusedAndHarmsNothing(t *testing.T) {
	l, _ := mustOpen(t, testDir, tiny(&disk.Mem{}))
	for name, b := range map[string]Batch{
		"gap":        batch(2, "a"),
		"index 0":    batch(0, "a"),
		"reset to 0": {Reset: true},
		"negative":   {First: 1, Count: -1},
		"overflow":   {First: 1<<64 - 1, Count: 2, Reset: true},
	} {
		if l.Append(b) == nil {
			t.Errorf("%s: accepted", name)
		}
	}
	commit(t, l, batch(1, "a"))
}

func TestABatchCostsOneWriteAndOneSync(t *testing.T) {
	fs, hooked := &meter{FS: &disk.Mem{}}, 0
	l, _ := mustOpen(t, testDir, Options{FS: fs, SegmentBytes: 1 << 16, Inline: true, BeforeSync: func() error { hooked++; return nil }})
	before := l.Syncs()
	*fs, hooked = meter{FS: fs.FS}, 0
	for i := range uint64(10) {
		must(t, l.Append(Batch{State: State{Term: 1, Commit: i}}))
		commit(t, l, batch(1+3*i, "a", "b", "c"))
		must(t, l.Sync())
	}
	if fs.writes != 10 || fs.syncs != 10 || l.Syncs()-before != 10 || hooked != 10 {
		t.Errorf("10 batches took %d writes and %d syncs; %d were counted and %d hooked", fs.writes, fs.syncs, l.Syncs()-before, hooked)
	}
}

func TestSyncsThatPreallocateAreCountedAndHooked(t *testing.T) {
	const segmentBytes, batches = 4 * preallocateStepBytes, 5
	hooked, refusal := 0, error(nil)
	l, _ := mustOpen(t, testDir, Options{FS: &disk.Mem{}, SegmentBytes: segmentBytes, Inline: true, BeforeSync: func() error { hooked++; return refusal }})
	before := l.Syncs()
	hooked, l.opts.SegmentBytes = 0, (1+batches-1)*block // the last batch moves the log on, and another segment is made
	fill(t, l, 1, batches)
	if want := batches + segmentBytes/preallocateStepBytes; hooked != want || l.Syncs()-before != uint64(want) {
		t.Errorf("%d syncs were hooked and %d counted, want %d", hooked, l.Syncs()-before, want)
	}
	fill(t, l, batches+1, 2*batches-2)
	refusal = errors.New("refused")
	if err := l.Append(batch(2*batches-1, "a")); !errors.Is(err, refusal) {
		t.Errorf("a failed sync of the next segment gave %v", err)
	}
}

func TestAFailedSyncInTheBackgroundStopsTheNextAppend(t *testing.T) {
	refusal := errors.New("refused")
	l, _ := mustOpen(t, testDir, Options{FS: &disk.Mem{}, SegmentBytes: 1 << 16, BeforeSync: func() error { return refusal }})
	defer l.Close()
	<-l.pool.done
	if err := l.Append(batch(1, "a")); !errors.Is(err, refusal) {
		t.Errorf("Append gave %v", err)
	}
}

func TestAppendingAllocatesNothingPerBatch(t *testing.T) {
	l, _ := mustOpen(t, t.TempDir(), Options{NoSync: true, Inline: true})
	defer l.Close()
	b := batch(1, "a", "b")
	if n := testing.AllocsPerRun(1000, func() { commit(t, l, b); b.First += 2 }); n > 0 {
		t.Errorf("%v allocations a batch", n)
	}
}

func TestNoSyncNeverSyncsAndSurvivesItsProcess(t *testing.T) {
	mem := &disk.Mem{}
	fs := &meter{FS: mem}
	opts := tiny(fs)
	opts.NoSync = true
	l, _ := mustOpen(t, testDir, opts)
	fill(t, l, 1, 30)
	_, err := l.Snapshots().Save(Meta{Index: 20, Term: 1}, payload([]byte("state")))
	must(t, err)
	mem.Kill()
	if _, found := mustOpen(t, testDir, opts); found.Next != 31 || found.Snapshot.Index != 20 || fs.syncs != 0 || l.Syncs() != 0 {
		t.Errorf("after %d syncs the log ends before %d, with snapshot %d", fs.syncs, found.Next, found.Snapshot.Index)
	}
}

func TestCompactionBoundsTheFolderAndReusesSegments(t *testing.T) {
	fs := &meter{FS: &disk.Mem{}}
	l, _ := mustOpen(t, testDir, tiny(fs))
	commit(t, l, Batch{State: State{Term: 7, Vote: 2}})
	for round := range uint64(20) {
		if round == 2 {
			fs.writes = 0
		}
		fill(t, l, round*50+1, round*50+50)
		must(t, l.Compact(round*50+45))
	}
	if files := count(t, fs, extSegment) + count(t, fs, extSpare); files > 14 || fs.writes > 18*50+1 {
		t.Errorf("%d files remain, and 900 batches took %d writes", files, fs.writes)
	}
	must(t, l.Close())
	_, found := mustOpen(t, testDir, tiny(fs))
	if first := found.Entries[0].First; first > 996 || first < 990 || found.Next != 1001 || found.State != (State{Term: 7, Vote: 2}) {
		t.Errorf("recovered entries %d to %d and %+v", first, found.Next-1, found.State)
	}
}

func TestSegmentsAreWrittenBeforehandOnlyWhileBatchesAreSmall(t *testing.T) {
	const segmentBytes, large = 1 << 20, 2 * largeBatchBytes
	fs := &meter{FS: &disk.Mem{}}
	l, _ := mustOpen(t, testDir, Options{FS: fs, SegmentBytes: segmentBytes, Inline: true})
	for i := range uint64(42) {
		if i == 10 {
			fs.bytes = 0
		}
		commit(t, l, batch(i+1, strings.Repeat("x", large)))
	}
	if logged := 32 * large; fs.bytes > logged+logged/100 {
		t.Errorf("logging %d bytes wrote %d", logged, fs.bytes)
	}
	fill(t, l, 43, 60)
	if size := len(contents(t, fs, pathOf(l.active.seq, extSegment))); size < segmentBytes || l.active.end() > 20*block {
		t.Errorf("small batches go to offset %d of a file of %d bytes", l.active.end(), size)
	}
	must(t, l.Close())
	if _, found := mustOpen(t, testDir, tiny(fs)); len(entriesOf(found.Entries...)) != 60 {
		t.Errorf("the log ends before %d", found.Next)
	}
}

func TestAFailedWriteOrSyncIsNotRetried(t *testing.T) {
	for succeed, name := range []string{"write", "sync"} {
		mem := &disk.Mem{}
		fs := &meter{FS: mem}
		l, _ := mustOpen(t, testDir, tiny(fs))
		mem.FailAfter(succeed)
		if err := errors.Join(l.Append(batch(1, "a")), l.Sync()); !errors.Is(err, disk.ErrFailed) {
			t.Fatalf("a failed %s gave %v", name, err)
		}
		mem.Repair()
		before := *fs
		for _, err := range []error{l.Sync(), l.Append(batch(1, "a")), l.Compact(1), l.Close()} {
			if !errors.Is(err, disk.ErrFailed) || *fs != before {
				t.Errorf("after a failed %s the log went on: %v", name, err)
			}
		}
	}
}

func TestALockKeepsASecondOpenerOut(t *testing.T) {
	dir, opts := t.TempDir(), Options{SegmentBytes: 4096}
	l, _ := mustOpen(t, dir, opts)
	if _, _, err := Open(dir, opts); !errors.Is(err, disk.ErrLocked) {
		t.Fatalf("second Open: %v", err)
	}
	must(t, l.Close())
	if err := l.Append(batch(1, "a")); !errors.Is(err, ErrClosed) {
		t.Errorf("Append after Close: %v", err)
	}
	l, _ = mustOpen(t, dir, opts)
	must(t, l.Close())
}

func TestReadDoesNotWaitForASync(t *testing.T) {
	opts := tiny(&disk.Mem{})
	var during EntryBatch
	l, _ := mustOpen(t, testDir, opts)
	l.opts.BeforeSync = func() (err error) { during, err = l.Read(1); return err }
	commit(t, l, batch(1, "a"))
	if during.Count != 1 {
		t.Errorf("read %+v during the sync", during)
	}
}

func TestReadsRaceWithCompactionOnARealDisk(t *testing.T) {
	const entries = 300
	dir, opts := t.TempDir(), Options{SegmentBytes: 16 << 10}
	entry := func(index uint64) string { return fmt.Sprintf("%01000d", index) }
	l, _ := mustOpen(t, dir, opts)
	var last atomic.Uint64
	var reader sync.WaitGroup
	wake := make(chan struct{}, 1)
	reader.Go(func() {
		for range wake {
			for i := last.Load(); i > 0; i-- {
				run, err := l.Read(i)
				if errors.Is(err, ErrNoEntry) {
					break
				}
				if err != nil || entriesOf(run)[0] != entry(i) {
					t.Errorf("entry %d came back wrong: %v", i, err)
				}
			}
		}
	})
	for i := uint64(1); i <= entries; i++ {
		commit(t, l, batch(i, entry(i)))
		last.Store(i)
		select {
		case wake <- struct{}{}:
		default:
		}
		must(t, l.Compact(i-min(i, 20)))
	}
	close(wake)
	reader.Wait()
	must(t, l.Close())

	l, found := mustOpen(t, dir, opts)
	defer l.Close()
	for i, e := range entriesOf(found.Entries...) {
		if e != entry(found.Entries[0].First+uint64(i)) {
			t.Fatalf("recovered entry %d is wrong", i)
		}
	}
	if found.Next != entries+1 || found.Entries[0].First > entries-19 {
		t.Errorf("recovered entries %d to %d", found.Entries[0].First, found.Next-1)
	}
}
