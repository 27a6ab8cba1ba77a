package results

import (
	"bytes"
	"compress/zlib"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"path/filepath"

	hdr "github.com/HdrHistogram/hdrhistogram-go"
)

// ReadHistograms fills in [Trial.Histograms] from the latency log in the trial's folder: that of all operations, and
// those of the given kinds. The error is [io/fs.ErrNotExist] if the trial has no log.
func (t *Trial) ReadHistograms(trialDir string, kinds ...string) error {
	if t.Ops == nil || t.Ops.Intended == 0 {
		return nil
	}
	data, err := ReadFile(filepath.Join(trialDir, LatencyFile))
	if err != nil {
		return err
	}
	sums := map[string]*intervalSum{"": {}}
	for _, kind := range kinds {
		sums[kind] = &intervalSum{}
	}
	hasTotals, err := addIntervals(data, sums)
	if err != nil {
		return fmt.Errorf("it is damaged: %w", err)
	}
	found := map[string]Histogram{}
	for kind, sum := range sums {
		ops := *t.Ops
		if kind != "" {
			ops = t.ByOp[kind].Ops
		}
		h := NewHistogram()
		if sum.layout != nil {
			h.MergeFrom(hdr.Import(&sum.Snapshot))
		}
		if h.TotalCount() != ops.Intended {
			return fmt.Errorf("it is damaged: it counts %d operations, and the summary %d", h.TotalCount(), ops.Intended)
		}
		h.Unanswered = ops.Errors()
		if timeout := t.errorTimeout(&ops); timeout > 0 && !hasTotals { // format 1: see markOverTimeout
			h.Unanswered = max(h.Unanswered, h.countFrom(int64(timeout)))
		}
		found[kind] = h
	}
	t.Histograms = found
	return nil
}

// addIntervals adds each line of a log to the sum of its tag. Format 2 begins every step with an untagged line of all
// operations. Format 1 has only tagged lines, which then add up to the total.
func addIntervals(log []byte, sums map[string]*intervalSum) (hasTotals bool, err error) {
	var in inflater
	for line := range bytes.Lines(log) {
		if line = bytes.TrimSpace(line); len(line) == 0 || line[0] == '#' || line[0] == '"' {
			continue
		}
		into := []*intervalSum{sums[""]}
		if rest, tagged := bytes.CutPrefix(line, []byte("Tag=")); !tagged {
			hasTotals = true
		} else if tag, _, _ := bytes.Cut(rest, []byte(",")); hasTotals {
			into[0] = sums[string(tag)]
		} else if sum := sums[string(tag)]; sum != nil {
			into = append(into, sum)
		}
		if into[0] == nil {
			continue
		}
		encoded := line[bytes.LastIndexByte(line, ',')+1:]
		plain, err := in.inflate(encoded)
		for i := 0; i < len(into) && err == nil; i++ {
			err = into[i].add(encoded, plain)
		}
		if err != nil {
			return false, err
		}
	}
	return hasTotals, nil
}

// The library's decoder builds a decompressor and a histogram for every line, which is most of the time that the report
// of a long run would take. So the lines' counts are added up here, and the library gets only the sum.
//
// A line ends in base64 of an 8-byte header and zlib data. That holds a 40-byte header, and then the count of each bucket
// as a varint, in which -n stands for n empty buckets.
const (
	outerHeader, innerHeader = 8, 40
	layoutFrom, layoutUntil  = 12, 32 // the part of the inner header that says what each bucket holds
	mostBuckets              = 1 << 18
)

// inflater keeps its buffers from one line to the next.
type inflater struct {
	packed []byte
	zlib   io.ReadCloser
	plain  bytes.Buffer
}

func (in *inflater) inflate(encoded []byte) (plain []byte, err error) {
	if in.packed, err = base64.StdEncoding.AppendDecode(in.packed[:0], encoded); err != nil {
		return nil, err
	}
	data := bytes.NewReader(in.packed[min(outerHeader, len(in.packed)):])
	if in.zlib == nil {
		in.zlib, err = zlib.NewReader(data)
	} else {
		err = in.zlib.(zlib.Resetter).Reset(data, nil)
	}
	if err != nil {
		return nil, err
	}
	in.plain.Reset()
	if _, err = in.plain.ReadFrom(io.LimitReader(in.zlib, mostBuckets*binary.MaxVarintLen64)); err == nil && in.plain.Len() < innerHeader {
		err = io.ErrUnexpectedEOF
	}
	return in.plain.Bytes(), err
}

// intervalSum adds up histograms whose buckets are laid out alike.
type intervalSum struct {
	hdr.Snapshot
	layout []byte
}

func (s *intervalSum) add(encoded, plain []byte) error {
	if layout := plain[layoutFrom:layoutUntil]; s.layout == nil {
		first, err := hdr.DecodePacked(encoded) // which checks the header
		if err != nil {
			return err
		}
		s.layout = bytes.Clone(layout)
		s.LowestTrackableValue, s.HighestTrackableValue = first.LowestTrackableValue(), first.HighestTrackableValue()
		s.SignificantFigures = first.SignificantFigures()
	} else if !bytes.Equal(layout, s.layout) {
		return errors.New("its histograms differ in range or precision")
	}
	for bucket, rest := 0, plain[innerHeader:]; len(rest) > 0; {
		count, length := binary.Varint(rest)
		if length <= 0 || bucket >= mostBuckets || count < -mostBuckets || count > 1<<40 {
			return errors.New("a histogram's counts are out of range")
		}
		if rest = rest[length:]; count < 0 {
			bucket -= int(count)
			continue
		}
		if missing := bucket + 1 - len(s.Counts); missing > 0 {
			s.Counts = append(s.Counts, make([]int64, missing)...)
		}
		s.Counts[bucket] += count
		bucket++
	}
	return nil
}

// countFrom counts the values that may be at least ns, given that a bucket is a thousandth of its value wide.
func (h Histogram) countFrom(ns int64) (n int64) {
	h.ForEachBucket(func(value, count int64) bool {
		if value >= ns-ns/1000 {
			n += count
		}
		return true
	})
	return n
}
