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
	// These catch a cause, in runs where it would have done no harm.
	checkOneVote  = "one vote a term"
	checkTimeouts = "timeouts on time"
	checkConfig   = "newest configuration in force"
)

// entry is one that some leader created. Entries form a tree, and by log matching
// every server's log is a path from its root.
type entry struct {
	index, term uint64
	previous    *entry
	rival       *entry // an earlier one with this index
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

// oracle judges one group. It sees everything and forgets nothing. It reads the servers through their
// public calls, and shares no logic with them.
type oracle struct {
	*simulation
	entries      []*entry // the newest with each index
	committed    []*entry // by index
	leaders      map[uint64]core.ID
	votes        map[[2]uint64]core.ID // by voter and term
	lastVote     [maxServers + 1]core.State
	acknowledged uint64 // the last entry that a writer was told of
	lastRead     uint64 // the last that a reader saw
}

func newOracle(w *simulation) *oracle {
	root := &entry{members: w.raft.InitialMembers}
	return &oracle{
		simulation: w, entries: []*entry{root}, committed: []*entry{root},
		leaders: map[uint64]core.ID{}, votes: map[[2]uint64]core.ID{},
	}
}

// find returns nil if no leader created such an entry.
func (o *oracle) find(index, term uint64) *entry {
	if index >= uint64(len(o.entries)) {
		return nil
	}
	e := o.entries[index]
	for e != nil && e.term != term {
		e = e.rival
	}
	return e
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
	if o.find(e.index, term) != nil {
		violated(checkLogMatching, "entry %d of term %d was created twice", e.index, term)
	}
	for uint64(len(o.entries)) <= e.index {
		o.entries = append(o.entries, nil)
	}
	e.rival, o.entries[e.index] = o.entries[e.index], e
	return e
}

// observe checks a server after each of its steps.
func (o *oracle) observe(in *instance) {
	status := in.node.Status()
	now, before := &status, &in.status
	leads := now.Role == core.Leader
	if leads && (before.Role != core.Leader || before.Term != now.Term) {
		o.noteElection(in, now)
	}
	// Most steps leave the log as it was, and that has been checked.
	if in.lastEntry == nil || now.Last != before.Last || now.Base != before.Base || now.Commit != before.Commit ||
		in.node.TermAt(now.Last) != in.lastEntry.term {
		o.followLog(in, now)
		o.followCommit(in, now)
	}
	if leads {
		o.checkCompleteness(in, now)
		o.reached[leaderOutside] = o.reached[leaderOutside] || !now.Membership.Votes(in.id)
	}
	o.checkConfig(in, now)
	if o.tracing() && (now.State != before.State || now.Role != before.Role || now.Last != before.Last || now.Commit != before.Commit) {
		o.trace("%v is now %+v", in, status)
	}
	o.reached[idleFailover] = o.reached[idleFailover] || in.idle && before.Role == core.Follower && (now.Role == core.PreCandidate || now.Role == core.Candidate)
	in.status, in.idle = status, in.node.Idle()
	o.reached[idleGroup] = o.reached[idleGroup] || in.idle && leads && len(now.Membership) > 1
}

func (o *oracle) noteElection(in *instance, now *core.Status) {
	if other, taken := o.leaders[now.Term]; taken {
		violated(checkOneLeader, "servers %d and %d were both elected in term %d", other, in.id, now.Term)
	}
	o.leaders[now.Term] = in.id
	o.reached[leaderChange] = o.reached[leaderChange] || len(o.leaders) > 1
	o.reached[jointElection] = o.reached[jointElection] || now.Membership.Joint()
	in.faultPoint(elected)
}

// followLog finds the server's place in the tree, and checks the path to it.
func (o *oracle) followLog(in *instance, now *core.Status) {
	old := in.lastEntry
	// A leader adds entries of its own accord: its no-op, and configurations.
	for now.Role == core.Leader && in.lastEntry.index < now.Last {
		if in.lastEntry = o.extend(in.lastEntry, now.Term, nil); in.lastEntry.index == now.MembershipIndex {
			in.lastEntry.members, in.lastEntry.configIndex = now.Membership, in.lastEntry.index
			o.reached[jointConfig] = o.reached[jointConfig] || now.Membership.Joint()
			in.faultPoint(reconfigured)
		}
	}
	if term := in.node.TermAt(now.Last); old == nil || in.lastEntry.index != now.Last || in.lastEntry.term != term {
		if in.lastEntry = o.find(now.Last, term); in.lastEntry == nil {
			violated(checkLogMatching, "server %d holds entry %d of term %d, which no leader created", in.id, now.Last, term)
		}
	}
	for e := in.lastEntry; e != nil && e.index >= max(now.Base, in.status.Commit); e = e.previous {
		if term := in.node.TermAt(e.index); term != e.term {
			violated(checkLogMatching, "server %d ends with entry %d of term %d, but has term %d at %d where that entry's leader had %d",
				in.id, now.Last, in.lastEntry.term, term, e.index, e.term)
		}
	}
	if old != nil && in.lastEntry.ancestor(old.index) != old {
		o.reached[truncation] = true
		config := old.ancestor(old.configIndex)
		o.reached[configTruncation] = o.reached[configTruncation] || in.lastEntry.ancestor(config.index) != config
	}
}

func (o *oracle) followCommit(in *instance, now *core.Status) {
	if now.Commit > now.Last || now.Commit < in.status.Commit {
		violated(checkApplies, "server %d moved its commit index from %d to %d, with %d entries", in.id, in.status.Commit, now.Commit, now.Last)
	}
	e, known := in.lastEntry.ancestor(now.Commit), o.lastCommitted()
	if shared := o.committed[min(e.index, known.index)]; e.ancestor(shared.index) != shared {
		violated(o.worstViolation(checkApplies, e), "server %d has committed a log without committed entry %d of term %d", in.id, shared.index, shared.term)
	}
	if e.index <= known.index {
		return
	}
	if known.committedIn < now.Term {
		in.faultPoint(committedFirst)
	}
	for ; e != known; e = e.previous {
		e.committedIn, o.committed = now.Term, append(o.committed, e)
	}
	slices.Reverse(o.committed[known.index+1:])
}

// checkCompleteness demands every entry that was committed in the leader's term or before.
func (o *oracle) checkCompleteness(in *instance, now *core.Status) {
	e := o.lastCommitted()
	for e.committedIn > now.Term {
		e = e.previous
	}
	if in.lastEntry.ancestor(e.index) != e {
		violated(o.worstViolation(checkCompleteness, in.lastEntry), "server %d leads term %d without entry %d of term %d, committed in term %d",
			in.id, now.Term, e.index, e.term, e.committedIn)
	}
}

// worstViolation names the more serious check if a diverged log also lacks an acknowledged write.
func (o *oracle) worstViolation(check string, lastEntry *entry) string {
	if lastEntry.ancestor(o.acknowledged) != o.committed[o.acknowledged] {
		return checkWrites
	}
	return check
}

func (o *oracle) checkConfig(in *instance, now *core.Status) {
	if !o.opts.outcomesOnly && in.lastEntry.configIndex > 0 && !slices.Equal(now.Membership, in.lastEntry.members) {
		violated(checkConfig, "server %d uses %v, but the newest configuration in its log is %v, at %d", in.id, now.Membership, in.lastEntry.members, in.lastEntry.configIndex)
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
	o.votes[ballot], o.lastVote[m.From] = choice, core.State{Term: m.Term, Vote: choice}
}

// checkEntries compares entries that a server sends or writes with what their leader was given.
func (o *oracle) checkEntries(id core.ID, batches []core.EntryBatch) {
	for _, batch := range batches {
		for index, data := batch.First, batch.Data; index <= batch.Last(); index++ {
			var command []byte
			if command, data = core.NextEntry(data); batch.Kind != core.KindCommand {
				command = nil
			}
			e := o.find(index, batch.Term)
			if e == nil || !bytes.Equal(command, e.command) || (batch.Kind == core.KindConfig) != (e.configIndex == index) {
				violated(checkLogMatching, "server %d has other contents for entry %d of term %d than its leader had", id, index, batch.Term)
			}
		}
	}
}

// checkRecoveredVote demands that a server which starts has the last vote that it sent, unless it is in a later term.
func (o *oracle) checkRecoveredVote(in *instance) {
	o.current = in
	sent, found := o.lastVote[in.id], in.node.Status().State
	if !o.opts.outcomesOnly && found.Term <= sent.Term && found != sent {
		violated(checkOneVote, "server %d voted for %d in term %d, and has restarted with vote %d in term %d", in.id, sent.Vote, sent.Term, found.Vote, found.Term)
	}
}
