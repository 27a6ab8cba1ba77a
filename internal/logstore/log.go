package logstore

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/raftbench/raftbench/internal/disk"
)

// MaxBatchBytes is the most that one Batch may hold.
const MaxBatchBytes = 1 << 30

const (
	defaultSegmentBytes = 16 << 20
	// Batches with no entries wait, up to this many bytes, for the next write or
	// sync, so that noting a commit index costs no visit to the disk.
	heldBytes = 4 << 10
	// Preallocating a segment with zeros saves each sync a journal commit, at the price
	// of writing every byte twice. For batches this large that is a loss.
	largeBatchBytes = 128 << 10
)

// ErrClosed is returned by a Log after Close.
var ErrClosed = errors.New("log store is closed")

// Options configure a store. The zero value is right for a real node.
type Options struct {
	// FS is the file system; nil means the operating system's.
	FS disk.FS
	// SegmentBytes is the size past which the log moves to its next file; 0 means 16 MiB.
	SegmentBytes int64
	// NoSync skips every sync. The store then survives its process, but not its machine.
	NoSync bool
	// BeforeSync, if set, runs before each sync of appended batches, even under NoSync, and before each sync of a
	// segment that is being preallocated. Calls can overlap. Its error counts as that sync's.
	BeforeSync func() error
	// Log, if set, is told when Open cuts the log.
	Log *slog.Logger
	// Inline starts no goroutine: Append and Compact prepare and retire segments
	// themselves, so that a simulation is deterministic.
	Inline bool
	// Replay, if set, takes the place of Recovered.Entries, so that Open holds only a
	// few segments in memory. It gets every stored batch in the order written, with
	// First set and Data in one piece, and the newest snapshot. The first batch of
	// a compacted log has Reset. Data is valid only during the call.
	// Nothing may be acted on until Open has succeeded.
	Replay func(snapshot Meta, b Batch) error
	// Bug plants a mistake in a shared log, to prove that the simulator finds it.
	Bug Bug
}

// State is what a node must remember beside its entries.
type State struct {
	Term, Vote uint64
	// Commit is stored for callers that want it back; the store does not use it.
	Commit uint64
}

// Batch is one atomic change to the log.
type Batch struct {
	// State replaces the stored state, unless it is zero.
	State State
	// First is the index of the first entry in Data. Stored entries from First on
	// are dropped. It is 0 in a batch that only carries State.
	First uint64
	// Count is the number of entries in Data.
	Count int
	// Data holds the encoded entries, in any number of pieces. It is not kept.
	Data [][]byte
	// Reset drops the whole log first, so that it starts again at First.
	Reset bool
}

// Log is an open store. It is safe for concurrent use, but calls take turns:
// Append and Compact wait for a Sync in progress.
type Log struct {
	folder    folder
	opts      Options
	lock      io.Closer
	pool      *pool
	snapshots *Snapshots
	syncs     atomic.Uint64
	locations locations
	window    atomic.Pointer[window]

	mu        sync.Mutex
	err       error
	sealed    []sealedSegment // the full segments, oldest first
	active    *segment        // the one being written
	state     State
	epoch     uint32
	meanBytes int64  // of recent batches
	last      uint64 // index of the last entry
	written   uint64 // number of the last batch
	synced    uint64 // number of the last batch known to be durable
}

// sealedSegment is a full segment, which holds no live entry past index last.
type sealedSegment struct{ seq, last uint64 }

// Open locks dir, making it if need be, and recovers what it holds. All that it
// returns is durable.
func Open(dir string, opts Options) (*Log, Recovered, error) { return open(dir, opts, false) }

func open(dir string, opts Options, shared bool) (*Log, Recovered, error) {
	if opts.FS == nil {
		opts.FS = disk.OS{}
	}
	if opts.SegmentBytes <= 0 {
		opts.SegmentBytes = defaultSegmentBytes
	}
	if opts.Log == nil {
		opts.Log = slog.New(slog.DiscardHandler)
	}
	l := &Log{folder: folder{fs: opts.FS, dir: filepath.Clean(dir), noSync: opts.NoSync, shared: shared}, opts: opts}
	found, err := l.open()
	if err != nil {
		return nil, Recovered{}, fmt.Errorf("open log store %s: %w", dir, err)
	}
	return l, found, nil
}

func (l *Log) open() (found Recovered, err error) {
	if err := l.opts.FS.MkdirAll(l.folder.dir); err != nil {
		return found, err
	}
	if l.lock, err = l.opts.FS.Lock(filepath.Join(l.folder.dir, "lock")); err != nil {
		return found, err
	}
	l.pool = &pool{folder: l.folder, segmentBytes: l.opts.SegmentBytes, sync: l.syncFile}
	l.pool.preallocating.Store(!l.opts.NoSync)
	l.snapshots = &Snapshots{folder: l.folder}
	r := recovery{Log: l, kept: map[uint64][]byte{}}
	if err = r.run(); err == nil {
		l.pool.sync = l.syncWithHook // only now, so that a stalled hook cannot hold up Open
		err = l.pool.start(l.opts.Inline)
	}
	if err != nil {
		return found, errors.Join(err, l.release())
	}
	return r.found, nil
}

// Append writes a batch with at most one system call. It is durable after the next Sync.
func (l *Log) Append(b Batch) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err != nil {
		return l.err
	}
	h, err := l.newHeader(b)
	if err != nil {
		return err
	}
	if err := errors.Join(l.pool.failure(), l.adjustPreallocation(h), l.roll()); err != nil {
		return l.fail("start a log segment", err)
	}
	h.synced = l.synced
	s := l.active
	s.add(h, b.Data)
	if h.count > 0 || l.opts.NoSync || s.unwritten() > heldBytes {
		if err := l.flush(); err != nil {
			return l.fail("write the log", err)
		}
	}
	l.advance(h, s.seq, s.writtenAt+int64(len(s.buf)-batchHeaderBytes)-int64(h.size))
	return nil
}

// flush writes the active segment's group, and points readers at the new copy.
func (l *Log) flush() error {
	s := l.active
	before := s.writtenAt
	err := s.flush()
	if s.writtenAt != before {
		l.locations.shift(s.seq, s.start, s.writtenAt-before)
	}
	return err
}

// appendMarker makes durable an empty batch that says that the log was opened or closed. All earlier batches must be
// synced.
func (l *Log) appendMarker(h batchHeader) error {
	h.number, h.synced, h.first, h.state = l.written+1, l.written, l.last+1, l.state
	l.active.add(h, nil)
	if err := l.flush(); err != nil {
		return err
	}
	if err := l.syncFile(l.active.file); err != nil {
		return err
	}
	l.active.markSynced()
	l.epoch, l.written, l.synced = h.epoch, h.number, h.number
	return nil
}

// newHeader checks a batch and makes its header.
func (l *Log) newHeader(b Batch) (batchHeader, error) {
	size := 0
	for _, part := range b.Data {
		size += len(part)
	}
	switch {
	case size > MaxBatchBytes || b.Count < 0 || b.Count > MaxBatchBytes:
		return batchHeader{}, fmt.Errorf("a batch of %d entries in %d bytes is past the limit of %d", b.Count, size, MaxBatchBytes)
	case b.First == 0 && (b.Count > 0 || b.Reset), b.First+uint64(b.Count) < b.First:
		return batchHeader{}, fmt.Errorf("a batch cannot start at index %d", b.First)
	case b.First > l.last+1 && !b.Reset:
		return batchHeader{}, fmt.Errorf("a batch at index %d would leave a gap after %d", b.First, l.last)
	}
	h := batchHeader{size: uint32(size), count: uint32(b.Count), reset: b.Reset, epoch: l.epoch, number: l.written + 1, first: b.First, state: b.State}
	if h.first == 0 {
		h.first = l.last + 1
	}
	// Every batch carries the state, so that compaction can never take the only copy.
	if h.state == (State{}) {
		h.state = l.state
	}
	return h, nil
}

// advance accounts for a batch at the end of the log.
func (l *Log) advance(h batchHeader, seq uint64, offset int64) {
	l.locations.add(h, seq, offset)
	if h.reset || h.first <= l.last {
		kept := h.first - 1
		if h.reset {
			kept = 0
		}
		for i := range l.sealed {
			l.sealed[i].last = min(l.sealed[i].last, kept)
		}
	}
	l.state, l.epoch, l.written, l.last = h.state, h.epoch, h.number, h.first+uint64(h.count)-1
}

// adjustPreallocation preallocates segments only while batches are small.
func (l *Log) adjustPreallocation(h batchHeader) error {
	if h.count == 0 || l.opts.NoSync {
		return nil
	}
	l.meanBytes += (int64(h.size) - l.meanBytes) / 8
	preallocating := l.pool.preallocating.Load()
	if preallocating && l.meanBytes >= largeBatchBytes || !preallocating && l.meanBytes < largeBatchBytes/2 {
		return l.pool.setPreallocating(!preallocating)
	}
	return nil
}

// roll moves to the next segment when the active one is full, or sooner if only
// the next was preallocated. If that is not ready the active one grows,
// which is slower to sync but faster than waiting.
func (l *Log) roll() error {
	var preallocated int64
	switch s := l.active; {
	case s.batches == 0: // recovery would stop at an empty segment
		return nil
	case s.end() >= l.opts.SegmentBytes:
	case s.end() >= s.preallocated && l.pool.preallocating.Load():
		preallocated = l.opts.SegmentBytes
	default:
		return nil
	}
	next, err := l.pool.take(preallocated)
	if next == nil || err != nil {
		return err
	}
	err = errors.Join(l.sync(), l.active.file.Close())
	l.sealed = append(l.sealed, sealedSegment{l.active.seq, l.last})
	if next.block == l.active.block {
		next.moveTo(l.active.buf)
	}
	l.active = next
	return err
}

// Sync makes every appended batch durable. With none waiting it does nothing.
func (l *Log) Sync() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err != nil {
		return l.err
	}
	return l.fail("sync the log", l.sync())
}

func (l *Log) sync() error {
	if l.synced == l.written {
		return nil
	}
	if err := l.flush(); err != nil {
		return err
	}
	if err := l.syncWithHook(l.active.file); err != nil {
		return err
	}
	l.active.markSynced()
	l.synced = l.written
	return nil
}

func (l *Log) syncWithHook(segment disk.File) error {
	if l.opts.BeforeSync != nil {
		if err := l.opts.BeforeSync(); err != nil {
			return err
		}
	}
	return l.syncFile(segment)
}

func (l *Log) syncFile(segment disk.File) error {
	if l.opts.NoSync {
		return nil
	}
	defer l.syncs.Add(1)
	return segment.Sync()
}

// Compact gives up the entries through index, which a durable snapshot must
// cover. Only whole segments go, so Open may still return some of them.
func (l *Log) Compact(index uint64) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err != nil {
		return l.err
	}
	n := 0
	for n < len(l.sealed) && l.sealed[n].last <= index {
		n++
	}
	if n == 0 {
		return nil
	}
	// What replaces those segments, be it only the state, must be durable first.
	if err := l.sync(); err != nil {
		return l.fail("sync the log", err)
	}
	l.locations.dropThrough(l.sealed[n-1].seq)
	err := l.pool.retire(l.sealed[:n])
	l.sealed = l.sealed[n:]
	return l.fail("compact the log", err)
}

// Snapshots returns the folder's snapshots.
func (l *Log) Snapshots() *Snapshots { return l.snapshots }

// Syncs counts the syncs of segments: for batches, and for preallocation. It never waits.
func (l *Log) Syncs() uint64 { return l.syncs.Load() }

// Close syncs the log, marks its end and releases the folder. The mark shows that the last batch was synced, so the
// next Open cannot mistake damage to it for an unfinished write.
func (l *Log) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if errors.Is(l.err, ErrClosed) {
		return nil
	}
	err := l.err
	if err == nil {
		err = l.fail("sync the log", l.sync())
	}
	if err == nil {
		err = l.fail("close the log", l.appendMarker(batchHeader{epoch: l.epoch, closesLog: true}))
	}
	l.err = ErrClosed
	return errors.Join(err, l.release())
}

func (l *Log) release() error {
	err := l.pool.close()
	if l.active != nil {
		err = errors.Join(err, l.active.file.Close())
	}
	return errors.Join(err, l.lock.Close())
}

// fail makes err, if there is one, the answer to every later call.
func (l *Log) fail(doing string, err error) error {
	if err != nil {
		l.err = fmt.Errorf("%s: %w", doing, err)
	}
	return l.err
}
