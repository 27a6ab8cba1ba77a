package client

import (
	"context"
	"net"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/replica/wire"
	"github.com/raftbench/raftbench/internal/eventloop"
	"github.com/raftbench/raftbench/internal/tlsconn"
)

const (
	dialTimeout = 2 * time.Second
	// maxQueued is what may wait for room in the sockets to one node.
	maxQueued = 256 << 20
)

// link is one connection's way to one node. The client's lock guards the fields.
type link struct {
	conn   *connection
	peer   *peer
	socket *socket // nil unless it is open

	toDial, urgent bool // it is in the dialQueue, and which part of that
	dialing        bool
	stalled        bool // it is in peer.stalled
}

// needed reports whether the connection may have requests for the node.
func (l *link) needed() bool { return l.peer.leads > 0 || l.conn.replica == l.peer }

// open reports whether the node has taken the link's socket and its token.
func (l *link) open() bool { return l.socket != nil && l.socket.welcomed }

// socket is one TCP connection. A link gets a new one each time that it is dialled.
type socket struct {
	client *Client
	link   *link
	conn   *eventloop.Conn

	// The client's lock guards these.
	batch    []uint64 // the requests to write at the next flush
	welcomed bool
	ended    bool
	closed   chan struct{} // closed when ended is set
}

func (s *socket) send(req backends.Request) {
	if err := s.conn.Send(wire.AppendRequest(nil, &req)); err != nil {
		s.conn.Close(err) // a new socket starts over
	}
}

// dial gives a link a socket, sends the requests that waited for it, and reports whether that worked. It lets go of the
// client's lock meanwhile, or replies would wait behind hundreds of dials after a failover.
func (c *Client) dial(l *link) bool {
	s, address := &socket{client: c, link: l, closed: make(chan struct{})}, l.peer.address
	l.dialing = true
	spare := c.takeSpareSockets(l.conn)
	c.mu.Unlock()
	for _, old := range spare {
		old.conn.Close(errMoved)
		<-old.closed
	}
	err := s.dial(c.ctx, address)
	c.mu.Lock()
	if l.dialing = false; err != nil {
		c.linkErr = err
	}
	if err != nil || s.ended {
		return false
	}
	l.socket = s
	for r := l.conn.requests.first; r != nil; r = r.places[inConnection].next {
		if r.link() == l {
			c.attempt(r)
		}
	}
	c.flush()
	return true
}

// dial connects and gives the token.
func (s *socket) dial(ctx context.Context, address string) error {
	c, dialer := s.client, net.Dialer{Timeout: dialTimeout}
	conn, err := dialer.DialContext(ctx, "tcp", address)
	if err == nil && c.tls != nil {
		conn, err = tlsconn.Client(ctx, conn, c.tls, address)
	}
	if err != nil {
		return err
	}
	err = c.loop.Add(conn, maxQueued/len(c.pool.all), func(conn *eventloop.Conn) eventloop.Receiver {
		s.conn = conn
		return s
	})
	if err == nil {
		s.send(backends.Request{Op: wire.Hello, Value: []byte(c.cfg.Token)})
	}
	return err
}

// Closed implements eventloop.Receiver.
func (s *socket) Closed(cause error) {
	c, l := s.client, s.link
	c.mu.Lock()
	defer c.mu.Unlock()
	s.ended = true
	close(s.closed)
	if !s.welcomed {
		c.linkErr = cause // as when the node refuses the certificate or the token
	}
	if l.socket != s {
		return
	}
	if l.socket = nil; l == l.peer.first() {
		c.lost(l.peer)
	} else {
		c.stall(l)
	}
}
