package dragonboat

import (
	"context"
	"sync"

	db "github.com/lni/dragonboat/v3"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/internal/wake"
)

// read is a barrier that waits. Its request is nil if the library did not take it.
type read struct {
	request *db.RequestState
	term    context.Context // ends when this node stops leading
	done    func(error)
}

// reader queues barriers for the one goroutine that awaits them. Each goes to the library at once, which confirms
// all that reach it within one step with one round of heartbeats, and has many rounds in flight.
type reader struct {
	wake chan struct{}

	mu      sync.Mutex
	waiting []read
	closed  bool
}

func (b *backend) ReadBarrier(done func(error)) {
	term, err := b.leader.Leading()
	if err != nil {
		done(err)
		return
	}
	request, _ := b.host.ReadIndex(group, requestTimeout) // readLoop asks again
	if !b.reads.push(read{request, term, done}) {
		done(backends.ErrClosed)
	}
}

func (r *reader) push(w read) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return false
	}
	r.waiting = append(r.waiting, w)
	wake.Signal(r.wake)
	return true
}

func (r *reader) take(spare []read, closing bool) []read {
	r.mu.Lock()
	defer r.mu.Unlock()
	clear(spare)
	taken := r.waiting
	r.waiting, r.closed = spare[:0], closing
	return taken
}

func (b *backend) readLoop() {
	var reads []read
	for closing := false; !closing; {
		select {
		case <-b.reads.wake:
		case <-b.ctx.Done():
			closing = true
		}
		reads = b.reads.take(reads, closing)
		for left := b.answer(reads); len(left) > 0; {
			left = b.retry(left)
		}
	}
}

// answer awaits each read, and returns those that the library dropped: it does so while its queue is full, and
// until a new leader has committed an entry.
func (b *backend) answer(reads []read) (again []read) {
	for _, r := range reads {
		if confirmed(r) {
			r.done(nil)
		} else {
			again = append(again, r)
		}
	}
	return again
}

// retry asks for one round on behalf of all the reads whose leader still leads.
func (b *backend) retry(reads []read) (again []read) {
	for _, r := range reads {
		if r.term.Err() != nil {
			r.done(b.leader.Refusal())
		} else {
			again = append(again, r)
		}
	}
	if len(again) == 0 {
		return nil
	}
	shared := read{term: again[0].term}
	shared.request, _ = b.host.ReadIndex(group, requestTimeout)
	if !confirmed(shared) {
		b.pause(shared.term)
		return again
	}
	for _, r := range again {
		r.done(nil)
	}
	return nil
}

func confirmed(r read) bool {
	if r.request == nil {
		return false
	}
	select {
	case result := <-r.request.AppliedC():
		r.request.Release()
		return result.Completed()
	case <-r.term.Done(): // a leader that steps down drops its reads and reports nothing
		return false
	}
}
