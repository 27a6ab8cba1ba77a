package core

import "slices"

// configEntry is a configuration and the index from which it holds.
type configEntry struct {
	index   uint64
	members Membership
}

// config returns the newest configuration in the log, committed or not (§4.1).
func (n *Node) config() *configEntry { return &n.configs[len(n.configs)-1] }

// previousConfig returns the configuration before the newest, as long as the newest is not known to be committed.
func (n *Node) previousConfig() Membership {
	if len(n.configs) < 2 || n.config().index <= n.commit {
		return nil
	}
	return n.configs[len(n.configs)-2].members
}

func (n *Node) dropConfigsFrom(index uint64) {
	for len(n.configs) > 1 && n.config().index >= index {
		n.configs = n.configs[:len(n.configs)-1]
	}
}

// Peers returns the servers that this one may send requests to. If one is listed twice, the later entry counts.
func (n *Node) Peers() []Member { return slices.Concat(n.previousConfig(), n.config().members) }

// Reconfigure starts a change to the given voters and learners (§4.3). It is over when Status shows them and is no
// longer Changing. Asking for what is in force or under way succeeds. Any other change is refused with ErrBusy while one
// is under way, during a transfer, and until the leader has committed its no-op.
func (n *Node) Reconfigure(members []Member) error {
	to, err := NewMembership(members)
	config := n.config()
	switch {
	case err != nil:
		return err
	case n.role != Leader:
		return ErrNotLeader
	case slices.Equal(config.members.Final(), to):
		return nil
	case n.commit < max(n.lead.noop, config.index) || config.members.Joint() || n.lead.transferee != 0:
		return ErrBusy
	}
	n.appendConfig(config.members.toward(to))
	return nil
}

func (n *Node) appendConfig(members Membership) {
	n.wake()
	index := n.log.last + 1
	n.appendBatch(EntryBatch{First: index, Count: 1, Term: n.Term, Kind: KindConfig, Data: AppendEntry(nil, members.Append(nil))})
	n.updateFollowers()
	n.confirmRounds()
}

// updateFollowers makes the leader replicate to every member, and to those on their way out until that is committed.
func (n *Node) updateFollowers() {
	members := Membership(n.Peers())
	for _, s := range members {
		if s.ID != n.cfg.ID && n.progress(s.ID) == nil {
			n.lead.followers = append(n.lead.followers, &progress{id: s.ID, next: n.log.last + 1, lastContact: n.now, needsReply: true})
		}
	}
	n.lead.followers = slices.DeleteFunc(n.lead.followers, func(p *progress) bool {
		_, stays := members.Find(p.id)
		if !stays {
			n.sendCommit(p) // so that it knows that it is out, and does not campaign
		}
		return !stays
	})
	if !n.config().members.Votes(n.lead.transferee) {
		n.lead.transferee = 0
	}
}

func (n *Node) sendCommit(p *progress) { n.sendAppend(p, max(p.next-1, n.log.base), nil) }

// advanceConfigChange takes the next step of a change, whichever leader began it (§4.3).
func (n *Node) advanceConfigChange() {
	members := n.config().members
	if members.Joint() {
		n.appendConfig(members.Final())
		return
	}
	n.updateFollowers()
	if !members.Votes(n.cfg.ID) {
		n.explain("stepping down", "the committed configuration gives this server no vote")
		n.stepDownAndTransfer() // §4.2.2
	}
}

// stepDownAndTransfer tells the voter with the longest log to campaign, which saves an election timeout, and steps down.
func (n *Node) stepDownAndTransfer() {
	var best *progress
	for _, p := range n.lead.followers {
		n.sendCommit(p)
		if p.state == stateReplicate && n.config().members.Votes(p.id) &&
			(best == nil || p.next > best.next || p.next == best.next && p.match > best.match) {
			best = p
		}
	}
	if best != nil {
		n.send(Message{Type: MsgTimeoutNow, To: best.id})
	}
	n.becomeFollower(n.Term)
}
