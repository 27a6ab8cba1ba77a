package driver

import (
	"math"
	"slices"
	"sync"
	"time"

	hdr "github.com/HdrHistogram/hdrhistogram-go"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/results"
)

// recentPast is how far back the live p99 looks.
const recentPast = 500 * time.Millisecond

// LatencyBounds are the upper bounds of [Progress.Buckets].
var LatencyBounds = [...]time.Duration{
	50 * time.Microsecond, 100 * time.Microsecond, 250 * time.Microsecond, 500 * time.Microsecond,
	time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond, 10 * time.Millisecond, 25 * time.Millisecond,
	50 * time.Millisecond, 100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond,
	time.Second, 2500 * time.Millisecond, 5 * time.Second, 10 * time.Second,
}

// Progress is a look at the window so far. Its counts only go up, and end as those of the result.
type Progress struct {
	Arrived             int64 // ok replies that came in the window, whenever they were due
	OK, Failed, Unknown int64 // the window's operations that have ended
	Waiting             int64 // in flight, or due and not yet sent

	// P99 is of the operations that ended in the recent past, and of those still waiting at their age so far.
	P99 time.Duration
	// OverTimeout means that P99 fell on an operation that failed, and is only a lower bound.
	OverTimeout bool

	// Buckets counts the OK operations that took no longer than each of LatencyBounds. LatencySum is of all OK ones.
	Buckets    [len(LatencyBounds)]int64
	LatencySum time.Duration
}

// Add joins another generator's progress to this one. The p99 is the worse of the two.
func (p *Progress) Add(other Progress) {
	p.Arrived, p.Waiting = p.Arrived+other.Arrived, p.Waiting+other.Waiting
	p.OK, p.Failed, p.Unknown = p.OK+other.OK, p.Failed+other.Failed, p.Unknown+other.Unknown
	p.P99, p.OverTimeout = max(p.P99, other.P99), p.OverTimeout || other.OverTimeout
	p.LatencySum += other.LatencySum
	for i, n := range other.Buckets {
		p.Buckets[i] += n
	}
}

// P99Micros is the p99 as a metric's value: +Inf if it is over the timeout.
func (p Progress) P99Micros() float64 {
	if p.OverTimeout {
		return math.Inf(1)
	}
	return float64(p.P99) / float64(time.Microsecond)
}

// live keeps what Progress needs. An operation costs it one count in a histogram, and the rest is done at each look.
type live struct {
	// Guarded by the generator's lock, which stalls the load, so a look only copies and swaps these.
	total  Progress       // without Buckets
	fresh  *hdr.Histogram // of the successes since the last look
	errors int64          // since the last look

	// Guarded by looking.
	looking sync.Mutex
	spare   *hdr.Histogram
	buckets [len(LatencyBounds)]int64
	looks   []look // those of the recent past
	waiting []waiters
}

// look holds the operations that had ended since the look before it.
type look struct {
	at time.Duration
	results.Histogram
}

// waiters are operations of one due time that have not ended.
type waiters struct {
	due   time.Duration
	count int64
}

func (l *live) ended(outcome backends.Outcome, latency time.Duration) {
	switch outcome {
	case backends.OK:
		l.total.OK, l.total.LatencySum = l.total.OK+1, l.total.LatencySum+latency
		record(l.fresh, latency)
	case backends.Failed:
		l.total.Failed, l.errors = l.total.Failed+1, l.errors+1
	default:
		l.total.Unknown, l.errors = l.total.Unknown+1, l.errors+1
	}
}

// recent takes the spare histogram's operations into the buckets, and returns all that ended in the recent past.
func (l *live) recent(now time.Duration, errors int64) results.Histogram {
	h := results.NewHistogram()
	h.MergeFrom(l.spare)
	h.Unanswered = errors
	l.spare.Reset()
	h.ForEachBucket(func(ns, count int64) bool {
		for i := len(LatencyBounds) - 1; i >= 0 && ns < int64(LatencyBounds[i]); i-- {
			l.buckets[i] += count
		}
		return true
	})
	l.looks = append(slices.DeleteFunc(l.looks, func(old look) bool { return now-old.at >= recentPast }), look{now, h})
	sum := results.NewHistogram()
	for _, look := range l.looks {
		sum.Add(look.Histogram)
	}
	return sum
}

func (g *generator) progress() Progress {
	g.mu.Lock()
	window := g.window
	g.mu.Unlock()
	if window == nil {
		return Progress{}
	}
	return window.progress(&g.mu, &g.engine, g.load)
}

// progress holds the engine's lock only to copy.
func (r *recorder) progress(lock sync.Locker, e *engine, load Load) Progress {
	l := &r.live
	l.looking.Lock()
	defer l.looking.Unlock()
	l.waiting = l.waiting[:0]
	wait := func(due time.Duration, count int64) { l.waiting = append(l.waiting, waiters{due, count}) }

	lock.Lock()
	now, p, errors := e.clock(), l.total, l.errors
	l.fresh, l.spare, l.errors = l.spare, l.fresh, 0
	for _, n := range r.m.Arrived {
		p.Arrived += n
	}
	if e.meter == r { // afterwards the engine reads the store back, which is not the load
		for _, op := range e.inFlight.All() {
			wait(op.due, 1)
		}
		if len(e.phases) > 0 {
			load.unsent(e.phases[0], now, wait)
		}
	}
	lock.Unlock()

	h := l.recent(now, errors)
	for _, w := range l.waiting {
		p.Waiting += w.count
		_ = h.RecordValues(int64(min(max(now-w.due, 0), results.LongestLatency)), w.count) // in range
	}
	_ = h.RecordValues(max(h.Max(), int64(min(load.Timeout, results.LongestLatency))), h.Unanswered) // in range
	p.P99, p.OverTimeout, p.Buckets = time.Duration(h.ValueAtPercentile(99)), results.IsOverTimeout(h.At(99)), l.buckets
	return p
}

// unsent reports the operations of a phase that are due and not yet sent, in groups of about one due time. They are
// not drawn until there is room for them, so all but the first are counted from the schedule's rate.
func (l Load) unsent(p *phase, now time.Duration, report func(due time.Duration, count int64)) {
	if !p.paced() || !p.ready || p.due > now || p.due >= p.end {
		return
	}
	const groups = 128
	report(p.due, 1)
	span, reported := min(now, p.end)-p.due, int64(0)
	for i := time.Duration(1); i <= groups; i++ {
		due := p.due + span*i/groups
		behind := l.expected(p, due) - l.expected(p, p.due)
		if p.limit > 0 {
			behind = min(behind, float64(p.limit-p.drawn))
		}
		count := int64(behind)/int64(p.share.Of) - reported
		report(due, count)
		reported += count
	}
}

// expected is the mean number of a paced phase's operations, over all generators, that are due by a time.
func (l Load) expected(p *phase, at time.Duration) float64 {
	switch since := at - p.start; {
	case l.Speed > 0:
		trace := l.Workload.Trace
		return since.Seconds() * float64(trace.Facts.Operations) / max(trace.Length, time.Second).Seconds() * l.Speed
	case p.measured:
		return l.Pace.Expected(since)
	default:
		return since.Seconds() * l.Pace.StartRate()
	}
}

// countFrom returns a function that tells by how much a counter has grown since a moment that is `wait` from now.
func countFrom(wait time.Duration, counter func() int64) (grown func() int64) {
	atStart := make(chan int64, 1)
	timer := time.AfterFunc(wait, func() { atStart <- counter() })
	return func() int64 {
		if timer.Stop() { // the moment never came
			return 0
		}
		before := <-atStart
		return counter() - before
	}
}
