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

// staleReadProbe asks a deposed leader for keys that its successor has just written. The answers are recorded in the
// history, where the check finds a stale one. No metric counts them.
type staleReadProbe struct {
	send func(group int, key []byte) (id uint64, sent bool) // nil if the target cannot probe
	last time.Duration
	open []operation
}

func (e *engine) probe(group int, key []byte, now time.Duration) {
	p := &e.staleReads
	if p.send == nil || e.history == nil || now-p.last < probeEvery {
		return
	}
	p.last = e.clock() // the probe must start after the write ended, or the old value would be a valid answer
	if id, sent := p.send(group, key); sent {
		p.open = append(p.open[max(0, len(p.open)+1-probesKept):],
			operation{phase: &phase{}, sent: p.last, key: slices.Clone(key), request: backends.Request{ID: id, Op: backends.Get}})
	}
}

func (e *engine) probed(reply *backends.Reply, now time.Duration) {
	open := e.staleReads.open
	if i := slices.IndexFunc(open, func(op operation) bool { return op.request.ID == reply.ID }); i >= 0 && e.history != nil {
		e.remember(&open[i], reply, now)
	}
}
