package sim

import (
	"bytes"
	"slices"

	"github.com/raftbench/raftbench/custom/internal/core"
)

// The guarantees.
const (
	checkOneLeader    = "one leader a term"
	checkLogMatching  = "log matching"
	checkCompleteness = "leader completeness"
	checkApplies      = "equal applies"
	checkWrites       = "no acknowledged write lost"
	checkReads        = "no stale read"
	checkProgress     = "progress after healing"
	checkRunning      = "no server stops by itself"
	// These two catch a cause, in runs where it would have done no harm.
	checkOneVote = "one vote a term"
	checkConfig  = "newest configuration in force"
)

// entry is one that some leader created. Entries form a tree, and by log matching
// every server's log is a path from its root.
type entry struct {
	index, term uint64
	previous    *entry
	command     []byte
	machine     machine         // the state after it
	members     core.Membership // the configuration after it
	configIndex uint64
	committedIn uint64 // the term of the server that first knew it committed
}

func (e *entry) ancestor(index uint64) *entry {
	for e.index > index {
		e = e.previous
	}
	return e
}

// oracle sees everything and forgets nothing. It reads the servers through their
// public calls, and shares no logic with them.
type oracle struct {
	*simulation
	entries      map[[2]uint64]*entry // by index and term
	committed    []*entry             // by index
	leaders      map[uint64]core.ID
	votes        map[[2]uint64]core.ID // by voter and term
	acknowledged uint64                // the last entry that a writer was told of
	lastRead     uint64                // the last that a reader saw
}

func newOracle(w *simulation) oracle {
	root := &entry{members: w.raft.InitialMembers}
	return oracle{
		simulation: w, entries: map[[2]uint64]*entry{{}: root}, committed: []*entry{root},
		leaders: map[uint64]core.ID{}, votes: map[[2]uint64]core.ID{},
	}
}

func (o *oracle) lastCommitted() *entry { return o.committed[len(o.committed)-1] }

func (o *oracle) committedAt(id core.ID, index, term uint64) *entry {
	if index >= uint64(len(o.committed)) || o.committed[index].term != term {
		violated(checkApplies, "server %d applies entry %d of term %d, which is not committed", id, index, term)
	}
	return o.committed[index]
}

// extend records a leader's new entry.
func (o *oracle) extend(previous *entry, term uint64, command []byte) *entry {
	e := &entry{
		index: previous.index + 1, term: term, previous: previous, command: command,
		machine: previous.machine.apply(command), members: previous.members, configIndex: previous.configIndex,
	}
	if o.entries[[2]uint64{e.index, term}] != nil {
		violated(checkLogMatching, "entry %d of term %d was created twice", e.index, term)
	}
	o.entries[[2]uint64{e.index, term}] = e
	return e
}

// observe checks a server after each of its steps.
func (o *oracle) observe(l *process) {
	now, before := l.node.Status(), l.status
	leads := now.Role == core.Leader
	if leads && (before.Role != core.Leader || before.Term != now.Term) {
		o.noteElection(l, now)
	}
	o.followLog(l, now)
	o.followCommit(l, now)
	if leads {
		o.checkCompleteness(l, now)
		o.reached[leaderOutside] = o.reached[leaderOutside] || !now.Membership.Votes(l.id)
	}
	o.checkConfig(l, now)
	if o.tracing() && (now.State != before.State || now.Role != before.Role || now.Last != before.Last || now.Commit != before.Commit) {
		o.trace("%d is now %+v", l.id, now)
	}
	l.status = now
}

func (o *oracle) noteElection(l *process, now core.Status) {
	if other, taken := o.leaders[now.Term]; taken {
		violated(checkOneLeader, "servers %d and %d were both elected in term %d", other, l.id, now.Term)
	}
	o.leaders[now.Term] = l.id
	o.reached[leaderChange] = len(o.leaders) > 1
	o.reached[jointElection] = o.reached[jointElection] || now.Membership.Joint()
	l.faultPoint(elected)
}

// followLog finds the server's place in the tree, and checks the path to it.
func (o *oracle) followLog(l *process, now core.Status) {
	old := l.lastEntry
	// A leader adds entries of its own accord: its no-op, and configurations.
	for now.Role == core.Leader && l.lastEntry.index < now.Last {
		if l.lastEntry = o.extend(l.lastEntry, now.Term, nil); l.lastEntry.index == now.MembershipIndex {
			l.lastEntry.members, l.lastEntry.configIndex = now.Membership, l.lastEntry.index
			o.reached[jointConfig] = o.reached[jointConfig] || now.Membership.Joint()
			l.faultPoint(reconfigured)
		}
	}
	if term := l.node.TermAt(now.Last); old == nil || l.lastEntry.index != now.Last || l.lastEntry.term != term {
		if l.lastEntry = o.entries[[2]uint64{now.Last, term}]; l.lastEntry == nil {
			violated(checkLogMatching, "server %d holds entry %d of term %d, which no leader created", l.id, now.Last, term)
		}
	}
	for e := l.lastEntry; e != nil && e.index >= max(now.Base, l.status.Commit); e = e.previous {
		if term := l.node.TermAt(e.index); term != e.term {
			violated(checkLogMatching, "server %d ends with entry %d of term %d, but has term %d at %d where that entry's leader had %d",
				l.id, now.Last, l.lastEntry.term, term, e.index, e.term)
		}
	}
	if old != nil && l.lastEntry.ancestor(old.index) != old {
		o.reached[truncation] = true
		config := old.ancestor(old.configIndex)
		o.reached[configTruncation] = o.reached[configTruncation] || l.lastEntry.ancestor(config.index) != config
	}
}

func (o *oracle) followCommit(l *process, now core.Status) {
	if now.Commit > now.Last || now.Commit < l.status.Commit {
		violated(checkApplies, "server %d moved its commit index from %d to %d, with %d entries", l.id, l.status.Commit, now.Commit, now.Last)
	}
	e, known := l.lastEntry.ancestor(now.Commit), o.lastCommitted()
	if shared := o.committed[min(e.index, known.index)]; e.ancestor(shared.index) != shared {
		violated(o.worstViolation(checkApplies, e), "server %d has committed a log without committed entry %d of term %d", l.id, shared.index, shared.term)
	}
	if e.index <= known.index {
		return
	}
	if known.committedIn < now.Term {
		l.faultPoint(committedFirst)
	}
	for ; e != known; e = e.previous {
		e.committedIn, o.committed = now.Term, append(o.committed, e)
	}
	slices.Reverse(o.committed[known.index+1:])
}

// checkCompleteness demands every entry that was committed in the leader's term or before.
func (o *oracle) checkCompleteness(l *process, now core.Status) {
	e := o.lastCommitted()
	for e.committedIn > now.Term {
		e = e.previous
	}
	if l.lastEntry.ancestor(e.index) != e {
		violated(o.worstViolation(checkCompleteness, l.lastEntry), "server %d leads term %d without entry %d of term %d, committed in term %d",
			l.id, now.Term, e.index, e.term, e.committedIn)
	}
}

// worstViolation names the more serious check if a diverged log also lacks an acknowledged write.
func (o *oracle) worstViolation(check string, lastEntry *entry) string {
	if lastEntry.ancestor(o.acknowledged) != o.committed[o.acknowledged] {
		return checkWrites
	}
	return check
}

func (o *oracle) checkConfig(l *process, now core.Status) {
	if !o.opts.outcomesOnly && l.lastEntry.configIndex > 0 && !slices.Equal(now.Membership, l.lastEntry.members) {
		violated(checkConfig, "server %d uses %v, but the newest configuration in its log is %v, at %d", l.id, now.Membership, l.lastEntry.members, l.lastEntry.configIndex)
	}
}

func (o *oracle) checkSent(m *core.Message) {
	o.checkEntries(m.From, m.Entries)
	choice := m.To
	if m.Type == core.MsgVote {
		choice = m.From
	} else if m.Type != core.MsgVoteReply || m.Reject {
		return
	}
	ballot := [2]uint64{m.From, m.Term}
	if earlier, voted := o.votes[ballot]; voted && earlier != choice && !o.opts.outcomesOnly {
		violated(checkOneVote, "server %d voted for both %d and %d in term %d", m.From, earlier, choice, m.Term)
	}
	o.votes[ballot] = choice
}

// checkEntries compares entries that a server sends or writes with what their leader was given.
func (o *oracle) checkEntries(id core.ID, batches []core.EntryBatch) {
	for _, batch := range batches {
		for index, data := batch.First, batch.Data; index <= batch.Last(); index++ {
			var command []byte
			if command, data = core.NextEntry(data); batch.Kind != core.KindCommand {
				command = nil
			}
			e := o.entries[[2]uint64{index, batch.Term}]
			if e == nil || !bytes.Equal(command, e.command) || (batch.Kind == core.KindConfig) != (e.configIndex == index) {
				violated(checkLogMatching, "server %d has other contents for entry %d of term %d than its leader had", id, index, batch.Term)
			}
		}
	}
}
