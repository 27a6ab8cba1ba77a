package client

import (
	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/replica/wire"
)

// inbox gathers the replies of one read from a socket.
type inbox struct {
	bodies  [][]byte
	replies []backends.Reply
	items   []backends.Item
}

// Receive implements eventloop.Receiver. It delivers each read's replies at once, so that none is timed late because
// other connections were ready too.
func (s *socket) Receive(data []byte) (used int, err error) {
	c, in := s.client, &s.client.inbox
	if in.bodies, used, err = wire.Split(in.bodies[:0], data, wire.MaxReply); err != nil {
		return 0, err
	}
	in.replies, in.items = in.replies[:0], in.items[:0]
	err = c.receive(s, in.bodies)
	if len(in.replies) > 0 {
		c.corked.Store(c.spread())
		c.deliver(in.replies)
		c.corked.Store(false)
	}
	return used, err
}

func (c *Client) receive(s *socket, bodies [][]byte) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	var reply wire.Reply
	for _, body := range bodies {
		err := reply.Decode(body)
		switch {
		case err != nil:
		case reply.Status < wire.Welcome:
			err = c.succeeded(s.link.peer, &reply)
		case reply.Status == wire.Welcome:
			s.welcomed = true
		case reply.Status > wire.Deposed:
			err = c.refused(s, &reply)
		case s == s.link.peer.first().socket:
			err = c.heard(s.link.peer, &reply)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *Client) succeeded(from *peer, reply *wire.Reply) (err error) {
	r, in := c.pending.Get(reply.ID), &c.inbox
	if r == nil && reply.ID&probeBit == 0 {
		if reply.ID&checkBit != 0 {
			from.checking = false
			c.avoid(from, false)
		}
		return nil
	}
	done := backends.Reply{ID: reply.ID, Outcome: backends.OK, Position: reply.Position, Seen: reply.Seen,
		Swapped: reply.Status == wire.Swapped, Value: reply.Body}
	if reply.Status == wire.Scanned {
		first := len(in.items)
		if in.items, err = wire.DecodeItems(in.items, reply.Body); err != nil {
			return err
		}
		done.Value, done.Items = nil, in.items[first:]
	}
	if r != nil {
		if r.replica == from {
			from.quiet, from.refused = 0, false
		} else if r.group.leader == from {
			r.group.quiet = 0
		}
		c.finish(r)
	}
	in.replies = append(in.replies, done)
	return nil
}

// refused handles an attempt that was refused or lost.
func (c *Client) refused(s *socket, reply *wire.Reply) error {
	r, from := c.pending.Get(reply.ID), s.link.peer
	if r != nil && reply.Status != wire.Lost {
		r.doubt--
	}
	if reply.Status == wire.NotLeader {
		if reply.Position >= uint64(len(c.groups)) {
			return wire.ErrMalformed
		}
		if g := &c.groups[reply.Position]; r != nil {
			c.redirected(g, from, backends.NodeID(reply.Seen)) // the next leader is sent all that waits for one
		} else if reply.ID&probeBit != 0 && g.former == from {
			g.former = nil
		}
	}
	switch {
	case r == nil:
		from.checking = from.checking && reply.ID&checkBit == 0
	case reply.Status >= wire.NoSession:
		c.refusedForGood(r, reply.Status)
	case r.replica == from:
		from.refused = true
		c.redirect(r, nil) // the round's end writes it
	case reply.Status != wire.NotLeader:
		c.retryLater(s, r)
	}
	return nil
}

// refusedForGood ends a request at the first such refusal. Two nodes may report the same attempt, and counting both
// would make an earlier attempt look refused too.
func (c *Client) refusedForGood(r *request, status wire.Status) {
	cause := "reply too large"
	switch {
	case status == wire.NoSession:
		cause = "too many sessions"
	case r.write:
		cause = "too old for its session"
	}
	c.finish(r)
	c.inbox.replies = append(c.inbox.replies, backends.Reply{ID: r.id, Outcome: r.outcome(), Cause: cause})
}
