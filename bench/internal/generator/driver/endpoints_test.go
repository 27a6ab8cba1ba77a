package driver

import (
	"testing"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/internal/workloads"
	"github.com/raftbench/raftbench/results"
)

// lossyWindow is a second of writes, one each 10 ms, to two endpoints in turn. Each is answered after 1 ms, but for
// one to "b" half-way through, which times out after the window has closed.
func lossyWindow(t *testing.T) (trial results.Trial) {
	r := newRecorder(0, time.Second, 100*ms)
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
