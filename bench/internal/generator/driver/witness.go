package driver

import (
	"slices"
	"time"

	"github.com/raftbench/raftbench/backends"
)

const (
	probeEvery = 20 * time.Millisecond
	// A paused node answers all its probes on waking. The latest are enough.
	probesKept = 64
)

// witness asks a deposed leader for keys that its successor has just written. The answers go into the history and
// into no figure.
type witness struct {
	send func(key []byte) (id uint64, sent bool) // nil if the target cannot
	last time.Duration
	open []operation
}

func (e *engine) probe(key []byte, now time.Duration) {
	w := &e.witness
	if w.send == nil || e.history == nil || now-w.last < probeEvery {
		return
	}
	w.last = e.clock() // after the write's end
	if id, sent := w.send(key); sent {
		w.open = append(w.open[max(0, len(w.open)+1-probesKept):],
			operation{phase: &phase{}, sent: w.last, key: slices.Clone(key), request: backends.Request{ID: id, Op: backends.Get}})
	}
}

func (e *engine) probed(reply *backends.Reply, now time.Duration) {
	open := e.witness.open
	if i := slices.IndexFunc(open, func(op operation) bool { return op.request.ID == reply.ID }); i >= 0 && e.history != nil {
		e.remember(&open[i], reply, now)
	}
}
