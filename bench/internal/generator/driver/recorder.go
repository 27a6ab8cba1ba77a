package driver

import (
	"sync"
	"time"

	hdr "github.com/HdrHistogram/hdrhistogram-go"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/internal/workloads"
	"github.com/raftbench/raftbench/results"
)

// longest is 19 hours, in nanoseconds. A latency beyond it is recorded as that, never dropped.
const longest = 1 << 46

// NewHistogram returns an empty histogram of nanoseconds, to three significant figures.
func NewHistogram() *hdr.Histogram { return hdr.New(32, longest, 3) }

func record(h *hdr.Histogram, d time.Duration) {
	_ = h.RecordValue(int64(min(max(d, 0), longest))) // in range
}

// Measurement is what one generator saw in the window.
type Measurement struct {
	Window    time.Duration
	Step      time.Duration
	Intervals []Interval
	Arrived   []int64 // ok replies, by the step in which they came
	Downtime  time.Duration
	Backlog   int64
	Conflicts int64
	Retries   int64
	Lag       []byte // an encoded histogram; nil in a closed loop
}

// Interval is the operations of one kind that were due in one step.
type Interval struct {
	Step      int
	Kind      workloads.Kind
	Ops       results.Ops
	Histogram []byte
}

// step gathers its operations until all have ended.
type step struct {
	open      int64
	ops       [workloads.NumKinds]results.Ops
	latencies [workloads.NumKinds]*hdr.Histogram
}

// recorder measures the window. Its methods do nothing on a nil recorder.
type recorder struct {
	start, end time.Duration
	m          Measurement
	steps      []*step // from number `sealed` on
	sealed     int
	lag        *hdr.Histogram
	lastEnd    time.Duration
	carried    []int64 // of m.Arrived, the replies to the warm-up

	waiting bool
	failing bool          // the last operation to end did not succeed
	since   time.Duration // nothing has succeeded since then, though operations were waiting

	encoder encoder
}

func newRecorder(start, end, stepLength time.Duration) *recorder {
	return &recorder{start: start, end: end, m: Measurement{Step: stepLength}, lastEnd: start}
}

func (r *recorder) stepOf(due time.Duration) *step {
	i := int((due-r.start)/r.m.Step) - r.sealed
	for len(r.steps) <= i {
		r.steps = append(r.steps, new(step))
	}
	return r.steps[i]
}

// began counts the phase's next operation. Its lateness is the pacer's own only if there was room to send it.
func (r *recorder) began(p *phase, now time.Duration, hadRoom bool) {
	if r == nil {
		return
	}
	if !r.waiting {
		r.waiting, r.since = true, max(r.since, p.due)
	}
	if !p.measured {
		return
	}
	s := r.stepOf(p.due)
	s.open++
	s.ops[p.op.Kind].Intended++
	if p.paced() && hadRoom {
		if r.lag == nil {
			r.lag = NewHistogram()
		}
		record(r.lag, now-p.due)
	}
}

// unsent fails the phase's next operation, which was not sent within the timeout.
func (r *recorder) unsent(p *phase, now time.Duration) {
	r.began(p, now, false)
	r.ended(&operation{phase: p, kind: p.op.Kind, due: p.due}, backends.Failed, now)
}

func (r *recorder) ended(op *operation, outcome backends.Outcome, now time.Duration) {
	if r == nil {
		return
	}
	if r.failing = outcome != backends.OK; r.failing {
		r.m.Downtime = max(r.m.Downtime, now-max(r.since, r.start))
	} else {
		r.succeeded(now, op.phase.measured)
	}
	if !op.phase.measured {
		return
	}
	s, latency := r.stepOf(op.due), now-op.due
	switch ops := &s.ops[op.kind]; outcome {
	case backends.OK:
		ops.OK++
	case backends.Failed:
		ops.Failed++
		latency = max(latency, op.phase.timeout) // failing fast must not look fast
	default:
		ops.Unknown++
		latency = max(latency, op.phase.timeout)
	}
	if s.latencies[op.kind] == nil {
		s.latencies[op.kind] = r.encoder.fresh()
	}
	record(s.latencies[op.kind], latency)
	s.open--
	r.lastEnd = now
	if op.conflict {
		r.m.Conflicts++
	}
	if now >= r.end {
		r.m.Backlog++
	}
}

// succeeded counts a reply by when it came. One to a warm-up operation counts too: it is work done in the window, as
// the replies that come after the window are not.
func (r *recorder) succeeded(now time.Duration, measured bool) {
	r.outageUntil(now)
	if now < r.start || now >= r.end {
		return
	}
	i := int((now - r.start) / r.m.Step)
	for len(r.m.Arrived) <= i {
		r.m.Arrived, r.carried = append(r.m.Arrived, 0), append(r.carried, 0)
	}
	if r.m.Arrived[i]++; !measured {
		r.carried[i]++
	}
}

func (r *recorder) outageUntil(now time.Duration) {
	r.m.Downtime = max(r.m.Downtime, now-max(r.since, r.start))
	r.since = now
}

// sealFinished closes the steps whose operations have all ended. The engine calls it when it has nothing more to do.
func (r *recorder) sealFinished(idle bool) {
	if r == nil {
		return
	}
	if idle && !r.failing { // giving up on an operation does not end an outage
		r.waiting = false
	}
	// Due times only go up, so a step that is not the newest gets no more operations.
	for len(r.steps) > 1 && r.steps[0].open == 0 {
		r.seal()
	}
}

func (r *recorder) seal() {
	r.encoder.add(r.sealed, r.steps[0])
	r.steps, r.sealed = r.steps[1:], r.sealed+1
}

func (r *recorder) arrived() (sum int64) {
	for _, n := range r.m.Arrived {
		sum += n
	}
	return sum
}

// finish closes the window: at its end, or if the operations ran out before that, with the last of them.
func (r *recorder) finish(exhausted bool) (Measurement, error) {
	for len(r.steps) > 0 {
		r.seal()
	}
	if r.m.Window = r.end - r.start; exhausted && r.lastEnd < r.end {
		r.m.Window = r.lastEnd - r.start
		for i, n := range r.carried { // no reply comes after this window, so nothing would offset them
			r.m.Arrived[i] -= n
		}
	}
	var err error
	if r.m.Intervals, err = r.encoder.wait(); err == nil && r.lag != nil {
		r.m.Lag, err = r.lag.EncodeV2()
	}
	return r.m, err
}

// encoder compresses finished steps away from the engine, which would otherwise stall for each.
type encoder struct {
	work sync.WaitGroup
	pool sync.Pool

	mu        sync.Mutex
	intervals []Interval
	p99       time.Duration // of the latest step
	err       error
}

func (e *encoder) fresh() *hdr.Histogram {
	if h, ok := e.pool.Get().(*hdr.Histogram); ok {
		return h
	}
	return NewHistogram()
}

func (e *encoder) add(number int, s *step) {
	e.work.Go(func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		var p99 time.Duration
		for kind, h := range s.latencies {
			if h == nil {
				continue
			}
			encoded, err := h.EncodeV2()
			if err != nil {
				e.err = err
			}
			e.intervals = append(e.intervals, Interval{number, workloads.Kind(kind), s.ops[kind], encoded})
			p99 = max(p99, time.Duration(h.ValueAtPercentile(99)))
			e.p99 = p99
			h.Reset()
			e.pool.Put(h)
		}
	})
}

func (e *encoder) latestP99() time.Duration {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.p99
}

func (e *encoder) wait() ([]Interval, error) {
	e.work.Wait()
	return e.intervals, e.err
}
