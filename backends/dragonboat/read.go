package dragonboat

import (
	"context"
	"sync"
	"time"

	db "github.com/lni/dragonboat/v3"

	"github.com/raftbench/raftbench/backends"
)

// read is a barrier that waits. Its request is nil if the library did not take it.
type read struct {
	request  *db.RequestState
	term     context.Context // ends when the leader changes
	deadline time.Time       // zero on the leader, whose reads wait for as long as it leads
	done     func(error)
}

// reader queues a group's barriers for one goroutine, which runs while there are any. Each goes to the library at once,
// which confirms all that reach it within one step with one round of heartbeats, and has many rounds in flight.
// On a follower, they likewise share one message to the leader.
type reader struct {
	mu      sync.Mutex
	waiting []read
	spare   []read
	running bool
	closed  bool
}

func (b *backend) ReadBarrier(done func(error)) {
	term := b.leader.Current()
	leads := term.Leader == b.cfg.ID
	if term.Err() != nil || !leads && (term.Leader == 0 || !b.cfg.FollowerReads) {
		done(b.leader.Refusal())
		return
	}
	r := read{term: term, done: done}
	if !leads {
		r.deadline = time.Now().Add(2 * b.cfg.ElectionTimeout)
	}
	r.request = b.ask(r)
	if !b.queueRead(r) {
		done(backends.ErrClosed)
	}
}

// ask starts a round for a read. The library keeps an unanswered request until it times out.
func (b *backend) ask(r read) *db.RequestState {
	if r.deadline.IsZero() {
		return b.readIndex(requestTimeout)
	}
	return b.readIndex(2 * b.cfg.ElectionTimeout)
}

// readIndex returns nil if the library refuses.
func (b *backend) readIndex(timeout time.Duration) *db.RequestState {
	request, _ := b.host.nodeHost.ReadIndex(b.cluster, timeout)
	return request
}

func (b *backend) queueRead(w read) bool {
	r := &b.reads
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return false
	}
	r.waiting = append(r.waiting, w)
	if !r.running {
		r.running = true
		b.host.workers.Go(b.readLoop)
	}
	return true
}

// take returns the waiting reads, which stay valid until the next call. If there are none, the caller must end.
func (r *reader) take() []read {
	r.mu.Lock()
	defer r.mu.Unlock()
	clear(r.spare)
	r.waiting, r.spare = r.spare[:0], r.waiting
	r.running = len(r.spare) > 0
	return r.spare
}

func (r *reader) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
}

func (b *backend) readLoop() {
	for {
		reads := b.reads.take()
		if len(reads) == 0 {
			return
		}
		for len(reads) > 0 {
			answered, err := b.await(reads)
			for _, r := range reads[:answered] {
				r.done(err)
			}
			reads = reads[answered:]
		}
	}
}

// await waits for the first of the reads, and returns how many of them have their answer. A round that starts here
// is later than all of them, and so answers them all.
//
// The library drops a round while its queue is full, and until a new leader has committed an entry. It tells the
// leader's own reads, but a follower's are just never answered, as when a message is lost. So a follower asks again
// every so often. It still listens for the first answer, which may only be waiting for entries to be applied.
func (b *backend) await(reads []read) (answered int, err error) {
	first := reads[0]
	own, shared := first.request, (*db.RequestState)(nil)
	for askedAgain := false; ; askedAgain = true {
		select {
		case result := <-resultOf(own): // usually there already, and then it needs no timer
			own.Release()
			if result.Completed() {
				return 1, nil
			}
			own = nil
		default:
		}
		var again <-chan time.Time
		switch {
		case first.term.Err() != nil, !first.deadline.IsZero() && time.Now().After(first.deadline):
			return 1, b.leader.Refusal()
		case own == nil && shared == nil:
			if askedAgain {
				b.pause(first.term)
			}
			if shared = b.ask(first); shared == nil {
				continue
			}
		}
		if !first.deadline.IsZero() {
			again = time.After(min(b.cfg.Heartbeat+2*b.cfg.RoundTrip, time.Until(first.deadline)))
		}
		select {
		case result := <-resultOf(own):
			own.Release()
			if result.Completed() {
				return 1, nil
			}
			own = nil
		case result := <-resultOf(shared):
			shared.Release()
			if result.Completed() {
				return len(reads), nil
			}
			shared = nil
		case <-again:
			shared = b.ask(first)
		case <-first.term.Done(): // a leader that steps down drops its reads and reports nothing
		}
	}
}

// resultOf returns a channel that blocks for ever if there is no request.
func resultOf(request *db.RequestState) <-chan db.RequestResult {
	if request == nil {
		return nil
	}
	return request.AppliedC()
}
