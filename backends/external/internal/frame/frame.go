// Package frame reads and writes the frames of docs/external-protocol.md.
package frame

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/raftbench/raftbench/backends"
)

// The protocol's version and limits.
const (
	Version  = 1
	MaxBody  = 16 << 20
	MaxChunk = 256 << 10
	MaxViews = 16
	// Batch is the size at which a sender begins a new frame. With one more command, that stays below MaxBody.
	Batch = 1 << 20

	headerSize = 5
)

// Type says what a frame's body holds.
type Type byte

// The frames that a node sends.
const (
	Open Type = 1 + iota
	Ping
	Propose
	Read
	Reconfigure
	Transfer
	Snapshot
	Chunk
)

// The frames that a program sends.
const (
	Hello Type = 64 + iota
	Done
	Apply
	Leader
	Dropped
	Syncs
	Members
	Freeze
	Pull
	Release
	Restore
)

var names = map[Type]string{
	Open: "open", Ping: "ping", Propose: "propose", Read: "read", Reconfigure: "reconfigure", Transfer: "transfer",
	Snapshot: "snapshot", Chunk: "chunk", Hello: "hello", Done: "done", Apply: "apply", Leader: "leader", Dropped: "dropped",
	Syncs: "syncs", Members: "members", Freeze: "freeze", Pull: "pull", Release: "release", Restore: "restore",
}

func (t Type) String() string {
	if name, ok := names[t]; ok {
		return "`" + name + "`"
	}
	return fmt.Sprintf("a frame of type %d", byte(t))
}

// The codes of Done.
const (
	Success uint64 = iota
	NotLeader
	Busy
	Failure
)

// ErrTooLarge means that a frame's header announced more than MaxBody.
var ErrTooLarge = errors.New("the limit is 16 MiB")

// Reader splits a stream into frames.
type Reader struct {
	in   *bufio.Reader
	data []byte
}

// NewReader returns a Reader that buffers r.
func NewReader(r io.Reader) *Reader { return &Reader{in: bufio.NewReaderSize(r, 64<<10)} }

// Next returns a frame, whose bytes are valid until the next call.
func (r *Reader) Next() (Type, Body, error) {
	header, err := r.in.Peek(headerSize)
	if err != nil {
		return 0, Body{}, err
	}
	size, kind := binary.LittleEndian.Uint32(header), Type(header[4])
	if size > MaxBody {
		return 0, Body{}, fmt.Errorf("a frame that begins with %q and so has %d bytes: %w", header, size, ErrTooLarge)
	}
	r.data = slices.Grow(r.data[:0], headerSize+int(size))[:headerSize+size]
	_, err = io.ReadFull(r.in, r.data)
	return kind, Body{rest: r.data[headerSize:]}, err
}

// Body yields a frame's fields in order. After a bad field it yields zeros, and End reports the error.
type Body struct {
	rest []byte
	err  error
}

func (b *Body) take(n uint64) []byte {
	if n > uint64(len(b.rest)) {
		b.fail(fmt.Errorf("a field of %d bytes runs past its end", n))
		return nil
	}
	taken := b.rest[:n:n]
	b.rest = b.rest[n:]
	return taken
}

func (b *Body) fail(err error) {
	if b.rest = nil; b.err == nil {
		b.err = err
	}
}

// Number reads a number.
func (b *Body) Number() uint64 {
	if field := b.take(8); field != nil {
		return binary.LittleEndian.Uint64(field)
	}
	return 0
}

// Flag reads a number that must be 0 or 1.
func (b *Body) Flag() bool {
	n := b.Number()
	if n > 1 {
		b.fail(fmt.Errorf("a flag is %d", n))
	}
	return n == 1
}

// Bytes reads a length and that many bytes, which it does not copy.
func (b *Body) Bytes() []byte {
	if field := b.take(4); field != nil {
		return b.take(uint64(binary.LittleEndian.Uint32(field)))
	}
	return nil
}

// Member reads a member.
func (b *Body) Member() backends.Member {
	return backends.Member{ID: backends.NodeID(b.Number()), Learner: b.Flag(), Address: string(b.Bytes())}
}

// Members reads members to the end of the body.
func (b *Body) Members() (members []backends.Member) {
	for b.More() {
		members = append(members, b.Member())
	}
	return members
}

// Rest reads all that is left.
func (b *Body) Rest() []byte { return b.take(uint64(len(b.rest))) }

// More reports whether a field is left.
func (b *Body) More() bool { return len(b.rest) > 0 }

// End returns an error if a field was bad, or if one is left.
func (b *Body) End() error {
	if b.More() {
		b.fail(fmt.Errorf("%d bytes follow its last field", len(b.rest)))
	}
	return b.err
}

// Frame is one frame being built.
type Frame []byte

// New begins a frame.
func New(t Type) Frame { return Frame(nil).Reset(t) }

// Reset begins a frame in the memory of f.
func (f Frame) Reset(t Type) Frame { return append(f[:0], 0, 0, 0, 0, byte(t)) }

// Number appends a number.
func (f Frame) Number(n uint64) Frame { return binary.LittleEndian.AppendUint64(f, n) }

// Flag appends a flag.
func (f Frame) Flag(set bool) Frame {
	if set {
		return f.Number(1)
	}
	return f.Number(0)
}

// Bytes appends data with its length.
func (f Frame) Bytes(data []byte) Frame { return f.Prefixed(nil, data) }

// Prefixed appends prefix and data as one field.
func (f Frame) Prefixed(prefix, data []byte) Frame {
	f = binary.LittleEndian.AppendUint32(f, uint32(len(prefix)+len(data)))
	return append(append(f, prefix...), data...)
}

// Text appends text with its length.
func (f Frame) Text(text string) Frame { return f.Bytes([]byte(text)) }

// Members appends members, with no count.
func (f Frame) Members(members []backends.Member) Frame {
	for _, m := range members {
		f = f.Number(uint64(m.ID)).Flag(m.Learner).Text(m.Address)
	}
	return f
}

// Sealed fills in the length, and returns the bytes to send.
func (f Frame) Sealed() []byte {
	binary.LittleEndian.PutUint32(f, uint32(len(f)-headerSize))
	return f
}
