package core

import (
	"fmt"
	"time"
)

func (n *Node) resetElectionTimer() {
	spread := int64(n.cfg.ElectionMax - n.cfg.ElectionMin)
	n.electionAt = n.now + n.cfg.ElectionMin + time.Duration(n.rand.Int64N(spread+1))
}

// ResetElectionTimer restarts the election timer, for a driver that was too busy to read the leader's messages.
func (n *Node) ResetElectionTimer(now time.Duration) {
	n.now = now
	n.resetElectionTimer()
}

// hasLiveLeader reports whether vote requests are to be ignored, which keeps removed servers from disturbing us.
func (n *Node) hasLiveLeader() bool {
	return n.role == Leader || n.leader != 0 && n.now-n.follow.lastContact < n.cfg.ElectionMin
}

// mayCampaign is true for voters. It is also true for a voter that the newest configuration removes, until that is known
// to be committed, because it may hold the only log that can finish the change.
func (n *Node) mayCampaign() bool {
	return n.config().members.Votes(n.cfg.ID) || n.previousConfig().Votes(n.cfg.ID)
}

func (n *Node) electionTimeout() {
	n.resetElectionTimer()
	n.leader = 0
	switch {
	case !n.mayCampaign():
		n.role = Follower
	case !n.stateSynced():
		// Our last vote request still waits for the disk. A new election would wait behind it.
	case n.cfg.PreVote:
		n.role = PreCandidate
		n.requestVotes(Message{Type: MsgPreVote, Term: n.Term + 1})
	default:
		n.campaign(false)
	}
}

func (n *Node) campaign(transfer bool) {
	n.enterTerm(n.Term + 1)
	n.role, n.leader, n.Vote = Candidate, 0, n.cfg.ID
	n.resetElectionTimer()
	n.requestVotes(Message{Type: MsgVote, Transfer: transfer})
}

func (n *Node) requestVotes(m Message) {
	clear(n.votes)
	n.votes[n.cfg.ID] = true
	m.Index, m.LogTerm = n.log.last, n.log.lastTerm()
	for _, s := range n.config().members {
		if s.ID != n.cfg.ID && (s.Voter || s.OldVoter) {
			m.To = s.ID
			n.send(m)
		}
	}
	n.countVotes()
}

// yieldToBetterCandidate delays our next election for a candidate that has a newer log but is not in our configuration.
// It gets none of our requests, so its term lags. Without pre-vote, it would always ask after we had voted for ourselves.
func (n *Node) yieldToBetterCandidate(m *Message) {
	lastTerm := n.log.lastTerm()
	better := m.LogTerm > lastTerm || m.LogTerm == lastTerm && m.Index > n.log.last
	if n.role == Candidate && better && !n.config().members.Votes(m.From) {
		n.resetElectionTimer()
		n.electionAt += n.cfg.ElectionMax
	}
}

// handleVoteRequest does not ask whether either server is a voter: only the candidate's configuration decides that.
func (n *Node) handleVoteRequest(m *Message) {
	lastTerm := n.log.lastTerm()
	upToDate := m.LogTerm > lastTerm || m.LogTerm == lastTerm && m.Index >= n.log.last
	if m.Type == MsgPreVote {
		reply := Message{Type: MsgPreVoteReply, To: m.From, Reject: !upToDate || m.Term <= n.Term}
		if !reply.Reject {
			reply.Term = m.Term
		}
		n.send(reply)
		return
	}
	grant := upToDate && (n.Vote == 0 || n.Vote == m.From)
	if grant {
		n.role, n.Vote = Follower, m.From
		n.resetElectionTimer()
	}
	n.send(Message{Type: MsgVoteReply, To: m.From, Reject: !grant})
}

func (n *Node) handleVoteReply(m *Message) {
	wanted := m.Type == MsgVoteReply && n.role == Candidate ||
		m.Type == MsgPreVoteReply && n.role == PreCandidate && m.Term == n.Term+1
	if wanted && !m.Reject {
		n.votes[m.From] = true
		n.countVotes()
	}
}

func (n *Node) countVotes() {
	if n.quorum(func(id ID) uint64 { return boolToUint(n.votes[id]) }) == 0 {
		return
	}
	switch {
	case n.role == PreCandidate:
		n.campaign(false)
	case n.stateSynced(): // a vote for oneself counts like any other: once it is durable
		n.becomeLeader()
	}
}

// Transfer hands leadership to a voter, once that has the whole log. Proposals are refused meanwhile. The attempt
// lapses, and Status.Transferee returns to 0, after the longest election timeout.
func (n *Node) Transfer(now time.Duration, to ID) error {
	n.now = now
	target, _ := n.config().members.Find(to)
	switch {
	case n.role != Leader:
		return ErrNotLeader
	case to == n.cfg.ID || to != 0 && to == n.lead.transferee:
		return nil
	case !target.Voter:
		return fmt.Errorf("server %d is not a voter", to)
	case n.lead.transferee != 0:
		return ErrBusy
	}
	n.lead.transferee, n.lead.transferUntil = to, now+n.cfg.ElectionMax
	n.maybeSendTimeoutNow(n.progress(to))
	return nil
}

func (n *Node) maybeSendTimeoutNow(p *progress) {
	if p.id == n.lead.transferee && p.match == n.log.last {
		n.send(Message{Type: MsgTimeoutNow, To: p.id})
	}
}
