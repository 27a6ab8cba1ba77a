package etcdraft

import (
	"time"

	pb "go.etcd.io/raft/v3/raftpb"
)

// tick passes time on to the replicas. With many groups, leaders get a whole heartbeat interval at once. So all their
// heartbeats fall in one turn, and are merged into one frame for each peer, as are the responses.
func (w *worker) tick() {
	now := time.Now()
	due, stride := w.clock.due(now), 1
	if w.host.sharded() {
		stride = w.clock.heartbeat
	}
	w.leaderTicks += due
	leadersDue := w.leaderTicks - w.leaderTicks%stride
	w.leaderTicks -= leadersDue
	for _, r := range w.replicas {
		if r.leading() {
			r.tick(leadersDue)
		} else {
			r.tick(due)
			r.expireReads(now)
		}
	}
}

// withheld counts the ticks that a follower has not been given. The library restarts its election timer at each
// heartbeat or append from the leader, so the ticks between two of those change nothing. Skipping them saves most of
// what an idle follower costs.
type withheld struct {
	on    bool
	ticks int
}

// tick gives the replica count ticks, or withholds them until they could add up to an election timeout.
func (r *replica) tick(count int) {
	if r.withheld.on {
		if r.withheld.ticks += count; r.withheld.ticks < r.worker.clock.election {
			return
		}
		count, r.withheld = r.withheld.ticks, withheld{}
	}
	for range count {
		r.node.Tick()
	}
	if count > 0 && (r.leading() || r.node.HasReady()) {
		r.activate()
	}
}

// settleTicks comes before the library gets a peer's message.
func (r *replica) settleTicks(m *pb.Message) {
	kind := m.GetType()
	if (kind == pb.MsgHeartbeat || kind == pb.MsgApp) && m.GetFrom() == r.leader && m.GetTerm() == r.state.term {
		r.withheld = withheld{on: true}
	} else if r.withheld.on {
		owed := r.withheld.ticks
		r.withheld = withheld{}
		r.tick(owed)
	}
}
