package logstore

import (
	"errors"
	"hash/crc32"
	"io"
	"slices"

	"github.com/raftbench/raftbench/internal/disk"
)

// A snapshot file is a preamble and a chain of frames: one for the Meta, any
// number for the payload, and an empty one. Each frame's checksum continues the
// one before, so frames cannot be dropped, repeated or swapped.
const (
	frameHeaderBytes = 8
	metaBytes        = 16
	maxConfigBytes   = 1 << 20
	chunkBytes       = 256 << 10
	// A snapshot is synced as it is written. Left to the end, all of it would leave
	// the disk's cache at once, and log syncs would wait behind them.
	snapshotSyncBytes = 1 << 20
)

// snapshotWriter cuts a payload into frames, and writes whole blocks past the page
// cache. Filling that cache was a quarter of a node's CPU time with a large state.
type snapshotWriter struct {
	folder folder
	file   disk.File
	block  int
	buf    []byte // aligned, and not yet written; it ends with the open frame
	frame  int    // where in buf that frame starts
	sum    uint32
	size   int64
	synced int64
	err    error
}

func (w *snapshotWriter) begin(meta Meta) {
	w.reserve(preambleBytes + frameHeaderBytes + metaBytes + len(meta.Config))
	w.buf = appendPreamble(w.buf, snapshotMagic, snapshotVersion)
	w.openFrame()
	w.buf = append(le.AppendUint64(le.AppendUint64(w.buf, meta.Index), meta.Term), meta.Config...)
	w.closeFrame()
	w.openFrame()
}

// reserve makes room for n more bytes, and for padding to a whole block. The buffer
// must not grow by append, which would lose its alignment.
func (w *snapshotWriter) reserve(n int) {
	need := len(w.buf) + n
	if need <= cap(w.buf) {
		return
	}
	allocate := disk.Contiguous
	if need < chunkBytes { // a huge page costs more than it saves on a snapshot that is written at once
		allocate = disk.Aligned
	}
	w.buf = append(allocate(roundUp(2*need, w.block), w.block)[:0], w.buf...)
}

func (w *snapshotWriter) openFrame() {
	w.reserve(frameHeaderBytes)
	w.frame = len(w.buf)
	w.buf = append(w.buf, make([]byte, frameHeaderBytes)...)
}

func (w *snapshotWriter) framed() int { return len(w.buf) - w.frame - frameHeaderBytes }

func (w *snapshotWriter) closeFrame() {
	frame := w.buf[w.frame:]
	le.PutUint32(frame, uint32(w.framed()))
	w.sum = frameSum(w.sum, frame[:4], frame[frameHeaderBytes:])
	le.PutUint32(frame[4:], w.sum)
}

func frameSum(before uint32, length, body []byte) uint32 {
	return crc32.Update(crc32.Update(before, castagnoli, length), castagnoli, body)
}

func (w *snapshotWriter) Write(p []byte) (int, error) {
	done := 0
	for done < len(p) && w.err == nil {
		n := min(len(p)-done, chunkBytes-w.framed())
		w.reserve(n)
		w.buf = append(w.buf, p[done:done+n]...)
		done += n
		if w.framed() == chunkBytes {
			w.closeFrame()
			w.flush()
			w.openFrame()
		}
	}
	return done, w.err
}

// flush writes the whole blocks, and keeps the rest. No frame may be open.
func (w *snapshotWriter) flush() {
	whole := len(w.buf) - len(w.buf)%w.block
	if w.err == nil {
		_, w.err = w.file.WriteAt(w.buf[:whole], w.size)
	}
	w.size += int64(whole)
	w.buf = w.buf[:copy(w.buf, w.buf[whole:])]
	if w.err == nil && w.size-w.synced >= snapshotSyncBytes {
		w.err, w.synced = w.folder.sync(w.file), w.size
	}
}

func (w *snapshotWriter) finish() error {
	if w.framed() > 0 {
		w.closeFrame()
		w.openFrame()
	}
	w.closeFrame()
	size := w.size + int64(len(w.buf))
	w.buf = w.buf[:roundUp(len(w.buf), w.block)]
	if w.flush(); w.err != nil {
		return w.err
	}
	w.size = size
	return w.file.Truncate(size) // cuts off the padding, and the rest of a file that is being reused
}

// snapshotReader turns frames back into a payload.
type snapshotReader struct {
	src    io.Reader
	name   string
	offset int64
	sum    uint32
	buf    []byte
	unread []byte
	err    error
}

func (r *snapshotReader) header() (Meta, error) {
	preamble := make([]byte, preambleBytes)
	if err := r.fill(preamble); err != nil {
		return Meta{}, err
	}
	if _, err := checkPreamble(preamble, snapshotMagic, snapshotVersion, r.name); err != nil {
		return Meta{}, err
	}
	r.offset = preambleBytes
	b, err := r.frame(metaBytes + maxConfigBytes)
	if err != nil {
		return Meta{}, err
	}
	if len(b) < metaBytes {
		return Meta{}, &CorruptError{r.name, preambleBytes, "its description is too short"}
	}
	return Meta{Index: le.Uint64(b), Term: le.Uint64(b[8:]), Config: slices.Clone(b[metaBytes:])}, nil
}

func (r *snapshotReader) frame(limit uint32) ([]byte, error) {
	var head [frameHeaderBytes]byte
	if err := r.fill(head[:]); err != nil {
		return nil, err
	}
	size := le.Uint32(head[:])
	if size > limit {
		return nil, &CorruptError{r.name, r.offset, "a frame is too long"}
	}
	r.buf = slices.Grow(r.buf[:0], int(size))[:size]
	if err := r.fill(r.buf); err != nil {
		return nil, err
	}
	if r.sum = frameSum(r.sum, head[:4], r.buf); r.sum != le.Uint32(head[4:]) {
		return nil, &CorruptError{r.name, r.offset, "a frame fails its checksum"}
	}
	r.offset += frameHeaderBytes + int64(size)
	return r.buf, nil
}

func (r *snapshotReader) fill(p []byte) error {
	_, err := io.ReadFull(r.src, p)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return &CorruptError{r.name, r.offset, "it ends too soon"}
	}
	return err
}

// more reports whether there are unread bytes, reading a frame if need be.
func (r *snapshotReader) more() bool {
	if len(r.unread) == 0 && r.err == nil {
		if r.unread, r.err = r.frame(chunkBytes); r.err == nil && len(r.unread) == 0 {
			r.err = io.EOF
		}
	}
	return len(r.unread) > 0
}

func (r *snapshotReader) Read(p []byte) (int, error) {
	if !r.more() {
		return 0, r.err
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

func (r *snapshotReader) WriteTo(w io.Writer) (total int64, err error) {
	for r.more() {
		n, err := w.Write(r.unread)
		total, r.unread = total+int64(n), r.unread[n:]
		if err != nil {
			return total, err
		}
	}
	if errors.Is(r.err, io.EOF) {
		return total, nil
	}
	return total, r.err
}
