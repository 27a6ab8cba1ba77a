package logstore

import (
	"errors"
	"fmt"
	"sort"
	"sync"

	"github.com/raftbench/raftbench/internal/disk"
)

// ErrNoEntry means that an index is compacted, or past the end of the log.
var ErrNoEntry = errors.New("no such entry in the log store")

// location says where a batch lies, and which of its entries are still live.
type location struct {
	number      uint64
	first       uint64
	count, size uint32
	seq         uint64
	offset      int64
}

func (p location) end() uint64 { return p.first + uint64(p.count) }

// locations indexes the live entries, a batch at a time. It has a lock of its own
// so that readers never wait for a sync.
type locations struct {
	mu   sync.Mutex
	list []location // contiguous
}

func (ps *locations) add(h batchHeader, seq uint64, offset int64) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	n := len(ps.list)
	for n > 0 && (h.reset || ps.list[n-1].first >= h.first) {
		n--
	}
	ps.list = ps.list[:n]
	if n > 0 && ps.list[n-1].end() > h.first {
		ps.list[n-1].count = uint32(h.first - ps.list[n-1].first)
	}
	if h.count > 0 {
		ps.list = append(ps.list, location{h.number, h.first, h.count, h.size, seq, offset})
	}
}

// shift moves the batches that lie at offset from or later in segment seq, which is the newest.
func (ps *locations) shift(seq uint64, from, by int64) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	for i := len(ps.list) - 1; i >= 0 && ps.list[i].seq == seq && ps.list[i].offset >= from; i-- {
		ps.list[i].offset += by
	}
}

// dropThrough forgets the batches in segments up to seq.
func (ps *locations) dropThrough(seq uint64) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.list = ps.list[sort.Search(len(ps.list), func(i int) bool { return ps.list[i].seq > seq }):]
}

func (ps *locations) find(index uint64) (location, bool) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	i := sort.Search(len(ps.list), func(i int) bool { return ps.list[i].end() > index })
	if i == len(ps.list) || ps.list[i].first > index {
		return location{}, false
	}
	return ps.list[i], true
}

// Read returns the batch that holds the entry at index, from disk. It does not wait
// for an Append or a Sync in progress.
func (l *Log) Read(index uint64) (EntryBatch, error) {
	p, ok := l.locations.find(index)
	if !ok {
		return EntryBatch{}, ErrNoEntry
	}
	data, err := l.readBatch(p)
	if err == nil {
		return EntryBatch{First: p.first, Count: int(p.count), Data: data}, nil
	}
	// During the read, the batch may have moved to its group's other block, or its segment may have been compacted.
	if now, ok := l.locations.find(index); !ok || now != p {
		return l.Read(index)
	}
	return EntryBatch{}, fmt.Errorf("read entry %d: %w", index, err)
}

// windowBytes is read at a time. Reads go in order, and batches can be tiny.
const windowBytes = 256 << 10

// window is the part of a segment that was read last. It never changes.
type window struct {
	seq    uint64
	offset int64
	data   []byte
}

// batch fails if the window lies elsewhere, or was read before the batch was written.
func (w *window) batch(p location) ([]byte, bool) {
	if w == nil || w.seq != p.seq || p.offset < w.offset || p.offset > w.offset+int64(len(w.data)) {
		return nil, false
	}
	h, data, ok := decodeBatch(w.data[p.offset-w.offset:], p.seq, p.offset)
	return data, ok && h.number == p.number
}

func (l *Log) readBatch(p location) ([]byte, error) {
	if data, ok := l.window.Load().batch(p); ok {
		return data, nil
	}
	path := l.folder.path(p.seq, extSegment)
	file, block, err := l.folder.openDirect(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	skip := int(p.offset % int64(block))
	need := skip + batchHeaderBytes + int(p.size)
	buf := disk.Aligned(roundUp(max(need, int(min(windowBytes, l.opts.SegmentBytes))), block), block)
	n, err := file.ReadAt(buf, p.offset-int64(skip))
	if n < need {
		return nil, err
	}
	w := &window{p.seq, p.offset - int64(skip), buf[:n]}
	data, ok := w.batch(p)
	if !ok {
		return nil, &CorruptError{path, p.offset, "the batch fails its checksum"}
	}
	l.window.Store(w)
	return data, nil
}
