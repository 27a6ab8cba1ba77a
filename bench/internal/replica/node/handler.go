package node

import (
	"errors"
	"slices"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/replica/wire"
	"github.com/raftbench/raftbench/internal/eventloop"
)

// handler hands the requests of one event loop to the backend. All the writes of a round go to it in one call, and the
// reads of each group share one barrier, whichever connections they came on.
type handler struct {
	node    *Node
	loop    *eventloop.Loop
	bodies  [][]byte // of the latest read
	waiting []waiting

	shares    []share  // of the groups that have requests in this round
	places    []uint16 // for each group, its place in shares counted from 1; 0 if it has none
	proposals []backends.Proposal
}

// share is one group's part of a round.
type share struct {
	group  *group
	writes [][]byte
	reads  *readBatch
	packer wire.Packer
}

func newHandler(n *Node) (h *handler, err error) {
	h = &handler{node: n, places: make([]uint16, len(n.groups))}
	h.loop, err = eventloop.New(h.endRound)
	return h, err
}

// shareOf reuses the memory of earlier rounds, whichever group had it then.
func (h *handler) shareOf(group int) *share {
	if h.places[group] == 0 {
		h.shares = slices.Grow(h.shares, 1)[:len(h.shares)+1]
		s := &h.shares[len(h.shares)-1]
		s.group, s.writes, s.reads = h.node.groups[group], s.writes[:0], nil
		h.places[group] = uint16(len(h.shares))
	}
	return &h.shares[h.places[group]-1]
}

func (h *handler) gather(c *conn, bodies [][]byte) error {
	var req wire.Request
	for _, body := range bodies {
		switch err := req.Decode(body); {
		case err != nil || req.Group >= len(h.places):
			return wire.ErrMalformed
		case wire.IsWrite(req.Op):
			if c.bound.Load() != boundTo(req.Session) {
				h.node.server.bind(req.Session, c)
			}
			if s := h.shareOf(req.Group); !s.group.losing.Load() || !s.group.loseWrite(c, &req) {
				s.writes = append(s.writes, body)
			}
		case req.Op == backends.Get || req.Op == backends.Scan:
			s := h.shareOf(req.Group)
			if s.reads == nil {
				s.reads = newReadBatch(s.group)
			}
			s.reads.add(c, &req)
		case req.Op == wire.Ask:
			h.node.server.answer(c)
		default:
			return wire.ErrMalformed
		}
	}
	return nil
}

// submit hands the gathered requests to the backend.
func (h *handler) submit() {
	n := h.node
	h.proposals = h.proposals[:0]
	for i := range h.shares {
		s := &h.shares[i]
		g, entries := s.group, s.writes
		if h.places[g.number] = 0; s.reads != nil {
			s.reads.submit()
		}
		if n.cfg.Pack {
			entries = s.packer.Pack(entries)
		}
		switch {
		case len(entries) == 0:
		case !g.serves(): // some libraries forward a follower's proposals; refusing here keeps the path the same for all
			g.refuse(entries, wire.NotLeader)
		case g.busy.Load():
			n.backlog.hold(g, entries) // behind those that wait already
		default:
			h.proposals = append(h.proposals, backends.Proposal{Group: g.number, Commands: entries})
		}
	}
	if h.shares = h.shares[:0]; len(h.proposals) > 0 {
		h.propose()
	}
}

func (h *handler) propose() {
	n := h.node
	n.host.Propose(h.proposals)
	for _, p := range h.proposals {
		switch g, rest := n.groups[p.Group], p.Commands[p.Accepted:]; {
		case len(rest) == 0:
		case !errors.Is(p.Err, backends.ErrBusy):
			g.refuse(rest, wire.NotLeader)
		case len(n.groups) > 1:
			n.backlog.hold(g, rest)
		default:
			h.insist(g, rest)
		}
	}
}

// busyPause is the longest that writes wait before a busy backend is offered them again.
const busyPause = time.Millisecond

// insist waits while the node's only group is busy, which holds the clients back through their connections.
func (h *handler) insist(g *group, entries [][]byte) {
	n := h.node
	for err := backends.ErrBusy; len(entries) > 0; {
		if !errors.Is(err, backends.ErrBusy) || !g.serves() || n.ctx.Err() != nil {
			g.refuse(entries, wire.NotLeader)
			break
		}
		h.loop.Flush()
		n.awaitProgress()
		var accepted int
		accepted, err = g.backend.Propose(entries)
		entries = entries[accepted:]
	}
}

// awaitProgress returns when a busy group has applied something, which may have made room, or after busyPause.
func (n *Node) awaitProgress() {
	select {
	case <-n.progress:
	case <-time.After(busyPause):
	}
}
