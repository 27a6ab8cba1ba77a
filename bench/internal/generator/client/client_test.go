package client

import (
	"net"
	"sync"
	"testing"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/replica/wire"
)

// stage is three scripted nodes.
type stage struct {
	t       *testing.T
	client  *Client
	replies chan backends.Reply

	mu       sync.Mutex
	leader   [4]backends.NodeID // whom each node believes in; node n leads term n
	answer   [4]wire.Status     // to a put; 0 is silence
	asked    [4]int
	puts     [4][]wire.Request
	sessions uint64
	sockets  [4]net.Conn
}

func newStage(t *testing.T) *stage {
	s := &stage{t: t, replies: make(chan backends.Reply, 10), leader: [4]backends.NodeID{0, 1, 1, 1}}
	nodes := map[backends.NodeID]string{}
	for id := backends.NodeID(1); id <= 3; id++ {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { l.Close() })
		nodes[id] = l.Addr().String()
		go func() {
			for socket, err := l.Accept(); err == nil; socket, err = l.Accept() {
				s.serve(id, socket)
			}
		}()
	}
	s.client = New(Config{Number: 1, Nodes: nodes, RetryAfter: 10 * time.Millisecond}, func(replies []backends.Reply) {
		for _, r := range replies {
			s.replies <- r
		}
	})
	t.Cleanup(func() { s.client.Close() })
	return s
}

func (s *stage) serve(id backends.NodeID, socket net.Conn) {
	defer socket.Close()
	s.do(func() { s.sockets[id] = socket })
	reader := wire.NewReader(socket, wire.MaxRequest)
	for bodies, err := reader.Next(); err == nil; bodies, err = reader.Next() {
		for _, body := range bodies {
			var req wire.Request
			if req.Decode(body) != nil {
				return
			}
			if reply := s.reply(id, req); reply.Status != 0 {
				_, _ = socket.Write(wire.AppendReply(nil, &reply))
			}
		}
	}
}

func (s *stage) reply(id backends.NodeID, req wire.Request) wire.Reply {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch leader := uint64(s.leader[id]); req.Op {
	case wire.Ask:
		s.asked[id]++
		return wire.Reply{Status: wire.Leader, Seen: leader, Position: leader}
	case wire.Open:
		s.sessions++
		return wire.Reply{Status: wire.Done, ID: req.ID, Seen: s.sessions}
	case backends.Put:
		s.puts[id] = append(s.puts[id], req)
		if s.answer[id] == wire.NotLeader {
			s.leader[id] = 0
		}
		return wire.Reply{Status: s.answer[id], ID: req.ID}
	}
	return wire.Reply{}
}

func (s *stage) do(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

func (s *stage) await(what string, done func() bool) {
	s.t.Helper()
	for began, ok := time.Now(), false; ; time.Sleep(time.Millisecond) {
		if s.do(func() { ok = done() }); ok {
			return
		}
		if time.Since(began) > time.Minute {
			s.t.Fatalf("waited in vain for %s", what)
		}
	}
}

func (s *stage) put(n uint64) uint64 {
	id := wire.FirstID(1) + n
	s.client.Send([]backends.Request{{ID: id, Op: backends.Put, Key: []byte("k")}})
	return id
}

func TestASlowLeaderIsNotSentAWriteAgainButANewLeaderIs(t *testing.T) {
	s := newStage(t)
	id := s.put(0)
	s.await("the client to ask the others, again and again", func() bool { return len(s.puts[1]) > 0 && s.asked[2] > 20 && s.asked[3] > 20 })
	s.do(func() { s.leader[2], s.answer[2] = 2, wire.Done })
	if r := <-s.replies; r.ID != id || r.Outcome != backends.OK {
		t.Errorf("%+v", r)
	}
	s.do(func() {
		if len(s.puts[1]) != 1 || len(s.puts[2]) != 1 || len(s.puts[3]) != 0 || s.puts[1][0].Session != s.puts[2][0].Session {
			t.Errorf("the nodes were sent %+v", s.puts)
		}
	})
}

func TestAWriteIsSentAgainAfterABrokenConnection(t *testing.T) {
	s := newStage(t)
	s.put(0)
	s.await("the write", func() bool { return len(s.puts[1]) == 1 })
	s.do(func() { s.answer[1] = wire.Done; s.sockets[1].Close() })
	if r := <-s.replies; r.Outcome != backends.OK || s.client.Retries() != 1 {
		t.Errorf("%+v after %d retries", r, s.client.Retries())
	}
}

func TestAWriteHasFailedOnlyIfEveryAttemptWasRefused(t *testing.T) {
	s := newStage(t)
	unanswered := s.put(0)
	s.await("the write", func() bool { return len(s.puts[1]) == 1 })
	s.do(func() { s.leader[1], s.leader[2], s.answer[2] = 0, 2, wire.NotLeader })
	s.await("a refusal", func() bool { return len(s.puts[2]) == 1 })
	s.do(func() { s.leader[3], s.answer[3] = 3, wire.NotLeader })
	refused := s.put(1)
	var asked int
	s.await("a refusal", func() bool { asked = s.asked[3]; return len(s.puts[3]) > 0 })
	s.await("the refusal to be heard", func() bool { return s.asked[3] > asked+1 })
	if a, b := s.client.Abandon(unanswered), s.client.Abandon(refused); a != backends.Unknown || b != backends.Failed {
		t.Errorf("outcomes %d and %d, want unknown and failed", a, b)
	}
}

func TestEachWriteNamesTheLowestUnfinishedOne(t *testing.T) {
	s := newStage(t)
	first, second := s.put(0), s.put(1)
	s.await("the writes", func() bool { return len(s.puts[1]) == 2 })
	s.client.Abandon(first)
	s.put(2)
	s.await("the writes", func() bool { return len(s.puts[1]) == 3 })
	s.do(func() {
		if p := s.puts[1]; p[1].Low != first || p[2].Low != second {
			t.Errorf("%+v", p)
		}
	})
}

func TestAWriteInDoubtIsNeverSentUnderANewSession(t *testing.T) {
	s := newStage(t)
	s.put(0)
	s.await("the write", func() bool { return len(s.puts[1]) == 1 })
	s.do(func() { s.answer[1] = wire.NoSession })
	s.put(1)
	if r := <-s.replies; r.Outcome != backends.Failed {
		t.Errorf("%+v", r)
	}
	s.do(func() { s.answer[1] = wire.Done })
	third := s.put(2)
	if r := <-s.replies; r.ID != third || r.Outcome != backends.OK {
		t.Errorf("%+v", r)
	}
	s.do(func() {
		if p := s.puts[1]; len(p) != 3 || p[2].Session != 2 {
			t.Errorf("%+v", p)
		}
	})
}
