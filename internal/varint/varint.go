// Package varint reads binary records that are made of varints and the bytes between them.
package varint

import "encoding/binary"

// Reader consumes a buffer from the front. After the first failure it is empty and every read returns zero, so a
// caller checks Failed once, at the end of a record.
type Reader struct {
	rest   []byte
	failed bool
}

// NewReader returns a Reader of b.
func NewReader(b []byte) Reader { return Reader{rest: b} }

// Rest returns the bytes that are still unread.
func (r *Reader) Rest() []byte { return r.rest }

// Failed reports whether a read ran past the end or overflowed, or Fail was called.
func (r *Reader) Failed() bool { return r.failed }

// Fail marks the input as bad.
func (r *Reader) Fail() { *r = Reader{failed: true} }

// Uvarint reads what binary.AppendUvarint wrote.
func (r *Reader) Uvarint() uint64 {
	v, n := binary.Uvarint(r.rest)
	if n <= 0 {
		r.Fail()
		return 0
	}
	r.rest = r.rest[n:]
	return v
}

// Varint reads what binary.AppendVarint wrote.
func (r *Reader) Varint() int64 {
	v := r.Uvarint()
	return int64(v>>1) ^ -int64(v&1)
}

// Bytes reads n bytes. The result points into the buffer, and appending to it does not overwrite what follows.
func (r *Reader) Bytes(n uint64) []byte {
	if n > uint64(len(r.rest)) {
		r.Fail()
		return nil
	}
	b := r.rest[:n:n]
	r.rest = r.rest[n:]
	return b
}

// Byte reads one byte.
func (r *Reader) Byte() byte {
	if b := r.Bytes(1); b != nil {
		return b[0]
	}
	return 0
}

// Uint32 reads four bytes as a little-endian number.
func (r *Reader) Uint32() uint32 {
	if b := r.Bytes(4); b != nil {
		return binary.LittleEndian.Uint32(b)
	}
	return 0
}
