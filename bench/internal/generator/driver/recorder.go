package driver

import (
	"errors"
	"sync"
	"time"

	hdr "github.com/HdrHistogram/hdrhistogram-go"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/internal/workloads"
	"github.com/raftbench/raftbench/results"
)

// NewHistogram returns an empty histogram of nanoseconds that is quick to record in.
func NewHistogram() *hdr.Histogram { return hdr.New(32, int64(results.LongestLatency), 3) }

func record(h *hdr.Histogram, d time.Duration) {
	_ = h.RecordValue(int64(min(max(d, 0), results.LongestLatency))) // in range
}

// Measurement is what one generator saw in the window.
type Measurement struct {
	Window    time.Duration
	Step      time.Duration
	Intervals []Interval
	Arrived   []int64       // ok replies, by the step in which they came
	Downtime  time.Duration // of the worst group
	Groups    []GroupShare  // nil if there is one group
	Region    string        // of the generator; empty if the trial has none
	Backlog   int64
	Conflicts int64
	Retries   int64
	Lag       []byte // an encoded histogram; nil in a closed loop

	ErrorCauses map[string]int64
	Endpoints   map[string]*EndpointShare
	// Slowest is the longest that any operation waited. An error counts at no less than the timeout.
	Slowest time.Duration
	// Offered is how many operations, of all generators, an even schedule has in the window. It may be a fraction.
	// It is 0 for any other schedule.
	Offered float64
}

// Interval is the operations of one kind that were due in one step.
type Interval struct {
	Step      int
	Kind      workloads.Kind
	Ops       results.Ops
	Histogram []byte // of the successes; nil if there were none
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

	lastDue   time.Duration // of the latest operation to begin
	servedDue time.Duration // of the latest to be due among those that succeeded

	waiting bool
	failing bool          // the last operation to end did not succeed
	since   time.Duration // nothing has succeeded since then, though operations were waiting

	groups []groupMeter // nil if there is one group

	encoder encoder
	live    live
}

func newRecorder(start, end, stepLength time.Duration, groups int) *recorder {
	r := &recorder{start: start, end: end, lastEnd: start,
		m: Measurement{Step: stepLength, ErrorCauses: map[string]int64{}}, live: live{fresh: NewHistogram(), spare: NewHistogram()}}
	if groups > 1 {
		r.groups = make([]groupMeter, groups)
	}
	return r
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
	if r.lastDue = p.due; !r.waiting {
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
	r.ended(&operation{phase: p, kind: p.op.Kind, due: p.due}, &backends.Reply{Outcome: backends.Failed, Cause: notSent}, now)
}

const notSent = "not sent"

func (r *recorder) ended(op *operation, reply *backends.Reply, now time.Duration) {
	if r == nil {
		return
	}
	if r.groups != nil && op.number != 0 { // one that was not sent has no number
		r.endedInGroup(op, reply.Outcome, now)
	}
	if r.failing = reply.Outcome != backends.OK; r.failing {
		until := now
		if op.due < r.servedDue { // it was lost while later ones were served, so the wait for it after the load is no outage
			until = min(now, r.lastDue)
		}
		r.m.Downtime = max(r.m.Downtime, until-max(r.since, r.start))
	} else {
		r.servedDue = max(r.servedDue, op.due)
		r.succeeded(now, op.phase.measured)
	}
	if !op.phase.measured {
		return
	}
	s, latency := r.stepOf(op.due), now-op.due
	switch ops := &s.ops[op.kind]; reply.Outcome {
	case backends.OK:
		ops.OK++
		if s.latencies[op.kind] == nil {
			s.latencies[op.kind] = r.encoder.fresh()
		}
		record(s.latencies[op.kind], latency)
	case backends.Failed:
		ops.Failed++
	default:
		ops.Unknown++
	}
	if r.failing {
		r.countCause(causeOf(op, reply, now))
		latency = max(latency, op.phase.timeout) // failing fast must not look fast
	}
	if reply.Endpoint != "" {
		r.m.countEndpoint(reply, latency)
	}
	r.m.Slowest = max(r.m.Slowest, latency)
	r.live.ended(reply.Outcome, latency)
	s.open--
	r.lastEnd = now
	if op.conflict {
		r.m.Conflicts++
	}
	if now >= r.end {
		r.m.Backlog++
	}
}

func causeOf(op *operation, reply *backends.Reply, now time.Duration) string {
	switch {
	case reply.Cause != "":
		return reply.Cause
	case now-op.sent >= op.phase.timeout:
		return "timeout"
	case reply.Outcome == backends.Failed:
		return "refused"
	}
	return "no answer"
}

// countCause keeps the table small, even if a Target puts a key or an address into every cause.
func (r *recorder) countCause(cause string) {
	const maxCauses, maxLength = 32, 200
	if _, known := r.m.ErrorCauses[cause]; !known && (len(r.m.ErrorCauses) >= maxCauses || len(cause) > maxLength) {
		cause = "other"
	}
	r.m.ErrorCauses[cause]++
}

// succeeded counts a reply towards the throughput of the step in which it came. Replies to warm-up operations count
// too. They make up for the window's own last replies, which come after it has closed.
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

// finish closes the window: at its end, or if the operations ran out before that, with the last of them.
func (r *recorder) finish(load Load, window *phase) (Measurement, error) {
	for len(r.steps) > 0 {
		r.seal()
	}
	early := window.exhausted && r.lastEnd < r.end
	r.finishGroups(early)
	if r.m.Window = r.end - r.start; early {
		r.m.Window = min(max(r.lastEnd-r.start, load.timeToOffer(window)), r.m.Window)
		for i, n := range r.carried { // no reply comes after this window, so nothing would offset them
			r.m.Arrived[i] -= n
		}
	}
	if load.Pace != nil && !load.Pace.Poisson {
		r.m.Offered = load.Pace.Expected(r.m.Window)
	}
	var err error
	if r.m.Intervals, err = r.encoder.wait(); err == nil && r.lag != nil {
		r.m.Lag, err = r.lag.EncodeV2()
	}
	return r.m, errors.Join(err, r.m.encodeEndpoints())
}

// timeToOffer is how long the schedule takes to offer all that a phase drew, with the gap after the last operation.
// Three operations at 2 a second take 1.5 s, though the last is due at 1 s. It is 0 in a closed loop.
func (l Load) timeToOffer(p *phase) time.Duration {
	switch {
	case !p.paced():
		return 0
	case l.Speed > 0 && p.drawn > 1: // a trace has no rate but its own mean gap
		return p.due - p.start + (p.due-p.start)/time.Duration(p.drawn-1)
	}
	low, high := time.Duration(0), never/2
	for low < high {
		if middle := low + (high-low)/2; l.expected(p, p.start+middle) >= float64(p.drawn) {
			high = middle
		} else {
			low = middle + 1
		}
	}
	return low
}

// encoder compresses finished steps away from the engine, which would otherwise stall for each.
type encoder struct {
	work sync.WaitGroup
	pool sync.Pool

	mu        sync.Mutex
	intervals []Interval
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
		for kind, h := range s.latencies {
			in := Interval{Step: number, Kind: workloads.Kind(kind), Ops: s.ops[kind]}
			if h != nil {
				var err error
				in.Histogram, err = h.EncodeV2()
				e.err = errors.Join(e.err, err)
				h.Reset()
				e.pool.Put(h)
			}
			if in.Ops.Intended > 0 {
				e.intervals = append(e.intervals, in)
			}
		}
	})
}

func (e *encoder) wait() ([]Interval, error) {
	e.work.Wait()
	return e.intervals, e.err
}
