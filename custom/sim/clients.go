package sim

import (
	"encoding/binary"

	"github.com/raftbench/raftbench/custom/internal/core"
)

// atLeaders gives a request to every server that thinks it leads. Deposed leaders
// are the ones that can do harm.
func (w *simulation) atLeaders(request func(*process)) {
	for _, s := range w.cluster {
		if l := s.process; l != nil && l.status.Role == core.Leader {
			l.do(func() { request(l) })
		}
	}
}

func (w *simulation) write() { w.atLeaders((*process).propose) }
func (w *simulation) read()  { w.atLeaders((*process).startRead) }

func (l *process) propose() {
	commands := make([][]byte, pick(l.rng, 1, 1, 1, 2, 5))
	for i := range commands {
		l.commands++
		commands[i] = append(binary.AppendUvarint(nil, l.commands), make([]byte, pick(l.rng, 0, 0, 10, 150))...)
	}
	taken, _ := l.node.Propose(commands) // a refusal is an answer like any other
	for _, command := range commands[:taken] {
		l.lastEntry = l.oracle.extend(l.lastEntry, l.status.Term, command)
		l.proposed[l.lastEntry] = true
	}
}

// pendingRead must see entry floor, since some client had seen it when the read arrived.
type pendingRead struct {
	ticket core.ReadTicket
	floor  uint64
	index  uint64
	ready  bool
}

func (l *process) startRead() {
	if ticket, err := l.node.Read(); err == nil {
		l.reads = append(l.reads, pendingRead{ticket: ticket, floor: max(l.oracle.acknowledged, l.oracle.lastRead)})
		l.reached[leaderOverlap] = l.reached[leaderOverlap] || l.status.Term < l.oracle.lastCommitted().term
	}
}

func (l *process) serveReads() {
	waiting := l.reads[:0]
	for _, r := range l.reads {
		var err error
		if !r.ready {
			r.index, r.ready, err = l.node.ReadIndex(r.ticket)
		}
		switch {
		case err != nil:
		case !r.ready || l.machine.index < r.index:
			waiting = append(waiting, r)
		case l.machine.index < r.floor:
			violated(checkReads, "server %d served a read at entry %d, after a client had seen entry %d", l.id, l.machine.index, r.floor)
		default:
			l.oracle.lastRead = max(l.oracle.lastRead, l.machine.index)
		}
	}
	l.reads = waiting
}

// changeMembers asks for any set of voters and learners, even a disjoint one, and
// does not wait for newcomers to catch up.
func (w *simulation) changeMembers() {
	w.atLeaders(func(l *process) {
		var members []core.Member
		voters := pick(w.rng, 1, 2, 3, 3, 3, 5)
		for i, at := range w.rng.Perm(w.servers) {
			if i < voters || w.chance(0.2) {
				members = append(members, member(w.cluster[at].id, i < voters))
			}
		}
		if l.node.Reconfigure(members) == nil {
			w.trace("%d changes the members to %v", l.id, members)
		}
	})
}

func (w *simulation) transferLeader() {
	w.atLeaders(func(l *process) {
		if to := pick(w.rng, w.cluster...).id; l.node.Transfer(l.localTime(), to) == nil {
			w.trace("%d transfers leadership to %d", l.id, to)
		}
	})
}
