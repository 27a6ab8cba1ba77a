package sim

import (
	"fmt"
	"time"

	"github.com/raftbench/raftbench/custom/internal/core"
	"github.com/raftbench/raftbench/custom/internal/replica"
)

// instance is a process's replica of one group. It drives the replica as the library's goroutines do, with events in
// their place.
type instance struct {
	*process
	group     int
	oracle    *oracle
	node      *replica.Replica
	machine   machine
	status    core.Status   // as the oracle last saw it
	lastEntry *entry        // its last entry, likewise
	idle      bool          // likewise
	heardAt   time.Duration // when its election timer last had a reason to start again

	tickAt       time.Duration // on its own clock; 0 if no tick is due
	snapshotting bool
	proposed     map[*entry]bool
	reads        []pendingRead

	tick, saved func() // the commonest inputs, made once
}

func newInstance(p *process, group int, node *replica.Replica) *instance {
	in := &instance{process: p, group: group, oracle: p.oracles[group], node: node, proposed: map[*entry]bool{}}
	node.DeferReads = p.chance(0.8)
	in.saved = func() { node.Saved(in.localTime()) }
	in.tick = func() {
		if in.tickAt != 0 && in.tickAt <= in.localTime() {
			in.tickAt = 0
			node.Tick(in.localTime())
		}
	}
	return in
}

// String is the server's id, and its group from 1 if there are several.
func (in *instance) String() string {
	if in.groups == 1 {
		return fmt.Sprint(in.id)
	}
	return fmt.Sprintf("%d/g%d", in.id, in.group+1)
}

// later is do after a delay.
func (in *instance) later(delay time.Duration, input func()) { in.schedule(delay, in, input) }

// do gives the replica an input, unless it has crashed, and once it is not paused.
// Then the oracle looks at it, and its outputs are taken.
func (in *instance) do(input func()) {
	if !in.admit(in, input) {
		return
	}
	in.checkTimers()
	if input(); !in.alive() {
		return
	}
	for _, d := range in.node.Decisions() {
		in.trace("%v %s in term %d: %s", in, d.Action, d.Term, d.Reason)
	}
	in.oracle.observe(in)
	if !in.healed && in.chance(in.deferOutput) {
		delay := in.upTo(in.latency)
		in.heldUntil = max(in.heldUntil, in.now+delay)
		in.later(delay, func() {})
		return
	}
	messages := in.node.Messages(in.localTime())
	for i := range messages {
		in.send(&messages[i])
	}
	in.startWrite()
	in.startApply()
	in.startFetch()
	in.serveReads()
	in.setTimer()
	in.failed(in.node.Err())
}

func (in *instance) setTimer() {
	due := max(in.node.Deadline(), 1)
	if due == core.Never || in.tickAt != 0 && in.tickAt <= due {
		return
	}
	in.tickAt = due
	in.later(in.untilLocal(due), in.tick)
}

// checkTimers demands that a follower gives up in time: on a silent leader, whether or not its group is idle, and on a
// read that gets no answer. Time in which the simulator held the server back does not count.
func (in *instance) checkTimers() {
	const slack = 2 * time.Millisecond // a read may wait 1 ms for its request to be sent
	if in.current = in; in.opts.outcomesOnly || !in.alive() {
		return
	}
	waited := func(since time.Duration) time.Duration { return in.now - max(since, in.heldUntil) - slack }
	if in.status.Role == core.Follower && in.status.Leader != 0 && waited(in.heardAt) > in.raft.ElectionMax {
		violated(checkTimeouts, "server %d still follows %d, which has been silent for %v", in.id, in.status.Leader, in.now-in.heardAt)
	}
	for i := range in.reads {
		if r := &in.reads[i]; r.ticket.Follower && !r.ready && waited(r.arrivedAt) > in.raft.ElectionMin {
			violated(checkTimeouts, "server %d has kept a read waiting for %v", in.id, in.now-r.arrivedAt)
		}
	}
}
