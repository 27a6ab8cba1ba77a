package etcdraft

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/internal/logstore"
)

// maxHolds is how many compactions in a row may be held back for one follower.
const maxHolds = 4

// catchUp is a follower that is being sent a snapshot, or entries that would otherwise be compacted.
type catchUp struct {
	index  uint64
	holds  int
	cancel context.CancelFunc
}

// maxStreams is how many snapshots go to one peer at a time. A new node needs one of every group.
const maxStreams = 8

// streamLimit is kept for each peer, so that a stalled one holds up no other.
type streamLimit struct {
	mu    sync.Mutex
	slots map[uint64]chan struct{}
}

// to returns a channel that holds a token for each stream to a peer.
func (s *streamLimit) to(peer uint64) chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.slots == nil {
		s.slots = map[uint64]chan struct{}{}
	}
	if s.slots[peer] == nil {
		s.slots[peer] = make(chan struct{}, maxStreams)
	}
	return s.slots[peer]
}

// snapshotHeader opens a snapshot's stream. The membership and the state follow it.
type snapshotHeader struct {
	LeaderTerm, Index, Term uint64
	Group                   uint32
	MembersBytes            uint16
}

// sendSnapshot streams the live state, as the etcd server does. The last snapshot on disk would not do: a follower
// refuses a snapshot whose members do not include it, and a new member joined after that one was taken.
func (r *replica) sendSnapshot(to, term uint64) {
	r.dropCatchUp(to)
	ctx, cancel := context.WithCancel(r.host.ctx)
	c := &catchUp{index: r.applied.index, cancel: cancel}
	r.catchUps[to] = c
	view, members := r.cfg.Machine.Freeze(), r.members.encode()
	head := snapshotHeader{
		Group: uint32(r.group), LeaderTerm: term, Index: r.applied.index, Term: r.applied.term, MembersBytes: uint16(len(members)),
	}
	r.host.running.Go(func() {
		err := r.stream(ctx, to, head, members, view)
		view.Release()
		r.cfg.Log.Info("sent a snapshot", "to", to, "index", head.Index, "error", err)
		r.post(func() {
			switch {
			case r.catchUps[to] != c: // given up
			case err == nil:
				r.node.ReportSnapshot(to, raft.SnapshotFinish)
			default:
				r.dropCatchUp(to)
				r.node.ReportSnapshot(to, raft.SnapshotFailure)
			}
		})
	})
}

func (r *replica) stream(ctx context.Context, to uint64, head snapshotHeader, members []byte, view backends.View) error {
	ctx, abort := context.WithCancel(ctx)
	defer abort()
	slots := r.host.streams.to(to)
	select {
	case slots <- struct{}{}:
		defer func() { <-slots }()
	case <-ctx.Done():
		return ctx.Err()
	}
	w, err := r.host.net.OpenStream(ctx, to)
	if err != nil {
		return err
	}
	if err = binary.Write(w, binary.LittleEndian, head); err == nil {
		_, err = w.Write(members)
	}
	if err == nil {
		_, err = view.WriteTo(w)
	}
	if err != nil {
		abort()
	}
	return errors.Join(err, w.Close())
}

// receiveSnapshot stores a snapshot before the library hears of it. One that the library then ignores does no harm:
// it holds committed state, and the next Prune deletes it.
func (h *host) receiveSnapshot(from uint64, stream io.Reader) error {
	var head snapshotHeader
	if err := binary.Read(stream, binary.LittleEndian, &head); err != nil {
		return fmt.Errorf("read a snapshot's header: %w", err)
	}
	if int(head.Group) >= len(h.replicas) {
		return fmt.Errorf("got a snapshot of group %d, and this node has %d", head.Group+1, len(h.replicas))
	}
	r := h.replicas[head.Group]
	meta := logstore.Meta{Index: head.Index, Term: head.Term, Config: make([]byte, head.MembersBytes)}
	if _, err := io.ReadFull(stream, meta.Config); err != nil {
		return fmt.Errorf("read a snapshot's members: %w", err)
	}
	members, err := decodeMembership(meta.Config)
	if err != nil {
		return err
	}
	if _, err := r.host.disk.snapshots(r.group).Save(meta, func(w io.Writer) (int64, error) { return io.Copy(w, stream) }); err != nil {
		return err
	}
	return r.await(r.host.ctx, func(done chan<- error) {
		r.stepAll([]*pb.Message{{
			Type: pb.MsgSnap.Enum(), From: &from, To: new(uint64(r.cfg.ID)), Term: &head.LeaderTerm,
			Snapshot: describeSnapshot(position{head.Index, head.Term}, members),
		}})
		done <- nil
	})
}

// holdForCatchUps lowers a compaction point to keep what lagging followers still need. Without that, a follower under load would
// finish one snapshot only to need the next.
func (r *replica) holdForCatchUps(through uint64) uint64 {
	held := through
	r.node.WithProgress(func(id uint64, _ raft.ProgressType, p tracker.Progress) {
		c := r.catchUps[id]
		if c == nil && p.State == tracker.StateReplicate && p.RecentActive && p.Match < through {
			c = &catchUp{cancel: func() {}} // it lags but replicates, and entries cost less than a snapshot
			r.catchUps[id] = c
		}
		if c == nil {
			return
		}
		if need := max(c.index, p.Match); need < through && c.holds < maxHolds {
			c.holds++
			held = min(held, need)
		} else if p.Match >= through {
			r.dropCatchUp(id)
		}
	})
	return held
}

func (r *replica) dropCatchUp(id uint64) {
	if c := r.catchUps[id]; c != nil {
		c.cancel()
		delete(r.catchUps, id)
	}
}

// dropCatchUps gives up on all followers that this node no longer leads.
func (r *replica) dropCatchUps() {
	for id := range r.catchUps {
		if !r.leading() || r.members.Addresses[id] == "" {
			r.dropCatchUp(id)
		}
	}
}
