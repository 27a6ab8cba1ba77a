package transport

import (
	"net"
	"sync"
	"time"
)

// watchdogPeriod is how often a busy connection is checked. Reading goes on when two checks find the same call of
// AfterReceive running.
const watchdogPeriod = 5 * time.Millisecond

// receiver reads one connection's frames. One goroutine reads at a time. If that one is stuck in AfterReceive, a
// watchdog starts another.
type receiver struct {
	t      *Transport
	from   uint64
	frames *frameReader
	ended  chan error

	mu      sync.Mutex
	calls   uint64 // of AfterReceive so far
	calling bool   // the reading goroutine is in the last of them
	checked uint64 // calls, at the last check
	// watchdog stays set while frames keep coming. Setting a timer for each call would wake a thread each time.
	watchdog *time.Timer
	watching bool
}

// serveFrames returns when the connection has ended.
func (t *Transport) serveFrames(from uint64, conn net.Conn) error {
	r := &receiver{t: t, from: from, frames: newFrameReader(conn), ended: make(chan error, 1)}
	r.watchdog = time.AfterFunc(time.Hour, r.check)
	defer r.watchdog.Stop()
	r.read()
	return <-r.ended
}

// read returns when the connection has ended, or another goroutine has taken over.
func (r *receiver) read() {
	for {
		frames, err := r.frames.next()
		if err != nil {
			r.ended <- err
			return
		}
		r.t.cfg.Receive(r.from, frames)
		if after := r.t.cfg.AfterReceive; after != nil {
			call := r.beginCall()
			if after(); !r.endCall(call) {
				return
			}
		}
	}
}

func (r *receiver) beginCall() uint64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.watching {
		r.watching = true
		r.watchdog.Reset(watchdogPeriod)
	}
	r.calls, r.calling = r.calls+1, true
	return r.calls
}

// endCall reports whether the caller is still the goroutine that reads.
func (r *receiver) endCall(call uint64) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	reads := r.calling && r.calls == call
	if reads {
		r.calling = false
	}
	return reads
}

func (r *receiver) check() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.watching = r.calls != r.checked; r.watching {
		r.checked = r.calls
		r.watchdog.Reset(watchdogPeriod)
	} else if r.calling {
		r.calling = false
		r.t.running.Go(r.read)
	}
}
