package kv

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"hash/crc32"
	"io"
	"math"

	"github.com/raftbench/raftbench/bench/internal/replica/wire"
)

// A snapshot is the magic, then unsigned varints and bytes: version, origin, index, revision, the detector's state,
// the sessions, the records in key order; then a CRC-32C of all that.
const (
	snapshotMagic   = "raftbench-kv"
	snapshotVersion = 2
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

type countingWriter struct {
	io.Writer
	n int64
}

func (c *countingWriter) Write(p []byte) (int, error) {
	n, err := c.Writer.Write(p)
	c.n += int64(n)
	return n, err
}

// numbers leaves errors for w's Flush.
func numbers(w *bufio.Writer, ns ...uint64) {
	b := w.AvailableBuffer()
	for _, n := range ns {
		b = binary.AppendUvarint(b, n)
	}
	_, _ = w.Write(b)
}

func bit(set bool) uint64 {
	if set {
		return 1
	}
	return 0
}

// bufferSize keeps a snapshot of a small store from making much garbage, as a node may have thousands.
func (v *View) bufferSize() int {
	return min(256<<10, 4<<10+256*v.ordered.len()+32*len(v.sessions.all))
}

// Save writes the view as a snapshot that names origin as the node that took it, and returns its size.
func (v *View) Save(to io.Writer, origin uint64) (int64, error) {
	sum, out := crc32.New(castagnoli), &countingWriter{Writer: to}
	w := bufio.NewWriterSize(io.MultiWriter(out, sum), v.bufferSize()) // keeps its first error for Flush
	_, _ = w.WriteString(snapshotMagic)
	numbers(w, snapshotVersion, origin, v.index, v.revision, bit(v.unattested), v.replaced)
	numbers(w, v.sweep.marker, uint64(v.sweep.next), uint64(v.sweep.parts), uint64(len(v.sweep.from)))
	_, _ = w.WriteString(v.sweep.from)
	v.sessions.save(w)
	numbers(w, uint64(v.ordered.len()))
	v.ordered.ascend("", v.ordered.len(), func(p pair) bool {
		b := binary.AppendUvarint(binary.AppendUvarint(w.AvailableBuffer(), p.id), uint64(len(p.key)))
		b = append(binary.AppendUvarint(b, uint64(len(p.value))), p.key...)
		if len(p.value) <= cap(b)-len(b) { // the usual case: the record is built in the writer's own buffer
			b = append(b, p.value...)
		} else {
			_, _ = w.Write(b)
			b = p.value
		}
		_, err := w.Write(b)
		return err == nil
	})
	if err := w.Flush(); err != nil {
		return out.n, err
	}
	_, err := out.Write(sum.Sum(nil))
	return out.n, err
}

// decoder keeps its first error, and returns zeros from then on.
type decoder struct {
	from *bufio.Reader
	sum  hash.Hash32
	size int64
	err  error
	tmp  [binary.MaxVarintLen64]byte
}

func (d *decoder) number(limit uint64) uint64 {
	if d.err != nil {
		return 0
	}
	n, err := binary.ReadUvarint(d.from)
	if d.err = err; err == nil && n > limit {
		d.err = fmt.Errorf("%d is over the limit of %d", n, limit)
	}
	if d.err != nil {
		return 0
	}
	d.took(binary.AppendUvarint(d.tmp[:0], n))
	return n
}

func (d *decoder) bytes(b []byte) []byte {
	if d.err == nil {
		_, d.err = io.ReadFull(d.from, b)
		d.took(b)
	}
	return b
}

func (d *decoder) took(b []byte) {
	_, _ = d.sum.Write(b)
	d.size += int64(len(b))
}

// Loaded describes a snapshot that was read.
type Loaded struct {
	Origin uint64
	Bytes  int64
}

// Load reads what Save wrote.
func Load(from io.Reader) (*Store, Loaded, error) {
	d := &decoder{from: bufio.NewReaderSize(from, 64<<10), sum: crc32.New(castagnoli)}
	if magic := d.bytes(make([]byte, len(snapshotMagic))); d.err == nil && string(magic) != snapshotMagic {
		d.err = errors.New("it is not a raftbench state")
	}
	if version := d.number(math.MaxUint64); d.err == nil && version != snapshotVersion {
		d.err = fmt.Errorf("its format is %d, and this build reads %d", version, snapshotVersion)
	}
	origin := d.number(math.MaxUint64)
	s := New()
	s.index, s.revision = d.number(math.MaxUint64), d.number(math.MaxUint64)
	s.Unattested, s.replaced = d.number(1) == 1, d.number(math.MaxUint64)
	s.sweep = sweep{marker: d.number(math.MaxUint64), next: uint32(d.number(math.MaxUint32)), parts: uint32(d.number(math.MaxUint32))}
	s.sweep.from = string(d.bytes(make([]byte, d.number(wire.MaxKey+1))))
	s.sessions = d.sessions()
	d.records(s)
	want := d.sum.Sum32()
	if got := binary.BigEndian.Uint32(d.bytes(make([]byte, 4))); d.err == nil && got != want {
		d.err = errors.New("wrong checksum")
	}
	if d.err != nil {
		return nil, Loaded{}, fmt.Errorf("reading a snapshot, at byte %d: %w", d.size, d.err)
	}
	return s, Loaded{origin, d.size}, nil
}

func (d *decoder) records(s *Store) {
	key := make([]byte, wire.MaxKey)
	for n := d.number(math.MaxUint64); n > 0 && d.err == nil; n-- {
		id, keyLen, valueLen := d.number(math.MaxUint64), d.number(wire.MaxKey), d.number(wire.MaxValue)
		name, r := string(d.bytes(key[:keyLen])), newRecord(id, int(valueLen))
		d.bytes(r.value)
		s.byKey.set(name, r)
		s.bytes += len(r.value)
		s.ordered.place(r)
		if _, twice := s.ordered.tree.Load(name, r.cell); twice && d.err == nil {
			d.err = fmt.Errorf("it holds the key %q twice", name)
		}
	}
}
