package driver

import (
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/results"
)

// GroupShare is what one generator saw of one Raft group.
type GroupShare struct {
	Sent, OK int64 // of the window's operations
	Arrived  int64 // ok replies that came in the window
	Downtime time.Duration
}

// groupMeter measures one of several groups.
//
// Its downtime counts only from when operations were sent to it. A dead group soon holds every client, and operations
// for the other groups then wait in the generator. That is in their latency, but it is no outage of their group.
type groupMeter struct {
	GroupShare
	carried int64 // of Arrived, the replies to the warm-up

	open       int64  // operations in flight
	lastSent   uint64 // the number of the latest operation
	lastServed uint64 // the highest number among those that succeeded
	servedAt   time.Duration

	waiting bool
	since   time.Duration // nothing has succeeded since then
	emptyAt time.Duration // when the last operation in flight ended
	// unasked is how long the group was sent nothing after the last failure. If the next operation fails too, the group
	// is taken to have been down meanwhile. If it succeeds, the group may have been back for all that time.
	unasked time.Duration
}

// sent notes that an operation's first request has gone to its group.
func (r *recorder) sent(op *operation) {
	if r == nil || r.groups == nil {
		return
	}
	g := &r.groups[op.request.Group]
	if now := max(op.began, r.start); !g.waiting {
		g.waiting, g.since, g.unasked = true, now, 0
	} else if g.open == 0 {
		g.unasked += now - g.emptyAt
	}
	g.open++
	g.lastSent = op.number
	if op.phase.measured {
		g.Sent++
	}
}

func (r *recorder) endedInGroup(op *operation, outcome backends.Outcome, at time.Duration) {
	g, now := &r.groups[op.request.Group], max(at, r.start)
	g.open--
	g.emptyAt = now
	if outcome != backends.OK {
		if op.number > g.lastServed { // one that later ones overtook was lost by a group that was up
			g.Downtime, g.unasked = max(g.Downtime, now-g.since), 0
		}
		return
	}
	from := max(g.servedAt, op.began, r.start)
	if g.waiting {
		from = min(from, g.since+g.unasked)
	}
	g.Downtime = max(g.Downtime, now-from)
	g.lastServed = max(g.lastServed, op.number)
	g.waiting, g.since, g.servedAt, g.unasked = g.open > 0 && g.lastSent > g.lastServed, now, now, 0
	if op.phase.measured {
		g.OK++
	}
	if at >= r.start && at < r.end {
		if g.Arrived++; !op.phase.measured {
			g.carried++
		}
	}
}

// finishGroups makes the worst group's downtime that of the whole.
func (r *recorder) finishGroups(withoutCarried bool) {
	if r.groups == nil {
		return
	}
	r.m.Downtime = 0
	for i := range r.groups {
		g := &r.groups[i]
		if withoutCarried {
			g.Arrived -= g.carried
		}
		r.m.Groups, r.m.Downtime = append(r.m.Groups, g.GroupShare), max(r.m.Downtime, g.Downtime)
	}
}

func (m *Merged) addGroups(part []GroupShare) {
	if m.Groups == nil && len(part) > 0 {
		m.Groups = make([]GroupShare, len(part))
	}
	for i, p := range part {
		g := &m.Groups[i]
		g.Sent, g.OK, g.Arrived, g.Downtime = g.Sent+p.Sent, g.OK+p.OK, g.Arrived+p.Arrived, max(g.Downtime, p.Downtime)
	}
}

func (m *Merged) perGroup() []results.GroupStats {
	shares := m.Groups
	if shares == nil { // the only group is the whole
		shares = []GroupShare{{Sent: m.Ops.Intended - m.ErrorCauses[notSent], OK: m.Ops.OK, Arrived: m.Replies(), Downtime: m.Downtime}}
	}
	stats := make([]results.GroupStats, len(shares))
	for i, g := range shares {
		stats[i] = results.GroupStats{Group: i + 1, Throughput: m.throughput(g.Arrived), DowntimeMillis: units.InMillis(g.Downtime), Sent: g.Sent, OK: g.OK}
	}
	return stats
}
