package node

import (
	"context"
	"crypto/subtle"
	"errors"
	"net"
	"sync/atomic"
	"time"

	"github.com/raftbench/raftbench/bench/internal/replica/wire"
	"github.com/raftbench/raftbench/internal/eventloop"
	"github.com/raftbench/raftbench/internal/tlsconn"
)

const (
	// coresPerLoop leaves most of a large machine to the backend.
	coresPerLoop = 4
	helloTimeout = time.Minute
)

var errToken = errors.New("it did not give this run's token")

// conn is a client's connection.
type conn struct {
	socket  *eventloop.Conn
	handler *handler
	serial  int // in the order of accepting
	from    net.Addr
	hello   *time.Timer // nil once the client has given the token

	bound    atomic.Uint64 // boundTo the last session that was bound to it, for as long as that holds
	sessions []uint32      // all that ever were; the server's routing lock guards it
	closed   bool          // only the loop uses it
}

func (c *conn) reply(r wire.Reply) {
	var buf [32]byte
	if err := c.socket.Send(wire.AppendReply(buf[:0], &r)); err != nil {
		c.socket.Close(err) // the client will send again on a new connection
	}
}

// serveClients deals connections out to a few event loops, until the node stops.
func (n *Node) serveClients(l net.Listener, loops int) (err error) {
	defer l.Close()
	defer context.AfterFunc(n.ctx, func() { _ = l.Close() })()
	handlers := make([]*handler, loops)
	for i := range handlers {
		if handlers[i], err = newHandler(n); err != nil {
			return err
		}
		defer handlers[i].loop.Close()
	}
	for i := 0; ; i++ {
		socket, err := l.Accept()
		if err != nil {
			return err
		}
		c := &conn{handler: handlers[i%len(handlers)], serial: i, from: socket.RemoteAddr()}
		if n.tls != nil {
			n.workers.Go(func() { c.handshake(socket) })
		} else if err := c.join(socket); err != nil {
			return err
		}
	}
}

// handshake has a goroutine of its own, so that a slow or silent caller holds up nobody.
func (c *conn) handshake(socket net.Conn) {
	n := c.handler.node
	secured, err := tlsconn.Server(n.ctx, socket, n.tls)
	if err == nil {
		err = c.join(secured)
	}
	if err != nil && n.ctx.Err() == nil {
		n.log.Warn("refused a client's connection", "from", c.from, "error", err)
	}
}

func (c *conn) join(socket net.Conn) error {
	return c.handler.loop.Add(socket, 2*wire.MaxReply, c.accept)
}

func (c *conn) accept(socket *eventloop.Conn) eventloop.Receiver {
	c.socket, c.hello = socket, time.AfterFunc(helloTimeout, func() { socket.Close(errToken) })
	return c
}

// Receive implements eventloop.Receiver.
func (c *conn) Receive(data []byte) (used int, err error) {
	h := c.handler
	if h.bodies, used, err = wire.Split(h.bodies[:0], data, wire.MaxRequest); err != nil {
		return 0, err
	}
	bodies := h.bodies
	if c.hello != nil && len(bodies) > 0 {
		var hello wire.Request
		if hello.Decode(bodies[0]) != nil || hello.Op != wire.Hello || subtle.ConstantTimeCompare(hello.Value, []byte(h.node.cfg.Token)) != 1 {
			return 0, errToken
		}
		c.hello.Stop()
		c.hello, bodies = nil, bodies[1:]
		c.reply(wire.Reply{Status: wire.Welcome})
	}
	return used, h.admit(c, bodies)
}

// Closed implements eventloop.Receiver.
func (c *conn) Closed(cause error) {
	n := c.handler.node
	if c.hello != nil {
		c.hello.Stop()
	}
	c.closed = true
	n.server.leave(c)
	if errors.Is(cause, wire.ErrMalformed) || errors.Is(cause, errToken) {
		n.log.Warn("closed a client's connection", "from", c.from, "error", cause)
	}
}
