package core

import "time"

// noticeDelay is the default of Config.NoticeDelay.
const noticeDelay = 5 * time.Millisecond

// leaderState is the state that lasts for one term as leader.
type leaderState struct {
	followers   []*progress
	noop        uint64 // the index of this term's no-op
	heartbeatAt time.Duration
	noticeAt    time.Duration // 0 if no commit notice is waiting
	reads       readState

	lastAtHeartbeat, roundAtHeartbeat uint64
	quiet                             bool // there has been nothing to do for a heartbeat interval, so appends are marked as idle

	transferee    ID
	transferUntil time.Duration
}

// becomeLeader starts the term with a no-op. Once that commits, the leader knows which entries are committed (§6.4).
func (n *Node) becomeLeader() {
	n.role, n.leader = Leader, n.cfg.ID
	n.lead = leaderState{heartbeatAt: n.nextHeartbeat(), reads: readState{confirmed: n.round}}
	n.counters.LeaderChanges++
	n.updateFollowers()
	if n.log.last == 0 {
		// Servers that join later learn the initial members from the log, as they learn every other configuration.
		n.appendConfig(n.config().members)
	}
	n.lead.noop = n.log.last + 1
	n.appendBatch(EntryBatch{First: n.lead.noop, Count: 1, Term: n.Term, Kind: KindNoop, Data: AppendEntry(nil, nil)})
}

// Propose appends each command as an entry, at the indexes after Status.Last. It copies the first `accepted` of them,
// and says why it took no more.
func (n *Node) Propose(cmds [][]byte) (accepted int, err error) {
	accepted, err = n.admit(cmds)
	n.log.appendCommands(n.Term, cmds[:accepted])
	n.counters.Proposals += uint64(accepted)
	n.counters.ProposalsRefused += uint64(len(cmds) - accepted)
	return accepted, err
}

func (n *Node) admit(cmds [][]byte) (accepted int, err error) {
	switch {
	case n.role != Leader:
		return 0, ErrNotLeader
	case n.lead.transferee != 0:
		return 0, ErrBusy
	}
	room := n.cfg.MaxPendingBytes - n.log.cache.bytesAfter(min(n.applied, n.store.durable))
	for _, cmd := range cmds {
		if len(cmd) > MaxCommandBytes {
			err = ErrTooLarge
			break
		}
		if room <= 0 {
			err = ErrBusy
			break
		}
		room -= entrySize(cmd)
		accepted++
	}
	return accepted, err
}

func (n *Node) nextHeartbeat() time.Duration { return n.onGrid(n.now+n.cfg.Heartbeat, n.cfg.Heartbeat) }

func (n *Node) tickLeader() {
	if n.idle {
		if n.cfg.Heartbeats.isDue(n.cfg.Group, n.now) {
			n.wake()
		}
		return
	}
	l := &n.lead
	if l.noticeAt != 0 && n.now >= l.noticeAt {
		l.noticeAt = 0
		for _, p := range l.followers {
			p.noticeDue = true
		}
	}
	if l.transferee != 0 && n.now >= l.transferUntil {
		n.explain("aborted leadership transfer", "server %d did not take over within %v", l.transferee, n.cfg.ElectionMin)
		l.transferee = 0
	}
	if n.now < l.heartbeatAt {
		return
	}
	l.heartbeatAt = n.nextHeartbeat()
	l.quiet = n.cfg.Heartbeats != nil && n.hasNothingToDo()
	l.lastAtHeartbeat, l.roundAtHeartbeat = n.log.last, n.round
	for _, p := range l.followers {
		p.needsReply, p.idle = true, false
	}
	// A leader that is cut off steps down, so that its clients look for another (§6.2).
	if n.cfg.CheckQuorum && n.quorum(func(id ID) uint64 { return boolToUint(id == n.cfg.ID || n.recentlyActive(n.progress(id))) }) == 0 {
		n.explain("stepping down", "no majority has answered for an election timeout")
		n.becomeFollower(n.Term)
	}
}

// recentlyActive reports whether a follower has answered within an average election timeout.
func (n *Node) recentlyActive(p *progress) bool {
	return n.now-p.lastContact < (n.cfg.ElectionMin+n.cfg.ElectionMax)/2
}

func (n *Node) flushLeader() {
	if n.lead.quiet {
		n.updateIdle()
	}
	n.startRound()
	behind := false
	for _, p := range n.lead.followers {
		n.replicate(p)
		n.answerReads(p)
		n.timeCatchUp(p)
		behind = behind || p.state == stateReplicate && p.commitSent < n.commit
	}
	switch {
	case !behind:
		n.lead.noticeAt = 0
	case n.lead.noticeAt == 0:
		n.lead.noticeAt = n.onGrid(n.now+n.cfg.NoticeDelay, n.cfg.NoticeDelay/2)
	}
}

func (n *Node) handleAppendReply(m *Message) {
	p := n.progress(m.From)
	if p == nil || m.Index > n.log.last || m.Hint > n.log.last && !m.Reject {
		return
	}
	p.lastContact, p.unreachable = n.now, false
	p.idle = m.Idle && m.Index == n.log.last
	if m.Round > p.round {
		p.round = m.Round
		n.confirmRounds()
	}
	if m.Reject {
		n.handleRejection(p, m)
		return
	}
	advanced := p.accept(m.Index, m.Hint)
	n.maybeSendTimeoutNow(p)
	if advanced {
		n.advanceCommit()
	}
}

// advanceCommit counts replicas only for an entry of this term (§3.6.2). The leader sends entries while it syncs them,
// so it counts itself only as far as its own disk has come (§10.2.1).
func (n *Node) advanceCommit() {
	index := n.quorum(func(id ID) uint64 {
		if id == n.cfg.ID {
			return n.store.durable
		}
		return n.progress(id).match
	})
	if index <= n.commit || n.log.term(index) != n.Term && n.cfg.Bug != BugCommitOldTerm {
		return
	}
	configWasCommitted := n.config().index <= n.commit && n.lead.noop <= n.commit
	n.commit = index
	if !configWasCommitted && n.config().index <= n.commit {
		n.advanceConfigChange()
	}
}

// quorum returns the highest value that a majority of each set of voters has reached. A server outside those sets,
// even this one, is never asked (§4.2.2).
func (n *Node) quorum(value func(ID) uint64) uint64 {
	return n.config().members.quorum(value, n.cfg.Bug)
}
