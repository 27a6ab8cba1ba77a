package node

import (
	"context"
	"crypto/subtle"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/replica/wire"
	"github.com/raftbench/raftbench/internal/sender"
)

// server knows the clients and what to tell them about the leader. It keeps nothing for each request: a reply finds
// its way by the client number in the request's id.
type server struct {
	mu     sync.Mutex
	conns  map[uint16]*conn
	leader backends.NodeID
	term   uint64
}

type conn struct {
	sender *sender.Sender
	// awaiting is set while writes that came on this connection may be in the log. Other replicas stay silent.
	awaiting atomic.Bool
}

func (c *conn) send(frames []byte) {
	if c.sender.Send(frames) != nil {
		c.sender.Close() // the client will send again on a new connection
	}
}

func (c *conn) reply(r wire.Reply) {
	var buf [32]byte
	c.send(wire.AppendReply(buf[:0], &r))
}

func (s *server) awaiting(client uint16) *conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c := s.conns[client]; c != nil && c.awaiting.Load() {
		return c
	}
	return nil
}

// announce tells the clients with writes here that the leader changed, as those writes may now never be answered.
func (s *server) announce(leader backends.NodeID, term uint64, leads bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.leader, s.term = leader, term
	for _, c := range s.conns {
		if c.awaiting.Load() {
			c.awaiting.Store(leads)
			s.tell(c)
		}
	}
}

// tell needs the lock, so that a client hears of leaders in their order.
func (s *server) tell(c *conn) {
	c.reply(wire.Reply{Status: wire.Leader, Seen: uint64(s.leader), Position: s.term})
}

func (s *server) answer(c *conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tell(c)
}

func (s *server) knownLeader() backends.NodeID {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.leader
}

// join makes c the client's connection until leave is called.
func (s *server) join(client uint16, c *conn) (leave func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.conns == nil {
		s.conns = map[uint16]*conn{}
	}
	s.conns[client] = c
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.conns[client] == c {
			delete(s.conns, client)
		}
	}
}

func (n *Node) accept(l net.Listener) {
	defer context.AfterFunc(n.ctx, func() { _ = l.Close() })()
	for {
		socket, err := l.Accept()
		if err != nil {
			if n.ctx.Err() == nil {
				n.fail(err)
			}
			return
		}
		n.workers.Go(func() {
			if err := n.serve(socket); errors.Is(err, wire.ErrMalformed) || errors.Is(err, errToken) {
				n.log.Warn("closed a client's connection", "from", socket.RemoteAddr(), "error", err)
			}
		})
	}
}

var errToken = errors.New("it did not give this run's token")

func (n *Node) serve(socket net.Conn) error {
	c := &conn{sender: sender.New(socket, 2*wire.MaxReply)}
	defer c.sender.Close()
	defer context.AfterFunc(n.ctx, c.sender.Close)()

	reader := wire.NewReader(socket, wire.MaxRequest)
	_ = socket.SetReadDeadline(time.Now().Add(time.Minute)) // fails only if closed, and then so does the read
	bodies, err := reader.Next()
	if err != nil {
		return err
	}
	_ = socket.SetReadDeadline(time.Time{})
	var hello wire.Request
	if hello.Decode(bodies[0]) != nil || hello.Op != wire.Hello || subtle.ConstantTimeCompare(hello.Value, []byte(n.cfg.Token)) != 1 {
		return errToken
	}
	defer n.server.join(wire.ClientOf(hello.ID), c)()

	h := handler{node: n, conn: c}
	for bodies = bodies[1:]; ; {
		if err := h.admit(bodies); err != nil {
			return err
		}
		if bodies, err = reader.Next(); err != nil {
			return err
		}
	}
}
