package etcdraft

import (
	"sync"

	pb "go.etcd.io/raft/v3/raftpb"
)

// writer does the work of the library's "append thread". Whatever queues up during one sync shares the next. The
// leader's limits on uncommitted and unanswered entries bound the queue.
type writer struct {
	r       *replica
	out     outbox
	wake    chan struct{}
	written chan []write

	mu    sync.Mutex
	queue []write
	busy  bool // a flush is under way, and owns out
}

func newWriter(r *replica) *writer {
	return &writer{r: r, out: outbox{net: r.net}, wake: make(chan struct{}, 1), written: make(chan []write, 64)}
}

func (w *writer) add(next write) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.queue = append(w.queue, next)
}

// waiting reports whether there are writes, and no flush under way that will take them.
func (w *writer) waiting() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return !w.busy && len(w.queue) > 0
}

// flush makes the waiting writes durable and leaves them for the loop's next turn. It reports whether it did, and the
// caller must then call it again.
func (w *writer) flush() bool {
	w.mu.Lock()
	writes := w.queue
	if w.busy || len(writes) == 0 {
		w.mu.Unlock()
		return false
	}
	w.queue, w.busy = nil, true
	w.mu.Unlock()
	if err := w.r.journal.save(writes); err != nil {
		w.r.fail(err)
		return false
	}
	w.answerPeers(writes)
	select {
	case w.written <- writes:
	case <-w.r.ctx.Done():
		return false
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.busy = false
	return true
}

func (w *writer) answerPeers(writes []write) {
	for _, done := range writes {
		for _, m := range done.responses {
			if !w.r.isLocal(m) {
				w.out.add(m)
			}
		}
	}
	w.out.flush()
}

func (r *replica) isLocal(m *pb.Message) bool { return m.GetTo() == uint64(r.cfg.ID) }

// startWrite passes a write to the writer, unless there is nothing to sync and nothing for its responses to wait for.
func (r *replica) startWrite(w write, saved hardState) {
	if r.writing > 0 && len(w.responses) > 0 || w.needsSync(saved) {
		r.writing++
		r.writer.add(w)
		return
	}
	for _, m := range w.responses {
		if r.isLocal(m) {
			r.step(m)
		} else {
			r.out.add(m)
		}
	}
}

func (r *replica) collectWrites() {
	for len(r.writer.written) > 0 {
		r.finishWrites(<-r.writer.written)
	}
}

func (r *replica) finishWrites(writes []write) {
	r.writing -= len(writes)
	for _, w := range writes {
		if r.adopt(w); r.ctx.Err() != nil {
			return
		}
		for _, m := range w.responses {
			if r.isLocal(m) {
				r.step(m)
			}
		}
	}
}
