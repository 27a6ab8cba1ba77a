package logstore

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math"
	"sync"

	"github.com/raftbench/raftbench/internal/disk"
	"github.com/raftbench/raftbench/internal/varint"
)

// record is one group's part of a shared batch. Its entries replace the group's from first on, and it carries all of
// the group's state, so only the newest record is needed for that.
//
// A moved record is a copy of entries that lie in an old segment. It changes nothing else, and carries no state.
type record struct {
	group      uint64
	moved      bool
	first      uint64
	count      uint32
	term, vote uint64
	base       uint64 // the entries through this index are given up
}

const (
	recordAppended = 1
	recordMoved    = 2
)

// appendHeader encodes what goes before size bytes of entries.
func (r record) appendHeader(b []byte, size uint32) []byte {
	fields := [...]uint64{recordAppended, r.group, r.first, uint64(r.count), uint64(size), r.term, r.vote, r.base}
	used := fields[:]
	if r.moved {
		fields[0], used = recordMoved, fields[:5]
	}
	for _, v := range used {
		b = binary.AppendUvarint(b, v)
	}
	return b
}

// readRecord decodes a record and its entries. It fails the reader if they are malformed.
func readRecord(in *varint.Reader) (r record, data []byte) {
	kind := in.Uvarint()
	r.group, r.first, r.moved = in.Uvarint(), in.Uvarint(), kind == recordMoved
	count, size := in.Uvarint(), in.Uvarint()
	if !r.moved {
		r.term, r.vote, r.base = in.Uvarint(), in.Uvarint(), in.Uvarint()
	}
	if kind != recordAppended && !r.moved || r.first == 0 || count > MaxBatchBytes || r.first > math.MaxUint64-count || r.base >= r.first+count {
		in.Fail()
	}
	r.count = uint32(count)
	return r, in.Bytes(size)
}

// extent says where a record's entries lie, and how many of them are still live.
type extent struct {
	first        uint64
	batch        uint64
	count        uint32
	offset, size uint32 // within the batch
	sum          uint32 // lets the entries be read and checked without the rest of the batch
}

func (e extent) end() uint64 { return e.first + uint64(e.count) }

// recordReader reads single records through the page cache. One group's records lie far apart, so reading the whole
// batch of each would read the log once for every group.
type recordReader struct {
	mu   sync.Mutex
	seq  uint64
	file disk.File // the segment that was read last, or nil
}

// read returns an extent's entries. The error is ErrNoEntry if their segment has gone.
func (r *recordReader) read(l *Log, e extent) ([]byte, error) {
	where, ok := l.locations.find(e.batch)
	if !ok {
		return nil, ErrNoEntry
	}
	data := make([]byte, e.size)
	err := r.readAt(l.folder, where.seq, data, where.offset+batchHeaderBytes+int64(e.offset))
	if err == nil && crc32.Checksum(data, castagnoli) == e.sum {
		return data, nil
	}
	// The batch may have moved to its other block during the read. Log.Read can tell that from damage.
	whole, err := l.Read(e.batch)
	if err != nil {
		return nil, err
	}
	copy(data, whole.Data[e.offset:])
	return data, nil
}

func (r *recordReader) readAt(f folder, seq uint64, p []byte, offset int64) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.file == nil || r.seq != seq {
		file, err := f.fs.Open(f.path(seq, extSegment))
		if err = errors.Join(err, r.replace(file)); err != nil {
			return err
		}
		r.seq = seq
	}
	_, err := r.file.ReadAt(p, offset)
	return err
}

func (r *recordReader) replace(file disk.File) (err error) {
	if r.file != nil {
		err = r.file.Close()
	}
	r.file = file
	return err
}

// close lets go of the open segment. A later read opens one again.
func (r *recordReader) close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.replace(nil)
}
