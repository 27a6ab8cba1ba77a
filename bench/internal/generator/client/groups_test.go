package client

import (
	"strings"
	"testing"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/replica/wire"
)

func twoGroups(t *testing.T, connections int) *stage {
	s := newStageWith(t, Config{Groups: 2, RetryAfter: 10 * time.Millisecond, Connections: connections, InFlight: 100})
	s.open()
	return s
}

func (s *stage) putIn(group int, n uint64) uint64 {
	id := wire.FirstID(1) + n
	s.client.Send([]backends.Request{{ID: id, Op: backends.Put, Key: []byte("k"), Group: group}})
	return id
}

func TestEachConnectionHasASocketToEachLeaderAndOneSession(t *testing.T) {
	const connections = 3
	s := twoGroups(t, connections)
	s.do(func() {
		if a, b, c := len(s.sockets[1]), len(s.sockets[2]), len(s.sockets[3]); a != connections || b != connections || c > 1 {
			t.Errorf("the nodes have %d, %d and %d sockets", a, b, c)
		}
	})
	for n := range 2 * connections {
		s.putIn(n%2, uint64(n))
	}
	s.await("the writes", func() bool { return len(s.puts[1])+len(s.puts[2]) == 2*connections })
	s.do(func() {
		for group, puts := range s.puts[1:3] {
			for _, p := range puts {
				if p.Group != group || len(s.carried[p.Session]) != 2 {
					t.Errorf("node %d got %+v, in a session on %d sockets", group+1, p, len(s.carried[p.Session]))
				}
			}
		}
	})
}

func TestADeadGroupHoldsUpNoOtherAndOnlyItsWritesMove(t *testing.T) {
	s := twoGroups(t, 1)
	s.do(func() { s.answer[2] = wire.Done })
	stuck, live := s.putIn(0, 0), s.putIn(1, 1)
	if r := <-s.replies; r.ID != live {
		t.Fatalf("%+v", r)
	}
	s.do(func() {
		if low := s.puts[2][0].Low; low != live {
			t.Errorf("the live group must remember replies from %d on, not %d", low, live)
		}
		s.answer[2] = 0
	})
	s.putIn(1, 2)
	s.await("the writes", func() bool { return len(s.puts[1]) == 1 && len(s.puts[2]) == 2 })
	s.do(func() { s.leader[3], s.answer[3] = 3, wire.Done })
	if r := <-s.replies; r.ID != stuck || s.client.Retries() != 1 {
		t.Errorf("%+v after %d retries", r, s.client.Retries())
	}
	if _, sent := s.client.ProbeGroup(1, nil); sent {
		t.Error("a group that kept its leader was probed")
	}
	probe, _ := s.client.ProbeGroup(0, nil)
	if r := <-s.replies; r.ID != probe || r.Seen != 1 {
		t.Errorf("the probe of the deposed leader gave %+v", r)
	}
}

func TestWaitingForConnectionsNamesTheGroupsWithoutALeader(t *testing.T) {
	s := newStageWith(t, Config{Groups: 3, Connections: 1}) // no node speaks of the third
	s.await("both leaders to be found", func() bool { return s.asked[1] > 1 && s.asked[2] > 1 })
	if err := s.client.AwaitOpen(t.Context(), time.Millisecond); err == nil || !strings.Contains(err.Error(), "2 of 3 groups") {
		t.Errorf("got %v", err)
	}
}

func TestALongWaitForConnectionsLeavesNoIdleGroupSoughtFor(t *testing.T) {
	s := twoGroups(t, 1)
	c := s.client
	c.mu.Lock()
	for i := range c.groups {
		c.groups[i].quiet = time.Hour // as if the connections had taken that long to open
	}
	c.mu.Unlock()
	s.open()
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := range c.groups {
		if quiet := c.groups[i].quiet; quiet > c.cfg.RetryAfter {
			t.Errorf("group %d has no request, and its leader counts as silent for %s", i+1, quiet)
		}
	}
}
