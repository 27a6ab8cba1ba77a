package logstore

import (
	"bytes"
	"fmt"
	"iter"
)

// Recovered is what Open found.
type Recovered struct {
	State State
	// Entries are the log's entries, in order, with no gap or overlap. They may start
	// before the snapshot, or end before it. There are none under Options.Replay.
	Entries []EntryBatch
	// Next is the index after the last entry: 1 in a new store.
	Next uint64
	// Base is how far a group's part of a shared log is compacted. Entries up to it may be replayed with the batch that
	// holds them, but cannot be read again.
	Base uint64
	// Snapshot describes the newest snapshot. Its Index is 0 if there is none.
	Snapshot Meta
	// Torn says that a header was found in what was cut. A cut can also leave no such trace, so Options.Log is told
	// whenever the log does not end with the mark that Close writes.
	Torn bool
}

// EntryBatch is what remains of one batch.
type EntryBatch struct {
	First uint64
	// Count is the number of entries to take from the start of Data. Any after
	// them were dropped by a later batch.
	Count int
	// Data may be kept, but not changed.
	Data []byte
}

// recovery is the state of one Open.
type recovery struct {
	*Log
	found Recovered
	kept  map[uint64][]byte // each segment's bytes, unless Options.Replay takes them
	spare []byte            // the bytes of a segment that Options.Replay is done with

	oldest uint64 // the number of the first segment
	closed bool   // the last batch so far was written by Close
}

// segmentImage is a segment's bytes, and how far they are good.
type segmentImage struct {
	seq     uint64
	path    string
	version uint32
	data    []byte
	end     int
	batches int64
}

// headers yields the offset and contents of every valid header after the good batches.
func (im *segmentImage) headers() iter.Seq2[int, batchHeader] {
	return func(yield func(int, batchHeader) bool) {
		for at := im.end; ; at++ {
			skip := bytes.Index(im.data[at:], []byte(batchMarker))
			if skip < 0 {
				return
			}
			at += skip
			if h, ok := decodeHeader(im.data[at:], im.seq, int64(at)); ok && !yield(at, h) {
				return
			}
		}
	}
}

// afterPadding returns the offset of the first byte after the good batches that is not zero.
func (im *segmentImage) afterPadding() int {
	if rest := bytes.TrimLeft(im.data[im.end:], "\x00"); len(rest) > 0 {
		return len(im.data) - len(rest)
	}
	return im.end
}

// storedBatch is a batch that passed its checksums.
type storedBatch struct {
	batchHeader
	offset int
	data   []byte
}

// nextBatch finds the batch that continues the log. It searches, since padding or a group's other copy may come first,
// and either copy may be bad. A batch of an earlier epoch does not count: it was cut at an earlier Open.
func (r *recovery) nextBatch(im *segmentImage) (storedBatch, bool) {
	for at, h := range im.headers() {
		continues := h.number == r.written+1 || r.startsCompactedLog(im)
		if !continues || h.epoch < r.epoch || h.opensSegment != (im.batches == 0) {
			continue
		}
		if _, data, ok := decodeBatch(im.data[at:], im.seq, int64(at)); ok {
			return storedBatch{h, at, data}, true
		}
	}
	return storedBatch{}, false
}

// startsCompactedLog reports whether the next batch has lost its predecessor, and so may have any number and index.
func (r *recovery) startsCompactedLog(im *segmentImage) bool {
	return im.seq == r.oldest && im.seq != 1 && im.batches == 0
}

// run reads the folder, and leaves the log ready to append.
func (r *recovery) run() error {
	files, err := r.removeTemporaries()
	if err != nil {
		return err
	}
	if r.found.Snapshot, err = r.snapshots.recover(files[extSnapshot]); err != nil {
		return err
	}
	r.found.Next = 1
	seqs := files[extSegment]
	if len(seqs) == 0 {
		if len(files[extSpare])+len(files[extSnapshot]) > 0 {
			return missingLog(r.folder.dir)
		}
		return r.create()
	}
	r.oldest, r.pool.spares, r.pool.nextSeq = seqs[0], files[extSpare], seqs[len(seqs)-1]+1

	tail, err := r.replay(seqs)
	if err != nil {
		return err
	}
	if r.found.Torn, err = r.checkTail(tail); err != nil {
		return err
	}
	if !r.closed || r.found.Torn {
		r.opts.Log.Warn("the log was not closed, and is cut after its last whole batch",
			"file", tail[0].path, "offset", tail[0].end, "last_index", r.last, "term", r.state.Term, "torn_batch_found", r.found.Torn)
	}
	r.found.State, r.found.Next = r.state, r.last+1
	for _, p := range r.locations.list {
		if data, ok := r.kept[p.seq]; ok {
			r.found.Entries = append(r.found.Entries, EntryBatch{p.first, int(p.count), data[p.offset+batchHeaderBytes:][:p.size:p.size]})
		}
	}
	return r.resume(tail)
}

func missingLog(dir string) error {
	return &CorruptError{dir, 0, "its log segments, which hold the term and vote, are missing"}
}

// resume makes the first of these segments the active one, and queues the others.
func (r *recovery) resume(tail []*segmentImage) (err error) {
	for _, im := range tail {
		if im.version < segmentVersion && im.batches == 0 {
			if err := r.folder.createSegment(im.seq); err != nil {
				return err
			}
			im.version = segmentVersion
		}
	}
	if r.active, err = openSegment(r.folder, tail[0].seq, int64(tail[0].end)); err != nil {
		return err
	}
	r.active.batches = tail[0].batches
	for _, empty := range tail[1:] {
		if err := r.pool.openAndEnqueue(empty.seq); err != nil {
			return err
		}
	}
	// Earlier segments were synced before the log moved on from them.
	if err := r.syncFile(r.active.file); err != nil {
		return err
	}
	if tail[0].version < segmentVersion {
		if err := r.leaveOldFormat(); err != nil {
			return err
		}
	}
	// A new epoch makes the cut final. Otherwise a batch that was cut could come back, once the new batches reached
	// its number.
	return r.appendMarker(batchHeader{epoch: r.epoch + 1})
}

// leaveOldFormat moves on to a new segment, so that no file mixes two formats.
func (r *recovery) leaveOldFormat() error {
	if len(r.pool.ready) == 0 {
		if err := r.pool.prepare(); err != nil {
			return err
		}
	}
	old := r.active
	r.sealed = append(r.sealed, sealedSegment{old.seq, r.last})
	r.active, r.pool.ready = r.pool.ready[0], r.pool.ready[1:]
	return old.file.Close()
}

// removeTemporaries removes unfinished files and lists the rest. A process that was killed
// may have left names that are visible but not durable, so it syncs them.
func (r *recovery) removeTemporaries() (map[string][]uint64, error) {
	files, err := r.folder.list()
	if err != nil {
		return nil, err
	}
	for _, ext := range []string{extNewLog, extNewSnap} {
		for _, number := range files[ext] {
			if err := r.folder.fs.Remove(r.folder.path(number, ext)); err != nil {
				return nil, err
			}
		}
	}
	return files, r.folder.syncDir()
}

func (r *recovery) create() error {
	r.pool.nextSeq = 1
	if err := r.pool.prepare(); err != nil {
		return err
	}
	r.active, r.pool.ready = r.pool.ready[0], nil
	return r.pool.preallocate(r.active, min(r.opts.SegmentBytes, firstSegmentBytes))
}

func (r *recovery) load(seq uint64) (im *segmentImage, err error) {
	im = &segmentImage{seq: seq, path: r.folder.path(seq, extSegment), end: preambleBytes}
	if im.data, err = r.folder.read(im.path, r.spare); err != nil {
		return nil, err
	}
	r.spare = nil
	if r.opts.Replay == nil {
		r.kept[seq] = im.data
	}
	if err := r.folder.checkKind(im.data); err != nil {
		return nil, err
	}
	im.version, err = checkPreamble(im.data, r.folder.magic(), segmentVersion, im.path)
	return im, err
}

// replay follows the batches as far as they go. It returns the segment in which
// they end, and those after it.
func (r *recovery) replay(seqs []uint64) (tail []*segmentImage, err error) {
	for i, seq := range seqs {
		if i > 0 && seq != seqs[i-1]+1 {
			return nil, &CorruptError{r.folder.path(seqs[i-1]+1, extSegment), 0, "the segment is missing"}
		}
		im, err := r.load(seq)
		if err != nil {
			return nil, err
		}
		if i > 0 {
			if _, continues := r.nextBatch(im); len(tail) > 1 || !continues {
				tail = append(tail, im)
				continue
			}
			r.sealed = append(r.sealed, sealedSegment{seq - 1, r.last})
			if r.opts.Replay != nil {
				r.spare = tail[0].data
			}
		}
		if err := r.replaySegment(im); err != nil {
			return nil, err
		}
		// Compaction syncs the log before it removes anything.
		if im.batches == 0 && seq != 1 {
			return nil, &CorruptError{im.path, int64(im.afterPadding()), "the first batch of a compacted log is bad"}
		}
		tail = []*segmentImage{im}
	}
	return tail, nil
}

func (r *recovery) replaySegment(im *segmentImage) error {
	for {
		b, ok := r.nextBatch(im)
		if !ok {
			return nil
		}
		afterCompaction := r.startsCompactedLog(im)
		leavesGap := b.first > r.last+1 && !b.reset && !afterCompaction
		if leavesGap || b.number == 0 || b.first == 0 || b.first+uint64(b.count) < b.first {
			reason := fmt.Sprintf("batch %d at index %d cannot follow batch %d, which ends at index %d", b.number, b.first, r.written, r.last)
			return &CorruptError{im.path, int64(b.offset), reason}
		}
		if r.opts.Replay != nil {
			replayed := Batch{State: b.state, First: b.first, Count: int(b.count), Data: [][]byte{b.data}, Reset: b.reset || afterCompaction}
			if err := r.opts.Replay(r.found.Snapshot, replayed); err != nil {
				return err
			}
		}
		r.advance(b.batchHeader, im.seq, int64(b.offset))
		r.closed = b.closesLog
		im.end = b.offset + batchHeaderBytes + len(b.data)
		im.batches++
	}
}

// checkTail looks at what lies past the last good batch. That is a torn write, unless a header there proves that the
// next batch had been synced.
func (r *recovery) checkTail(tail []*segmentImage) (torn bool, err error) {
	for _, im := range tail {
		for _, h := range im.headers() {
			if h.synced > r.written {
				return false, r.damage(tail[0], im)
			}
			torn = torn || h.number > r.written && h.epoch >= r.epoch
		}
	}
	return torn, nil
}

// damage names the place of the bad batch. It follows the good batches in last, unless it is the first batch of the
// segment that holds the proof.
func (r *recovery) damage(last, proof *segmentImage) error {
	at := proof
	for _, h := range proof.headers() {
		if h.opensSegment && h.number > r.written+1 {
			at = last
		}
	}
	return &CorruptError{at.path, int64(at.afterPadding()), fmt.Sprintf("batch %d is bad, and a later one shows that it had been synced", r.written+1)}
}
