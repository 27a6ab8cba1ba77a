package driver

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/generator/inflight"
	"github.com/raftbench/raftbench/internal/workloads"
	"github.com/raftbench/raftbench/results"
)

// lossyWindow is a second of writes, one each 10 ms, to two endpoints in turn. Each is answered after 1 ms, but for
// one to "b" half-way through, which times out after the window has closed.
func lossyWindow(t *testing.T) (trial results.Trial) {
	r := newRecorder(0, time.Second, 100*ms, 1)
	p := &phase{measured: true, timeout: 5 * time.Second, op: workloads.Op{Kind: workloads.Update}}
	end := func(due, at time.Duration, outcome backends.Outcome) {
		reply := &backends.Reply{Outcome: outcome, Endpoint: []string{"a", "b"}[due/(10*ms)%2]}
		r.ended(&operation{phase: p, kind: p.op.Kind, due: due, sent: due}, reply, at)
	}
	const lost = 510 * ms
	for p.due = 0; p.due < time.Second; p.due += 10 * ms {
		if r.began(p, p.due, true); p.due != lost {
			end(p.due, p.due+ms, backends.OK)
		}
	}
	end(lost, lost+p.timeout, backends.Unknown)
	m, err := r.finish(Load{}, p)
	if err != nil {
		t.Fatal(err)
	}
	merged, err := Merge([]Measurement{m, m})
	if err != nil {
		t.Fatal(err)
	}
	merged.Fill(&trial)
	return trial
}

func TestEachEndpointHasItsOwnErrorsAndLatency(t *testing.T) {
	by := lossyWindow(t).ByEndpoint
	a, b := by["a"], by["b"]
	if len(by) != 2 || a.Ops != (results.Ops{Intended: 100, OK: 100}) || b.Ops != (results.Ops{Intended: 100, OK: 98, Unknown: 2}) {
		t.Errorf("got %+v", by)
	}
	if a.Latency.Max > 1010 || a.Latency.OverTimeoutFrom != "" || b.Latency.OverTimeoutFrom != "p99" {
		t.Errorf("got %+v", by)
	}
}

func TestOneLostRequestIsNoOutage(t *testing.T) {
	if downtime := *lossyWindow(t).DowntimeMillis; downtime > 20 {
		t.Errorf("downtime %g ms, though a reply came every 10 or 20 ms", downtime)
	}
}

func TestALoadingWriteThatFailsIsSentOnceMore(t *testing.T) {
	stream, err := load(workloads.Update, 0).Workload.Load(1)
	if err != nil {
		t.Fatal(err)
	}
	s, outcomes := after(ms), []backends.Outcome{}
	loading := &phase{stream: stream, share: Share{Of: 1}, end: never, limit: 2, clients: 1, timeout: time.Second, resend: true,
		ended: func(_ *operation, r *backends.Reply) { outcomes = append(outcomes, r.Outcome) }}
	e := engine{clock: func() time.Duration { return 0 }, target: s, values: newValues(1, 256), inFlight: inflight.New[operation](1), phases: []*phase{loading}}
	e.wake()
	for i, outcome := range []backends.Outcome{backends.Unknown, backends.OK, backends.Failed, backends.Failed} {
		e.deliver([]backends.Reply{{ID: s.sent[i].ID, Outcome: outcome}})
	}
	first, again := s.sent[0], s.sent[1]
	if len(s.sent) != 4 || again.ID == first.ID || !bytes.Equal(again.Key, first.Key) || !bytes.Equal(again.Value, first.Value) ||
		!slices.Equal(outcomes, []backends.Outcome{backends.OK, backends.Failed}) {
		t.Errorf("%d requests ended as %v", len(s.sent), outcomes)
	}
}
