package hashicorp

import (
	"errors"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	wal "github.com/hashicorp/raft-wal"
	"github.com/hashicorp/raft-wal/fs"
	"github.com/hashicorp/raft-wal/metadb"
	"github.com/hashicorp/raft-wal/segment"
	"github.com/hashicorp/raft-wal/types"
)

// patchedWAL is raft-wal v0.4.0, with its defects worked around through its own extension points. None of them is on
// the path of a write. wal_test.go shows each with and without the workaround.
type patchedWAL struct {
	*wal.WAL
	meta *metadb.BoltMetaDB
}

func openWAL(dir string, segmentBytes int, log hclog.Logger) (*patchedWAL, error) {
	files := &filer{SegmentFiler: segment.NewFiler(dir, fs.New())}
	w := &patchedWAL{meta: new(metadb.BoltMetaDB)}
	var err error
	w.WAL, err = wal.Open(dir,
		wal.WithMetaStore(w.meta), wal.WithSegmentFiler(files), wal.WithSegmentSize(segmentBytes), wal.WithLogger(log))
	if err != nil {
		return nil, errors.Join(err, w.meta.Close())
	}
	if files.fullTailEnd == 0 {
		return w, nil
	}
	if err := errors.Join(w.finishRotation(dir, files.fullTailEnd), w.Close()); err != nil {
		return nil, err
	}
	return openWAL(dir, segmentBytes, log)
}

// finishRotation records that the last segment ends at index last, and names its successor. The library does that
// in the background when a segment fills; if it stops first, it refuses every append after the restart.
func (w *patchedWAL) finishRotation(dir string, last uint64) error {
	state, err := w.meta.Load(dir)
	if err != nil {
		return err
	}
	full := &state.Segments[len(state.Segments)-1]
	next := *full
	next.ID, next.BaseIndex, next.MinIndex, next.CreateTime = state.NextSegmentID, last+1, last+1, time.Now()
	full.MaxIndex, full.SealTime = last, time.Now()
	state.Segments = append(state.Segments, next)
	state.NextSegmentID++
	return w.meta.CommitState(state)
}

// GetLog refuses deleted entries. The library goes on serving those of its newest segment, so a follower would be
// sent a log that every other backend has given up.
func (w *patchedWAL) GetLog(index uint64, log *raft.Log) error {
	if first, err := w.FirstIndex(); err == nil && index < first {
		return raft.ErrLogNotFound
	}
	return w.WAL.GetLog(index, log)
}

// Close also closes the metadata file, which the library leaves open and locked.
func (w *patchedWAL) Close() error { return errors.Join(w.WAL.Close(), w.meta.Close()) }

type filer struct {
	types.SegmentFiler
	fullTailEnd uint64 // the last index of a last segment that was found full, or 0
}

// Open scans a segment that has no index. The library leaves one whenever it cuts off a conflicting end of the log,
// and after a restart cannot read it, on which hashicorp/raft panics.
func (f *filer) Open(info types.SegmentInfo) (types.SegmentReader, error) {
	if info.IndexStart == 0 {
		return f.SegmentFiler.RecoverTail(info)
	}
	return f.SegmentFiler.Open(info)
}

func (f *filer) RecoverTail(info types.SegmentInfo) (types.SegmentWriter, error) {
	tail, err := f.SegmentFiler.RecoverTail(info)
	if err != nil {
		return nil, err
	}
	full, _, err := tail.Sealed()
	if full {
		f.fullTailEnd = tail.LastIndex()
	}
	return tail, err
}
