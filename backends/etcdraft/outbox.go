package etcdraft

import (
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/raftbench/raftbench/internal/transport"
)

const (
	flushBytes = 4 << 20
	flushParts = 256
	// Entries of up to copyBytes are copied into each frame. That costs less than another part in the system call.
	copyBytes = 2 << 10
)

// outbox gathers messages, so that each peer gets one write for all of its own, whatever their groups. It is not safe
// for concurrent use.
type outbox struct {
	net     *transport.Transport
	dropped func(group int, to uint64) // may be nil

	frames []frame
	urgent bool // some message does more than announce the commit index

	entries []byte // of all messages, encoded
	// The entries last encoded. The next follower is usually sent the same.
	first, last *pb.Entry
	encoded     []byte
}

// frame is what one peer is about to be sent: the parts, and then buf from `taken` on.
type frame struct {
	to     uint64
	groups []int // that have a message in it
	parts  [][]byte
	buf    []byte
	taken  int
}

func (o *outbox) add(group int, m *pb.Message) {
	encoded, f := o.encode(m.Entries), o.frameFor(m.GetTo())
	if n := len(f.groups); n == 0 || f.groups[n-1] != group {
		f.groups = append(f.groups, group)
	}
	f.buf = appendHeader(f.buf, group, m, len(encoded))
	if len(encoded) <= copyBytes {
		f.buf = append(f.buf, encoded...)
	} else {
		f.parts, f.taken = append(f.parts, f.buf[f.taken:], encoded), len(f.buf)
	}
	o.urgent = o.urgent || m.GetType() != pb.MsgApp || len(m.Entries) > 0
	if len(f.parts) >= flushParts || len(f.buf)+len(o.entries) >= flushBytes {
		o.flush()
	}
}

func (o *outbox) encode(entries []*pb.Entry) []byte {
	n := len(entries)
	if n == 0 {
		return nil
	}
	if entries[0] != o.first || entries[n-1] != o.last {
		start := len(o.entries)
		o.entries = appendEntries(o.entries, entries)
		o.first, o.last, o.encoded = entries[0], entries[n-1], o.entries[start:]
	}
	return o.encoded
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
		if len(f.buf) == 0 {
			continue
		}
		if f.taken < len(f.buf) {
			f.parts = append(f.parts, f.buf[f.taken:])
		}
		if !o.net.Send(f.to, f.parts...) && o.dropped != nil {
			for _, group := range f.groups {
				o.dropped(group, f.to)
			}
		}
		f.groups, f.parts, f.buf, f.taken = f.groups[:0], f.parts[:0], f.buf[:0], 0
	}
	o.entries, o.urgent = o.entries[:0], false
	o.first, o.last, o.encoded = nil, nil, nil
}
