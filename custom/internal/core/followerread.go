package core

import (
	"slices"
	"time"
)

// A follower serves a read from its own state machine, once that has reached a read index which the leader gave after
// the read arrived (§6.4). One request stands for all the reads that arrived before it was first sent.

// maxReadRequests bounds the requests that wait, on a follower and for each follower on the leader.
const maxReadRequests = 4096

// followerReads is a follower's side, for one term. Requests are numbered from 1.
type followerReads struct {
	wanted  bool // a read waits for the next request
	pending []sentRequest

	sent, answered uint64 // the newest request that was sent, and that has a read index
	sentAt         time.Duration
	// Reads that wait for a request up to ready may be served at readyIndex. Others up to failed are refused.
	ready, readyIndex, failed uint64
}

// sentRequest waits for its read index, and then for the commit index to reach that.
type sentRequest struct {
	number, index uint64
	expiresAt     time.Duration
}

// receivedRequest waits at the leader for a round of heartbeats that began after it arrived.
type receivedRequest struct{ boot, number, round uint64 }

func (n *Node) readAsFollower() (ReadTicket, error) {
	if !n.cfg.FollowerReads || n.leader == 0 {
		return ReadTicket{}, ErrNotLeader
	}
	n.counters.Reads++
	r := &n.follow.reads
	if n.cfg.Bug == BugReadJoinsSentRequest && r.answered < r.sent {
		return ReadTicket{Term: n.Term, Round: r.sent, Follower: true}, nil
	}
	r.wanted = true
	return ReadTicket{Term: n.Term, Round: r.sent + 1, Follower: true}, nil
}

func (n *Node) followerReadIndex(t ReadTicket) (index uint64, ready bool, err error) {
	switch r := &n.follow.reads; {
	case t.Term != n.Term:
		return 0, false, ErrNotLeader
	case t.Round <= r.ready:
		return r.readyIndex, true, nil
	case t.Round <= r.failed:
		return 0, false, ErrNotLeader
	}
	return 0, false, nil
}

// flushFollowerReads settles the requests that it can, and sends the next if one is due.
func (n *Node) flushFollowerReads() {
	r := &n.follow.reads
	if !r.wanted && len(r.pending) == 0 {
		return
	}
	settled := 0
	for _, request := range r.pending {
		if request.number <= r.answered && request.index <= n.commit {
			r.ready, r.readyIndex = request.number, request.index
		} else if n.leader == 0 || n.now >= request.expiresAt {
			r.failed, r.answered = request.number, max(r.answered, request.number)
		} else {
			break
		}
		settled++
	}
	r.pending = slices.Delete(r.pending, 0, settled)
	switch {
	case r.wanted && (n.leader == 0 || len(r.pending) == maxReadRequests):
		r.sent++ // the number is used up, so that later reads do not share the refusal
		r.wanted, r.failed, r.answered, r.pending = false, r.sent, r.sent, r.pending[:0]
	case r.wanted && (r.answered == r.sent || n.now >= r.sentAt+roundOverlap):
		r.sent++
		r.wanted, r.pending = false, append(r.pending, sentRequest{number: r.sent, expiresAt: n.now + n.cfg.ElectionMin})
		n.sendReadRequest()
	case r.answered < r.sent && n.now >= r.sentAt+n.cfg.Heartbeat: // it or its reply may have been lost
		n.sendReadRequest()
	}
}

func (n *Node) sendReadRequest() {
	n.counters.ReadRequests++
	n.follow.reads.sentAt = n.now
	n.send(Message{Type: MsgReadIndex, To: n.leader, Hint: n.boot, Round: n.follow.reads.sent})
}

func (r *followerReads) deadline(heartbeat time.Duration) time.Duration {
	switch {
	case len(r.pending) == 0:
		return Never
	case r.wanted:
		return min(r.pending[0].expiresAt, r.sentAt+roundOverlap)
	case r.answered < r.sent:
		return min(r.pending[0].expiresAt, r.sentAt+heartbeat)
	}
	return r.pending[0].expiresAt
}

// handleReadIndexReply gives the index to the request that it names and to all earlier ones, whose reads are older still.
// Numbers start again after a restart, so a reply must also name this start of the server.
func (n *Node) handleReadIndexReply(m *Message) {
	r := &n.follow.reads
	if m.Hint != n.boot && n.cfg.Bug != BugReadReplyAfterRestart || m.Round <= r.answered || m.Round > r.sent {
		return
	}
	for i := len(r.pending) - 1; i >= 0 && r.pending[i].number > r.answered; i-- {
		if r.pending[i].number <= m.Round {
			r.pending[i].index = m.Index
		}
	}
	r.answered = m.Round
	n.commit = max(n.commit, min(m.Index, n.follow.matched)) // a read index is the leader's commit index
}

// handleReadIndex queues a follower's request. One that is dropped here runs out of time there.
func (n *Node) handleReadIndex(m *Message) {
	p := n.progress(m.From)
	if p == nil || len(p.reads) == maxReadRequests {
		return
	}
	request := receivedRequest{boot: m.Hint, number: m.Round, round: n.round + 1}
	p.reads = append(p.reads, request)
	if !n.confirmedFor(p, request) {
		n.lead.reads.wanted = true
	}
}

// confirmedFor reports whether a majority has been in this term since the reads behind a request arrived. The request
// itself shows that of its sender, so with three voters a follower's read needs no round of heartbeats.
func (n *Node) confirmedFor(sender *progress, request receivedRequest) bool {
	return n.lead.reads.confirmed >= request.round || n.quorum(func(id ID) uint64 {
		return boolToUint(id == n.cfg.ID || id == sender.id || n.progress(id).round >= request.round)
	}) == 1
}

// answerReads follows the appends of the same flush, so that the follower has the entries when the reply comes.
func (n *Node) answerReads(p *progress) {
	if len(p.reads) == 0 || n.commit < n.lead.noop {
		return
	}
	answered := 0
	for ; answered < len(p.reads) && n.confirmedFor(p, p.reads[answered]); answered++ {
		request := p.reads[answered]
		n.send(Message{Type: MsgReadIndexReply, To: p.id, Index: n.commit, Hint: request.boot, Round: request.number})
	}
	p.reads = slices.Delete(p.reads, 0, answered)
	// A change of members can leave a request short of a majority, with no round on its way.
	if len(p.reads) > 0 && p.reads[0].round > n.round {
		n.lead.reads.wanted = true
	}
}
