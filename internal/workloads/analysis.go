package workloads

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/raftbench/raftbench/internal/workloads/internal/trace"
)

// Trace names a file of recorded traffic, and holds what [Open] found in it.
type Trace struct {
	Path string `json:"path"`
	// Speed above 0 gives each operation its recorded time, divided by Speed. It needs Timed.
	Speed float64 `json:"speed,omitempty"`

	Timed bool `json:"timed,omitempty"`
	// Length is the time that the requests take at a speed of 1.
	Length time.Duration `json:"length_ns,omitempty"`
	// Digest changes with the requests, and not with how the file was saved.
	Digest string `json:"digest"`
	// WholeSeconds says that the times were rounded to seconds, so that the requests of each second are spread over it.
	WholeSeconds bool `json:"whole_seconds,omitempty"`
	// LateSizes counts the loaded keys whose size comes with a later row than their first.
	LateSizes int64 `json:"late_sizes,omitempty"`
	// Facts describe the trace as recorded, before the Spec overrides any size.
	Facts Description `json:"facts"`
}

func (t *Trace) validate() error {
	switch {
	case !(t.Speed >= 0) || math.IsInf(t.Speed, 0):
		return fmt.Errorf("a speed of %v is not a number above 0", t.Speed)
	case t.Speed > 0 && !t.Timed:
		return errors.New("the trace has no times, so it has no recorded pace for a speed to change")
	}
	return nil
}

func (s *Spec) describeTrace(d *Description) {
	facts := s.Trace.Facts
	facts.Name, facts.Records, facts.Operations, facts.Mix, facts.Ignored = d.Name, d.Records, d.Operations, d.Mix, d.Ignored
	if s.Values.Shape != "" {
		facts.MeanValueSize, facts.MaxValueSize = d.MeanValueSize, d.MaxValueSize
		facts.LoadBytes = int64(float64(s.Records) * (facts.MeanKeySize + d.MeanValueSize))
	}
	*d = facts
}

// preloads finds the keys to load, which are those that a trace reads before it writes them, and their sizes.
type preloads struct {
	ofCache bool
	unsized map[string]bool // by every key seen: it is to be loaded, and no row has given its size yet
}

func newPreloads(format string) preloads {
	return preloads{ofCache: format != trace.Own, unsized: map[string]bool{}}
}

// see reports whether the row shows that its key must be loaded, and whether it gives the size to load it at. A cache
// records 0 for a miss, so the size may come only with a later row.
func (p preloads) see(row *trace.Row) (loads, sizes bool) {
	kind := Kind(row.Kind)
	reads := kind == Read || kind == RMW || kind == CAS
	unsized, seen := p.unsized[string(row.Key)]
	loads = !seen && (reads || kind == Scan)
	sizes = (loads || unsized) && row.Size > 0 && (reads || p.ofCache && kind.writesValue())
	if !seen || sizes {
		p.unsized[string(row.Key)] = loads && !sizes
	}
	return loads, sizes
}

// fallback returns the size of a loaded key that no row gives one for. A cache's key that only ever missed is empty.
func (p preloads) fallback(mean float64) int {
	if p.ofCache {
		return 0
	}
	return int(mean)
}

func replayed(row *trace.Row) bool { return row.Kind != trace.NoKind && row.Count > 0 }

// sizeStats is the mean and the maximum of some sizes.
type sizeStats struct {
	n, sum float64
	most   int
}

func (t *sizeStats) add(size, times int) {
	t.n, t.sum, t.most = t.n+float64(times), t.sum+float64(size)*float64(times), max(t.most, size)
}

func (t *sizeStats) mean() float64 { return t.sum / max(t.n, 1) }

// traceAnalysis is one pass over a trace. Its memory follows the distinct keys.
type traceAnalysis struct {
	spec                Spec
	format              string
	preloads            preloads
	lateSizes           int64
	skipped             map[string]int64
	keys, values, scans sizeStats
	rows, loadBytes     int64
	unsized, late       int64 // loaded keys of unknown size; rows whose time goes back
	first, last         float64
	fractions           bool
	digest              hash.Hash
	scratch             []byte
}

func analyzeTrace(name, path string) (Spec, error) {
	r, err := trace.Open(path)
	if err != nil {
		return Spec{}, err
	}
	defer r.Close()
	s := traceAnalysis{spec: Spec{Name: name}, format: r.Format, preloads: newPreloads(r.Format), skipped: map[string]int64{}, digest: sha256.New()}
	for row := new(trace.Row); r.Next(row); {
		if err := s.add(row); err != nil {
			return Spec{}, r.At(err)
		}
	}
	if r.Err() != nil {
		return Spec{}, r.Err()
	}
	if s.spec.Requested.Operations == 0 {
		return Spec{}, fmt.Errorf("%s: the trace holds no request that can be replayed", path)
	}
	s.warn(path, r.Layout)
	if path, err = filepath.Abs(path); err != nil {
		return Spec{}, err
	}
	s.spec.Trace = s.trace(path)
	return s.spec, nil
}

func (s *traceAnalysis) add(row *trace.Row) error {
	s.rows++
	if !replayed(row) {
		if row.Count > 0 {
			s.skipped[row.Name] += int64(row.Count)
		}
		return nil
	}
	if err := errors.Join(checkRow(row), s.addTime(row.Seconds, row.Precise)); err != nil {
		return err
	}
	kind := Kind(row.Kind)
	s.spec.Mix[kind] += float64(row.Count)
	s.spec.Requested.Operations += int64(row.Count)
	s.keys.add(len(row.Key), row.Count)
	if kind.writesValue() {
		s.values.add(row.Size, row.Count)
	} else if kind == Scan {
		s.scans.add(row.Size, row.Count)
	}
	loads, sizes := s.preloads.see(row)
	if loads {
		s.spec.Records, s.unsized, s.loadBytes = s.spec.Records+1, s.unsized+1, s.loadBytes+int64(len(row.Key))
	}
	if sizes {
		s.values.add(row.Size, 1)
		if s.unsized, s.loadBytes = s.unsized-1, s.loadBytes+int64(row.Size); !loads {
			s.lateSizes++
		}
	}
	s.scratch = s.scratch[:0]
	for _, n := range [...]int{row.Kind, row.Size, row.Count, int(duration(s.last - s.first).Microseconds()), len(row.Key)} {
		s.scratch = binary.AppendUvarint(s.scratch, uint64(n))
	}
	s.scratch = append(s.scratch, row.Key...)
	s.digest.Write(s.scratch)
	return nil
}

func checkRow(row *trace.Row) error {
	switch kind := Kind(row.Kind); {
	case len(row.Key) > MaxKeySize:
		return fmt.Errorf("a key of %d bytes is past the limit of 4 KiB", len(row.Key))
	case kind == Scan && row.Size == 0:
		return errors.New("the size of a scan is its length, which is at least 1")
	case kind != Scan && row.Size > MaxValueSize:
		return fmt.Errorf("a value of %d bytes is past the limit of 4 MiB", row.Size)
	}
	return nil
}

func (s *traceAnalysis) addTime(seconds float64, precise bool) error {
	if s.spec.Requested.Operations == 0 {
		s.first, s.last = seconds, seconds
	}
	if (seconds == trace.NoTime) != (s.first == trace.NoTime) {
		return errors.New("some rows have a time and some have none")
	}
	if seconds < s.last {
		s.late++
	}
	s.last, s.fractions = max(s.last, seconds), s.fractions || precise || seconds != math.Trunc(seconds)
	return nil
}

func (s *traceAnalysis) trace(path string) *Trace {
	if s.preloads.ofCache {
		s.values.add(0, int(s.unsized))
	}
	if s.values.n == 0 {
		s.values.add(defaultValueSize, 1)
	}
	var skipped int64
	for _, n := range s.skipped {
		skipped += n
	}
	t := &Trace{Path: path, LateSizes: s.lateSizes, Timed: s.first != trace.NoTime, Digest: fmt.Sprintf("%.8x", s.digest.Sum(nil))}
	t.Facts = Description{
		Distribution: "trace", Format: s.format, Rows: s.rows, DistinctKeys: int64(len(s.preloads.unsized)),
		MeanKeySize: s.keys.mean(), MaxKeySize: s.keys.most, MeanValueSize: s.values.mean(), MaxValueSize: s.values.most,
		MeanScanLength: s.scans.mean(), MaxScanLength: s.scans.most,
		LoadBytes: s.loadBytes + s.unsized*int64(s.preloads.fallback(s.values.mean())), Skipped: &skipped, SkippedByOp: s.skipped,
	}
	if t.Timed {
		t.WholeSeconds, t.Length = !s.fractions, duration(s.last-s.first)
		t.Facts.SpanSeconds = new(t.Length.Seconds())
		if t.WholeSeconds {
			t.Length += time.Second
		}
	}
	return t
}

func (s *traceAnalysis) warn(path string, layout trace.Layout) {
	warn := func(text string) { s.spec.Warnings = append(s.spec.Warnings, path+": "+text) }
	s.spec.Ignored = layout.Ignored
	if layout.Format == trace.Own && len(layout.Ignored) > 0 {
		warn(fmt.Sprintf("ignored the columns %.40q: those of a trace are time_s, op, key and size", layout.Ignored))
	}
	if layout.Titles > 0 {
		warn(fmt.Sprintf("took %d line(s) above the table for a title", layout.Titles))
	}
	if s.late > 0 {
		warn(fmt.Sprintf("the time goes back in %d row(s); each is sent in file order, at the latest time before it", s.late))
	}
	var counts []string
	for _, name := range slices.Sorted(maps.Keys(s.skipped)) {
		counts = append(counts, fmt.Sprintf("%d %s", s.skipped[name], name))
	}
	if len(counts) > 0 {
		warn("skipped requests that have no counterpart here: " + strings.Join(counts, ", "))
	}
}
