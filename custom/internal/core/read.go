package core

import "time"

// roundOverlap is the age at which an unanswered round no longer holds back the next. On a fast network rounds run
// one at a time and gather many reads; on a slow one a read still waits for only one round trip.
const roundOverlap = time.Millisecond

type readState struct {
	wanted    bool // a read waits for a round to start
	startedAt time.Duration
	confirmed uint64
}

// ReadTicket names the round that a read waits for. Reads that arrive before a round starts share it.
type ReadTicket struct {
	Term, Round uint64
	Follower    bool // Round is the number of a request to the leader
}

// Read registers a read that has just arrived. It waits for a round of heartbeats to confirm that we still lead (§6.4).
// With Config.FollowerReads, any other server that knows the leader asks it, and gives up after ElectionMin.
func (n *Node) Read() (ReadTicket, error) {
	if n.role != Leader {
		return n.readAsFollower()
	}
	n.counters.Reads++
	n.lead.reads.wanted = true
	return ReadTicket{Term: n.Term, Round: n.round + 1}, nil
}

// ReadIndex reports whether a read may be served once the state machine has applied up to index. It returns
// ErrNotLeader if that will never be so.
func (n *Node) ReadIndex(t ReadTicket) (index uint64, ready bool, err error) {
	if t.Follower {
		return n.followerReadIndex(t)
	}
	if n.role != Leader || n.Term != t.Term {
		return 0, false, ErrNotLeader
	}
	confirmed := n.lead.reads.confirmed >= t.Round || n.cfg.Bug == BugReadUnconfirmed
	current := n.commit >= n.lead.noop || n.cfg.Bug == BugReadBeforeNoop
	return n.commit, confirmed && current, nil
}

func (n *Node) startRound() {
	r := &n.lead.reads
	if !r.wanted || r.confirmed < n.round && n.now-r.startedAt < roundOverlap {
		return
	}
	n.round++
	n.counters.ReadRounds++
	r.wanted, r.startedAt = false, n.now
	for _, p := range n.lead.followers {
		p.needsReply = p.needsReply || n.config().members.Votes(p.id)
	}
	n.confirmRounds()
}

func (n *Node) confirmRounds() {
	n.lead.reads.confirmed = max(n.lead.reads.confirmed, n.quorum(func(id ID) uint64 {
		if id == n.cfg.ID {
			return n.round
		}
		return n.progress(id).round
	}))
}
