package core

import "time"

// A group with nothing to do goes idle if it has [Heartbeats]. Its leader marks its heartbeats as idle. A follower that
// has the whole log, committed, goes idle and says so. When all that answer have, the leader goes idle too. From then
// on neither has a timer or sends a message, and their hosts' merged heartbeats stand in for their own.
//
// Only timers depend on any of this. Reads, commits and votes are decided as in a busy group.

// Idle reports whether merged heartbeats stand in for this server's own.
func (n *Node) Idle() bool { return n.idle }

// onGrid rounds a deadline down to a multiple of step if the host has many groups, so that one timer and one write to
// each peer serve them all.
func (n *Node) onGrid(deadline, step time.Duration) time.Duration {
	if n.cfg.Heartbeats == nil {
		return deadline
	}
	return deadline - deadline%step
}

func (n *Node) goIdle(links []link) {
	n.idle = true
	n.cfg.Heartbeats.add(n.cfg.Group, n.Term, n.now, links)
	n.trimCache()
}

// wake ends idleness, if there is any.
func (n *Node) wake() {
	if !n.idle {
		return
	}
	n.noteMergedHeartbeats()
	n.idle = false
	n.cfg.Heartbeats.Remove(n.cfg.Group)
	if n.role == Leader {
		n.lead.heartbeatAt, n.lead.quiet = n.nextHeartbeat(), false
		for _, p := range n.lead.followers {
			p.idle, p.needsReply = false, true
		}
	}
}

// noteMergedHeartbeats brings the times of last contact up to date, which an idle server does only when it needs them.
func (n *Node) noteMergedHeartbeats() {
	if !n.idle {
		return
	}
	for _, p := range n.lead.followers {
		p.lastContact = n.lastContact(p)
	}
	if n.role == Leader {
		return
	}
	heard := n.cfg.Heartbeats.heard(n.cfg.Group, n.leader)
	if n.cfg.Bug == BugIdleNeverTimesOut {
		heard = n.now
	}
	if heard > n.follow.lastContact {
		n.follow.lastContact, n.electionAt = heard, heard+n.electionDelay()
	}
}

func (n *Node) lastContact(p *progress) time.Duration {
	if !n.idle {
		return p.lastContact
	}
	return max(p.lastContact, n.cfg.Heartbeats.heard(n.cfg.Group, p.id))
}

// followIdle takes the cue from an append that matched.
func (n *Node) followIdle(m *Message) {
	switch {
	case !m.Idle || n.cfg.Heartbeats == nil || n.commit < n.log.last:
		n.wake()
	case !n.idle:
		n.goIdle([]link{{peer: n.leader, heard: n.now}})
	}
}

// tickIdleFollower sets the election timer going once the leader has been silent for a while. It runs from the last
// merged heartbeat, so it ends just when a busy follower's would.
func (n *Node) tickIdleFollower() {
	n.noteMergedHeartbeats()
	n.follow.suspicious = n.now-n.follow.lastContact >= n.cfg.Heartbeats.silence
}

// hasNothingToDo reports whether all is committed, and no client has asked for anything since the last heartbeat.
func (n *Node) hasNothingToDo() bool {
	l := &n.lead
	return n.commit == n.log.last && l.lastAtHeartbeat == n.log.last && l.roundAtHeartbeat == n.round &&
		!l.reads.wanted && l.reads.confirmed == n.round && l.transferee == 0
}

// mayIdle is true if every follower is idle or has stopped answering, and the idle ones make a majority.
func (n *Node) mayIdle() bool {
	if !n.lead.quiet {
		return false
	}
	for _, p := range n.lead.followers {
		if p.idle && p.state != stateReplicate || !p.idle && n.recentlyActive(p) {
			return false
		}
	}
	return n.quorum(func(id ID) uint64 { return boolToUint(id == n.cfg.ID || n.progress(id).idle) }) == 1
}

// updateIdle has a leader go idle or wake, after any input.
func (n *Node) updateIdle() {
	n.lead.quiet = n.lead.quiet && n.hasNothingToDo()
	switch may := n.mayIdle(); {
	case !may:
		n.wake()
	case !n.idle:
		links := make([]link, len(n.lead.followers))
		for i, p := range n.lead.followers {
			links[i] = link{peer: p.id, heard: p.lastContact, absent: !p.idle}
		}
		n.goIdle(links)
	}
}
