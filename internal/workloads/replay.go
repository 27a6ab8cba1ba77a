package workloads

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/raftbench/raftbench/internal/workloads/internal/trace"
)

func (s *Spec) openTrace(seed uint64, p phase) (Stream, error) {
	reader, err := trace.Open(s.Trace.Path)
	if err != nil {
		return nil, err
	}
	rows := traceRows{Reader: reader, random: newRandom(seed, p)}
	if s.Values.Shape != "" {
		rows.values = new(newSizer(s.Values))
	}
	if p == running {
		return newReplay(s.Trace, rows)
	}
	loader := &traceLoader{traceRows: rows, preloads: newPreloads(reader.Format), left: s.Records, late: s.Trace.LateSizes}
	loader.fallback = loader.preloads.fallback(s.Trace.Facts.MeanValueSize)
	if p == loading {
		return loader, nil
	}
	defer loader.Close()
	return newTraceWarmup(s, loader)
}

// traceRows reads the rows that are replayed.
type traceRows struct {
	*trace.Reader
	row    trace.Row
	random *rand.Rand
	values *sizer // in place of the recorded sizes
}

func (t *traceRows) advance() bool {
	for t.Next(&t.row) {
		if replayed(&t.row) {
			return true
		}
	}
	return false
}

func (t *traceRows) valueSize(recorded int) int {
	if t.values != nil {
		return t.values.draw(t.random)
	}
	return recorded
}

// traceLoader inserts each key as soon as its size is known.
type traceLoader struct {
	traceRows
	preloads preloads
	left     int64    // keys to insert
	late     int64    // sizes that later rows have yet to give
	held     []string // keys that came with no size
	fallback int
}

func (l *traceLoader) Next(op *Op) bool {
	for l.left > 0 {
		if key, size, found := l.step(); found {
			*op = Op{Kind: Insert, Key: key, Size: l.valueSize(size)}
			l.left--
			return true
		}
	}
	l.preloads, l.held = preloads{}, nil
	return false
}

// step takes one row or one held key. Held keys wait until no row can give a size any more.
func (l *traceLoader) step() (key []byte, size int, found bool) {
	if l.late == 0 && len(l.held) > 0 {
		held := l.held[0]
		l.held = l.held[1:]
		return []byte(held), l.fallback, l.preloads.unsized[held]
	}
	if !l.advance() {
		l.left = 0
		return nil, 0, false
	}
	switch loads, sizes := l.preloads.see(&l.row); {
	case sizes && !loads:
		l.late--
		fallthrough
	case sizes:
		return l.row.Key, l.row.Size, true
	case loads && l.late > 0:
		l.held = append(l.held, string(l.row.Key))
	case loads:
		return l.row.Key, l.fallback, true
	}
	return nil, 0, false
}

// traceWarmup draws the trace's mix over the first keys that it loads, each keeping its size.
type traceWarmup struct {
	inMemory
	random *rand.Rand
	kinds  kinds
	loaded []Op
	scan   int
}

func newTraceWarmup(s *Spec, loader *traceLoader) (Stream, error) {
	const mostKeys = 4096
	w := &traceWarmup{random: loader.random, kinds: newKinds(s.Mix, warming), scan: int(s.Trace.Facts.MeanScanLength)}
	for op := new(Op); len(w.loaded) < mostKeys && loader.Next(op); {
		w.loaded = append(w.loaded, Op{Key: bytes.Clone(op.Key), Size: op.Size})
	}
	if len(w.loaded) == 0 && loader.Err() == nil {
		return nil, fmt.Errorf("%s has changed since it was first read", s.Trace.Path)
	}
	return w, loader.Err()
}

func (w *traceWarmup) Next(op *Op) bool {
	*op = w.loaded[w.random.IntN(len(w.loaded))]
	if op.Kind = w.kinds.draw(w.random); op.Kind == Scan {
		op.Size = w.scan
	} else if !op.Kind.writesValue() {
		op.Size = 0
	}
	return true
}

// replay sends each request of a trace once.
type replay struct {
	traceRows
	speed      float64
	first, now float64 // recorded seconds; now never goes back
	started    bool
	lookahead  *lookahead // only where whole seconds are spread
	sent, of   int64      // the requests of this second
}

func newReplay(t *Trace, rows traceRows) (Stream, error) {
	r := &replay{traceRows: rows, speed: t.Speed}
	if t.Speed > 0 && t.WholeSeconds {
		ahead, err := trace.Open(t.Path)
		if err != nil {
			r.Close()
			return nil, err
		}
		r.lookahead = &lookahead{traceRows: traceRows{Reader: ahead}}
		r.of = r.lookahead.take()
	}
	return r, nil
}

func (r *replay) Next(op *Op) bool {
	if r.row.Count == 0 && !r.advance() {
		return false
	}
	r.row.Count--
	*op = Op{Kind: Kind(r.row.Kind), Key: r.row.Key}
	if op.Kind.writesValue() {
		op.Size = r.valueSize(r.row.Size)
	} else if op.Kind == Scan {
		op.Size = r.row.Size
	}
	if r.speed > 0 {
		op.At = duration(r.offset() / r.speed)
	}
	return true
}

// offset returns the recorded seconds from the first request to this one.
func (r *replay) offset() float64 {
	if !r.started {
		r.first, r.started = r.row.Seconds, true
	}
	r.now = max(r.now, r.row.Seconds)
	if r.lookahead == nil {
		return r.now - r.first
	}
	if r.sent == r.of {
		r.sent, r.of = 0, r.lookahead.take()
	}
	r.lookahead.work()
	r.sent++
	return r.now - r.first + float64(r.sent-1)/float64(r.of)
}

func (r *replay) Close() error {
	if r.lookahead == nil {
		return r.Reader.Close()
	}
	return errors.Join(r.Reader.Close(), r.lookahead.Close())
}

// lookahead counts the requests of each second on a second reader, ahead of the replay, so that no row has to be kept.
// It works a little at every draw: counting a busy second all at once would hold up the sender, and show as latency.
type lookahead struct {
	traceRows
	counts         [64]int64
	taken, counted int
	second         float64
	count          int64 // of the second that is being read
	ended          bool
}

func (c *lookahead) work() {
	const lead = 4 // rows counted for each request sent
	for i := 0; i < lead && !c.ended && c.counted-c.taken < len(c.counts); i++ {
		c.step()
	}
}

func (c *lookahead) step() {
	c.ended = !c.advance()
	if c.count > 0 && (c.ended || c.row.Seconds > c.second) {
		c.counts[c.counted%len(c.counts)], c.count = c.count, 0
		c.counted++
	}
	c.second, c.count = max(c.second, c.row.Seconds), c.count+int64(c.row.Count)
}

// take returns the requests of the next second.
func (c *lookahead) take() int64 {
	for c.taken == c.counted {
		if c.ended {
			return 1 // the replay meets the same end or error
		}
		c.step()
	}
	c.taken++
	return c.counts[(c.taken-1)%len(c.counts)]
}
