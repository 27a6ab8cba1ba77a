package logstore

import (
	"bytes"
	"runtime/metrics"
	"testing"

	"github.com/raftbench/raftbench/internal/disk"
)

// modestly fails if f allocates far more than its input could explain.
func modestly(t *testing.T, inputBytes int, f func()) {
	allocated := func() uint64 {
		sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	before := allocated()
	f()
	if used := allocated() - before; used > uint64(8<<20+64*inputBytes) {
		t.Fatalf("%d bytes of input took %d of memory", inputBytes, used)
	}
}

// checkOpen demands that a store which opens is sound, usable, and opens again.
func checkOpen(t *testing.T, fs *disk.Mem) {
	l, found, err := Open(testDir, tiny(fs))
	if err != nil {
		return
	}
	next := found.Next
	for i := len(found.Entries) - 1; i >= 0; i-- {
		run := found.Entries[i]
		if run.Count <= 0 || run.First+uint64(run.Count) != next {
			t.Fatalf("run %d+%d does not end before %d", run.First, run.Count, next)
		}
		if again, err := l.Read(run.First); err != nil || !bytes.Equal(again.Data, run.Data) {
			t.Fatalf("Read(%d) differs from Open: %v", run.First, err)
		}
		next = run.First
	}
	commit(t, l, Batch{State: State{Term: 99}})
	must(t, l.Close())
	if _, again := mustOpen(t, testDir, tiny(fs)); again.Next != found.Next || again.State.Term != 99 {
		t.Fatalf("reopened as %+v, after %+v", again, found)
	}
}

func FuzzSegments(f *testing.F) {
	fs := &disk.Mem{}
	l, _ := mustOpen(f, testDir, tiny(fs))
	fill(f, l, 1, 7)
	commit(f, l, batch(4, "a", "b"))
	first, second := contents(f, fs, pathOf(1, extSegment)), contents(f, fs, pathOf(2, extSegment))
	f.Add(first, second)
	f.Add(first[:block+200], second)
	f.Add(first, second[:preambleBytes])
	f.Add([]byte{}, []byte(segmentMagic))
	f.Fuzz(func(t *testing.T, first, second []byte) {
		fs := &disk.Mem{}
		store(t, fs, pathOf(1, extSegment), first)
		store(t, fs, pathOf(2, extSegment), second)
		modestly(t, len(first)+len(second), func() { checkOpen(t, fs) })
	})
}

// FuzzBatchHeaders gives any fields a good checksum, which FuzzSegments never finds.
func FuzzBatchHeaders(f *testing.F) {
	f.Add(false, uint32(2), uint32(1), uint64(2), uint64(1), uint64(2), false)
	f.Add(true, uint32(1<<32-1), uint32(1<<32-1), uint64(2), uint64(9), uint64(1<<64-1), true)
	f.Add(true, uint32(2), uint32(1<<32-1), uint64(2), uint64(0), uint64(1<<64-2), true)
	f.Add(false, uint32(2), uint32(0), uint64(2), uint64(0), uint64(0), false)
	f.Fuzz(func(t *testing.T, compacted bool, size, count uint32, number, synced, first uint64, reset bool) {
		seq, data := uint64(1), [][]byte{{1, 'a'}}
		if compacted {
			seq = 5
		}
		b := appendPreamble(nil, segmentMagic, segmentVersion)
		b = appendSealed(b, seq, batchHeader{size: 2, count: 1, number: 1, first: 1}, data...)
		h := batchHeader{size: size, count: count, number: number, synced: synced, first: first, reset: reset}
		b = appendSealed(b, seq, h, data...)
		fs := &disk.Mem{}
		store(t, fs, pathOf(seq, extSegment), b)
		modestly(t, len(b), func() { checkOpen(t, fs) })
	})
}

func FuzzSnapshot(f *testing.F) {
	whole := sent(f, Meta{Index: 3, Term: 2, Config: []byte("config")}, []byte("state"))
	f.Add(whole)
	f.Add(whole[:len(whole)-1])
	f.Add(append(appendPreamble(nil, snapshotMagic, snapshotVersion), 0xff, 0xff, 0xff, 0xff, 0, 0, 0, 0))
	f.Fuzz(func(t *testing.T, b []byte) {
		s := snapshotsOn(t, &disk.Mem{})
		modestly(t, len(b), func() {
			if meta, _, err := s.Receive(bytes.NewReader(b)); err == nil {
				_, _, err = load(s, meta.Index)
				must(t, err)
			}
		})
	})
}
