package core

import (
	"cmp"
	"slices"
	"time"
)

// Counters count what a server has done since it started. The library's type of this name explains each.
type Counters struct {
	Campaigns, LeaderChanges                          uint64
	Proposals, ProposalsRefused                       uint64
	Reads, ReadRounds, ReadRequests                   uint64
	MessagesSent, MessagesReceived                    uint64
	EntryBytesSent, AppendsRejected                   uint64
	SnapshotsTaken, SnapshotsSent, SnapshotsInstalled uint64
}

// Counters returns the counts so far.
func (n *Node) Counters() Counters { return n.counters }

// Progress is what a leader knows of one follower. The library's type of this name explains each field.
type Progress struct {
	ID            ID
	Match         uint64
	Silence       time.Duration
	NeedsSnapshot bool
	CaughtUp      bool
}

// Followers returns the progress of each follower by id, and nil unless this server leads.
func (n *Node) Followers(now time.Duration) []Progress {
	var all []Progress
	for _, p := range n.lead.followers {
		silence := max(now-n.lastContact(p), 0)
		keepsUp := p.match == n.log.last || p.catchUp.quick && now-p.catchUp.startedAt < n.cfg.ElectionMin
		all = append(all, Progress{
			ID: p.id, Match: p.match, Silence: silence, NeedsSnapshot: p.state == stateSnapshot,
			CaughtUp: keepsUp && p.state == stateReplicate && silence < n.cfg.ElectionMin,
		})
	}
	slices.SortFunc(all, func(a, b Progress) int { return cmp.Compare(a.ID, b.ID) })
	return all
}

// catchUp times replication in rounds, each of which ends when the follower has what the leader had at its start.
// Under load no follower ever has the whole log. One whose rounds take less than an election timeout keeps up (§4.2.1).
type catchUp struct {
	goal      uint64 // 0 between rounds
	startedAt time.Duration
	quick     bool // the last round was
}

func (n *Node) timeCatchUp(p *progress) {
	c := &p.catchUp
	if c.goal != 0 && p.match >= c.goal {
		c.goal, c.quick = 0, n.now-c.startedAt < n.cfg.ElectionMin
	}
	if c.goal == 0 && p.match < n.log.last {
		c.goal, c.startedAt = n.log.last, n.now
	}
}
