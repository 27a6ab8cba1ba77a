package results

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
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
	sums := map[string]*hdr.Histogram{}
	for _, kind := range append([]string{""}, kinds...) {
		sums[kind] = hdr.New(32, int64(LongestLatency), 3) // dense, which is quicker to add to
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
		if sum.TotalCount() != ops.Intended {
			return fmt.Errorf("it is damaged: it counts %d operations, and the summary %d", sum.TotalCount(), ops.Intended)
		}
		h := NewHistogram()
		h.MergeFrom(sum)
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
//
// The library's own log reader is not used, since it decodes every line, and each into 256 KiB.
func addIntervals(log []byte, sums map[string]*hdr.Histogram) (hasTotals bool, err error) {
	lines := bufio.NewScanner(bytes.NewReader(log))
	lines.Buffer(nil, 1<<20)
	for lines.Scan() {
		line := lines.Bytes()
		if len(line) == 0 || line[0] == '#' || line[0] == '"' {
			continue
		}
		into := []*hdr.Histogram{sums[""]}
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
		h, err := hdr.DecodePacked(line[bytes.LastIndexByte(line, ',')+1:])
		if err != nil {
			return false, err
		}
		for _, sum := range into {
			if h.MergeInto(sum) > 0 {
				return false, errors.New("it holds a latency that is out of range")
			}
		}
	}
	return hasTotals, lines.Err()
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
