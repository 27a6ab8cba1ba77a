package client

import (
	"context"
	"net"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/replica/wire"
	"github.com/raftbench/raftbench/internal/sender"
)

// link is the connection to one node. The client's lock guards its fields.
type link struct {
	node   backends.NodeID
	sender *sender.Sender // nil while it dials
	asked  bool           // and not answered yet
}

func (l *link) send(req backends.Request) {
	if l.sender.Send(wire.AppendRequest(nil, &req)) != nil {
		l.sender.Close() // a new connection starts over
	}
}

// ask sends a node the question who leads, unless it still owes the answer.
func (c *Client) ask(node backends.NodeID) {
	address, known := c.cfg.Nodes[node]
	switch l := c.links[node]; {
	case l == nil && known && c.ctx.Err() == nil:
		l = &link{node: node, asked: true}
		c.links[node] = l
		c.workers.Go(func() { c.run(l, address) })
	case l != nil && !l.asked:
		l.asked = true
		l.send(backends.Request{Op: wire.Ask})
	}
}

func (c *Client) run(l *link, address string) {
	dialer := net.Dialer{Timeout: 2 * time.Second}
	if socket, err := dialer.DialContext(c.ctx, "tcp", address); err == nil {
		s := sender.New(socket, 256<<20)
		stop := context.AfterFunc(c.ctx, s.Close)
		c.mu.Lock()
		l.sender = s
		l.send(backends.Request{Op: wire.Hello, ID: c.openID(), Value: []byte(c.cfg.Token)})
		l.send(backends.Request{Op: wire.Ask})
		c.mu.Unlock()
		c.listen(l, wire.NewReader(socket, wire.MaxReply))
		stop()
		s.Close()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.links, l.node)
	c.refusedBy(l, 0)
}

// inbox gathers the replies of one read from a socket.
type inbox struct {
	replies []backends.Reply
	items   []backends.Item
}

func (c *Client) listen(l *link, reader *wire.Reader) {
	var in inbox
	for {
		bodies, err := reader.Next()
		if err != nil {
			return
		}
		in.replies, in.items = in.replies[:0], in.items[:0]
		err = c.receive(l, bodies, &in)
		if len(in.replies) > 0 {
			c.deliver(in.replies)
		}
		if err != nil {
			return
		}
	}
}

func (c *Client) receive(l *link, bodies [][]byte, in *inbox) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	var reply wire.Reply
	for _, body := range bodies {
		if err := reply.Decode(body); err != nil {
			return err
		}
		if reply.Status == wire.Leader {
			l.asked = false
			c.heardOfLeader(l, backends.NodeID(reply.Seen), reply.Position)
			continue
		}
		if reply.Status > wire.Leader {
			c.refused(l, &reply, in)
		} else if err := c.succeeded(l, &reply, in); err != nil {
			return err
		}
	}
	return nil
}

func (c *Client) succeeded(l *link, reply *wire.Reply, in *inbox) (err error) {
	if l == c.leader {
		c.quiet = 0
	}
	if reply.ID == c.openID() && c.session == 0 {
		if c.session = uint32(reply.Seen); c.leader != nil {
			c.resume()
		}
	}
	pending := c.pending.Get(reply.ID) != nil
	if !pending && reply.ID&probeBit == 0 {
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
	if pending {
		c.pending.Remove(reply.ID)
	}
	in.replies = append(in.replies, done)
	return nil
}

// refused handles an attempt that was refused or lost.
func (c *Client) refused(l *link, reply *wire.Reply, in *inbox) {
	r := c.pending.Get(reply.ID)
	if r == nil && reply.ID != c.openID() {
		if reply.Status == wire.NotLeader && l == c.former {
			c.former = nil
		}
		return
	}
	if r != nil && reply.Status != wire.Lost {
		r.doubt--
	}
	switch reply.Status {
	case wire.NotLeader:
		c.refusedBy(l, backends.NodeID(reply.Seen))
	case wire.Busy, wire.Lost:
		if l == c.leader {
			c.later = append(c.later, reply.ID)
		}
	default: // a final refusal. Several replicas may report the same one, so the first report ends the request
		if r == nil {
			return
		}
		c.pending.Remove(reply.ID)
		in.replies = append(in.replies, backends.Reply{ID: reply.ID, Outcome: r.outcome()})
		if reply.Status == wire.NoSession && r.session == c.session {
			c.session, c.later = 0, append(c.later, c.openID())
		}
	}
}
