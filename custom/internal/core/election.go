package core

import (
	"fmt"
	"slices"
	"time"
)

// resetElectionTimer draws a random timeout, so that split votes are rare (§3.4).
func (n *Node) resetElectionTimer() { n.electionAt = n.now + n.electionDelay() }

func (n *Node) electionDelay() time.Duration {
	spread := int64(n.cfg.ElectionMax - n.cfg.ElectionMin)
	return n.cfg.ElectionMin + time.Duration(n.rand.Int64N(spread+1))
}

// hasLiveLeader reports whether to ignore vote requests, so that a removed server cannot disrupt the cluster (§4.2.3).
func (n *Node) hasLiveLeader() bool {
	n.noteMergedHeartbeats()
	return n.role == Leader || n.leader != 0 && n.now-n.follow.lastContact < n.cfg.ElectionMin
}

// mayCampaign is true for voters. It is also true for a voter that the newest configuration removes, until that is known
// to be committed, because it may hold the only log that can finish the change (§4.2.2).
func (n *Node) mayCampaign() bool {
	return n.config().members.Votes(n.cfg.ID) || n.previousConfig().Votes(n.cfg.ID)
}

func (n *Node) electionTimeout() {
	n.wake()
	n.resetElectionTimer()
	silence := "the election timeout passed with no leader"
	if n.leader != 0 && n.cfg.Explain {
		silence = fmt.Sprintf("leader %d has been silent for %v", n.leader, (n.now - n.follow.lastContact).Round(time.Millisecond))
	}
	n.leader = 0
	switch {
	case !n.mayCampaign():
		n.role = Follower
	case !n.stateSynced():
		// Our last vote request still waits for the disk. A new election would wait behind it.
		n.explain("not campaigning", "%s, but the term and vote are not synced yet", silence)
	case n.cfg.PreVote: // a server that cannot win does not raise its term, and so deposes nobody (§9.6)
		n.explain("asking for pre-votes", "%s", silence)
		n.role = PreCandidate
		n.requestVotes(Message{Type: MsgPreVote, Term: n.Term + 1})
	default:
		n.explain("campaigning", "%s", silence)
		n.campaign(false)
	}
}

// campaign starts an election in the next term (§3.4).
func (n *Node) campaign(transfer bool) {
	n.counters.Campaigns++
	n.enterTerm(n.Term + 1)
	n.role, n.leader, n.Vote = Candidate, 0, n.cfg.ID
	n.resetElectionTimer()
	n.requestVotes(Message{Type: MsgVote, Transfer: transfer})
}

func (n *Node) requestVotes(m Message) {
	n.votes = append(n.votes[:0], n.cfg.ID)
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
	if n.role == Candidate && n.hasOlderLogThan(m) && !n.config().members.Votes(m.From) {
		n.explain("delaying the next election", "server %d has a newer log, and is not in this server's configuration", m.From)
		n.resetElectionTimer()
		n.electionAt += n.cfg.ElectionMax
	}
}

// yieldAfterRefusals delays our next election once many terms have passed in vain, and a newer log in which we have no
// vote has refused us again. The server that could win may not know of us. Without pre-vote, our terms would stay ahead
// of its own for ever.
func (n *Node) yieldAfterRefusals(m *Message) {
	const termsInVain = 16
	if !n.cfg.PreVote && n.Term > n.log.lastTerm()+termsInVain && n.hasOlderLogThan(m) {
		n.explain("delaying the next election", "server %d has a newer log, and many terms have had no leader", m.From)
		n.resetElectionTimer()
		n.electionAt += 3 * n.cfg.ElectionMax // long enough even if our clock is the faster one
	}
}

func (n *Node) hasOlderLogThan(m *Message) bool {
	lastTerm := n.log.lastTerm()
	return m.LogTerm > lastTerm || m.LogTerm == lastTerm && m.Index > n.log.last
}

// handleVoteRequest does not ask whether either server is a voter: only the candidate's configuration decides that (§4.1).
func (n *Node) handleVoteRequest(m *Message) {
	grant, reason := n.decideVote(m)
	action := "refused "
	if grant {
		action = "granted "
	}
	n.explain(action+m.Type.String(), "server %d asks for term %d with last entry %d of term %d, and %s", m.From, m.Term, m.Index, m.LogTerm, reason)
	if m.Type == MsgPreVote {
		reply := Message{Type: MsgPreVoteReply, To: m.From, Reject: !grant}
		if grant {
			reply.Term = m.Term
		}
		n.send(reply)
		return
	}
	if !grant {
		reply := Message{Type: MsgVoteReply, To: m.From, Reject: true}
		if !n.config().members.Votes(m.From) { // see yieldAfterRefusals
			reply.Index, reply.LogTerm = n.log.last, n.log.lastTerm()
		}
		n.send(reply)
		return
	}
	n.role, n.Vote = Follower, m.From
	n.resetElectionTimer()
	n.send(Message{Type: MsgVoteReply, To: m.From})
}

// decideVote allows one vote in a term (§3.4), and only for a log that is at least as up to date as ours (§3.6.1).
func (n *Node) decideVote(m *Message) (grant bool, reason string) {
	switch lastTerm := n.log.lastTerm(); {
	case m.LogTerm < lastTerm || m.LogTerm == lastTerm && m.Index < n.log.last:
		return false, fmt.Sprintf("this log is newer, with last entry %d of term %d", n.log.last, lastTerm)
	case m.Type == MsgPreVote && m.Term <= n.Term:
		return false, "that term has already begun"
	case m.Type == MsgVote && n.Vote != 0 && n.Vote != m.From:
		return false, fmt.Sprintf("this server has voted for %d", n.Vote)
	}
	return true, "its log is up to date"
}

func (n *Node) handleVoteReply(m *Message) {
	wanted := m.Type == MsgVoteReply && n.role == Candidate ||
		m.Type == MsgPreVoteReply && n.role == PreCandidate && m.Term == n.Term+1
	if wanted && m.Reject {
		n.yieldAfterRefusals(m)
	}
	if wanted && !m.Reject && !slices.Contains(n.votes, m.From) {
		n.votes = append(n.votes, m.From)
		slices.Sort(n.votes)
		n.countVotes()
	}
}

func (n *Node) countVotes() {
	if n.quorum(func(id ID) uint64 { return boolToUint(slices.Contains(n.votes, id)) }) == 0 {
		return
	}
	switch {
	case n.role == PreCandidate:
		n.explain("campaigning", "a majority granted pre-votes: %v", n.votes)
		n.campaign(false)
	case n.stateSynced(): // a vote for oneself counts like any other: once it is durable
		n.explain("became leader", "a majority granted votes: %v", n.votes)
		n.becomeLeader()
	}
}

// Transfer hands leadership to a voter, once that has the whole log (§3.10). Proposals are refused meanwhile. After
// the shortest election timeout the attempt is aborted, and Status.Transferee returns to 0.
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
	n.wake()
	n.lead.transferee, n.lead.transferUntil = to, now+n.cfg.ElectionMin
	n.explain("transferring leadership", "server %d was asked for, and has %d of %d entries", to, n.progress(to).match, n.log.last)
	n.maybeSendTimeoutNow(n.progress(to))
	return nil
}

func (n *Node) maybeSendTimeoutNow(p *progress) {
	if p.id == n.lead.transferee && p.match == n.log.last {
		n.send(Message{Type: MsgTimeoutNow, To: p.id})
	}
}
