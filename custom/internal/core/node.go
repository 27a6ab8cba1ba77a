package core

import (
	"math/rand/v2"
	"time"
)

// Role is the part that a server plays in its term.
type Role uint8

// The roles. A learner is a Follower that never campaigns.
const (
	Follower Role = iota
	PreCandidate
	Candidate
	Leader
)

func (r Role) String() string {
	return [...]string{"follower", "pre-candidate", "candidate", "leader"}[r]
}

// Node is one Raft server. Times are durations since any origin, and never go back.
type Node struct {
	cfg  Config
	rand *rand.Rand
	now  time.Duration
	err  error

	State
	role   Role
	leader ID
	log    raftLog
	commit uint64
	// configs holds the snapshot's configuration and every later one in the log. The last is in force.
	configs  []configEntry
	snapshot Snapshot

	electionAt time.Duration
	votes      []ID // granted, sorted
	follow     followerState
	lead       leaderState
	round      uint64 // the newest read round started; it never goes back
	boot       uint64 // random, to tell this start of the server from its others
	idle       bool

	store   storageState
	applied uint64
	apply   applyState

	decisions []Decision
	counters  Counters

	outbox  []Message
	held    []Message    // wait for the term and vote to be synced
	batches []EntryBatch // backs the batches of the outbox
}

// Status is a server's view of itself.
type Status struct {
	State
	Role                     Role
	Leader                   ID
	Base, Last               uint64 // the log holds the entries after Base, up to Last
	Durable, Commit, Applied uint64
	SnapshotIndex            uint64
	Membership               Membership // the newest in the log
	MembershipIndex          uint64
	Transferee               ID
}

// Changing reports whether a change of membership is under way. Entry 1 only records the initial members.
func (s Status) Changing() bool {
	return s.MembershipIndex > max(s.Commit, 1) || s.Membership.Joint()
}

// Status returns the server's view of itself, without allocating.
func (n *Node) Status() Status {
	config := n.config()
	return Status{
		State: n.State, Role: n.role, Leader: n.leader,
		Base: n.log.base, Last: n.log.last, Durable: n.store.durable, Commit: n.commit, Applied: n.applied,
		SnapshotIndex: n.snapshot.Index, Membership: config.members, MembershipIndex: config.index,
		Transferee: n.lead.transferee,
	}
}

// Leader returns the known leader, or 0, and the current term.
func (n *Node) Leader() (ID, uint64) { return n.leader, n.Term }

// TermAt returns the term of an entry from Status.Base to Status.Last, and 0 for any other.
func (n *Node) TermAt(index uint64) uint64 {
	if index < n.log.base || index > n.log.last {
		return 0
	}
	return n.log.term(index)
}

// Err returns the error that stopped the Node: a read from disk failed, or a peer contradicted a committed entry.
// A stopped Node has no more outputs.
func (n *Node) Err() error { return n.err }

func (n *Node) fail(err error) {
	if n.err == nil {
		n.err = err
	}
}

// Deadline returns when Tick is next due. Any call may move it, Messages included.
func (n *Node) Deadline() time.Duration {
	switch {
	case n.role == Leader && n.idle:
		return Never
	case n.idle && !n.follow.suspicious:
		return n.follow.reads.deadline(n.cfg.Heartbeat)
	case n.role != Leader:
		return min(n.electionAt, n.follow.reads.deadline(n.cfg.Heartbeat))
	}
	deadline := n.lead.heartbeatAt
	if n.lead.noticeAt != 0 {
		deadline = min(deadline, n.lead.noticeAt)
	}
	if n.lead.transferee != 0 {
		deadline = min(deadline, n.lead.transferUntil)
	}
	if n.lead.reads.wanted {
		deadline = min(deadline, n.lead.reads.startedAt+roundOverlap)
	}
	return deadline
}

// Tick acts on the timers that are due.
func (n *Node) Tick(now time.Duration) {
	n.now = now
	if n.role == Leader {
		n.tickLeader()
		return
	}
	if n.idle {
		n.tickIdleFollower()
	}
	if now >= n.electionAt {
		n.electionTimeout()
	}
}

// Step takes a message, from inside the configuration or not. It keeps none of the message's bytes.
func (n *Node) Step(now time.Duration, m *Message) {
	n.now = now
	n.counters.MessagesReceived++
	if m.To != n.cfg.ID || m.From == n.cfg.ID || m.From == 0 || n.err != nil || !n.checkTerm(m) {
		return
	}
	switch m.Type {
	case MsgPreVote, MsgVote:
		n.handleVoteRequest(m)
	case MsgPreVoteReply, MsgVoteReply:
		n.handleVoteReply(m)
	case MsgAppend:
		n.handleAppend(m)
	case MsgAppendReply:
		n.handleAppendReply(m)
	case MsgSnapshot:
		n.handleSnapshot(m)
	case MsgReadIndex:
		n.handleReadIndex(m)
	case MsgReadIndexReply:
		n.handleReadIndexReply(m)
	case MsgTimeoutNow:
		if n.role == Follower && n.mayCampaign() {
			n.explain("campaigning", "leader %d is transferring leadership to this server", m.From)
			n.campaign(true)
		}
	}
}

// checkTerm applies the rules about terms (§3.3), and reports whether the message is still to be handled.
func (n *Node) checkTerm(m *Message) bool {
	if (m.Type == MsgPreVote || m.Type == MsgVote) && !m.Transfer && n.hasLiveLeader() {
		n.explain("ignored "+m.Type.String()+" request", "server %d asks for term %d, but leader %d is alive", m.From, m.Term, n.leader)
		if n.progress(m.From) != nil {
			n.wake() // a follower has lost sight of us
		}
		return false
	}
	if m.Type == MsgVote {
		n.yieldToBetterCandidate(m)
	}
	switch {
	case m.Type == MsgPreVote || m.Type == MsgPreVoteReply && !m.Reject:
		return true // they carry a proposed term, which no server has to enter
	case m.Term > n.Term:
		action := "entering a later term"
		if n.role == Leader {
			action = "stepping down"
		}
		n.explain(action, "the %v of server %d has term %d", m.Type, m.From, m.Term)
		n.becomeFollower(m.Term)
	case m.Term < n.Term:
		// The reply's term tells the sender that it is behind.
		switch m.Type {
		case MsgAppend, MsgSnapshot:
			n.send(Message{Type: MsgAppendReply, To: m.From})
		case MsgVote:
			n.explain("refused vote", "server %d asks for the past term %d", m.From, m.Term)
			n.send(Message{Type: MsgVoteReply, To: m.From, Reject: true})
		}
		return false
	}
	return true
}

func (n *Node) becomeFollower(term uint64) {
	n.wake()
	if term > n.Term {
		n.enterTerm(term)
	}
	// Only a leader's append or a granted vote restarts a running timer. Otherwise a candidate that cannot win
	// would keep those that can from trying.
	if n.role == Leader {
		n.resetElectionTimer()
	}
	n.role, n.leader, n.lead = Follower, 0, leaderState{}
}

func (n *Node) enterTerm(term uint64) {
	n.wake()
	n.State = State{Term: term}
	n.follow = followerState{}
	n.held = n.held[:0]
}

// send queues a message, or holds it until the term and vote that it may reveal are synced (§3.8).
func (n *Node) send(m Message) {
	m.From = n.cfg.ID
	if m.Term == 0 {
		m.Term = n.Term
	}
	switch {
	case n.stateSynced() || n.cfg.Bug == BugReplyBeforeSync:
		n.outbox = append(n.outbox, m)
	case len(n.held) < maxHeld:
		n.held = append(n.held, m)
	}
}

// maxHeld bounds what piles up behind a stalled disk. Losing a message is always safe.
const maxHeld = 1024

// Messages returns what is to be sent. The slice and the entries' bytes last until the next call to any method but
// Deadline, Status and the like. Calling it once after several inputs lets them share messages.
func (n *Node) Messages(now time.Duration) []Message {
	n.now = now
	n.batches = n.batches[:0]
	if n.role == Leader {
		n.flushLeader()
	} else {
		n.flushFollower()
		n.flushFollowerReads()
	}
	out := n.outbox
	n.outbox = n.outbox[:0]
	if n.err != nil {
		return nil
	}
	n.counters.MessagesSent += uint64(len(out))
	return out
}
