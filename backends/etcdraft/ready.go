package etcdraft

import (
	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/internal/wake"
)

// ready is a Ready that a worker has in hand.
type ready struct {
	raft.Ready
	replica *replica
	write   write       // without asynchronous storage
	apply   *pb.Message // with it; may be nil
}

// longApply reports whether applying the entries takes longer than waking a goroutine. It counts bytes too, as one
// entry may pack many commands.
func longApply(readies []ready) bool {
	const manyEntries, manyBytes = 32, 2 << 10
	count, size := 0, 0
	for i := range readies {
		for _, e := range readies[i].apply.GetEntries() {
			if count, size = count+1, size+len(e.Data); count >= manyEntries || size >= manyBytes {
				return true
			}
		}
	}
	return false
}

// prepare starts whatever has been waiting for the replica's state to change.
func (r *replica) prepare() {
	r.startRewrite()
	r.startRound()
	r.advanceChange()
	r.advanceTransfer()
}

func (r *replica) stepAll(msgs []*pb.Message) {
	for _, m := range msgs {
		switch m.GetType() {
		case pb.MsgTimeoutNow:
			// A departing leader sends this right after a membership change, and the library campaigns only once that is applied.
			r.activate()
			r.worker.collectWrites()
			r.worker.handleReadies()
		case pb.MsgHeartbeatResp:
			r.probing = true
		case pb.MsgAppResp:
			r.probing = r.probing || m.GetReject()
		case pb.MsgReadIndex:
			if !r.servesReadIndex() {
				continue
			}
		}
		r.settleTicks(m)
		r.step(m)
	}
	r.activate()
}

// step ignores the error: Step fails only for a reply from a node that has been removed.
func (r *replica) step(m *pb.Message) { _ = r.node.Step(m) }

func (r *replica) leading() bool { return r.leader == uint64(r.cfg.ID) }

// established reports whether this node leads and has applied all that earlier leaders committed.
func (r *replica) established() bool { return r.leading() && r.applied.term == r.state.term }

// observe notes what a Ready says about the node itself, and returns the state from before it.
func (r *replica) observe(rd *raft.Ready) (before hardState) {
	led, leader, before := r.leading(), r.leader, r.state
	if !raft.IsEmptyHardState(rd.HardState) {
		r.state = hardStateOf(rd.HardState)
	}
	if rd.SoftState != nil {
		r.leader = rd.Lead
	}
	r.reads.confirm(rd.ReadStates)
	if r.leader == leader && r.state.term == before.term {
		return before
	}
	if led {
		r.mailbox.refuse(backends.ErrNotLeader)
		r.changing = false
	}
	r.admitReads()
	if r.leading() {
		r.mailbox.refuse(nil)
	}
	r.publish()
	if r.leader != raft.None || leader != raft.None {
		r.cfg.LeaderChanged(backends.NodeID(r.leader), r.state.term)
	}
	if led {
		r.dropCatchUps()
	}
	if leader != raft.None {
		r.failReads(backends.ErrNotLeader)
	}
	return before
}

// handleAsync acts on Readies whose storage work comes as messages.
func (w *worker) handleAsync(readies []ready) {
	for i := range readies {
		rd, r := &readies[i], readies[i].replica
		saved := r.observe(&rd.Ready)
		for _, m := range rd.Messages {
			switch m.GetTo() {
			case raft.LocalAppendThread:
				r.startWrite(write{group: r.group, state: r.state, snapshot: m.Snapshot, entries: m.Entries, responses: m.Responses}, saved)
			case raft.LocalApplyThread:
				rd.apply = m
			default:
				r.send(m)
			}
		}
	}
	writer := w.host.writer
	writer.add(w.writes)
	w.out.flushUrgent()
	if longApply(readies) && writer.waiting() {
		wake.Signal(writer.wake)
	}
	for i := range readies {
		rd, r := &readies[i], readies[i].replica
		r.apply(rd.apply.GetEntries())
		for _, m := range rd.apply.GetResponses() {
			r.step(m)
		}
	}
	w.out.flush()
}

// handleInline acts on Readies with the loop doing the write. As in etcd, a leader sends and replies first.
func (w *worker) handleInline(readies []ready) {
	for i := range readies {
		readies[i].sendEarly()
	}
	w.out.flushUrgent()
	for i := range readies {
		readies[i].applyEarly()
	}
	if len(w.writes) > 0 {
		w.out.flush()
		if err := w.host.disk.save(w.writes); err != nil {
			w.host.fail(err)
			return
		}
	}
	for i := range readies {
		for _, m := range readies[i].write.responses {
			readies[i].replica.send(m)
		}
	}
	w.out.flush()
	for i := range readies {
		rd, r := &readies[i], readies[i].replica
		r.adopt(rd.write)
		r.apply(rd.CommittedEntries)
		r.node.Advance(rd.Ready)
	}
}

// sendEarly sends the messages that need not wait for the disk, and queues the write that the others wait for.
func (rd *ready) sendEarly() {
	r := rd.replica
	saved := r.observe(&rd.Ready)
	rd.write = write{group: r.group, state: r.state, entries: rd.Entries}
	if !raft.IsEmptySnap(rd.Snapshot) {
		rd.write.snapshot = rd.Snapshot
	}
	for _, m := range rd.Messages {
		switch m.GetType() {
		case pb.MsgAppResp, pb.MsgVoteResp, pb.MsgPreVoteResp:
			rd.write.responses = append(rd.write.responses, m)
		default:
			r.send(m)
		}
	}
	if rd.write.needsSync(saved) {
		r.worker.writes = append(r.worker.writes, rd.write)
	}
}

// applyEarly has a leader apply before the write, unless some of the committed entries are in that write.
func (rd *ready) applyEarly() {
	committed, fresh := rd.CommittedEntries, rd.Entries
	if n := len(committed); rd.replica.leading() && (n == 0 || len(fresh) == 0 || committed[n-1].GetIndex() < fresh[0].GetIndex()) {
		rd.replica.apply(committed)
		rd.CommittedEntries = nil
	}
}

func (r *replica) send(m *pb.Message) {
	switch {
	case m.GetType() == pb.MsgSnap:
		r.sendSnapshot(m.GetTo(), m.GetTerm())
	case m.GetType() == pb.MsgReadIndex && m.GetFrom() != uint64(r.cfg.ID):
		// A deposed leader would pass on a follower's request. That follower asks the new leader itself.
	case m.GetType() == pb.MsgApp && len(m.Entries) == 0 && r.skipsCommitNotices():
		// The next append or heartbeat carries the commit index.
	default:
		r.worker.out.add(r.group, m)
	}
}

// skipsCommitNotices reports whether followers can wait for the next append or heartbeat to learn the commit index.
// With many groups, the empty appends that announce it are half of all messages, and TiKV skips them too. A follower
// that serves reads needs them, and so does a change of members or of leader.
func (r *replica) skipsCommitNotices() bool {
	return r.host.sharded() && !r.cfg.FollowerReads && !r.probing && r.established() && !r.changing && r.transfer == nil
}

// adopt adds a write that is now durable to the storage that the library reads.
func (r *replica) adopt(w write) {
	if w.snapshot != nil {
		if err := r.install(w.snapshot); err != nil {
			r.host.fail(err)
			return
		}
	}
	r.log.append(w.entries)
}

// apply runs on the loop: the state machine is quick beside the library, and a hand-off would add to every reply.
func (r *replica) apply(entries []*pb.Entry) {
	if r.host.ctx.Err() != nil {
		return
	}
	for _, e := range entries {
		if e.GetType() != pb.EntryNormal {
			r.applyCommands()
			if err := r.applyChange(e); err != nil {
				r.host.fail(err)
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
	r.releaseReads()
}

func (r *replica) applyCommands() {
	if len(r.commands) > 0 && r.restoring == nil {
		r.cfg.Machine.Apply(r.commands)
		clear(r.commands)
		r.commands = r.commands[:0]
	}
}
