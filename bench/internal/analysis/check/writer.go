package check

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"os"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/internal/uncached"
)

const (
	// queuedBlocks lets recording go on while the disk is busy with the nodes' syncs.
	queuedBlocks = 512
	// syncBytes is the size of the pieces in which a history goes to the disk. Left to itself, the kernel writes half a
	// minute of it at once, and the syncs of nodes on the same disk wait behind that.
	syncBytes = 256 << 10
)

type syncWriter interface {
	io.Writer
	Sync() error
}

// Writer spools one generator's history to a file. It is for one goroutine at a time.
type Writer struct {
	lanes  [laneEnd]encoder
	full   chan []byte
	free   chan []byte
	done   chan error
	closed bool
}

// Create starts a history file. [Trial] reads those named history-*.bin. With several Raft groups, ranges holds the
// first key of every group but the first.
func Create(path string, ranges ...[]byte) (*Writer, error) {
	file, err := os.Create(path)
	if err != nil {
		return nil, fmt.Errorf("creating the history: %w", err)
	}
	w := &Writer{full: make(chan []byte, queuedBlocks), free: make(chan []byte, queuedBlocks), done: make(chan error, 1)}
	for i := range w.lanes {
		w.begin(&w.lanes[i])
	}
	if len(ranges) > 0 {
		block := make([]byte, headerBytes)
		for _, first := range ranges {
			block = appendKey(block, first)
		}
		w.queue(block, laneRanges)
	}
	go func() { w.done <- errors.Join(w.drain(uncached.Wrap(file)), file.Close()) }()
	return w, nil
}

// Record adds an operation, and keeps none of its bytes. Close reports a failure to write.
func (w *Writer) Record(op *Op) {
	lane := lanePrompt
	if op.Outcome != backends.OK {
		lane = laneOpen
	} else if op.End-op.Start >= slowNanos {
		lane = laneSlow
	}
	e := &w.lanes[lane]
	e.record(op)
	if len(e.block) >= blockBytes {
		w.flush(lane)
		w.begin(e)
	}
}

// Close completes the file. A second call does nothing.
func (w *Writer) Close() error {
	if w.closed {
		return nil
	}
	w.closed = true
	for lane := range w.lanes {
		if len(w.lanes[lane].block) > headerBytes {
			w.flush(lane)
		}
	}
	w.queue(make([]byte, headerBytes), laneEnd)
	close(w.full)
	if err := <-w.done; err != nil {
		return fmt.Errorf("writing the history: %w", err)
	}
	return nil
}

func (w *Writer) begin(e *encoder) {
	select {
	case e.block = <-w.free:
	default:
		e.block = make([]byte, 0, blockBytes+blockBytes/8)
	}
	e.block, e.earliest = e.block[:headerBytes], math.MaxInt64
}

func (w *Writer) flush(lane int) {
	e := &w.lanes[lane]
	binary.LittleEndian.PutUint64(e.block[8:], uint64(e.earliest))
	w.queue(e.block, lane)
}

func (w *Writer) queue(block []byte, lane int) {
	binary.LittleEndian.PutUint32(block[4:], uint32(len(block)-headerBytes))
	block[headerBytes-1] = byte(lane)
	w.full <- block
}

// drain goes on taking blocks after an error, so that Record never waits for ever.
func (w *Writer) drain(file syncWriter) error {
	unsynced, err := file.Write(append([]byte(magic), formatVersion))
	for block := range w.full {
		if err == nil {
			binary.LittleEndian.PutUint32(block, crc32.Checksum(block[4:], castagnoli))
			_, err = file.Write(block)
			unsynced += len(block)
		}
		// Blocks that wait go first, so that slow syncs make larger pieces and do not hold up the generator.
		if err == nil && unsynced >= syncBytes && len(w.full) == 0 {
			unsynced, err = 0, file.Sync()
		}
		select {
		case w.free <- block:
		default:
		}
	}
	return err
}

type encoder struct {
	block    []byte
	earliest int64

	id, position uint64 // of the record before
	end          int64
}

func (e *encoder) record(op *Op) {
	e.earliest = min(e.earliest, op.Start)
	b := append(e.block, flagsOf(op))
	b = appendKey(b, op.Key)
	b = binary.AppendVarint(b, int64(op.ID-e.id))
	b = binary.AppendVarint(b, op.End-e.end)
	b = binary.AppendVarint(b, op.End-op.Start)
	b = binary.AppendVarint(b, int64(op.Position-e.position))
	e.id, e.end, e.position = op.ID, op.End, op.Position
	if op.Kind == backends.Scan {
		b = binary.AppendUvarint(b, uint64(max(op.Limit, 0)))
		b = binary.AppendUvarint(b, uint64(len(op.Items)))
		for i := range op.Items {
			item := &op.Items[i]
			b = binary.AppendUvarint(appendKey(b, item.Key), item.ID)
			b = binary.LittleEndian.AppendUint32(b, item.Sum)
		}
		e.block = b
		return
	}
	b = binary.AppendVarint(b, int64(op.ID-op.Seen))
	if op.Kind == backends.CAS {
		b = binary.AppendVarint(b, int64(op.Seen-op.Expect))
	}
	e.block = binary.LittleEndian.AppendUint32(b, op.Sum)
}

func flagsOf(op *Op) byte {
	flags := byte(op.Kind) & kindMask
	if op.Outcome != backends.OK && op.Outcome != backends.Failed {
		flags |= flagUnknown
	}
	if op.Swapped {
		flags |= flagSwapped
	}
	if op.Blind {
		flags |= flagBlind
	}
	if op.ReadBack {
		flags |= flagReadBack
	}
	return flags
}

// appendKey writes every key in full: looking it up in a table of known ones costs the generator a cache miss.
func appendKey(b, key []byte) []byte {
	return append(binary.AppendUvarint(b, uint64(len(key))), key...)
}
