package node

import (
	"errors"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/replica/wire"
	"github.com/raftbench/raftbench/internal/eventloop"
)

// handler hands the requests of one event loop to the backend. All the writes of a round become one proposal and all
// its reads share one barrier, whichever connections they came on.
type handler struct {
	node   *Node
	loop   *eventloop.Loop
	bodies [][]byte // of the latest read

	writes  [][]byte
	from    []*conn // of each write
	reads   *readBatch
	packer  wire.Packer
	replies eventloop.Batch
}

// admit adds a connection's requests to the round, as fast as the backend lets them in.
func (h *handler) admit(c *conn, bodies [][]byte) error {
	if h.node.admitter == nil {
		return h.gather(c, bodies)
	}
	for len(bodies) > 0 {
		n := h.node.admitter.Admit(len(bodies))
		if err := h.gather(c, bodies[:n]); err != nil {
			return err
		}
		h.submit()
		h.loop.Flush()
		bodies = bodies[n:]
	}
	return nil
}

func (h *handler) gather(c *conn, bodies [][]byte) (err error) {
	var req wire.Request
	first := len(h.writes)
	for _, body := range bodies {
		switch err = req.Decode(body); {
		case err != nil:
		case wire.IsWrite(req.Op):
			h.writes = append(h.writes, body)
		case req.Op == backends.Get || req.Op == backends.Scan:
			if h.reads == nil {
				h.reads = newReadBatch(h.node)
			}
			h.reads.add(c, &req)
		case req.Op == wire.Ask:
			h.node.server.answer(c)
		default:
			err = wire.ErrMalformed
		}
		if err != nil {
			h.writes = h.writes[:first]
			return err
		}
	}
	if own := h.writes[first:]; len(own) > 0 {
		h.writes = h.writes[:first+copy(own, h.node.loseWrites(c, own))]
	}
	for len(h.from) < len(h.writes) {
		h.from = append(h.from, c)
	}
	return nil
}

// submit ends a round.
func (h *handler) submit() {
	switch {
	case h.reads == nil:
	case h.node.serves():
		h.node.backend.ReadBarrier(h.reads.done)
	default:
		h.reads.done(backends.ErrNotLeader)
	}
	if len(h.writes) > 0 {
		h.refuse(h.propose())
	}
	h.reads, h.writes, h.from = nil, h.writes[:0], h.from[:0]
}

// propose returns how many of the round's writes the backend took. It waits while the backend is busy, which holds the
// clients back through their connections.
func (h *handler) propose() (taken int) {
	n, entries := h.node, h.writes
	if n.cfg.Pack {
		entries = h.packer.Pack(entries)
	}
	// Some libraries forward a follower's proposals. Refusing here keeps the path the same for all.
	for len(entries) > 0 && n.serves() && n.ctx.Err() == nil {
		h.bindRoutes()
		accepted, err := n.backend.Propose(entries)
		if entries = entries[accepted:]; !errors.Is(err, backends.ErrBusy) {
			break
		}
		h.loop.Flush()
		select {
		case <-n.machine.progress:
		case <-time.After(time.Millisecond):
		}
	}
	var left [][]byte
	for _, entry := range entries {
		left, _ = wire.Unpack(left, entry) // it was packed above
	}
	return len(h.writes) - len(left)
}

func (h *handler) bindRoutes() {
	for i, c := range h.from {
		if route := wire.RouteOf(h.writes[i]); uint64(route) != c.bound.Load() && !c.closed {
			h.node.server.bind(route, c)
		}
	}
}

// refuse answers the round's writes from number first on, which had no effect.
func (h *handler) refuse(first int) {
	if first == len(h.writes) {
		return
	}
	var req wire.Request
	var frame []byte
	leader := uint64(h.node.server.knownLeader())
	for i := first; i < len(h.writes); i++ {
		_ = req.Decode(h.writes[i]) // it was decoded before
		frame = wire.AppendReply(frame[:0], &wire.Reply{Status: wire.NotLeader, ID: req.ID, Seen: leader})
		h.replies.Add(h.from[i].socket, frame)
	}
	h.replies.Send()
}

// dropped tells the client of each command in an entry that the backend gave up on.
func (n *Node) dropped(entry []byte, certain bool) {
	status := wire.Lost
	if certain {
		status = wire.Busy
	}
	cmds, _ := wire.Unpack(nil, entry) // this node packed it
	for _, cmd := range cmds {
		var req wire.Request
		if req.Decode(cmd) != nil || req.Op == wire.Mark {
			continue
		}
		if c := n.server.route(wire.RouteOf(cmd)); c != nil {
			c.reply(wire.Reply{Status: status, ID: req.ID})
		}
	}
}
