package etcdraft

import (
	"context"
	"io"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/internal/logstore"
)

func describeSnapshot(at position, members membership) *pb.Snapshot {
	return &pb.Snapshot{
		Metadata: &pb.SnapshotMetadata{Index: &at.index, Term: &at.term, ConfState: members.confState()},
		Data:     members.encode(),
	}
}

// exclude waits until no other Snapshot or Purge runs, and keeps Close from closing the files until release.
func (r *replica) exclude(ctx context.Context) (release func(), err error) {
	select {
	case r.snapshotting <- struct{}{}:
		return func() { <-r.snapshotting }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-r.host.ctx.Done():
		return nil, backends.ErrClosed
	}
}

func (r *replica) Purge(ctx context.Context) error {
	release, err := r.exclude(ctx)
	if err != nil {
		return err
	}
	defer release()
	return r.host.disk.purge()
}

func (r *replica) Snapshot(ctx context.Context, keep uint64) (uint64, error) {
	release, err := r.exclude(ctx)
	if err != nil {
		return 0, err
	}
	defer release()
	view, snapshot, err := r.freeze(ctx)
	if err != nil {
		return 0, err
	}
	defer view.Release()
	index := snapshot.Metadata.GetIndex()
	if index == 0 { // it has yet to join
		return 0, nil
	}
	meta := logstore.Meta{Index: index, Term: snapshot.Metadata.GetTerm(), Config: snapshot.Data}
	_, err = r.host.disk.snapshots(r.group).Save(meta, func(w io.Writer) (int64, error) {
		return view.WriteTo(stoppable{w, ctx, r.host.ctx})
	})
	if err != nil {
		return 0, err
	}
	through := index - min(keep, index)
	if err := r.host.disk.compact(r.group, snapshot.Metadata, through); err != nil {
		return 0, err
	}
	return index, r.await(ctx, func(done chan<- error) {
		r.log.compact(r.holdForCatchUps(through))
		done <- nil
	})
}

// freeze has the loop freeze the state machine between two applies.
func (r *replica) freeze(ctx context.Context) (backends.View, *pb.Snapshot, error) {
	type frozen struct {
		view     backends.View
		snapshot *pb.Snapshot
	}
	result := make(chan frozen) // unbuffered, so that exactly one side releases the view
	freeze := func() {
		f := frozen{r.cfg.Machine.Freeze(), describeSnapshot(r.applied, r.members)}
		select {
		case result <- f:
			return
		case <-ctx.Done():
		case <-r.host.ctx.Done():
		}
		f.view.Release()
	}
	for calls := r.worker.calls; ; calls = nil {
		select {
		case calls <- func() { r.whenRestored(freeze) }:
		case f := <-result:
			return f.view, f.snapshot, nil
		case <-ctx.Done():
			return nil, nil, ctx.Err()
		case <-r.host.ctx.Done():
			return nil, nil, backends.ErrClosed
		}
	}
}

// stoppable ends a long write when the caller gives up or the replica stops.
type stoppable struct {
	w               io.Writer
	caller, replica context.Context
}

func (s stoppable) Write(b []byte) (int, error) {
	if s.replica.Err() != nil {
		return 0, backends.ErrClosed
	}
	if err := s.caller.Err(); err != nil {
		return 0, err
	}
	return s.w.Write(b)
}
