package driver

import (
	"bytes"
	"math"
	"slices"
	"sort"
	"testing"
	"time"

	hdr "github.com/HdrHistogram/hdrhistogram-go"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/generator/inflight"
	"github.com/raftbench/raftbench/internal/workloads"
	"github.com/raftbench/raftbench/results"
)

const (
	ms    = time.Millisecond
	start = 2 * time.Second // of every window here
)

// server is a Target on a fake clock. It answers in order, at the time that `answer` gives.
type server struct {
	now     time.Duration
	answer  func(sent time.Duration) time.Duration
	delay   func(backends.Request) time.Duration // if set, is added to that, so that others overtake the request
	outcome backends.Outcome
	queue   []queued
	sent    []backends.Request
	sentAt  []time.Duration
	most    int           // in flight
	watch   func(*engine) // if set, is called after everything that the engine does
	tick    time.Duration // if set, the engine is woken at least this often
	cost    time.Duration // of each Send
}

type queued struct {
	at time.Duration
	id uint64
}

func (s *server) Send(reqs []backends.Request) {
	for _, r := range reqs {
		at, place := s.answer(s.now), len(s.queue)
		if s.delay != nil {
			at += s.delay(r)
			place = sort.Search(place, func(i int) bool { return s.queue[i].at > at })
		}
		s.queue = slices.Insert(s.queue, place, queued{at, r.ID})
		r.Key = slices.Clone(r.Key)
		s.sent, s.sentAt = append(s.sent, r), append(s.sentAt, s.now)
	}
	s.most, s.now = max(s.most, len(s.queue)), s.now+s.cost
}

func (s *server) Abandon(id uint64) backends.Outcome {
	s.queue = slices.DeleteFunc(s.queue, func(q queued) bool { return q.id == id })
	return backends.Unknown
}

func (s *server) look(e *engine) {
	if s.watch != nil {
		s.watch(e)
	}
}

func (*server) Close() error { return nil }

func after(d time.Duration) *server {
	return &server{outcome: backends.OK, answer: func(sent time.Duration) time.Duration { return sent + d }}
}

// serving returns a server that takes one request each 1/rate seconds.
func serving(rate int) *server {
	var free time.Duration
	return &server{outcome: backends.OK, answer: func(sent time.Duration) time.Duration {
		free = max(free, sent) + time.Second/time.Duration(rate)
		return free
	}}
}

func load(kind workloads.Kind, rate float64) Load {
	var mix workloads.Mix
	mix[kind] = 1
	spec := workloads.New("test", mix)
	l := Load{Workload: &spec, Seed: 1, Share: Share{Of: 1}, Clients: 4096, Duration: 10 * time.Second, Warmup: start, Timeout: 5 * time.Second}
	if rate > 0 {
		l.Pace = &workloads.Pace{Rate: rate}
	}
	return l
}

func measureOn(t *testing.T, s *server, l Load) Measurement {
	t.Helper()
	warmup, window, err := l.phases(start)
	if err != nil {
		t.Fatal(err)
	}
	meter := newRecorder(window.start, window.end, l.StepLength(), l.Ranges.Groups())
	e := engine{clock: func() time.Duration { return s.now }, target: s, values: newValues(1, 256), router: l.Ranges.Router(),
		inFlight: inflight.New[operation](1), phases: []*phase{warmup, window}, meter: meter}
	for wake := e.wake(); !e.idle(); s.look(&e) {
		if s.tick > 0 {
			wake = min(wake, s.now+s.tick)
		}
		if len(s.queue) == 0 || wake < s.queue[0].at {
			s.now = wake
			wake = e.wake()
			continue
		}
		next := s.queue[0]
		s.now, s.queue = max(s.now, next.at), s.queue[1:]
		wake = min(wake, e.deliver([]backends.Reply{{ID: next.id, Outcome: s.outcome, Seen: 7}}))
	}
	m, err := meter.finish(l, window)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func run(t *testing.T, s *server, l Load) *Merged {
	t.Helper()
	m, err := Merge([]Measurement{measureOn(t, s, l)})
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func near(t *testing.T, what string, got, want, share float64) {
	t.Helper()
	if math.Abs(got-want) > share*want {
		t.Errorf("%s is %g, want %g within %g%%", what, got, want, 100*share)
	}
}

func throughput(m *Merged) float64 { return float64(m.Replies()) / m.Window.Seconds() }

func pausing() *server {
	return &server{outcome: backends.OK, answer: func(sent time.Duration) time.Duration {
		if sent >= start+4*time.Second && sent < start+5*time.Second {
			return start + 5*time.Second
		}
		return sent + 50*time.Microsecond
	}}
}

func TestLatencyRunsFromWhenAnOperationWasDue(t *testing.T) {
	for _, clients := range []int{16, 4096} { // with 16, most of the wait is in the backlog
		l := load(workloads.Update, 400)
		l.Clients = clients
		s := pausing()
		m := run(t, s, l)
		near(t, "p99", m.Latency.P99, 900_000, 0.01)
		near(t, "p95", m.Latency.P95, 500_000, 0.01)
		near(t, "downtime", m.Downtime.Seconds(), 1, 0.01)
		if want := (results.Ops{Intended: 4000, OK: 4000}); m.Ops != want || s.most > clients {
			t.Errorf("%+v with %d in flight, want %+v", m.Ops, s.most, want)
		}
		if m.Lateness.Max > 100 {
			t.Errorf("the pacer's lag is %g µs: waiting for room is not lag", m.Lateness.Max)
		}
	}
}

func TestABacklogDoesNotPassForCapacity(t *testing.T) {
	m := run(t, serving(5000), load(workloads.Update, 7000))
	near(t, "throughput", throughput(m), 5000, 0.001)
	if m.Ops.Intended != 70_000 || m.Backlog < 20_000 {
		t.Errorf("%+v, backlog %d", m.Ops, m.Backlog)
	}
}

func TestOverloadFailsOperationsUnsentAndLeavesNoneUnknown(t *testing.T) {
	l := load(workloads.Update, 5000)
	l.Timeout, l.Clients = time.Second, 100
	m := run(t, serving(1000), l)
	near(t, "throughput", throughput(m), 1000, 0.001)
	if m.Ops.Intended != 50_000 || m.Ops.Unknown != 0 || m.Ops.Failed < 38_000 {
		t.Errorf("%+v", m.Ops)
	}
}

func TestFailingFastDoesNotLookFast(t *testing.T) {
	s := after(ms)
	s.outcome = backends.Failed
	m := run(t, s, load(workloads.Update, 100))
	near(t, "p50", m.Latency.P50, 5e6, 0.001)
	if m.Ops.Failed != 1000 || m.Replies() != 0 {
		t.Errorf("%+v, %d replies", m.Ops, m.Replies())
	}
}

func TestASilentServerLeavesEveryWriteUnknownAndIsDownThroughout(t *testing.T) {
	m := run(t, after(time.Hour), load(workloads.Update, 100))
	if m.Ops.Unknown != 1000 || m.Latency.P50 < 5e6 || m.Downtime < 10*time.Second {
		t.Errorf("%+v, p50 %g, downtime %s", m.Ops, m.Latency.P50, m.Downtime)
	}
}

func TestAnOutageLastsThroughOperationsThatTimeOut(t *testing.T) {
	l := load(workloads.Update, 10)
	l.Timeout = 50 * ms
	near(t, "downtime", run(t, pausing(), l).Downtime.Seconds(), 1, 0.001)
}

func TestIdleTimeIsNotDowntime(t *testing.T) {
	if m := run(t, after(3*ms), load(workloads.Update, 1)); m.Downtime != 3*ms {
		t.Errorf("downtime %s, want 3ms", m.Downtime)
	}
}

func TestNothingIsSentEarlyAndTheWarmUpIsNotMeasured(t *testing.T) {
	s := &server{outcome: backends.OK, answer: func(sent time.Duration) time.Duration {
		return max(sent, start-100*ms) + ms // the warm-up is slow
	}}
	m := run(t, s, load(workloads.Update, 1000))
	for i, at := range s.sentAt {
		if at < time.Duration(i)*ms {
			t.Fatalf("operation %d was sent at %s", i, at)
		}
	}
	if len(s.sent) != 12_000 || m.Ops.Intended != 10_000 || m.Latency.Max > 1100 {
		t.Errorf("sent %d; measured %+v, max %g µs", len(s.sent), m.Ops, m.Latency.Max)
	}
}

// Replies cannot be taken while the pacer sends, so one that sent without a break would have them timed late.
func TestThePacerRestsAsLongAsItSent(t *testing.T) {
	for cost, want := range map[time.Duration]time.Duration{ms / 100: minSleep, ms / 2: ms, 3 * ms: 3*ms + maxRest} {
		s, l := after(ms), load(workloads.Update, 50_000)
		s.cost, l.Duration, l.Warmup = cost, 200*ms, 0
		if m := run(t, s, l); len(s.sent) != 10_000 {
			t.Fatalf("%d sent and %d answered, want 10,000", len(s.sent), m.Replies())
		}
		sends := slices.Compact(s.sentAt)
		for i := range len(sends) - 1 {
			if gap := sends[i+1] - sends[i]; gap != want {
				t.Fatalf("sends that take %v began %v apart, want %v", cost, gap, want)
			}
		}
	}
}

func TestAClosedLoopObeysLittlesLaw(t *testing.T) {
	l := load(workloads.Read, 0)
	l.Clients = 8
	m := run(t, after(10*ms), l)
	near(t, "throughput", throughput(m), 800, 0.002)
	near(t, "mean", m.Latency.Mean, 10_000, 0.002)
}

func TestACountOfOperationsEndsWithTheLastReply(t *testing.T) {
	l := load(workloads.Update, 7000)
	l.Duration, l.Warmup, l.Operations = 0, 0, 7000
	m := run(t, serving(5000), l)
	near(t, "throughput", throughput(m), 5000, 0.001)
	if m.Ops.OK != 7000 {
		t.Errorf("%+v", m.Ops)
	}
}

func TestAShortCountIsNotInflatedByTheWarmUp(t *testing.T) {
	l := load(workloads.Update, 0)
	l.Duration, l.Operations, l.Clients = 0, 1000, 1024
	near(t, "throughput", throughput(run(t, serving(5000), l)), 5000, 0.001)
	l.Clients = 4096 // the warm-up cannot drain in time
	if m := run(t, serving(5000), l); m.Replies() != 1000 {
		t.Errorf("%d replies to 1000 operations", m.Replies())
	}
}

func TestASwapFollowsItsReadAndCountsOnce(t *testing.T) {
	l, s := load(workloads.CAS, 10), after(ms)
	l.Warmup = 0
	m := run(t, s, l)
	near(t, "p50", m.Latency.P50, 2000, 0.002)
	read, swap := s.sent[0], s.sent[1]
	if read.Op != backends.Get || swap.Op != backends.CAS || swap.Expect != 7 || !bytes.Equal(read.Key, swap.Key) || len(swap.Value) != 256 {
		t.Errorf("sent %+v, then %+v", read, swap)
	}
	if m.Ops.OK != 100 || m.Conflicts != 100 || len(s.sent) != 200 {
		t.Errorf("%+v, %d conflicts, %d requests", m.Ops, m.Conflicts, len(s.sent))
	}
}

func TestTheWindowsOperationsDoNotDependOnTheBackendsSpeed(t *testing.T) {
	var streams [2][]backends.Request
	for i, s := range []*server{after(ms), after(7 * ms)} {
		l := load(workloads.Update, 0)
		l.Clients, l.Duration, l.Operations = 4, 0, 500
		run(t, s, l)
		streams[i] = s.sent[len(s.sent)-500:]
	}
	same := func(a, b backends.Request) bool { return bytes.Equal(a.Key, b.Key) && bytes.Equal(a.Value, b.Value) }
	if !slices.EqualFunc(streams[0], streams[1], same) {
		t.Error("the two backends were sent different operations")
	}
}

func TestGeneratorsSplitTheStreamAndTheirHistogramsAreMerged(t *testing.T) {
	var parts []Measurement
	for part, latency := range []time.Duration{ms, ms, ms, 100 * ms} {
		l := load(workloads.Update, 400)
		l.Share = Share{part, 4}
		parts = append(parts, measureOn(t, after(latency), l))
	}
	m, err := Merge(parts)
	if err != nil || m.Ops.OK != 4000 {
		t.Fatalf("%+v, %v", m, err)
	}
	near(t, "p50", m.Latency.P50, 1000, 0.002) // the mean of the four medians would be 26 ms
	near(t, "p90", m.Latency.P90, 100_000, 0.002)

	var log bytes.Buffer
	if err := m.WriteLog(&log, time.Unix(1e9, 5e8)); err != nil {
		t.Fatal(err)
	}
	var count int64
	for reader := hdr.NewHistogramLogReader(&log); ; {
		h, err := reader.NextIntervalHistogram()
		if err != nil || h == nil {
			break
		}
		if h.Tag() == "update" {
			count += h.TotalCount()
		}
	}
	if count != 4000 {
		t.Errorf("the log holds %d operations, want 4000", count)
	}
}

func TestALatencyBeyondTheHistogramIsStillCounted(t *testing.T) {
	h := NewHistogram()
	if record(h, 1000*time.Hour); h.TotalCount() != 1 {
		t.Error("it was dropped")
	}
}
