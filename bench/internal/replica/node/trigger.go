package node

import (
	"math"
	"sync"

	"github.com/raftbench/raftbench/backends"
)

// SnapshotPolicy says when a node snapshots, and how much log it keeps, for all its groups together. Every and Keep
// count commands, however many share an entry. Of each pair of limits, the one that is reached first applies.
type SnapshotPolicy struct {
	Every, EveryBytes uint64
	Keep, KeepBytes   uint64
	// PurgeAtOnce makes a snapshot that is asked for delete its log files too, where the backend would do so later.
	PurgeAtOnce bool
}

// scaled returns the policy of a group that gets a share of the node's commands. It keeps that share of the log, so a
// follower may fall as far behind in time as with one group.
func (p SnapshotPolicy) scaled(share float64) SnapshotPolicy {
	if share < 1 {
		p.Keep, p.KeepBytes = uint64(math.Round(share*float64(p.Keep))), uint64(math.Round(share*float64(p.KeepBytes)))
	}
	return p
}

// A snapshot costs a few files and syncs however small it is. So beyond groupsPerInterval groups, one that has had few
// writes skips its turn, but only so often that it has a snapshot every maxIntervals.
const (
	groupsPerInterval = 64
	maxIntervals      = 4
)

// trigger decides when snapshots are due. It counts the commands that the node applies, and reads no clock, so the same
// commands set off the same snapshots on every backend. In each interval of the policy every group has one turn, and
// the turns are evenly spaced. A group with nothing new skips its turn.
type trigger struct {
	policy SnapshotPolicy
	id     backends.NodeID
	due    chan int // groups, each at most once

	mu sync.Mutex
	// These count from the last turn, times the number of groups, so that the next turn comes at the policy's limits.
	commands, bytes uint64
	turns           uint64
	total           uint64 // all commands
	groups          []growth
}

// growth is what a group has applied since its last snapshot began.
type growth struct {
	commands, bytes uint64
	since           uint64 // the trigger's total at that time
	due, queued     bool
	running         int
}

func newTrigger(policy SnapshotPolicy, id backends.NodeID, groups int) *trigger {
	t := &trigger{policy: policy, id: id, due: make(chan int, groups), groups: make([]growth, groups)}
	t.restart(0)
	return t
}

// restart sets the count for a state that origin saved, or for the empty state if origin is 0. Each node starts part of
// the way into an interval, so that replicas snapshot in turn and not all at once. Multiples of the golden ratio spread
// any run of ids evenly, so this needs no list of members.
func (t *trigger) restart(origin backends.NodeID) {
	_, headStart := math.Modf((float64(t.id) - float64(origin)) * math.Phi)
	if headStart < 0 {
		headStart++
	}
	turns, part := math.Modf(headStart * float64(len(t.groups)))
	t.turns, t.commands, t.bytes = uint64(turns), uint64(part*float64(t.policy.Every)), uint64(part*float64(t.policy.EveryBytes))
}

// restored notes that a group has loaded a snapshot. One of many groups says little about where the node is.
func (t *trigger) restored(origin backends.NodeID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.groups) == 1 {
		t.restart(origin)
	}
}

// add counts what a group has applied.
func (t *trigger) add(group int, commands, bytes uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	g, groups := &t.groups[group], uint64(len(t.groups))
	g.commands, g.bytes, t.total = g.commands+commands, g.bytes+bytes, t.total+commands
	t.commands, t.bytes = t.commands+commands*groups, t.bytes+bytes*groups
	var byCommands, byBytes uint64
	p := &t.policy
	if p.Every > 0 {
		byCommands = t.commands / p.Every
	}
	if p.EveryBytes > 0 {
		byBytes = t.bytes / p.EveryBytes
	}
	switch {
	case byBytes > byCommands:
		t.commands, t.bytes = 0, t.bytes%p.EveryBytes
	case byCommands > 0:
		t.commands, t.bytes = t.commands%p.Every, 0 // the surplus counts towards the next turn
	}
	for range min(max(byCommands, byBytes), maxIntervals*groups) {
		t.takeTurn()
	}
}

func (t *trigger) takeTurn() {
	groups := uint64(len(t.groups))
	group, interval := t.turns%groups, t.turns/groups
	t.turns++
	g, p := &t.groups[group], &t.policy
	overdue := (interval+group)%min(maxIntervals, (groups+groupsPerInterval-1)/groupsPerInterval) == 0
	// A large snapshot's fixed cost matters less, and a large log more, so the share of bytes is lower.
	grown := p.Every > 0 && g.commands >= p.Every/groupsPerInterval ||
		p.EveryBytes > 0 && g.bytes >= p.EveryBytes/(groupsPerInterval*maxIntervals)
	if g.commands == 0 || !overdue && !grown {
		return
	}
	if g.due = true; !g.queued {
		g.queued = true
		t.due <- int(group) // it has room for every group
	}
}

// dequeued reports whether a group that came from t.due still needs its snapshot.
func (t *trigger) dequeued(group int) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.groups[group].queued = false
	return t.groups[group].due
}

// begin notes that a snapshot starts, and returns the group's share of the commands since its last one.
func (t *trigger) begin(group int) (share float64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	g := &t.groups[group]
	if share = 1 / float64(len(t.groups)); t.total > g.since {
		share = float64(g.commands) / float64(t.total-g.since)
	}
	*g = growth{since: t.total, queued: g.queued, running: g.running + 1}
	return share
}

// end notes that a snapshot is over. After a failure, the group takes its next turn even if nothing is written to it.
func (t *trigger) end(group int, failed bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	g := &t.groups[group]
	if g.running--; failed {
		g.commands++
	}
}

// snapshotting reports whether a group's snapshot is due, being written, or waiting for the log to be compacted.
func (t *trigger) snapshotting(group int) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.groups[group].due || t.groups[group].running > 0
}
