package client

import (
	"testing"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/replica/wire"
)

// reader reads one key at a time.
type reader struct {
	*stage
	next uint64
}

func newReader(t *testing.T, cfg Config) *reader {
	cfg.ReadsAny, cfg.InFlight = true, cfg.Connections
	r := &reader{newStageWith(t, cfg), wire.FirstID(1)}
	r.open()
	return r
}

// read returns the node that answered.
func (r *reader) read() backends.NodeID {
	r.client.Send([]backends.Request{{ID: r.next, Op: backends.Get}})
	r.next++
	return backends.NodeID((<-r.replies).Seen)
}

func (r *reader) readUntilAt(node backends.NodeID) {
	r.t.Helper()
	for began := time.Now(); r.read() != node; time.Sleep(time.Millisecond) {
		if time.Since(began) > time.Minute {
			r.t.Fatalf("no read went to node %d", node)
		}
	}
}

var thirdIsNearest = map[backends.NodeID]time.Duration{1: 3 * time.Millisecond, 2: 2 * time.Millisecond, 3: time.Millisecond}

func TestReadsAreSpreadEvenlyOverTheNearestReplicasAndWritesGoToTheLeader(t *testing.T) {
	for want, roundTrips := range map[[4]int]map[backends.NodeID]time.Duration{
		{0, 2, 2, 2}: nil, {0, 0, 0, 6}: thirdIsNearest, {0, 0, 3, 3}: {1: time.Second},
	} {
		r := newReader(t, Config{Connections: 6, RetryAfter: time.Hour, RoundTrips: roundTrips})
		var got [4]int
		for range 6 {
			got[r.read()]++
		}
		if got != want {
			t.Errorf("with round trips %v the nodes answered %v", roundTrips, got[1:])
		}
		if r.client.SetBulk(true); r.read() != 1 {
			t.Error("a bulk read did not go to the leader")
		}
		r.client.SetBulk(false)
		r.put(r.next - wire.FirstID(1))
		r.await("the write to reach the leader", func() bool { return len(r.puts[1]) == 1 })
	}
}

func TestReadsLeaveASilentOrRefusingReplicaAndReturnWhenItWorks(t *testing.T) {
	for _, status := range []wire.Status{0, wire.NotLeader} {
		r := newReader(t, Config{Connections: 2, RetryAfter: 20 * time.Millisecond, RoundTrips: thirdIsNearest})
		r.readUntilAt(3)
		r.do(func() { r.toRead[3] = status })
		r.readUntilAt(2)
		r.do(func() {
			r.toRead[3] = wire.Done
			for _, socket := range r.sockets[3] { // the script never gives the answers that it owes
				socket.Close()
			}
		})
		r.readUntilAt(3)
	}
}

func TestAReadMovesAtOnceWhenItsReplicaDies(t *testing.T) {
	r := newReader(t, Config{Connections: 1, RetryAfter: time.Hour, RoundTrips: thirdIsNearest})
	r.do(func() { r.toRead[3] = 0 })
	r.client.Send([]backends.Request{{ID: r.next, Op: backends.Get}})
	r.await("the read", func() bool { return len(r.gets[3]) == 1 })
	r.do(func() { r.sockets[3][0].Close() })
	if reply := <-r.replies; reply.Outcome != backends.OK || reply.Seen == 3 {
		t.Errorf("%+v", reply)
	}
}

func TestAReplicaThatKnowsNoLeaderOfAGroupIsNotAskedForItsKeys(t *testing.T) {
	r := newReader(t, Config{Connections: 1, RetryAfter: time.Hour, RoundTrips: thirdIsNearest})
	r.do(func() { r.leader[3] = 0 })
	r.readUntilAt(1)
}
