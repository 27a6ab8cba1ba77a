package kv

import (
	"math/rand/v2"
	"testing"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/replica/wire"
)

func TestSessionsAndTheirRepliesAreBounded(t *testing.T) {
	s := New()
	idle, busy := open(s), open(s)
	for id := uint64(11); id < 2*maxSessions; id++ {
		if open(s); apply(s, put(busy, id, id-10, "k", "v")).Status != wire.Done {
			t.Fatal("a session in use expired")
		}
	}
	if n, room := len(s.sessions.all), cap(s.sessions.find(busy).buf); n > maxSessions || n < wire.MaxConnections || room > 64 {
		t.Errorf("%d sessions; room for %d replies", n, room)
	}
	if apply(s, put(idle, 1, 1, "k", "v")).Status != wire.NoSession {
		t.Error("the idle session did not expire")
	}
}

// Sessions share one sequence of ids. Writes come late, twice and out of order, with several in each log entry.
func TestEveryWriteOfManySessionsTakesEffectOnceAtAPositionOfItsOwn(t *testing.T) {
	random, s := rand.New(rand.NewPCG(9, 10)), New()
	unfinished := map[uint32][]uint64{}
	for range 50 {
		open(s)
	}
	first, index, latest := map[uint64]wire.Reply{}, s.Index(), wire.Reply{}
	for id := uint64(1); id < 20_000; id++ {
		session := 1 + random.Uint32N(50)
		ids := append(unfinished[session], id)
		ids = ids[random.IntN(2)*(len(ids)/4):]
		unfinished[session] = ids
		if random.IntN(5) == 0 {
			index++
			if random.IntN(100) == 0 {
				s = reloaded(t, s)
			}
		}
		req, reply := put(session, ids[random.IntN(len(ids))], ids[0], "k", "v"), wire.Reply{}
		s.Apply(index, &req, &reply)
		if was, again := first[req.ID]; again {
			if reply.Position != was.Position || reply.Seen != was.Seen {
				t.Fatalf("first %+v, again %+v", was, reply)
			}
		} else if reply.Status != wire.Done || reply.Position <= latest.Position || reply.Seen != latest.ID {
			t.Fatalf("%+v after %+v", reply, latest)
		} else {
			first[req.ID], latest = reply, reply
		}
		get, view := wire.Request{Request: backends.Request{Op: backends.Get, Key: []byte("k")}}, s.Freeze()
		for _, frame := range [][]byte{s.Read(nil, &get), view.Read(nil, &get)} {
			if err := reply.Decode(frame[4:]); err != nil || reply.Seen != latest.ID || reply.Position < latest.Position {
				t.Fatalf("read %+v after %+v", reply, latest)
			}
		}
		view.Release()
	}
}
