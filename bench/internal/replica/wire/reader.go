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
		r.end += n
		if r.bodies, r.start, err = Split(r.bodies, r.buf[:r.end], r.limit); err != nil {
			return nil, err
		}
	}
	return r.bodies, nil
}

// Split appends the bodies of the whole frames at the start of data, and returns how many bytes those frames take.
// It refuses a body longer than limit as soon as its length has come.
func Split(bodies [][]byte, data []byte, limit int) (_ [][]byte, used int, err error) {
	for len(data)-used >= 4 {
		size := int(le.Uint32(data[used:]))
		if size > limit {
			return bodies, used, fmt.Errorf("%w: a frame of %d bytes", ErrMalformed, size)
		}
		next := used + 4 + size
		if next > len(data) {
			break
		}
		bodies, used = append(bodies, data[used+4:next:next]), next
	}
	return bodies, used, nil
}
