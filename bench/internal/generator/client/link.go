package client

import (
	"context"
	"net"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/replica/wire"
	"github.com/raftbench/raftbench/internal/eventloop"
)

const (
	dialTimeout = 2 * time.Second
	// maxQueued is what may wait for room in the sockets to one node.
	maxQueued = 256 << 20
)

// link is one socket to a node. The first link to each node is for asking who leads and for probes. The leader's also
// carries connection 0, and each further connection has a link of its own. The client's lock guards the fields.
type link struct {
	client  *Client
	node    backends.NodeID
	address string
	owner   *connection     // nil for the first link to a node
	socket  *eventloop.Conn // nil while it dials
	asked   bool            // and not answered yet
	ended   bool
	closed  chan struct{} // closed when ended is set
}

func (l *link) send(req backends.Request) {
	if err := l.socket.Send(wire.AppendRequest(nil, &req)); err != nil {
		l.socket.Close(err) // a new link starts over
	}
}

// leads reports whether l goes to the node that is known to lead.
func (c *Client) leads(l *link) bool { return l != nil && c.leader != nil && l.node == c.leader.node }

// ask sends a node the question who leads, unless it still owes the answer.
func (c *Client) ask(node backends.NodeID) {
	address, known := c.cfg.Nodes[node]
	switch l := c.links[node]; {
	case l == nil && known && c.ctx.Err() == nil:
		l = &link{client: c, node: node, address: address, asked: true, closed: make(chan struct{})}
		c.links[node] = l
		c.workers.Go(func() {
			err := c.dial(c.ctx, l)
			c.mu.Lock()
			defer c.mu.Unlock()
			if c.opened(l, err) {
				l.send(backends.Request{Op: wire.Ask})
			} else if c.links[node] == l {
				delete(c.links, node)
			}
		})
	case l != nil && !l.asked:
		l.asked = true
		l.send(backends.Request{Op: wire.Ask})
	}
}

// dial opens a link and gives the token. It runs without the client's lock, or replies would wait behind hundreds of
// dials after a failover.
func (c *Client) dial(ctx context.Context, l *link) error {
	dialer := net.Dialer{Timeout: dialTimeout}
	socket, err := dialer.DialContext(ctx, "tcp", l.address)
	if err == nil {
		err = c.loop.Add(socket.(*net.TCPConn), maxQueued/len(c.pool.all), func(socket *eventloop.Conn) eventloop.Receiver {
			l.socket = socket
			return l
		})
	}
	if err == nil {
		l.send(backends.Request{Op: wire.Hello, Value: []byte(c.cfg.Token)})
	}
	return err
}

// opened takes the result of dial, and reports whether the link is of use.
func (c *Client) opened(l *link, err error) bool {
	if err != nil {
		c.dialErr = err
	}
	return err == nil && !l.ended
}

// Closed implements eventloop.Receiver.
func (l *link) Closed(error) {
	c := l.client
	c.mu.Lock()
	defer c.mu.Unlock()
	l.ended = true
	close(l.closed)
	switch {
	case l.owner == nil:
		delete(c.links, l.node)
		c.refusedBy(l.node, 0)
	case l.owner.link == l:
		l.owner.link = nil
		c.stall(l.owner)
	}
}
