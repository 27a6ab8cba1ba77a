package custom

import "time"

// Status is a server's own view of the cluster.
type Status struct {
	Leader   uint64 // 0 if none is known
	Term     uint64
	Commit   uint64   // the last index known to be committed
	Applied  uint64   // the last index that the state machine has been through
	Members  []Member // by id; during a change, both the old and the new
	Changing bool     // a change of membership is under way
	Syncs    uint64   // syncs of the log since Open, those that preallocate its segments included

	Last      uint64     // the last index in the log
	Snapshot  uint64     // the last index in the newest snapshot; 0 if there is none
	Followers []Progress // on the leader, every other member by id; elsewhere nil
}

// Progress is what the leader knows of a follower or a learner.
type Progress struct {
	ID            uint64
	Match         uint64        // the last index known to be synced there
	Silence       time.Duration // since it last answered, or since this leader began to send to it
	NeedsSnapshot bool          // one is being sent to it
	// CaughtUp means that it answers, and that its log is less than ElectionTimeout behind the leader's. A learner can
	// then be promoted without holding up commits. Its state machine may still be applying that log.
	CaughtUp bool
}

// Status does not wait for other servers.
func (n *Node) Status() Status {
	n.mu.Lock()
	s, leader, followers := n.raft.Status(), n.leader.id, n.raft.Followers(n.now())
	n.mu.Unlock()
	status := Status{
		Leader: leader, Term: s.Term, Commit: s.Commit, Applied: s.Applied, Changing: s.Changing(), Syncs: n.raft.Syncs(),
		Last: s.Last, Snapshot: s.SnapshotIndex,
	}
	for _, m := range s.Membership {
		status.Members = append(status.Members, Member{ID: m.ID, Address: m.Address, Learner: !m.Voter && !m.OldVoter})
	}
	if leader == n.cfg.ID { // a stopped Node leads nobody
		for _, p := range followers {
			status.Followers = append(status.Followers, Progress(p))
		}
	}
	return status
}

// Counters count what a server has done since Open. None ever falls.
type Counters struct {
	Campaigns     uint64 // elections that it stood in; pre-votes do not count
	LeaderChanges uint64 // terms in which it led or heard from a leader

	Proposals        uint64 // commands accepted
	ProposalsRefused uint64

	Reads        uint64 // read barriers accepted
	ReadRounds   uint64 // rounds of heartbeats that it began for reads, as leader
	ReadRequests uint64 // requests for a read index that it sent, as follower

	MessagesSent     uint64
	MessagesReceived uint64
	EntryBytesSent   uint64 // to all followers together, repeats included
	AppendsRejected  uint64 // because this server's log lacked the entry before

	SnapshotsTaken     uint64
	SnapshotsSent      uint64 // transfers begun
	SnapshotsInstalled uint64 // from a leader
}

// Counters returns the counts so far, for monitoring.
func (n *Node) Counters() Counters {
	n.mu.Lock()
	defer n.mu.Unlock()
	return Counters(n.raft.Counters())
}
