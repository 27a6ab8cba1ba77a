package hashicorp

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/hashicorp/raft"

	"github.com/raftbench/raftbench/backends"
)

func (b *backend) Snapshot(ctx context.Context, keep uint64) (uint64, error) {
	if b.snapshotting.Swap(true) {
		return 0, fmt.Errorf("another snapshot is being written: %w", backends.ErrBusy)
	}
	var index uint64
	err := b.await(ctx, func() (err error) {
		defer b.snapshotting.Store(false)
		if index, err = b.save(); err != nil {
			return err
		}
		return b.compact(index, keep)
	})
	if err != nil {
		return 0, err
	}
	return index, nil
}

// save takes a snapshot, unless nothing has changed, and returns the index of the newest.
func (b *backend) save() (uint64, error) {
	switch err := b.raft.Snapshot().Error(); {
	case err == nil, errors.Is(err, raft.ErrNothingNewToSnapshot):
	case strings.HasPrefix(err.Error(), "cannot take snapshot now"): // a configuration is waiting to be applied
		return 0, fmt.Errorf("%w: %w", err, backends.ErrBusy)
	default:
		return 0, fmt.Errorf("taking a snapshot: %w", err)
	}
	// The future can name the snapshot too, but only by reading all of it back.
	list, err := b.snapshots.List()
	if err != nil {
		return 0, fmt.Errorf("listing the snapshots: %w", err)
	}
	if len(list) == 0 {
		return 0, nil
	}
	return list[0].Index, nil
}

// compact counts the entries to keep from the snapshot, as every backend does. The library's TrailingLogs counts
// from the end of the log, so it would keep fewer under load.
func (b *backend) compact(index, keep uint64) error {
	keep = max(keep, 1) // raft-wal may be sealing its last segment, and then must not lose it
	logs := b.logs
	if keep >= uint64(b.sizes.logCache) {
		logs = b.store // the cache holds none of these entries, and deleting through it would empty it
	}
	first, err := logs.FirstIndex()
	if err == nil && first > 0 && index >= keep && index-keep >= first {
		err = logs.DeleteRange(first, index-keep)
	}
	if err != nil {
		return fmt.Errorf("compacting the log: %w", err)
	}
	return nil
}
