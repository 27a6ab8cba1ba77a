package etcdraft

import (
	"context"
	"sync"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/internal/wake"
)

// worker runs the loop of a fixed share of the host's replicas. Each turn visits only those that have something to do.
// Their messages then share one frame for each peer, and their writes share one sync.
type worker struct {
	host     *host
	replicas []*replica
	wake     chan struct{}
	inbox    chan []*envelope
	calls    chan func()

	mu      sync.Mutex
	asked   []*replica // their mailboxes hold new requests
	written []write    // handed back by the writer

	// The rest belongs to the loop, that is, to whoever holds this lock.
	loop        sync.Mutex
	clock       clock
	leaderTicks int // that have passed, and that the leaders have not been given
	out         outbox
	active      []*replica // these may have a Ready
	writes      []write    // of the Readies in hand

	// Working memory.
	readies   []ready
	visiting  []*replica
	collected []write
	entries   []*pb.Entry
}

func newWorker(h *host, c clock) *worker {
	return &worker{host: h, clock: c, wake: make(chan struct{}, 1), inbox: make(chan []*envelope, 256), calls: make(chan func(), 16)}
}

func (w *worker) start() {
	h := w.host
	w.out = outbox{net: h.net, dropped: func(group int, to uint64) { h.replicas[group].reportUnreachable(to) }}
	for _, r := range w.replicas {
		r.start()
	}
	w.clock.last = time.Now()
	ticker := time.NewTicker(w.clock.tick)
	context.AfterFunc(h.ctx, ticker.Stop)
	h.running.Go(func() { w.run(ticker.C) })
	if h.async {
		h.running.Go(func() { w.run(ticker.C) })
	}
}

func (w *worker) signal() { wake.Signal(w.wake) }

// post has the loop run f, unless the host stops first.
func (w *worker) post(f func()) {
	select {
	case w.calls <- f:
	case <-w.host.ctx.Done():
	}
}

// run is the loop. With asynchronous storage two goroutines take turns at it. The one that finds a write waiting goes to
// the disk itself, and the other runs the loop meanwhile. That saves a lone request two hand-offs on every node.
func (w *worker) run(ticks <-chan time.Time) {
	ctx, writer := w.host.ctx, w.host.writer
	for ctx.Err() == nil {
		select {
		case <-ticks:
			w.turn(w.tick)
		case f := <-w.calls:
			w.turn(f)
		case <-w.wake:
			w.turn(nil)
		case <-writer.wake:
		case <-ctx.Done():
		}
		for writer.flush(w) {
			if writer.waiting() {
				w.signal() // the disk must not idle while this goroutine replies
			} else {
				w.turn(nil)
			}
		}
	}
	w.loop.Lock()
	defer w.loop.Unlock()
	for _, r := range w.replicas {
		r.mailbox.refuse(backends.ErrClosed)
		r.mailbox.refuseReads(backends.ErrClosed)
		r.failReads(backends.ErrClosed)
	}
}

// turn runs first, if there is one, takes in everything that is waiting, and then acts on it all at once.
func (w *worker) turn(first func()) {
	w.loop.Lock()
	defer w.loop.Unlock()
	if w.host.ctx.Err() != nil {
		return
	}
	if first != nil {
		first()
	}
	select {
	case <-w.wake:
	default:
	}
	w.runCalls()
	w.collectWrites()
	w.deliverMessages()
	w.takeRequests()
	w.handleReadies()
}

func (w *worker) runCalls() {
	for range len(w.calls) {
		select {
		case f := <-w.calls:
			f()
		default: // the worker's other goroutine took it
		}
	}
}

func (w *worker) deliverMessages() {
	w.visiting = w.visiting[:0]
	for range len(w.inbox) {
		for _, e := range <-w.inbox {
			r := w.host.replicas[e.group]
			if len(r.inbox) == 0 {
				w.visiting = append(w.visiting, r)
			}
			r.inbox = append(r.inbox, &e.message)
		}
	}
	for _, r := range w.visiting {
		r.stepAll(withoutOldHeartbeats(r.inbox))
		clear(r.inbox)
		r.inbox = r.inbox[:0]
	}
}

// ask notes that a replica's mailbox holds new requests. It does not wake the loop.
func (w *worker) ask(r *replica) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.asked = append(w.asked, r)
}

func (w *worker) takeRequests() {
	w.mu.Lock()
	w.visiting, w.asked = w.asked, w.visiting[:0]
	w.mu.Unlock()
	for _, r := range w.visiting {
		r.propose()
		r.activate()
	}
}

// handleReadies acts on the Readies of all active replicas together, until the library has none.
func (w *worker) handleReadies() {
	for len(w.active) > 0 && w.host.ctx.Err() == nil {
		readies := w.readies[:0]
		for _, r := range w.active {
			r.active = false
			if r.prepare(); r.node.HasReady() {
				readies = append(readies, ready{replica: r, Ready: r.node.Ready()})
			} else {
				r.probing = false
			}
		}
		w.active = w.active[:0]
		if w.host.async {
			w.handleAsync(readies)
		} else {
			w.handleInline(readies)
		}
		for i := range readies {
			readies[i].replica.activate()
		}
		clear(readies)
		clear(w.writes)
		w.readies, w.writes = readies, w.writes[:0]
	}
}
