package node

import (
	"fmt"
	"testing"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/replica/wire"
)

func TestEveryReplicaReadsTheLatestWriteAndOneThatIsAloneReadsNothing(t *testing.T) {
	for _, f := range libraries {
		t.Run(f.Name, func(t *testing.T) {
			t.Parallel()
			if !f.Capabilities.FollowerReads {
				t.Skip("only its leader reads")
			}
			c, id := newTrioWith(t, f, Config{ReadsAny: true}), wire.FirstID(9)
			read := backends.Request{ID: id, Op: backends.Get, Key: []byte("k")}
			for i := range 9 {
				id++
				c.insist(1, id, put(id, "k", fmt.Sprint(i)))
				var reply wire.Reply
				c.await("a read", func() bool {
					reply, _ = c.attempt(i%3, "token", 0, read.ID, read)
					return reply.Status == wire.Done
				})
				if reply.Seen != id {
					t.Fatalf("node %d read %+v after write %d", i%3+1, reply, id)
				}
			}
			leader := c.leader()
			c.stop(leader)
			c.stop((leader + 1) % 3)
			if reply, err := c.attempt((leader+2)%3, "token", 0, read.ID, read); err != nil || reply.Status == wire.Done {
				t.Errorf("a replica with no majority gave %+v (%v)", reply, err)
			}
		})
	}
}

func TestAFollowerReadsOnlyUnderReadsAnyAndMayBeMadeStale(t *testing.T) {
	h := newHosted(t, Config{Groups: 2})
	h.host.cfg.Groups[1].LeaderChanged(2, 2)
	h.expect(0, wire.Deposed, 0)
	h.sendAll(backends.Request{ID: 5, Op: backends.Get, Group: 1})
	h.expect(0, wire.NotLeader, 5)

	h = newHosted(t, Config{Groups: 2, ReadsAny: true})
	follower := h.host.cfg.Groups[1]
	follower.LeaderChanged(2, 2)
	h.expect(0, wire.Deposed, 0)
	for version, bugs := range [][]Bug{{{Name: staleReads}}, nil} {
		id := uint64(version + 1)
		h.node.setFaults(Faults{Version: id, Bugs: bugs})
		follower.Machine.Apply([]backends.Entry{{Index: id, Data: frame(1, 0, writeTo(1, id))[4:]}})
		if stale := h.holds(1) != id; stale != (bugs != nil) {
			t.Errorf("with the bugs %v, stale is %v", bugs, stale)
		}
	}
}
