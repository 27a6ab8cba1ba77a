package node

import (
	"sync"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/replica/wire"
)

// server knows the clients and what to tell them about the leaders. It keeps nothing for each request: the reply to a
// write finds its connection by the session that the log entry holds.
type server struct {
	routing sync.RWMutex
	routes  map[uint32]*conn // by session

	mu       sync.Mutex
	watchers map[*conn]uint64 // those that have asked who leads, with the count of changes at their last answer
	leaders  []leadership     // by group
	changes  uint64
}

type leadership struct {
	wire.Leadership
	changed uint64 // the server's count of changes at its last one
}

// boundTo is never 0.
func boundTo(session uint32) uint64 { return uint64(session) + 1 }

// bind sends the replies of a session to c from now on, unless a newer connection has them. Writes may still be arriving
// on a connection that its client has replaced.
func (s *server) bind(session uint32, c *conn) {
	s.routing.Lock()
	defer s.routing.Unlock()
	if old := s.routes[session]; old != c {
		if old != nil {
			if old.serial > c.serial {
				return
			}
			old.bound.Store(0)
		}
		s.routes[session], c.sessions = c, append(c.sessions, session)
	}
	c.bound.Store(boundTo(session))
}

// route fills in the connection that waits for each run of replies, or nil.
func (s *server) route(runs []run) {
	s.routing.RLock()
	defer s.routing.RUnlock()
	for i := range runs {
		runs[i].to = s.routes[runs[i].session]
	}
}

// leave forgets a connection that has ended.
func (s *server) leave(c *conn) {
	s.mu.Lock()
	delete(s.watchers, c)
	s.mu.Unlock()
	s.routing.Lock()
	defer s.routing.Unlock()
	for _, session := range c.sessions {
		if s.routes[session] == c {
			delete(s.routes, session)
		}
	}
}

// announce notes a new leader or term. If this node led until now, it tells its clients, since their writes may never
// be answered. All telling is under the lock, so that a client hears of leaders in their order.
func (g *group) announce(leader backends.NodeID, term uint64) {
	s, now := &g.node.server, wire.Leadership{Group: g.number, Leader: leader, Term: term}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.changes++
	s.leaders[g.number] = leadership{now, s.changes}
	if led := g.leads.Swap(leader == g.node.cfg.ID); led {
		for c := range s.watchers {
			c.reply(wire.Reply{Status: wire.Deposed, Body: wire.AppendLeadership(nil, now)})
		}
	}
}

// answer tells a client what has changed since it last asked.
func (s *server) answer(c *conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var body []byte
	if told := s.watchers[c]; told < s.changes {
		for _, l := range s.leaders {
			if l.changed > told {
				body = wire.AppendLeadership(body, l.Leadership)
			}
		}
	}
	s.watchers[c] = s.changes
	c.reply(wire.Reply{Status: wire.Leaders, Body: body})
}

func (s *server) knownLeader(group int) backends.NodeID {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.leaders[group].Leader
}
