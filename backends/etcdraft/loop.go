package etcdraft

import (
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/internal/wake"
)

// longApply reports whether applying the entries takes longer than waking a goroutine. It counts bytes too, as one
// entry may pack many commands.
func longApply(entries []*pb.Entry) bool {
	const manyEntries, manyBytes = 32, 2 << 10
	if len(entries) >= manyEntries {
		return true
	}
	size := 0
	for _, e := range entries {
		size += len(e.Data)
	}
	return size >= manyBytes
}

// run is the loop. With asynchronous storage two goroutines take turns at it. The one that finds a write waiting goes to
// the disk itself, and the other runs the loop meanwhile. That saves a lone request two hand-offs on every node.
func (r *replica) run(ticks <-chan time.Time) {
	for r.ctx.Err() == nil {
		select {
		case <-ticks:
			r.turn(r.tick)
		case f := <-r.calls:
			r.turn(f)
		case <-r.mailbox.wake:
			r.turn(nil)
		case <-r.writer.wake:
		case <-r.ctx.Done():
		}
		for r.writer.flush() {
			if r.writer.waiting() {
				r.mailbox.signal() // the disk must not idle while this goroutine replies
			} else {
				r.turn(nil)
			}
		}
	}
	r.loop.Lock()
	defer r.loop.Unlock()
	r.mailbox.refuse(backends.ErrClosed)
	r.failReads(backends.ErrClosed)
}

func (r *replica) tick() {
	for range r.clock.due(time.Now()) {
		r.node.Tick()
	}
}

// turn runs first, if there is one, takes in everything that is waiting, and then acts on it all at once.
func (r *replica) turn(first func()) {
	r.loop.Lock()
	defer r.loop.Unlock()
	if r.ctx.Err() != nil {
		return
	}
	if first != nil {
		first()
	}
	select {
	case <-r.mailbox.wake:
	default:
	}
	r.collectWrites()
	for range len(r.inbox) {
		r.stepAll(<-r.inbox)
	}
	r.propose()
	r.handleReadies()
}

// handleReadies acts on each Ready, until the library has none.
func (r *replica) handleReadies() {
	for r.ctx.Err() == nil {
		r.startRound()
		r.advanceChange()
		r.advanceTransfer()
		if !r.node.HasReady() {
			return
		}
		rd := r.node.Ready()
		saved := r.state
		r.observe(&rd)
		if r.async {
			r.handleAsync(&rd, saved)
		} else {
			r.handleInline(&rd, saved)
		}
	}
}

func (r *replica) stepAll(msgs []*pb.Message) {
	for _, m := range msgs {
		if m.GetType() == pb.MsgTimeoutNow {
			// A departing leader sends this right after a membership change, and the library campaigns only once that is applied.
			r.collectWrites()
			r.handleReadies()
		}
		r.step(m)
	}
}

// step ignores the error: Step fails only for a reply from a node that has been removed.
func (r *replica) step(m *pb.Message) { _ = r.node.Step(m) }

func (r *replica) leading() bool { return r.leader == uint64(r.cfg.ID) }

// established reports whether this node leads and has applied all that earlier leaders committed.
func (r *replica) established() bool { return r.leading() && r.applied.term == r.state.term }

// observe notes what a Ready says about the node itself.
func (r *replica) observe(rd *raft.Ready) {
	led, leader, term := r.leading(), r.leader, r.state.term
	if !raft.IsEmptyHardState(rd.HardState) {
		r.state = hardStateOf(rd.HardState)
	}
	if rd.SoftState != nil {
		r.leader = rd.Lead
	}
	r.reads.confirm(rd.ReadStates)
	if r.leader == leader && r.state.term == term {
		return
	}
	if led {
		r.mailbox.refuse(backends.ErrNotLeader)
		r.changing = false
	}
	if r.leading() {
		r.mailbox.refuse(nil)
	}
	r.publish()
	if r.leader != raft.None || leader != raft.None {
		r.cfg.LeaderChanged(backends.NodeID(r.leader), r.state.term)
	}
	if led {
		r.failReads(backends.ErrNotLeader)
		r.dropCatchUps()
	}
}

// handleAsync acts on a Ready whose storage work comes as messages.
func (r *replica) handleAsync(rd *raft.Ready, saved hardState) {
	var committed *pb.Message
	for _, m := range rd.Messages {
		switch m.GetTo() {
		case raft.LocalAppendThread:
			r.startWrite(write{state: r.state, snapshot: m.Snapshot, entries: m.Entries, responses: m.Responses}, saved)
		case raft.LocalApplyThread:
			committed = m
		default:
			r.send(m)
		}
	}
	r.out.flushUrgent()
	if longApply(committed.GetEntries()) && r.writer.waiting() {
		wake.Signal(r.writer.wake)
	}
	r.apply(committed.GetEntries())
	for _, m := range committed.GetResponses() {
		r.step(m)
	}
	r.out.flush()
}

// handleInline acts on a Ready with the loop doing the write. As in etcd, a leader sends and replies first.
func (r *replica) handleInline(rd *raft.Ready, saved hardState) {
	w := write{state: r.state, entries: rd.Entries}
	if !raft.IsEmptySnap(rd.Snapshot) {
		w.snapshot = rd.Snapshot
	}
	for _, m := range rd.Messages {
		switch m.GetType() {
		case pb.MsgAppResp, pb.MsgVoteResp, pb.MsgPreVoteResp:
			w.responses = append(w.responses, m)
		default:
			r.send(m)
		}
	}
	r.out.flushUrgent()
	committed := rd.CommittedEntries
	if n := len(committed); r.leading() && (n == 0 || len(w.entries) == 0 || committed[n-1].GetIndex() < w.entries[0].GetIndex()) {
		r.apply(committed)
		r.out.flush()
		committed = nil
	}
	if w.needsSync(saved) {
		if err := r.journal.save([]write{w}); err != nil {
			r.fail(err)
			return
		}
	}
	for _, m := range w.responses {
		r.out.add(m)
	}
	r.out.flush()
	r.adopt(w)
	r.apply(committed)
	r.node.Advance(*rd)
}

func (r *replica) send(m *pb.Message) {
	if m.GetType() == pb.MsgSnap {
		r.sendSnapshot(m.GetTo(), m.GetTerm())
	} else {
		r.out.add(m)
	}
}

// adopt adds a write that is now durable to the storage that the library reads.
func (r *replica) adopt(w write) {
	if w.snapshot != nil {
		if err := r.install(w.snapshot); err != nil {
			r.fail(err)
			return
		}
	}
	r.log.append(w.entries)
}

// apply runs on the loop: the state machine is quick beside the library, and a hand-off would add to every reply.
func (r *replica) apply(entries []*pb.Entry) {
	if r.ctx.Err() != nil {
		return
	}
	for _, e := range entries {
		if e.GetType() != pb.EntryNormal {
			r.applyCommands()
			if err := r.applyChange(e); err != nil {
				r.fail(err)
				return
			}
		} else if len(e.Data) > 0 {
			r.commands = append(r.commands, backends.Entry{Index: e.GetIndex(), Data: e.Data})
		}
	}
	if n := len(entries); n > 0 {
		r.applyCommands()
		r.applied = position{entries[n-1].GetIndex(), entries[n-1].GetTerm()}
		r.log.releaseEntries(r.applied.index)
	}
	r.reads.release(r.applied.index)
}

func (r *replica) applyCommands() {
	if len(r.commands) > 0 && r.restoring == nil {
		r.cfg.Machine.Apply(r.commands)
		clear(r.commands)
		r.commands = r.commands[:0]
	}
}
