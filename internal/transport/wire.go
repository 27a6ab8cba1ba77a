package transport

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// A connection starts with a hello:
//
//	"RBP" version(1) from(8) to(8) kind(1) length(1) address
//
// Frames follow, each a length(4) and that many bytes. Numbers are little-endian.
const (
	magic      = "RBP\x01"
	helloSize  = len(magic) + 8 + 8 + 1 + 1
	maxAddress = 255
	headerSize = 4

	kindFrames = 1
	kindStream = 2

	readSize = 256 << 10
)

type hello struct {
	kind     byte
	from, to uint64
	address  string
}

func (h hello) encode() []byte {
	b := binary.LittleEndian.AppendUint64([]byte(magic), h.from)
	b = binary.LittleEndian.AppendUint64(b, h.to)
	return append(append(b, h.kind, byte(len(h.address))), h.address...)
}

func readHello(r io.Reader) (hello, error) {
	var b [helloSize]byte
	if _, err := io.ReadFull(r, b[:]); err != nil {
		return hello{}, fmt.Errorf("read hello: %w", err)
	}
	from, _ := Caller(b[:])
	h := hello{from: from, to: binary.LittleEndian.Uint64(b[len(magic)+8:]), kind: b[helloSize-2]}
	if h.from == 0 || h.kind != kindFrames && h.kind != kindStream {
		return hello{}, errors.New("the caller is not a peer of this version")
	}
	address := make([]byte, b[helloSize-1])
	if _, err := io.ReadFull(r, address); err != nil {
		return hello{}, fmt.Errorf("read the caller's address: %w", err)
	}
	h.address = string(address)
	return h, nil
}

// Caller names the node that opened a connection from its first bytes, or returns false if it needs more of them.
// A caller that does not speak this protocol is node 0.
func Caller(head []byte) (uint64, bool) {
	if len(head) < len(magic)+8 {
		return 0, false
	}
	if string(head[:len(magic)]) != magic {
		return 0, true
	}
	return binary.LittleEndian.Uint64(head[len(magic):]), true
}

// frameReader cuts a connection into frames, without copying them out of the buffer that they were read into.
type frameReader struct {
	r      io.Reader
	buf    []byte
	rest   []byte // the end of what was read, which is not yet a whole frame
	frames [][]byte
	err    error
}

func newFrameReader(r io.Reader) *frameReader { return &frameReader{r: r, buf: make([]byte, readSize)} }

// next returns at least one frame, or an error. The frames last until the next call.
func (f *frameReader) next() ([][]byte, error) {
	held := copy(f.buf, f.rest)
	for f.frames = f.frames[:0]; len(f.frames) == 0; held = len(f.rest) {
		if f.err != nil {
			return nil, f.err
		}
		// The buffer grows with the bytes that came, not with what a header promises.
		if held == len(f.buf) {
			f.buf = append(f.buf, make([]byte, min(held, headerSize+MaxFrame-held))...)
		}
		n, readErr := f.r.Read(f.buf[held:])
		f.frames, f.rest, f.err = splitFrames(f.frames, f.buf[:held+n])
		f.err = errors.Join(f.err, readErr)
	}
	return f.frames, nil
}

// splitFrames appends the whole frames at the start of b, and returns what follows them.
func splitFrames(frames [][]byte, b []byte) (_ [][]byte, rest []byte, _ error) {
	for len(b) >= headerSize {
		size := binary.LittleEndian.Uint32(b)
		if size > MaxFrame {
			return frames, b, fmt.Errorf("a frame of %d bytes is over the limit of %d", size, MaxFrame)
		}
		end := headerSize + int(size)
		if end > len(b) {
			break
		}
		frames, b = append(frames, b[headerSize:end:end]), b[end:]
	}
	return frames, b, nil
}
