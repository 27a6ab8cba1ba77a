package kv

import (
	"math/rand/v2"
	"testing"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/replica/wire"
)

func TestSessionsAndTheirRepliesAreBounded(t *testing.T) {
	const idle, busy = 0, 1
	s := New()
	first := apply(s, put(idle, 1, 1, "k", "v"))
	for id := uint64(11); len(s.sessions.all) < wire.MaxConnections; id += 2 {
		apply(s, put(uint32(id), id, id, "k", "v"))
		if apply(s, put(busy, id+1, id-10, "k", "v")).Status != wire.Done {
			t.Fatal("a session in use was refused")
		}
	}
	if room := cap(s.sessions.find(busy).older); room > 64 {
		t.Errorf("room for %d replies", room)
	}
	s = reloaded(t, s)
	if apply(s, put(2, 1<<20, 1<<20, "stray", "v")).Status != wire.NoSession || s.Holds([]byte("stray")) != 0 {
		t.Error("a session beyond the limit was started")
	}
	if again := apply(s, put(idle, 1, 1, "k", "v")); again.Position != first.Position {
		t.Errorf("the idle session forgot its write: first %+v, again %+v", first, again)
	}
}

// Sessions share one sequence of ids. Writes come late, twice and out of order, with several in each log entry.
func TestEveryWriteOfManySessionsTakesEffectOnceAtAPositionOfItsOwn(t *testing.T) {
	random, s := rand.New(rand.NewPCG(9, 10)), New()
	unfinished := map[uint32][]uint64{}
	first, index, latest := map[uint64]wire.Reply{}, uint64(1), wire.Reply{}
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
