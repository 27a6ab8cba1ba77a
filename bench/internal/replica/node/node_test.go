package node

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/replica/kv"
	"github.com/raftbench/raftbench/bench/internal/replica/wire"
)

func put(id uint64, key, value string) backends.Request {
	return backends.Request{ID: id, Op: backends.Put, Key: []byte(key), Value: []byte(value)}
}

// trace is a seeded mix of every request. Every other swap expects the key's last put.
func trace() (reqs []backends.Request) {
	random, last := rand.New(rand.NewPCG(5, 6)), map[string]uint64{}
	for i := range uint64(200) {
		key := fmt.Sprint("key", random.IntN(12))
		req := backends.Request{ID: wire.FirstID(1) + i, Op: backends.Op(1 + random.IntN(5)), Key: []byte(key)}
		switch req.Op {
		case backends.Put:
			req.Value, last[key] = fmt.Append(nil, i), req.ID
		case backends.CAS:
			req.Value, req.Expect = fmt.Append(nil, i), last[key]*(i%2)
		case backends.Scan:
			req.Limit = 1 + random.IntN(5)
		}
		reqs = append(reqs, req)
	}
	return reqs
}

// alone returns what a store with no Raft around it answers to the trace, and its digest.
func alone(t *testing.T) (replies []string, digest string) {
	store := kv.New()
	var reply wire.Reply
	for _, r := range trace() {
		req := wire.Request{Request: r, Low: r.ID}
		if wire.IsWrite(r.Op) {
			store.Apply(store.Index()+1, &req, &reply)
		} else {
			must(t, reply.Decode(store.Read(nil, &req)[4:]))
		}
		want := backends.Reply{ID: r.ID, Outcome: backends.OK, Seen: reply.Seen, Swapped: reply.Status == wire.Swapped, Value: reply.Body}
		if r.Op == backends.Scan {
			items, err := wire.DecodeItems(nil, reply.Body)
			must(t, err)
			want.Value, want.Items = nil, items
		}
		replies = append(replies, fmt.Sprintf("%+v", want))
	}
	return replies, store.Freeze().Digest()
}

func TestOneTraceGivesTheSameRepliesAndDigestOnEveryBackend(t *testing.T) {
	want, digest := alone(t)
	if all := strings.Join(want, ""); !strings.Contains(all, "Swapped:true") || !strings.Contains(all, "Items:[{") {
		t.Fatal("the trace swaps or scans nothing")
	}
	onEveryBackend(t, SnapshotPolicy{}, func(t *testing.T, c *trio) {
		cl := c.caller()
		for i, req := range trace() {
			if i == 100 {
				c.stop(c.leader())
			}
			if got := cl.do(req); got != want[i] {
				t.Fatalf("request %d:\n got %s\nwant %s", i, got, want[i])
			}
		}
		if got := c.digest(); got != digest {
			t.Errorf("digest %s, want %s", got, digest)
		}
	})
}

func TestARetriedWriteTakesEffectOnceAcrossFailoverSnapshotAndRestart(t *testing.T) {
	onEveryBackend(t, SnapshotPolicy{}, func(t *testing.T, c *trio) {
		id, session := wire.FirstID(9), wire.Session(9, 0)
		first := c.insist(session, id, put(id, "k", "first"))
		c.insist(session, id, put(id+1, "k", "second"))
		retry := func(after string) {
			again := c.insist(session, id, put(id, "k", "first"))
			read := c.insist(0, id, backends.Request{ID: id, Op: backends.Get, Key: []byte("k")})
			if again.Status != wire.Done || again.Position != first.Position || string(read.Body) != "second" {
				t.Fatalf("after %s: first %+v, again %+v, and the key holds %q", after, first, again, read.Body)
			}
		}
		old := c.leader()
		c.stop(old)
		retry("a failover")
		c.start(old)
		c.digest()
		for i, n := range c.nodes {
			_, err := n.groups[0].snapshot(t.Context())
			must(t, err)
			c.stop(i)
		}
		for i := range c.nodes {
			c.start(i)
		}
		retry("a restart from snapshots")
	})
}

func TestAFollowerRefusesAndNamesTheLeaderAndNobodyIsServedWithoutTheToken(t *testing.T) {
	onEveryBackend(t, SnapshotPolicy{}, func(t *testing.T, c *trio) {
		id := wire.FirstID(9)
		for _, op := range []backends.Op{backends.Put, backends.Get} {
			c.await("a refusal that names the leader", func() bool {
				leader := c.leader()
				reply, err := c.attempt((leader+1)%3, "token", 1, id, backends.Request{ID: id, Op: op})
				return err == nil && reply.Status == wire.NotLeader && reply.Seen == uint64(leader+1)
			})
		}
		if reply, err := c.attempt(c.leader(), "guess", 0, id, backends.Request{ID: id, Op: backends.Get}); err == nil {
			t.Errorf("served without the token: %+v", reply)
		}
	})
}

func TestEachNodeSnapshotsByTheSharedTriggerAndALateFollowerIsSentOne(t *testing.T) {
	onEveryBackend(t, SnapshotPolicy{Every: 40, Keep: 5, KeepBytes: 1 << 20}, func(t *testing.T, c *trio) {
		saw := func(n *Node, kind EventKind, from uint64) bool {
			return slices.ContainsFunc(n.journal.after(0), func(e Event) bool { return e.Kind == kind && e.Index >= from && e.Bytes > 0 })
		}
		saves := func(n *Node) int {
			return len(slices.DeleteFunc(n.journal.after(0), func(e Event) bool { return e.Kind != Saved }))
		}
		cl := c.caller()
		cl.do(put(0, "k", "v"))
		late := (c.leader() + 1) % 3
		c.stop(late)
		running := []*Node{c.nodes[(late+1)%3], c.nodes[(late+2)%3]}
		for i := 0; !saw(running[0], Saved, 150) || !saw(running[1], Saved, 150); i++ {
			if i < 30 && saves(running[0]) > 1 || i > 5000 {
				t.Fatalf("the trigger is 40 entries, and after %d writes the events are %+v", i, running[0].journal.after(0))
			}
			cl.do(put(0, fmt.Sprint(i), "v"))
		}
		c.start(late)
		if c.digest(); !saw(c.nodes[late], Installed, 40) {
			t.Error("it caught up from a log that should have been compacted")
		}
	})
}
