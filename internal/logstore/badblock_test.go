package logstore

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/raftbench/raftbench/internal/disk"
)

// The batches are small, so that many fit in one of a real disk's blocks, and each raises the term.
func TestOneBadBlockOfARealDiskCostsAtMostTheLastBatchOrStopsTheNode(t *testing.T) {
	const batches, block = 85, 4096
	live, opts := t.TempDir(), Options{SegmentBytes: 8 * block, Inline: true}
	l, _ := mustOpen(t, live, opts)
	defer l.Close()
	for i := uint64(1); i <= batches; i++ {
		b := batch(i, "a 16-byte value.")
		b.State.Term = i
		commit(t, l, b)
	}
	for at := int64(0); at < opts.SegmentBytes; at += block {
		crashed := filepath.Join(t.TempDir(), "copy")
		must(t, os.CopyFS(crashed, os.DirFS(live)))
		file, err := os.OpenFile(folder{dir: crashed}.path(1, extSegment), os.O_WRONLY, 0)
		must(t, err)
		_, err = file.WriteAt(bytes.Repeat([]byte{0x5a}, block), at)
		must(t, errors.Join(err, file.Close()))

		reopened, found, err := Open(crashed, opts)
		if errors.As(err, new(*CorruptError)) {
			continue
		}
		must(t, err)
		must(t, reopened.Close())
		if kept := found.Next - 1; kept < batches-1 || found.State.Term != kept {
			t.Errorf("garbage at offset %d left %d of %d synced batches, and term %d", at, kept, batches, found.State.Term)
		}
	}
}

// clone copies a store's files as they are, as if its process had been killed.
func clone(t *testing.T, from *disk.Mem) *disk.Mem {
	to := &disk.Mem{}
	names, err := from.List(testDir)
	must(t, err)
	for _, name := range names {
		path := filepath.Join(testDir, name)
		store(t, to, path, contents(t, from, path))
	}
	return to
}

func logged(opts Options) (Options, *strings.Builder) {
	var out strings.Builder
	opts.Log = slog.New(slog.NewTextHandler(&out, nil))
	return opts, &out
}

// Every block of every segment goes bad in turn, in logs of mixed batch sizes that were reopened, compacted and reused.
func TestOneBadBlockAnywhereCostsAtMostTheLastBatchAndThatIsLogged(t *testing.T) {
	outcomes := map[string]int{}
	for seed := range uint64(60) {
		rng, fs := rand.New(rand.NewPCG(seed, 0)), &disk.Mem{}
		l, _ := mustOpen(t, testDir, tiny(fs))
		var entries []string
		for i := range 1 + rng.Uint64N(60) {
			switch rng.IntN(20) {
			case 0:
				fs.Kill()
				l, _ = mustOpen(t, testDir, tiny(fs))
			case 1:
				must(t, l.Compact(i/2))
			}
			entries = append(entries, fmt.Sprint(i, strings.Repeat(".", rng.IntN(1<<rng.IntN(11)))))
			b := batch(i+1, entries[i])
			b.State.Term = i + 1
			commit(t, l, b)
		}
		closed := rng.IntN(3) == 0
		if closed {
			must(t, l.Close())
		}
		_, whole := mustOpen(t, testDir, tiny(clone(t, fs)))
		files, err := l.folder.list()
		must(t, err)
		for _, seq := range files[extSegment] {
			path := pathOf(seq, extSegment)
			for at := 0; at < len(contents(t, fs, path)); at += block {
				b, damaged := contents(t, fs, path), clone(t, fs)
				copy(b[at:], bytes.Repeat([]byte{byte(rng.IntN(2) * 0x5a)}, block))
				store(t, damaged, path, b)
				opts, log := logged(tiny(damaged))
				_, found, err := Open(testDir, opts)
				if errors.As(err, new(*CorruptError)) {
					outcomes["stopped"]++
					continue
				}
				must(t, err)
				lost := int(whole.Next - found.Next)
				outcomes[fmt.Sprint("lost ", lost)]++
				if lost > 1 || lost == 1 && (closed || !strings.Contains(log.String(), fmt.Sprint("last_index=", found.Next-1))) ||
					found.State.Term != found.Next-1 || !slices.Equal(entriesOf(found.Entries...), entries[whole.Entries[0].First-1:found.Next-1]) {
					t.Fatalf("seed %d, closed %v: a bad block at %s:%d left %+v of %d batches, and logged %q", seed, closed, path, at, found, len(entries), log)
				}
			}
		}
	}
	if len(outcomes) != 3 {
		t.Errorf("the outcomes were %v", outcomes)
	}
}

func TestAClosedLogOpensWithNoWarning(t *testing.T) {
	opts, log := logged(tiny(&disk.Mem{}))
	for i := range uint64(3) {
		l, _ := mustOpen(t, testDir, opts)
		commit(t, l, batch(i+1, "a"))
		must(t, l.Close())
	}
	if log.Len() > 0 {
		t.Error(log)
	}
}

func TestALoneClientsLogIsAtMostFourTimesItsBatches(t *testing.T) {
	for size := 1; size < 2*block; size += 7 {
		l, _ := mustOpen(t, testDir, Options{FS: &disk.Mem{}, SegmentBytes: 1 << 17, Inline: true})
		stored := 0
		for i := range uint64(50) {
			entry := make([]byte, size*int(i%3)/2) // sizes that go up and down waste the most
			commit(t, l, Batch{First: i + 1, Count: 1, Data: [][]byte{entry}})
			stored += batchHeaderBytes + len(entry)
		}
		if used := int(l.active.end()) - block; l.active.seq != 1 || used > 4*stored || size < 30 && used > 5*stored/2 {
			t.Errorf("%d bytes in batches of up to %d took %d", stored, size, used)
		}
	}
}

// format1 writes a store as format 1 laid it out: a spare, two segments of three batches back to back, and `empty` more.
func format1(t *testing.T, empty uint64) (*disk.Mem, []string) {
	fs, entries := &disk.Mem{}, []string(nil)
	preamble := func() []byte { return appendPreamble(nil, segmentMagic, 1) }
	store(t, fs, pathOf(1, extSpare), append(preamble(), make([]byte, 6*block)...))
	for seq := uint64(2); seq < 4+empty; seq++ {
		b := preamble()
		for i := 0; i < 3 && seq < 4; i++ {
			entries = append(entries, fmt.Sprint("old ", len(entries)))
			n, data := uint64(len(entries)), slices.Concat(batch(0, entries[len(entries)-1]).Data...)
			b = appendSealed(b, seq, batchHeader{size: uint32(len(data)), count: 1, number: n + 9, synced: n + 8, first: n, state: State{Term: 4}}, data)
		}
		store(t, fs, pathOf(seq, extSegment), append(b, make([]byte, 6*block-len(b))...))
	}
	must(t, fs.SyncDir(testDir))
	return fs, entries
}

func TestFormat1OpensWholeAndIsWrittenOnWhereverItsUpgradeCrashes(t *testing.T) {
	for seed := range uint64(90) {
		fs, entries := format1(t, seed%3)
		old := contents(t, fs, pathOf(3, extSegment))
		fs.FailAfter(int(seed / 3))
		if _, _, err := Open(testDir, tiny(fs)); err != nil && !errors.Is(err, disk.ErrFailed) {
			t.Fatal(err)
		}
		fs.PowerLoss(rand.New(rand.NewPCG(seed, 0)))

		l, found := mustOpen(t, testDir, tiny(fs))
		if wantEntries(t, found, entries...); found.State.Term != 4 {
			t.Fatalf("recovered %+v", found.State)
		}
		for range 40 {
			entries = append(entries, fmt.Sprint("new ", len(entries)))
			commit(t, l, batch(uint64(len(entries)), entries[len(entries)-1]))
		}
		fs.PowerLoss(nil)
		l, found = mustOpen(t, testDir, tiny(fs))
		wantEntries(t, found, entries...)
		if !bytes.Equal(old, contents(t, fs, pathOf(3, extSegment))) {
			t.Fatal("a segment of format 1 was changed")
		}
		// An older build must refuse the new layout, which it would take for a torn write.
		must(t, l.Compact(6))
		fill(t, l, 47, 70)
		for seq := l.sealed[0].seq; seq <= l.active.seq; seq++ {
			if current, err := l.folder.isCurrentSegment(pathOf(seq, extSegment)); !current {
				t.Fatalf("seed %d: segment %d is not marked with the new format: %v", seed, seq, err)
			}
		}
	}
}
