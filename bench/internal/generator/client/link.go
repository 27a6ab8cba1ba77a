package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/replica/wire"
	"github.com/raftbench/raftbench/internal/eventloop"
)

const (
	dialTimeout = 2 * time.Second
	// maxDials keeps a burst of new connections within a node's accept queue. TCP takes a second to retry one beyond it.
	maxDials = 256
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
			c.dial(c.ctx, l, func(ok bool) {
				if ok {
					l.send(backends.Request{Op: wire.Ask})
				} else if c.links[node] == l {
					delete(c.links, node)
				}
			})
		})
	case l != nil && !l.asked:
		l.asked = true
		l.send(backends.Request{Op: wire.Ask})
	}
}

// dial opens a link and gives the token. It then calls done with the client's lock held. The system calls are made
// without the lock, or replies would wait behind hundreds of dials after a failover.
func (c *Client) dial(ctx context.Context, l *link, done func(ok bool)) {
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
	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil {
		c.dialErr = err
	}
	done(err == nil && !l.ended)
}

var errMoved = errors.New("another node leads")

// redial gives a connection a link to the leader. It closes the old link first, so that a failover takes no more open
// files than before it.
func (c *Client) redial(conn *connection) {
	if conn.dialing || c.ctx.Err() != nil {
		return
	}
	old, ctx := conn.link, c.dials
	l := &link{client: c, node: c.leader.node, address: c.leader.address, owner: conn, closed: make(chan struct{})}
	conn.link, conn.dialing = nil, true
	c.workers.Go(func() {
		c.dialers <- struct{}{}
		defer func() { <-c.dialers }()
		if old != nil {
			old.socket.Close(errMoved)
			<-old.closed
		}
		c.dial(ctx, l, func(ok bool) {
			if conn.dialing = false; ok {
				conn.link = l
				c.resume(conn)
			} else {
				c.stall(conn)
			}
		})
	})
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

// resume sends a connection's requests to a leader that has none of them. It first opens the link and the session, if
// those are missing.
func (c *Client) resume(conn *connection) {
	switch conn.stalled = false; {
	case c.leader == nil: // all are resumed once there is one
	case !c.leads(conn.link):
		c.redial(conn)
	case conn.session == 0:
		conn.link.send(backends.Request{Op: wire.Open, ID: c.baseID() | openBit | uint64(conn.number)})
	default:
		for r := conn.first; r != nil; r = r.next {
			c.attempt(r)
		}
		c.flush()
	}
}

// stall has a connection resumed once the leader has said again that it leads.
func (c *Client) stall(conn *connection) {
	if !conn.stalled {
		conn.stalled, c.stalled = true, append(c.stalled, conn)
	}
}

// AwaitOpen returns once every connection is open to the leader and has its session. It gives up when the number of
// those has not grown for the timeout.
func (c *Client) AwaitOpen(ctx context.Context, timeout time.Duration) error {
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.awaited = false
	}()
	for most, grew := 0, time.Now(); ; {
		c.mu.Lock()
		c.awaited = true
		open, cause := 0, cmp.Or(c.dialErr, errors.New("no leader answered"))
		for i := range c.pool.all {
			if conn := &c.pool.all[i]; c.leads(conn.link) && conn.session != 0 {
				open++
			}
		}
		c.mu.Unlock()
		switch {
		case open == len(c.pool.all):
			return nil
		case open > most:
			most, grew = open, time.Now()
		case time.Since(grew) > timeout:
			return fmt.Errorf("only %d of %d connections opened, and no more within %s: %w", open, len(c.pool.all), timeout, cause)
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(tick):
		}
	}
}
