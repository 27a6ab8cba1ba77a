package wire

import (
	"fmt"
	"io"
)

// Reader splits a stream into frames, as many at a time as one read brings.
type Reader struct {
	from       io.Reader
	limit      int
	buf        []byte
	start, end int // the bytes not returned yet
	bodies     [][]byte
}

// NewReader returns a Reader that refuses bodies longer than limit.
func NewReader(from io.Reader, limit int) *Reader {
	return &Reader{from: from, limit: limit, buf: make([]byte, 256<<10)}
}

// Next waits for at least one frame and returns the bodies, which are valid until the next call.
func (r *Reader) Next() ([][]byte, error) {
	r.bodies = r.bodies[:0]
	for len(r.bodies) == 0 {
		if r.start > 0 {
			r.start, r.end = 0, copy(r.buf, r.buf[r.start:r.end])
		}
		if r.end == len(r.buf) { // grown by what came, never by what a length claims
			r.buf = append(r.buf, make([]byte, len(r.buf))...)
		}
		n, err := r.from.Read(r.buf[r.end:])
		if n == 0 && err != nil {
			return nil, err
		}
		for r.end += n; r.end-r.start >= 4; {
			size := int(le.Uint32(r.buf[r.start:]))
			if size > r.limit {
				return nil, fmt.Errorf("%w: a frame of %d bytes", ErrMalformed, size)
			}
			next := r.start + 4 + size
			if next > r.end {
				break
			}
			r.bodies, r.start = append(r.bodies, r.buf[r.start+4:next:next]), next
		}
	}
	return r.bodies, nil
}
