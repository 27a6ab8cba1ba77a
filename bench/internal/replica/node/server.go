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
	"github.com/raftbench/raftbench/internal/eventloop"
)

const (
	// coresPerLoop leaves most of a large machine to the backend.
	coresPerLoop = 4
	helloTimeout = time.Minute
)

var errToken = errors.New("it did not give this run's token")

// server knows the clients and what to tell them about the leader. It keeps nothing for each request: the reply to a
// write finds its connection by the route that the log entry holds.
type server struct {
	mu sync.Mutex
	// routes is empty unless this node leads, so the other replicas apply writes and stay silent.
	routes   map[wire.Route]*conn
	watchers map[*conn]bool // have asked who leads
	leads    bool
	leader   backends.NodeID
	term     uint64
}

// conn is a client's connection.
type conn struct {
	socket  *eventloop.Conn
	handler *handler
	from    net.Addr
	hello   *time.Timer // nil once the client has given the token
	closed  bool

	bound  atomic.Uint64 // the last wire.Route that was bound to it, for as long as that holds
	routes []wire.Route  // all that ever were; the server's lock guards it
}

func (c *conn) send(frames []byte) {
	if err := c.socket.Send(frames); err != nil {
		c.socket.Close(err) // the client will send again on a new connection
	}
}

func (c *conn) reply(r wire.Reply) {
	var buf [32]byte
	c.send(wire.AppendReply(buf[:0], &r))
}

// bind sends the replies of a route to c from now on.
func (s *server) bind(route wire.Route, c *conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.leads {
		return
	}
	if old := s.routes[route]; old != c {
		if old != nil {
			old.bound.Store(0) // if that is the newer connection after all, its next write takes the route back
		}
		s.routes[route], c.routes = c, append(c.routes, route)
	}
	c.bound.Store(uint64(route))
}

// route returns the connection that waits for the replies of a route, or nil.
func (s *server) route(route wire.Route) *conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.routes[route]
}

// leave forgets a connection that has ended.
func (s *server) leave(c *conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.watchers, c)
	for _, route := range c.routes {
		if s.routes[route] == c {
			delete(s.routes, route)
		}
	}
}

// announce notes a new leader or term. If this node led until now, it tells its clients, since their writes may never
// be answered.
func (n *Node) announce(leader backends.NodeID, term uint64) {
	s := &n.server
	s.mu.Lock()
	defer s.mu.Unlock()
	led := s.leads
	s.leader, s.term, s.leads = leader, term, leader == n.cfg.ID
	n.leads.Store(s.leads) // under the lock, so that whoever sees it set can bind a route
	if !led {
		return
	}
	for c := range s.watchers {
		s.tell(c)
	}
	if !s.leads {
		for _, c := range s.routes {
			c.bound.Store(0)
			c.routes = nil
		}
		clear(s.routes)
	}
}

// tell needs the lock, so that a client hears of leaders in their order.
func (s *server) tell(c *conn) {
	c.reply(wire.Reply{Status: wire.Leader, Seen: uint64(s.leader), Position: s.term})
}

func (s *server) answer(c *conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.watchers[c] = true
	s.tell(c)
}

func (s *server) knownLeader() backends.NodeID {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.leader
}

// serveClients deals connections out to a few event loops, until the node stops.
func (n *Node) serveClients(l net.Listener, loops int) error {
	defer l.Close()
	defer context.AfterFunc(n.ctx, func() { _ = l.Close() })()
	handlers := make([]*handler, loops)
	for i := range handlers {
		h := &handler{node: n}
		var err error
		if h.loop, err = eventloop.New(h.submit); err != nil {
			return err
		}
		defer h.loop.Close()
		handlers[i] = h
	}
	for i := 0; ; i++ {
		socket, err := l.Accept()
		if err != nil {
			return err
		}
		c := &conn{handler: handlers[i%len(handlers)], from: socket.RemoteAddr()}
		err = c.handler.loop.Add(socket.(*net.TCPConn), 2*wire.MaxReply, func(socket *eventloop.Conn) eventloop.Receiver {
			c.socket, c.hello = socket, time.AfterFunc(helloTimeout, func() { socket.Close(errToken) })
			return c
		})
		if err != nil {
			return err
		}
	}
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
