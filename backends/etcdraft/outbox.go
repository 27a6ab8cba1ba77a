package etcdraft

import (
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/raftbench/raftbench/internal/transport"
)

const (
	flushBytes = 4 << 20
	flushParts = 256
)

// outbox gathers messages, so that each peer gets one write for all of its own. It is not safe for concurrent use.
type outbox struct {
	net     *transport.Transport
	dropped func(to uint64) // may be nil

	buf    []byte
	frames []frame
	parts  int
	urgent bool // some message does more than announce the commit index

	// The entries last encoded. The next follower is usually sent the same.
	first, last *pb.Entry
	encoded     []byte
}

type frame struct {
	to    uint64
	parts [][]byte
}

func (o *outbox) add(m *pb.Message) {
	if !onWire(m.GetType()) { // a read that a deposed leader would forward; it is failed instead
		return
	}
	f := o.frameFor(m.GetTo())
	start := len(o.buf)
	o.buf = appendHeader(o.buf, m)
	f.parts = append(f.parts, o.buf[start:])
	if n := len(m.Entries); n > 0 {
		if m.Entries[0] != o.first || m.Entries[n-1] != o.last {
			start = len(o.buf)
			o.buf = appendEntries(o.buf, m.Entries)
			o.first, o.last, o.encoded = m.Entries[0], m.Entries[n-1], o.buf[start:]
		}
		f.parts = append(f.parts, o.encoded)
	}
	o.urgent = o.urgent || m.GetType() != pb.MsgApp || len(m.Entries) > 0
	if o.parts += 2; o.parts >= flushParts || len(o.buf) >= flushBytes {
		o.flush()
	}
}

func (o *outbox) frameFor(to uint64) *frame {
	for i := range o.frames {
		if o.frames[i].to == to {
			return &o.frames[i]
		}
	}
	o.frames = append(o.frames, frame{to: to})
	return &o.frames[len(o.frames)-1]
}

// flushUrgent sends now, unless the messages only announce the commit index. Those can wait until clients are answered.
func (o *outbox) flushUrgent() {
	if o.urgent {
		o.flush()
	}
}

func (o *outbox) flush() {
	for i := range o.frames {
		f := &o.frames[i]
		if len(f.parts) > 0 && !o.net.Send(f.to, f.parts...) && o.dropped != nil {
			o.dropped(f.to)
		}
		f.parts = f.parts[:0]
	}
	o.buf, o.parts, o.urgent = o.buf[:0], 0, false
	o.first, o.last, o.encoded = nil, nil, nil
}
