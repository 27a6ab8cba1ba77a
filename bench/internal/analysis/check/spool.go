package check

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"slices"
	"strconv"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/internal/uncached"
	"github.com/raftbench/raftbench/internal/varint"
)

var errCutShort = errors.New("the history is cut short, so operations may be missing")

// spool is the history files of one trial.
type spool struct {
	files []*uncached.File
	lanes []lane
	table keyTable
	skew  int64
}

// lane is where the blocks of one lane of one file are.
type lane struct {
	file   *uncached.File
	open   bool
	blocks []extent
}

type extent struct {
	offset  int64
	length  int64 // with the header
	horizon int64 // the earliest start in this block and the lane's later ones
}

func openSpool(paths []string, skew int64) (*spool, error) {
	s := &spool{skew: skew}
	for i, path := range paths {
		opened, err := os.Open(path)
		if err != nil {
			s.close()
			return nil, fmt.Errorf("opening the history: %w", err)
		}
		file := uncached.Wrap(opened)
		s.files = append(s.files, file)
		lanes, ranges, err := indexLanes(file)
		if i == 0 {
			s.table.ranges = ranges
		} else if err == nil && !slices.Equal(ranges, s.table.ranges) {
			err = fmt.Errorf("its groups are not those of %s, so they are not of one trial", paths[0])
		}
		if err != nil {
			s.close()
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		s.lanes = append(s.lanes, lanes...)
	}
	return s, nil
}

func (s *spool) close() {
	for _, file := range s.files {
		_ = file.Close() // only read
	}
}

func checkMagic(file *uncached.File) error {
	head := make([]byte, len(magic)+1)
	if _, err := file.ReadAt(head, 0); errors.Is(err, io.EOF) {
		return errCutShort
	} else if err != nil {
		return err
	}
	if string(head[:len(magic)]) != magic {
		return errors.New("not a raftbench history")
	}
	if version := head[len(magic)]; version < 1 || version > formatVersion {
		return fmt.Errorf("the history has format %d, and this raftbench reads formats 1 to %d", version, formatVersion)
	}
	return nil
}

// indexLanes reads the groups' ranges, and of all other blocks only the headers. Their checksums are verified as they
// are read.
func indexLanes(file *uncached.File) (lanes []lane, ranges []string, err error) {
	if err := checkMagic(file); err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, nil, err
	}
	lanes = []lane{lanePrompt: {file: file}, laneSlow: {file: file}, laneOpen: {file: file, open: true}}
	var header [headerBytes]byte
	const first = int64(len(magic) + 1)
	for offset := first; offset+headerBytes <= info.Size(); {
		if _, err := file.ReadAt(header[:], offset); err != nil {
			return nil, nil, err
		}
		length, which := headerBytes+int64(binary.LittleEndian.Uint32(header[4:])), int(header[headerBytes-1])
		switch {
		case which < laneEnd:
			earliest := int64(binary.LittleEndian.Uint64(header[8:]))
			lanes[which].blocks = append(lanes[which].blocks, extent{offset, length, earliest})
		case which == laneEnd && offset+headerBytes == info.Size() && intact(header[:]):
			for _, l := range lanes {
				for i := len(l.blocks) - 2; i >= 0; i-- {
					l.blocks[i].horizon = min(l.blocks[i].horizon, l.blocks[i+1].horizon)
				}
			}
			return lanes, ranges, nil
		case which == laneRanges && offset == first && offset+length <= info.Size():
			if ranges, err = readRanges(file, offset, length); err != nil {
				return nil, nil, err
			}
		default:
			return nil, nil, fmt.Errorf("the history is damaged at byte %d", offset)
		}
		offset += length
	}
	return nil, nil, errCutShort
}

func readRanges(file *uncached.File, offset, length int64) (ranges []string, err error) {
	block := make([]byte, length)
	if _, err := file.ReadAt(block, offset); err != nil {
		return nil, err
	}
	r := varint.NewReader(block[headerBytes:])
	for len(r.Rest()) > 0 && len(ranges) < backends.MaxGroups {
		ranges = append(ranges, string(r.Bytes(r.Uvarint())))
	}
	if !intact(block) || r.Failed() || len(ranges) >= backends.MaxGroups || !slices.IsSorted(ranges) {
		return nil, errors.New("the history's list of groups is damaged")
	}
	return ranges, nil
}

func intact(block []byte) bool {
	return binary.LittleEndian.Uint32(block) == crc32.Checksum(block[4:], castagnoli)
}

func (s *spool) open(ctx context.Context, visit func(*event)) error {
	return s.merge(ctx, true, func(batch []event, _ int64) {
		for i := range batch {
			visit(&batch[i])
		}
	})
}

func (s *spool) finished(ctx context.Context, visit func([]event, int64)) error {
	return s.merge(ctx, false, visit)
}

// cursor is a lane with the blocks that remain to be read.
type cursor struct {
	lane
	decoder *decoder
}

// merge visits the blocks of several lanes. It always reads on in the lane whose unread events start earliest.
func (s *spool) merge(ctx context.Context, open bool, visit func([]event, int64)) error {
	var cursors []cursor
	for _, l := range s.lanes {
		if l.open == open && len(l.blocks) > 0 {
			cursors = append(cursors, cursor{l, &decoder{table: &s.table, open: open, skew: s.skew}})
		}
	}
	var block []byte
	var batch []event
	for c, _ := earliestCursor(cursors); c != nil; {
		if err := ctx.Err(); err != nil {
			return err
		}
		at := c.blocks[0]
		c.blocks = c.blocks[1:]
		block = slices.Grow(block[:0], int(at.length))[:at.length]
		_, err := c.file.ReadAt(block, at.offset)
		if err == nil && !intact(block) {
			err = errors.New("its checksum is wrong")
		}
		if err == nil {
			batch, err = c.decoder.block(block[headerBytes:], batch[:0])
		}
		if err != nil {
			return fmt.Errorf("%s: reading the block at byte %d: %w", c.file.Name(), at.offset, err)
		}
		var horizon int64
		c, horizon = earliestCursor(cursors)
		visit(batch, horizon)
	}
	return nil
}

func earliestCursor(cursors []cursor) (last *cursor, horizon int64) {
	horizon = never
	for i := range cursors {
		if c := &cursors[i]; len(c.blocks) > 0 && c.blocks[0].horizon <= horizon {
			last, horizon = c, c.blocks[0].horizon
		}
	}
	return last, horizon
}

func (s *spool) keys() *keyTable { return &s.table }

func (s *spool) valueName(value uint64) string {
	if value == absent {
		return "nothing"
	}
	return "write " + idName(value)
}

func (s *spool) refName(ref uint64) string { return "request " + idName(ref) }

// idName writes an id as its generator's number and that generator's count of requests, which a reader can tell apart.
func idName(id uint64) string {
	const countBits = 48
	if id>>countBits == 0 {
		return strconv.FormatUint(id, 10)
	}
	return fmt.Sprintf("%d.%d", id>>countBits, id&(1<<countBits-1))
}
