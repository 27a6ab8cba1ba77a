package logstore

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"github.com/raftbench/raftbench/internal/disk"
)

// filled returns a store that was killed after n synced batches, five to a segment and one to a block.
func filled(t *testing.T, n uint64) *disk.Mem {
	fs := &disk.Mem{}
	l, _ := mustOpen(t, testDir, tiny(fs))
	fill(t, l, 1, n)
	fs.Kill()
	return fs
}

func TestDamageToASyncedBatchStopsTheNodeWithFileAndOffset(t *testing.T) {
	for number := range 12 { // all but the last, in three segments
		path, start := pathOf(uint64(number/5+1), extSegment), (1+number%5)*block
		for at := start; at < start+filledBytes; at += 1 + (at-start)/batchHeaderBytes*9 {
			fs := filled(t, 13)
			flip(t, fs, path, at)
			before := contents(t, fs, path)
			_, _, err := Open(testDir, tiny(fs))
			var corrupt *CorruptError
			if !errors.As(err, &corrupt) || corrupt.File != path || corrupt.Offset != int64(start) {
				t.Fatalf("a flipped bit at %s:%d, in the batch at %d, gave: %v", path, at, start, err)
			}
			if !bytes.Equal(before, contents(t, fs, path)) {
				t.Fatal("the refused Open changed the file")
			}
		}
	}
}

func TestDamageToTheLastBatchIsCutLikeATear(t *testing.T) {
	for at := range filledBytes {
		fs := filled(t, 3)
		flip(t, fs, pathOf(1, extSegment), 3*block+at)
		if _, found := mustOpen(t, testDir, tiny(fs)); found.Next != 3 || found.Torn != (at >= batchHeaderBytes) {
			t.Fatalf("a flipped bit at byte %d: next %d, torn %v", at, found.Next, found.Torn)
		}
	}
}

func TestATornTailIsCutAndNeverComesBack(t *testing.T) {
	// With no padding to a block, the batch that Open adds ends just where "b" starts.
	fs := &disk.Mem{}
	opts := tiny(fs)
	opts.NoSync = true
	l, _ := mustOpen(t, testDir, opts)
	commit(t, l, batch(1, "a"))
	must(t, l.Append(Batch{State: State{Term: 2}}))
	must(t, l.Append(batch(2, "b")))
	fs.Kill()
	flip(t, fs, pathOf(1, extSegment), preambleBytes+batchHeaderBytes+2)

	for _, wantTorn := range []bool{true, false} {
		l, found := mustOpen(t, testDir, opts)
		if wantEntries(t, found, "a"); found.Torn != wantTorn {
			t.Errorf("torn is %v", found.Torn)
		}
		must(t, l.Close())
	}
}

func TestStaleBytesInAReusedSegmentNeverReadAsValid(t *testing.T) {
	fs := filled(t, 12)
	old := contents(t, fs, pathOf(2, extSegment))
	for seq := uint64(3); seq < 1000; seq++ {
		for at := block; at < len(old); at += block {
			if _, ok := decodeHeader(old[at:], seq, int64(at)); ok {
				t.Fatalf("the batch at %d of segment 2 is valid in segment %d", at, seq)
			}
		}
	}
	store(t, fs, pathOf(4, extSegment), old)
	if _, found := mustOpen(t, testDir, tiny(fs)); found.Next != 13 || found.Torn {
		t.Errorf("next %d, torn %v", found.Next, found.Torn)
	}
}

func TestABatchInsideAnEntryIsNotTakenForOne(t *testing.T) {
	inner := appendSealed(make([]byte, block), 1, batchHeader{number: 9, synced: 8, first: 9})[block:]
	fs := &disk.Mem{}
	l, _ := mustOpen(t, testDir, tiny(fs))
	commit(t, l, batch(1, string(inner)))
	fs.Kill()
	flip(t, fs, pathOf(1, extSegment), block)
	_, found := mustOpen(t, testDir, tiny(fs))
	wantEntries(t, found)
}

func TestTheRecoveredLogIsSyncedBeforeItIsActedOn(t *testing.T) {
	fs := &disk.Mem{}
	l, _ := mustOpen(t, testDir, tiny(fs))
	must(t, l.Append(batch(1, "a")))
	fs.Kill()
	_, found := mustOpen(t, testDir, tiny(fs))
	wantEntries(t, found, "a")
	fs.PowerLoss(nil)
	_, found = mustOpen(t, testDir, tiny(fs))
	wantEntries(t, found, "a")
}

func TestCreatingRenamingAndDeletingSyncTheFolder(t *testing.T) {
	fs := &disk.Mem{}
	l, _ := mustOpen(t, testDir, tiny(fs))
	save := func(index uint64) error {
		_, err := l.Snapshots().Save(Meta{Index: index}, payload(nil))
		return err
	}
	for i, step := range []func() error{
		func() error { fill(t, l, 1, 20); return nil },
		func() error { return errors.Join(save(10), save(15)) },
		func() error { return l.Snapshots().Prune(15) },
		func() error { return l.Compact(15) },
	} {
		must(t, step())
		before, _ := fs.List(testDir)
		fs.PowerLoss(nil)
		if after, _ := fs.List(testDir); strings.Join(before, " ") != strings.Join(after, " ") {
			t.Fatalf("step %d left %v, but only %v was durable", i, before, after)
		}
		l, _ = mustOpen(t, testDir, tiny(fs))
	}
}

func TestAMissingSegmentStopsTheNode(t *testing.T) {
	for _, missing := range [][]uint64{{2}, {1, 2, 3}, {1, 2, 3, 4}} {
		fs := filled(t, 13)
		l, _ := mustOpen(t, testDir, tiny(fs))
		_, err := l.Snapshots().Save(Meta{Index: 1}, payload(nil))
		must(t, errors.Join(err, l.Close()))
		for _, seq := range missing {
			must(t, fs.Remove(pathOf(seq, extSegment)))
		}
		var corrupt *CorruptError
		if _, _, err := Open(testDir, tiny(fs)); !errors.As(err, &corrupt) {
			t.Errorf("without segments %v: %v", missing, err)
		}
	}
}

func TestAFileOfAnotherFormatVersionIsRefused(t *testing.T) {
	for ext, version := range map[string]string{extSegment: "18", extSnapshot: "17"} {
		fs := &disk.Mem{}
		l, _ := mustOpen(t, testDir, tiny(fs))
		_, err := l.Snapshots().Save(Meta{Index: 1}, payload(nil))
		must(t, errors.Join(err, l.Close()))
		flip(t, fs, pathOf(1, ext), len(segmentMagic))
		if _, _, err := Open(testDir, tiny(fs)); err == nil || !strings.Contains(err.Error(), ext+" has format version "+version) {
			t.Errorf("%s: %v", ext, err)
		}
	}
}
