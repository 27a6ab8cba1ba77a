package node

import (
	"github.com/raftbench/raftbench/bench/internal/replica/wire"
	"github.com/raftbench/raftbench/internal/eventloop"
)

// outbox gathers replies to writes, and finds the connection of each by its session.
type outbox struct {
	frames []byte
	runs   []run
	batch  eventloop.Batch
}

// run is consecutive replies to one session.
type run struct {
	session uint32
	end     int // in frames
	to      *conn
}

func (o *outbox) add(session uint32, reply *wire.Reply) {
	o.frames = wire.AppendReply(o.frames, reply)
	if last := len(o.runs) - 1; last >= 0 && o.runs[last].session == session {
		o.runs[last].end = len(o.frames)
	} else {
		o.runs = append(o.runs, run{session: session, end: len(o.frames)})
	}
}

// sort moves the replies to their connections' output. Those that nobody waits for here are dropped.
func (o *outbox) sort(s *server) {
	if len(o.runs) == 0 {
		return
	}
	s.route(o.runs)
	start := 0
	for _, r := range o.runs {
		if r.to != nil {
			o.batch.Add(r.to.socket, o.frames[start:r.end])
		}
		start = r.end
	}
	o.frames, o.runs = o.frames[:0], o.runs[:0]
}

func (o *outbox) send(n *Node) {
	o.sort(&n.server)
	n.send(&o.batch)
}

// send has a batch written. One of many groups has only a reply or two for each connection. So it leaves the writing to
// the event loops, and one write carries all that the groups have added by the time a loop gets to it.
func (n *Node) send(b *eventloop.Batch) {
	if len(n.groups) == 1 {
		b.Send()
	} else {
		b.Hand()
	}
}
