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
func (l *link) Receive(data []byte) (used int, err error) {
	c, in := l.client, &l.client.inbox
	if in.bodies, used, err = wire.Split(in.bodies[:0], data, wire.MaxReply); err != nil {
		return 0, err
	}
	in.replies, in.items = in.replies[:0], in.items[:0]
	err = c.receive(l, in.bodies)
	if len(in.replies) > 0 {
		c.deliver(in.replies)
	}
	return used, err
}

func (c *Client) receive(l *link, bodies [][]byte) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	var reply wire.Reply
	for _, body := range bodies {
		err := reply.Decode(body)
		switch {
		case err != nil:
		case reply.Status == wire.Leader:
			l.asked = false
			c.heardOfLeader(l, backends.NodeID(reply.Seen), reply.Position)
		case reply.Status > wire.Leader:
			c.refused(l, &reply)
		default:
			err = c.succeeded(l, &reply)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// opener returns the connection whose request to open a session has that id, or nil.
func (c *Client) opener(id uint64) *connection {
	if number := id ^ (c.baseID() | openBit); number < uint64(len(c.pool.all)) {
		return &c.pool.all[number]
	}
	return nil
}

// setSession gives a connection the session that it opened. A cluster that has lost its state gives out the same numbers
// again. The earlier holder must then open another, or each would have the other's writes refused as too old.
func (c *Client) setSession(conn *connection, session uint32) {
	if other := c.holders[session]; other != nil && other.session == session {
		other.session = 0
		c.stall(other)
	}
	conn.session, c.holders[session] = session, conn
	c.resume(conn)
}

func (c *Client) succeeded(l *link, reply *wire.Reply) (err error) {
	if c.leads(l) {
		c.quiet = 0
	}
	r, in := c.pending.Get(reply.ID), &c.inbox
	if r == nil && reply.ID&probeBit == 0 {
		if conn := c.opener(reply.ID); conn != nil && conn.session == 0 {
			c.setSession(conn, uint32(reply.Seen))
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
		c.finish(r)
	}
	in.replies = append(in.replies, done)
	return nil
}

// refused handles an attempt that was refused or lost.
func (c *Client) refused(l *link, reply *wire.Reply) {
	r, opener := c.pending.Get(reply.ID), c.opener(reply.ID)
	if r == nil && opener == nil {
		if reply.Status == wire.NotLeader && l == c.former {
			c.former = nil
		}
		return
	}
	if r != nil && reply.Status != wire.Lost {
		r.doubt--
	}
	switch retry := reply.Status == wire.Busy || reply.Status == wire.Lost; {
	case reply.Status == wire.NotLeader:
		c.refusedBy(l.node, backends.NodeID(reply.Seen))
	case retry && !c.leads(l): // the new leader is sent everything anyway
	case r == nil:
		c.stall(opener)
	case retry:
		c.later = append(c.later, r.id)
	default:
		c.refusedForGood(r, reply.Status)
	}
}

// refusedForGood ends a request at the first such refusal. Two nodes may report the same attempt, and counting both
// would make an earlier attempt look refused too.
func (c *Client) refusedForGood(r *request, status wire.Status) {
	cause := "reply too large"
	switch {
	case status == wire.NoSession:
		if cause = "session expired"; r.session == r.conn.session {
			r.conn.session = 0
			c.stall(r.conn)
		}
	case r.write:
		cause = "too old for its session"
	}
	c.finish(r)
	c.inbox.replies = append(c.inbox.replies, backends.Reply{ID: r.id, Outcome: r.outcome(), Cause: cause})
}
