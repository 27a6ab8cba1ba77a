package logstore

import "github.com/raftbench/raftbench/internal/disk"

// keptBufferBytes bounds what one huge batch leaves allocated.
const keptBufferBytes = 16 << 20

// segment is a log file that is open for appending. It is written in whole blocks, as the page cache would write it,
// but with less CPU and a shorter wait.
//
// A write that loses power can ruin a whole block, so no write may touch the only copy of a synced batch. Giving each
// batch a block of its own would do, but a lone client's log would be thirty times its size. Instead, batches that fit
// in one block together form a group. Each write puts the whole group in one of two adjacent blocks: the one that does
// not hold the last synced copy. A batch that does not fit starts a new group in a fresh block.
type segment struct {
	seq          uint64
	file         disk.File
	block        int
	preallocated int64 // bytes that were preallocated
	batches      int64

	buf       []byte // the current group: the batches already written, then those that wait for flush
	written   int    // bytes of buf that are in the file
	start     int64  // offset of the group's first block
	writtenAt int64  // offset of its newest copy
	syncedAt  int64  // offset of its last synced copy; 0 if there is none
}

// openSegment prepares to append in the first block after offset end.
func openSegment(f folder, seq uint64, end int64) (*segment, error) {
	file, block, err := f.openDirect(f.path(seq, extSegment))
	if err != nil {
		return nil, err
	}
	size, err := file.Size()
	if err != nil {
		file.Close()
		return nil, err
	}
	start := roundUp(end, block)
	return &segment{seq: seq, file: file, block: block, preallocated: size, buf: disk.Aligned(block, block)[:0], start: start, writtenAt: start}, nil
}

func roundUp[T int | int64](n T, block int) T { return (n + T(block) - 1) / T(block) * T(block) }

// end returns the offset at which a new group would start.
func (s *segment) end() int64 {
	return roundUp(max(s.writtenAt+int64(s.written), s.syncedAt+1), s.block)
}

// unwritten returns the number of bytes that wait for flush.
func (s *segment) unwritten() int { return len(s.buf) - s.written }

// add encodes a batch for the next flush.
func (s *segment) add(h batchHeader, data [][]byte) {
	size := batchHeaderBytes + int(h.size)
	if s.written > 0 && len(s.buf)+size > s.block {
		s.startGroup()
	}
	if need := len(s.buf) + size; need > cap(s.buf) {
		s.moveTo(disk.Contiguous(roundUp(need+need/4, s.block), s.block))
	}
	h.opensSegment = s.batches == 0
	s.buf = appendBatch(s.buf, h, data)
	s.batches++
}

// startGroup leaves the written batches where they are. Those that wait for flush begin the new group.
func (s *segment) startGroup() {
	s.start = s.end()
	s.buf = s.buf[:copy(s.buf, s.buf[s.written:])]
	s.written, s.writtenAt, s.syncedAt = 0, s.start, 0
}

func (s *segment) moveTo(buf []byte) { s.buf = append(buf[:0], s.buf...) }

// flush writes the group with one system call.
func (s *segment) flush() error {
	if s.unwritten() == 0 {
		return nil
	}
	at := s.start
	if s.syncedAt == at {
		at += int64(s.block)
	}
	sealBatches(s.buf, s.seq, at)
	blocks := s.buf[:roundUp(len(s.buf), s.block)]
	clear(blocks[len(s.buf):])
	if _, err := s.file.WriteAt(blocks, at); err != nil {
		return err
	}
	s.written, s.writtenAt = len(s.buf), at
	return nil
}

// markSynced notes that the file was synced after the last flush.
func (s *segment) markSynced() {
	if s.written > 0 {
		s.syncedAt = s.writtenAt
	}
	if cap(s.buf) > keptBufferBytes {
		s.startGroup()
		s.moveTo(disk.Aligned(s.block, s.block))
	}
}
