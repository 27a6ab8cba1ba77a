package dragonboat

import (
	"context"
	"errors"
	"fmt"
	"time"

	db "github.com/lni/dragonboat/v3"

	"github.com/raftbench/raftbench/backends"
)

// Snapshot leaves the writing, and the deleting of what it replaces, to the library.
func (b *backend) Snapshot(ctx context.Context, keep uint64) (uint64, error) {
	applied := b.machine.applied.Load()
	for {
		result, err := b.requestSnapshot(ctx, keep)
		switch newest := b.snapshotIndex.Load(); {
		case err != nil:
			return 0, err
		case result.Completed():
			b.noteSnapshot(result.SnapshotIndex())
			return result.SnapshotIndex(), nil
		case result.Terminated():
			return 0, backends.ErrClosed
		case !result.Rejected():
			return 0, errors.New("dragonboat gave up the snapshot")
		case newest >= applied: // nothing has happened since the last one
			return newest, nil
		}
		// The library had not finished with the last snapshot. It now rejects every request until it has applied
		// another entry, so propose an empty one. If that is lost, the next pass proposes another.
		_, _ = b.writes.node.Propose(b.writes.session, nil, b.cfg.ElectionTimeout)
		if !b.pause(ctx) {
			return 0, ctx.Err()
		}
	}
}

func (b *backend) requestSnapshot(ctx context.Context, keep uint64) (db.RequestResult, error) {
	option := db.SnapshotOption{OverrideCompactionOverhead: true, CompactionOverhead: keep}
	request, err := b.host.nodeHost.RequestSnapshot(b.cluster, option, 24*time.Hour)
	if err != nil {
		return db.RequestResult{}, fmt.Errorf("requesting a snapshot: %w", translate(err))
	}
	select {
	case <-ctx.Done():
		return db.RequestResult{}, ctx.Err()
	case result := <-request.ResultC():
		return result, nil
	}
}

func (b *backend) noteSnapshot(index uint64) {
	for old := b.snapshotIndex.Load(); old < index && !b.snapshotIndex.CompareAndSwap(old, index); {
		old = b.snapshotIndex.Load()
	}
}
