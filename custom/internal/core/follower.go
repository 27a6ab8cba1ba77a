package core

import (
	"fmt"
	"time"
)

// followerState is what a server knows about the leader of its current term.
type followerState struct {
	lastContact time.Duration
	matched     uint64 // the log agrees with the leader's up to here
	acked       uint64 // the last Index reported
	round       uint64
	needsReply  bool // a reply is owed now
	rejecting   bool // the last append did not match
	hadLeader   bool
	suspicious  bool // idle, but with the election timer running
	reads       followerReads
}

// acceptLeader notes a message that only the leader of this term can have sent.
func (n *Node) acceptLeader(m *Message) bool {
	if n.role == Leader {
		n.fail(fmt.Errorf("servers %d and %d both lead term %d", n.cfg.ID, m.From, n.Term))
		return false
	}
	if n.leader != m.From {
		n.explain("following", "the %v of server %d shows that it leads", m.Type, m.From)
	}
	if !n.follow.hadLeader {
		n.counters.LeaderChanges++
	}
	n.role, n.leader, n.follow.hadLeader, n.follow.suspicious = Follower, m.From, true, false
	n.follow.lastContact, n.follow.round = n.now, max(n.follow.round, m.Round)
	n.resetElectionTimer()
	return true
}

// handleAppend takes entries only if the log has the one before them (§3.5).
func (n *Node) handleAppend(m *Message) {
	if !n.acceptLeader(m) {
		return
	}
	// Whatever lies before base is committed, and so agrees with every leader.
	if m.Index >= n.log.base && !n.log.has(m.Index, m.LogTerm) {
		hint := n.log.lastAtMost(m.Index, m.LogTerm)
		if !n.follow.rejecting { // all the appends in flight are rejected, and one reason is enough
			n.explain("rejected append", "the log lacks entry %d of term %d; its last is %d of term %d", m.Index, m.LogTerm, n.log.last, n.log.lastTerm())
		}
		n.follow.rejecting = true
		n.counters.AppendsRejected++
		n.wake()
		n.send(Message{
			Type: MsgAppendReply, To: m.From, Reject: true,
			Index: m.Index, Hint: hint, LogTerm: n.log.term(hint), Round: n.follow.round,
		})
		return
	}
	n.follow.rejecting = false
	end := m.Index
	for _, r := range m.Entries {
		if n.merge(r); n.err != nil {
			return
		}
		end = r.Last()
	}
	if n.cfg.Bug == BugLateAppendTruncates && len(m.Entries) > 0 && end >= n.commit && end < n.log.last {
		n.truncate(end + 1)
	}
	n.follow.matched = max(n.follow.matched, end)
	n.follow.needsReply = n.follow.needsReply || m.NeedsReply
	n.commit = max(n.commit, min(m.Commit, n.follow.matched))
	n.followIdle(m)
}

// merge adds the entries of r that the log lacks, and cuts the log only where it contradicts them (§3.5).
func (n *Node) merge(r EntryBatch) {
	from := max(r.First, n.log.base+1)
	if n.log.has(from, r.Term) {
		from = n.log.termEnd(from) + 1
	}
	if from > r.Last() {
		return
	}
	if from <= n.commit {
		n.fail(fmt.Errorf("leader %d of term %d contradicts committed entry %d", n.leader, n.Term, from))
		return
	}
	if from <= n.log.last {
		n.explain("truncating log", "entries %d to %d conflict with those of leader %d", from, n.log.last, n.leader)
		n.truncate(from)
	}
	n.appendBatch(r.slice(from, r.Last()))
}

func (n *Node) appendBatch(r EntryBatch) {
	n.log.appendBatch(r)
	if r.Kind == KindConfig {
		members, err := r.Membership()
		if err != nil {
			n.fail(fmt.Errorf("configuration entry %d: %w", r.First, err))
		}
		n.configs = append(n.configs, configEntry{r.First, members})
	}
}

// truncate drops the entries from index on, and any configuration among them (§4.1).
func (n *Node) truncate(index uint64) {
	n.log.truncate(index)
	n.store.truncate(index)
	n.follow.matched = min(n.follow.matched, index-1)
	if n.cfg.Bug != BugKeepTruncatedConfig {
		n.dropConfigsFrom(index)
	}
}

// flushFollower sends one reply for all the appends and syncs since the last. It acknowledges only what is synced (§3.8).
func (n *Node) flushFollower() {
	f := &n.follow
	synced := min(f.matched, n.store.durable)
	if n.cfg.Bug == BugReplyBeforeSync {
		synced = f.matched
	}
	if n.leader != 0 && (f.needsReply || synced > f.acked) {
		f.needsReply, f.acked = false, synced
		n.send(Message{Type: MsgAppendReply, To: n.leader, Index: synced, Hint: f.matched, Round: f.round, Idle: n.idle})
	}
}
