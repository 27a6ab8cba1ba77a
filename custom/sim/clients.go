package sim

import (
	"encoding/binary"
	"time"

	"github.com/raftbench/raftbench/custom/internal/core"
)

// pickGroup draws the group of a request. The first gets most, and the last of several so few that it mostly is idle.
func (w *simulation) pickGroup() int {
	switch {
	case w.groups == 1:
		return 0
	case w.chance(w.quietShare):
		return w.groups - 1
	}
	return pick(w.rng, 0, w.rng.IntN(w.groups-1))
}

// atLeaders gives a request to every server that thinks it leads a group. Deposed leaders
// are the ones that can do harm.
func (w *simulation) atLeaders(group int, request func(*instance)) {
	for _, s := range w.cluster {
		if s.process == nil {
			continue
		}
		if in := s.process.instances[group]; in.status.Role == core.Leader {
			in.do(func() { request(in) })
		}
	}
}

func (w *simulation) write() { w.atLeaders(w.pickGroup(), (*instance).propose) }
func (w *simulation) read()  { w.atLeaders(w.pickGroup(), (*instance).startRead) }

// readAnywhere reads at any server, in or out of the configuration. Half the time a second read follows soon, while
// the request of the first may still be on its way.
func (w *simulation) readAnywhere() {
	if p := pick(w.rng, w.cluster...).process; p != nil {
		in := p.instances[w.pickGroup()]
		in.do(in.startRead)
		if w.chance(0.5) {
			in.later(w.upTo(2*w.latency), in.startRead)
		}
	}
}

func (in *instance) propose() {
	commands := make([][]byte, pick(in.rng, 1, 1, 1, 2, 5))
	for i := range commands {
		in.commands++
		commands[i] = append(binary.AppendUvarint(nil, in.commands), make([]byte, pick(in.rng, 0, 0, 10, in.largeCommand))...)
	}
	taken, _ := in.node.Propose(commands) // a refusal is an answer like any other
	for _, command := range commands[:taken] {
		in.lastEntry = in.oracle.extend(in.lastEntry, in.status.Term, command)
		in.proposed[in.lastEntry] = true
	}
}

// pendingRead must see entry floor, since some client had seen it when the read arrived.
type pendingRead struct {
	ticket    core.ReadTicket
	arrivedAt time.Duration
	floor     uint64
	index     uint64
	ready     bool
}

func (in *instance) startRead() {
	if ticket, err := in.node.Read(); err == nil {
		in.reads = append(in.reads, pendingRead{ticket: ticket, arrivedAt: in.now, floor: max(in.oracle.acknowledged, in.oracle.lastRead)})
		if in.status.Term >= in.oracle.lastCommitted().term {
			return
		}
		if ticket.Follower {
			in.reached[staleFollowerRead] = true
		} else {
			in.reached[leaderOverlap] = true
		}
	}
}

func (in *instance) serveReads() {
	waiting := in.reads[:0]
	for _, r := range in.reads {
		var err error
		if !r.ready {
			r.index, r.ready, err = in.node.ReadIndex(r.ticket)
		}
		switch {
		case err != nil:
			in.reached[followerReadRefused] = in.reached[followerReadRefused] || r.ticket.Follower
		case !r.ready || in.machine.index < r.index:
			waiting = append(waiting, r)
		case in.machine.index < r.floor:
			violated(checkReads, "server %d served a read at entry %d, after a client had seen entry %d", in.id, in.machine.index, r.floor)
		default:
			in.oracle.lastRead = max(in.oracle.lastRead, in.machine.index)
			if r.ticket.Follower {
				in.reached[followerRead] = true
				in.reached[learnerRead] = in.reached[learnerRead] || !in.status.Membership.Votes(in.id)
			}
		}
	}
	in.reads = waiting
}

// changeMembers asks for any set of voters and learners, even a disjoint one, and
// does not wait for newcomers to catch up.
func (w *simulation) changeMembers() {
	w.atLeaders(w.rng.IntN(w.groups), func(in *instance) {
		var members []core.Member
		voters := pick(w.rng, 1, 2, 3, 3, 3, 5)
		for i, at := range w.rng.Perm(w.servers) {
			if i < voters || w.chance(0.2) {
				members = append(members, member(w.cluster[at].id, i < voters))
			}
		}
		if in.node.Reconfigure(members) == nil {
			w.trace("%v changes the members to %v", in, members)
		}
	})
}

func (w *simulation) transferLeader() {
	w.atLeaders(w.rng.IntN(w.groups), func(in *instance) {
		if to := pick(w.rng, w.cluster...).id; in.node.Transfer(in.localTime(), to) == nil {
			w.trace("%v transfers leadership to %d", in, to)
		}
	})
}
