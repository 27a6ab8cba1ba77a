package client

import (
	"bufio"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"strings"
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

	mu      sync.Mutex
	leader  [4]backends.NodeID // whom each node believes in, for group 0; node n leads term n
	second  [4]backends.NodeID // likewise for group 1, if there is one
	answer  [4]wire.Status     // to a put; 0 is silence
	toRead  [4]wire.Status     // likewise to a get
	asked   [4]int
	puts    [4][]wire.Request
	gets    [4][]wire.Request // but for the client's own
	groups  int
	sockets [4][]net.Conn                // open ones
	carried map[uint32]map[net.Conn]bool // the sockets that each session's puts came on
}

func newStage(t *testing.T) *stage { return newStageOf(t, 1, 1) }

func newStageOf(t *testing.T, connections, inFlight int) *stage {
	return newStageWith(t, Config{RetryAfter: 10 * time.Millisecond, Connections: connections, InFlight: inFlight})
}

func newStageWith(t *testing.T, cfg Config) *stage {
	s := &stage{t: t, replies: make(chan backends.Reply, 100), carried: map[uint32]map[net.Conn]bool{}, groups: cfg.Groups,
		leader: [4]backends.NodeID{0, 1, 1, 1}, second: [4]backends.NodeID{0, 2, 2, 2}, toRead: [4]wire.Status{0, wire.Done, wire.Done, wire.Done}}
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
				go s.serve(id, socket)
			}
		}()
	}
	cfg.Number, cfg.Nodes = 1, nodes
	var err error
	s.client, err = New(cfg, func(replies []backends.Reply) {
		for _, r := range replies {
			s.replies <- r
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.client.Close() })
	return s
}

func (s *stage) serve(id backends.NodeID, socket net.Conn) {
	defer socket.Close()
	s.do(func() { s.sockets[id] = append(s.sockets[id], socket) })
	defer s.do(func() { s.sockets[id] = slices.DeleteFunc(s.sockets[id], func(c net.Conn) bool { return c == socket }) })
	var size uint32
	for r := bufio.NewReader(socket); binary.Read(r, binary.LittleEndian, &size) == nil; {
		body, req := make([]byte, size), wire.Request{}
		if _, err := io.ReadFull(r, body); err != nil || req.Decode(body) != nil {
			return
		}
		if reply := s.reply(id, socket, req); reply.Status != 0 {
			_, _ = socket.Write(wire.AppendReply(nil, &reply))
		}
	}
}

func (s *stage) reply(id backends.NodeID, socket net.Conn, req wire.Request) wire.Reply {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch req.Op {
	case wire.Hello:
		return wire.Reply{Status: wire.Welcome}
	case wire.Ask:
		s.asked[id]++
		body := wire.AppendLeadership(nil, wire.Leadership{Leader: s.leader[id], Term: uint64(s.leader[id])})
		if s.groups > 1 {
			body = wire.AppendLeadership(body, wire.Leadership{Group: 1, Leader: s.second[id], Term: uint64(s.second[id])})
		}
		return wire.Reply{Status: wire.Leaders, Body: body}
	case backends.Get:
		if req.ID&checkBit == 0 {
			s.gets[id] = append(s.gets[id], req)
		}
		return wire.Reply{Status: s.toRead[id], ID: req.ID, Seen: uint64(id)}
	case backends.Put:
		s.puts[id] = append(s.puts[id], req)
		if s.carried[req.Session] == nil {
			s.carried[req.Session] = map[net.Conn]bool{}
		}
		s.carried[req.Session][socket] = true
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
	s.do(func() { s.answer[1] = wire.Done; s.sockets[1][0].Close() })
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

func TestAWriteThatIsRefusedForGoodEndsWithItsCause(t *testing.T) {
	s := newStage(t)
	s.do(func() { s.answer[1] = wire.NoSession })
	s.put(0)
	if r := <-s.replies; r.Outcome != backends.Failed || r.Cause != "too many sessions" {
		t.Errorf("%+v", r)
	}
}

func (s *stage) open() {
	s.t.Helper()
	if err := s.client.AwaitOpen(s.t.Context(), time.Minute); err != nil {
		s.t.Fatal(err)
	}
}

func TestEachConnectionHasASessionAndItsShareAndKeepsBothThroughAFailover(t *testing.T) {
	const connections, inFlight = 5, 15
	s := newStageOf(t, connections, inFlight)
	s.open()
	s.do(func() {
		if len(s.sockets[1]) != connections {
			t.Fatalf("%d sockets before any request", len(s.sockets[1]))
		}
	})
	for n := range uint64(inFlight) {
		s.put(n)
	}
	s.await("the writes", func() bool { return len(s.puts[1]) == inFlight })
	s.do(func() { s.leader[2], s.answer[2] = 2, wire.Done })
	for range inFlight {
		<-s.replies
	}
	s.await("all but one socket to the old leader to close", func() bool { return len(s.sockets[1]) == 1 })
	s.do(func() {
		first, bySession := map[uint64]wire.Request{}, map[uint32][]uint64{}
		for _, p := range s.puts[1] {
			first[p.ID], bySession[p.Session] = p, append(bySession[p.Session], p.ID)
		}
		for _, p := range s.puts[2] {
			if ids := bySession[p.Session]; p.Session != first[p.ID].Session || len(ids) != inFlight/connections || p.Low != ids[0] {
				t.Errorf("first %+v, then %+v, in a session of %v", first[p.ID], p, ids)
			}
			if len(s.carried[p.Session]) != 2 {
				t.Errorf("session %d came on %d sockets, want one to each leader", p.Session, len(s.carried[p.Session]))
			}
		}
		if len(s.puts[2]) != inFlight || len(s.sockets[2]) != connections || len(bySession) != connections {
			t.Errorf("%d writes on %d sockets, and %d sessions", len(s.puts[2]), len(s.sockets[2]), len(bySession))
		}
	})
}

func TestOnlyTheWritesOfABrokenConnectionAreSentAgain(t *testing.T) {
	s := newStageOf(t, 3, 3)
	s.open()
	s.put(0)
	second := s.put(1)
	s.put(2)
	s.await("the writes", func() bool { return len(s.puts[1]) == 3 })
	s.do(func() {
		s.answer[1] = wire.Done
		for socket := range s.carried[s.puts[1][slices.IndexFunc(s.puts[1], func(p wire.Request) bool { return p.ID == second })].Session] {
			socket.Close()
		}
	})
	if r := <-s.replies; r.ID != second || r.Outcome != backends.OK || s.client.Retries() != 1 {
		t.Errorf("%+v after %d retries", r, s.client.Retries())
	}
}

func TestWaitingForConnectionsEndsWithTheCountIfNoNodeLeads(t *testing.T) {
	c, err := New(Config{Number: 1, Connections: 3}, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	if err := c.AwaitOpen(t.Context(), time.Millisecond); err == nil || !strings.Contains(err.Error(), "0 of 3 connections") {
		t.Errorf("got %v", err)
	}
}

func TestConnectionsTakeTurnsAndAClosedLoopStaysOnItsOwn(t *testing.T) {
	assign := func(p *pool) *request {
		r := new(request)
		p.assign(r)
		return r
	}
	paced := newPool(4, 4096)
	for i := range 20 {
		r := assign(&paced)
		if r.conn.number != i%4 {
			t.Fatalf("request %d went on connection %d", i, r.conn.number)
		}
		if i%3 == 0 {
			paced.release(r)
		}
	}
	closed, shares := newPool(4, 10), make([]int, 4)
	var all []*request
	for range 10 {
		all = append(all, assign(&closed))
		shares[all[len(all)-1].conn.number]++
	}
	if !slices.Equal(shares, []int{3, 3, 2, 2}) {
		t.Errorf("shares %v", shares)
	}
	for _, i := range []int{7, 2, 9, 0, 4} {
		if closed.release(all[i]); assign(&closed).conn != all[i].conn {
			t.Errorf("the request after number %d changed connections", i)
		}
	}
}

func TestAConnectionThatGetsARequestIsDialledBeforeIdleOnesAndOnlyOnce(t *testing.T) {
	links, q := make([]link, 4), dialQueue{}
	for i := range links {
		links[i].conn = &connection{number: i}
		q.push(&links[i], false)
	}
	for _, i := range []int{2, 2, 1} {
		q.push(&links[i], i == 2)
	}
	var order []int
	for l := q.pop(); l != nil; l = q.pop() {
		order = append(order, l.conn.number)
	}
	if !slices.Equal(order, []int{2, 0, 1, 3}) {
		t.Errorf("dialled %v", order)
	}
}
