package core

import "slices"

// SnapshotAt describes a snapshot of the state as applied so far (§5.1). It returns false if the newest is as new.
func (n *Node) SnapshotAt() (Snapshot, bool) {
	if n.applied <= n.snapshot.Index {
		return Snapshot{}, false
	}
	s := Snapshot{Index: n.applied, Term: n.log.term(n.applied)}
	for _, c := range n.configs {
		if c.index <= s.Index {
			s.Membership = c.members
		}
	}
	return s, true
}

// SnapshotSaved says that a snapshot described by SnapshotAt is durable. The log before it, less keep entries, goes
// as soon as no follower that is catching up needs it.
func (n *Node) SnapshotSaved(s Snapshot, keep uint64) {
	if s.Index > n.snapshot.Index {
		n.counters.SnapshotsTaken++
		n.setSnapshot(s)
	}
	n.store.compactTo = max(n.store.compactTo, s.Index-min(keep, s.Index))
}

// Snapshot describes the newest durable snapshot. Older ones may be deleted.
func (n *Node) Snapshot() Snapshot { return n.snapshot }

// setSnapshot makes s, whose last entry the log holds, the newest snapshot.
func (n *Node) setSnapshot(s Snapshot) {
	n.snapshot, n.commit = s, max(n.commit, s.Index)
	later := slices.DeleteFunc(n.configs, func(c configEntry) bool { return c.index <= s.Index })
	n.configs = slices.Insert(later, 0, configEntry{s.Index, s.Membership})
}

// install takes over a snapshot from a leader or from disk. What follows its last entry is kept only if the log has
// that entry (§5.1).
func (n *Node) install(s Snapshot) {
	if !n.log.has(s.Index, s.Term) {
		n.log.reset(s.Index, s.Term)
		n.store.reset(s.Index)
		n.configs = n.configs[:0]
	}
	n.setSnapshot(s)
}

func (n *Node) handleSnapshot(m *Message) {
	if !n.acceptLeader(m) {
		return
	}
	n.wake()
	if m.Index > n.commit {
		n.counters.SnapshotsInstalled++
		n.explain("installing snapshot", "it ends at entry %d, and the commit index is %d", m.Index, n.commit)
		n.install(Snapshot{Index: m.Index, Term: m.LogTerm, Membership: m.Membership})
		n.store.compactTo, n.apply.restore = m.Index, true
	}
	n.follow.matched, n.follow.needsReply = max(n.follow.matched, m.Index), true
}

func (n *Node) sendSnapshot(p *progress) {
	s := n.snapshot
	n.explain("sending snapshot", "server %d needs entries up to %d, which are compacted; the snapshot ends at %d", p.id, n.log.base, s.Index)
	p.become(stateSnapshot, s.Index+1)
	p.retainUntil = 0
	n.counters.SnapshotsSent++
	n.send(Message{Type: MsgSnapshot, To: p.id, Index: s.Index, LogTerm: s.Term, Membership: s.Membership})
}

// SnapshotSent says that the transfer that m asked for has ended. The next heartbeat finds out whether it worked.
func (n *Node) SnapshotSent(m *Message) {
	if p := n.progress(m.To); p != nil && m.Term == n.Term && p.state == stateSnapshot && p.next == m.Index+1 {
		p.become(stateProbe, p.next)
	}
}

// compactable returns how far the log may be compacted now. A follower that is answering keeps the entries that it
// needs next: were they deleted under load, it would need one snapshot after another and never catch up.
func (n *Node) compactable() uint64 {
	goal := min(n.store.compactTo, n.store.durable)
	if goal <= n.log.base {
		return n.log.base
	}
	index := goal
	for _, p := range n.lead.followers {
		needs := p.match
		if p.state != stateReplicate {
			needs = p.next - 1
		}
		if needs >= goal {
			p.retainUntil = 0
			continue
		}
		if p.retainUntil == 0 {
			p.retainUntil = n.log.cache.total + int64(n.cfg.RetainBytes)
		}
		if n.recentlyActive(p) && !p.unreachable && n.log.cache.total < p.retainUntil {
			index = min(index, needs)
		}
	}
	// Compact in large steps. Otherwise each reply of a lagging follower would cause a write.
	if index < goal && index < n.log.base+(goal-n.log.base)/2 {
		return n.log.base
	}
	if index == goal {
		for _, p := range n.lead.followers {
			p.retainUntil = 0
		}
	}
	return index
}
