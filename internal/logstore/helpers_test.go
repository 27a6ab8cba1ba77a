package logstore

import (
	"bytes"
	"encoding/binary"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/raftbench/raftbench/internal/disk"
)

const testDir = "store"

const block = disk.MemBlockBytes

// tiny has segments with room for five blocks of batches.
func tiny(fs disk.FS) Options { return Options{FS: fs, SegmentBytes: 6 * block, Inline: true} }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func mustOpen(t testing.TB, dir string, opts Options) (*Log, Recovered) {
	t.Helper()
	l, found, err := Open(dir, opts)
	must(t, err)
	return l, found
}

func batch(first uint64, entries ...string) Batch {
	b := Batch{First: first, Count: len(entries)}
	for _, e := range entries {
		b.Data = append(b.Data, binary.AppendUvarint(nil, uint64(len(e))), []byte(e))
	}
	return b
}

func commit(t testing.TB, l *Log, b Batch) {
	t.Helper()
	must(t, l.Append(b))
	must(t, l.Sync())
}

// fill commits entries from..to, a batch each. No two of them fit in one block.
func fill(t testing.TB, l *Log, from, to uint64) {
	t.Helper()
	for i := from; i <= to; i++ {
		commit(t, l, batch(i, strings.Repeat("x", 208)))
	}
}

// filledBytes is the size of each batch that fill writes.
const filledBytes = batchHeaderBytes + 210

// appendSealed appends a batch that is valid where it lands in b, the contents of segment seq.
func appendSealed(b []byte, seq uint64, h batchHeader, data ...[]byte) []byte {
	at := len(b)
	b = appendBatch(b, h, data)
	le.PutUint32(b[at+4:], headerSum(b[at:], seq, int64(at)))
	return b
}

func entriesOf(runs ...EntryBatch) (entries []string) {
	for _, r := range runs {
		for range r.Count {
			size, n := binary.Uvarint(r.Data)
			entries, r.Data = append(entries, string(r.Data[n:][:size])), r.Data[n+int(size):]
		}
	}
	return entries
}

func wantEntries(t *testing.T, found Recovered, want ...string) {
	t.Helper()
	if got := entriesOf(found.Entries...); !slices.Equal(got, want) {
		t.Fatalf("recovered %q, want %q", got, want)
	}
}

func pathOf(number uint64, ext string) string { return folder{dir: testDir}.path(number, ext) }

func contents(t testing.TB, fs disk.FS, path string) []byte {
	t.Helper()
	b, err := folder{fs: fs}.read(path, nil)
	must(t, err)
	return b
}

func store(t testing.TB, fs disk.FS, path string, b []byte) {
	t.Helper()
	f, err := fs.Create(path)
	must(t, err)
	_, err = f.WriteAt(b, 0)
	must(t, err)
	must(t, f.Sync())
	must(t, f.Close())
}

func flip(t testing.TB, fs disk.FS, path string, offset int) {
	t.Helper()
	b := contents(t, fs, path)
	b[offset] ^= 0x10
	store(t, fs, path, b)
}

func count(t testing.TB, fs disk.FS, ext string) int {
	t.Helper()
	files, err := folder{fs: fs, dir: testDir}.list()
	must(t, err)
	return len(files[ext])
}

func payload(b []byte) func(io.Writer) (int64, error) { return bytes.NewReader(b).WriteTo }

// meter counts what reaches a file system. It is for stores opened Inline.
type meter struct {
	disk.FS
	writes, syncs, bytes   int
	unsynced, mostUnsynced int
}

type meteredFile struct {
	disk.File
	m *meter
}

func (m *meter) Create(path string) (disk.File, error) {
	f, err := m.FS.Create(path)
	return meteredFile{f, m}, err
}

func (m *meter) OpenDirect(path string) (disk.File, int, error) {
	f, block, err := m.FS.OpenDirect(path)
	return meteredFile{f, m}, block, err
}

func (m *meter) Open(path string) (disk.File, error) {
	f, err := m.FS.Open(path)
	return meteredFile{f, m}, err
}

func (f meteredFile) WriteAt(p []byte, offset int64) (int, error) {
	m := f.m
	m.writes, m.bytes, m.unsynced = m.writes+1, m.bytes+len(p), m.unsynced+len(p)
	m.mostUnsynced = max(m.mostUnsynced, m.unsynced)
	return f.File.WriteAt(p, offset)
}

func (f meteredFile) Sync() error {
	f.m.syncs, f.m.unsynced = f.m.syncs+1, 0
	return f.File.Sync()
}
