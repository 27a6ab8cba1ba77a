package hashicorp

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"runtime"
	"sync"

	"github.com/hashicorp/raft"

	"github.com/raftbench/raftbench/internal/wake"
)

// A frame of the shared transport is the length of its body, a kind, a group, the number of the call, and the body.
// A reply has its request's number. A snapshot's bytes follow its frame.
const (
	frameHeaderSize = 4 + 1 + 2 + 4
	maxFrameBytes   = 1 << 30
	readBufferBytes = 64 << 10
	maxSpareBytes   = 4 << 20
)

type frameKind byte

const (
	kindAppend frameKind = iota + 1
	kindVote
	kindPreVote
	kindTimeoutNow
	kindSnapshot
	kindReply
	kindFailure // the body is the text of an error
)

// newRequest returns nil for a kind that is no request.
func (k frameKind) newRequest() message {
	switch k {
	case kindAppend:
		return new(raft.AppendEntriesRequest)
	case kindVote:
		return new(raft.RequestVoteRequest)
	case kindPreVote:
		return new(raft.RequestPreVoteRequest)
	case kindTimeoutNow:
		return new(raft.TimeoutNowRequest)
	case kindSnapshot:
		return new(raft.InstallSnapshotRequest)
	default:
		return nil
	}
}

type frameHeader struct {
	kind  frameKind
	group uint16
	call  uint32
}

func (h frameHeader) appendTo(b []byte, bodySize int) []byte {
	b = append(binary.BigEndian.AppendUint32(b, uint32(bodySize)), byte(h.kind))
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint16(b, h.group), h.call)
}

func appendFrame(b []byte, h frameHeader, m message) []byte {
	start := len(b)
	b = appendMessage(h.appendTo(b, 0), m)
	binary.BigEndian.PutUint32(b[start:], uint32(len(b)-start-frameHeaderSize))
	return b
}

// appendReply answers the request that had the header h.
func appendReply(b []byte, h frameHeader, r raft.RPCResponse) []byte {
	if r.Error != nil {
		h.kind = kindFailure
		return append(h.appendTo(b, len(r.Error.Error())), r.Error.Error()...)
	}
	h.kind = kindReply
	return appendFrame(b, h, r.Response.(message))
}

func decodeReply(h frameHeader, body []byte, response message) error {
	if h.kind != kindReply {
		return fmt.Errorf("the peer answered: %s", body)
	}
	return decodeMessage(body, response)
}

// readFrame returns a body of its own, since the library keeps the entries in it.
func readFrame(r *bufio.Reader) (frameHeader, []byte, error) {
	head, err := r.Peek(frameHeaderSize)
	if err != nil {
		return frameHeader{}, nil, err
	}
	size := binary.BigEndian.Uint32(head)
	h := frameHeader{frameKind(head[4]), binary.BigEndian.Uint16(head[5:]), binary.BigEndian.Uint32(head[7:])}
	if size > maxFrameBytes {
		return h, nil, errMalformed
	}
	_, _ = r.Discard(frameHeaderSize) // it has just been peeked
	body := make([]byte, size)
	_, err = io.ReadFull(r, body)
	return h, body, err
}

// outbox gathers the frames of many groups into one write. It needs no bound, as each group has only a few in flight.
type outbox struct {
	ready chan struct{}

	mu     sync.Mutex
	frames []byte
}

func newOutbox() *outbox { return &outbox{ready: make(chan struct{}, 1)} }

func (o *outbox) add(appendTo func([]byte) []byte) {
	o.mu.Lock()
	first := len(o.frames) == 0
	o.frames = appendTo(o.frames)
	o.mu.Unlock()
	if first {
		wake.Signal(o.ready)
	}
}

// drainTo returns when a write fails, or with nil when stop closes.
func (o *outbox) drainTo(w io.Writer, stop <-chan struct{}) error {
	var frames []byte
	for {
		select {
		case <-o.ready:
		case <-stop:
			return nil
		}
		runtime.Gosched() // let the groups that are ready to run add theirs
		o.mu.Lock()
		frames, o.frames = o.frames, frames[:0]
		o.mu.Unlock()
		if _, err := w.Write(frames); err != nil {
			return err
		}
		if cap(frames) > maxSpareBytes {
			frames = nil
		}
	}
}
