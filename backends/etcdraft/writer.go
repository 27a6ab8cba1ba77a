package etcdraft

import (
	"sync"

	pb "go.etcd.io/raft/v3/raftpb"
)

// writer does the work of the library's "append thread", for all groups. Whatever queues up during one sync shares the
// next. The leaders' limits on uncommitted and unanswered entries bound the queue.
type writer struct {
	host *host
	wake chan struct{}

	mu    sync.Mutex
	queue []write
	busy  bool // a flush is under way, and owns the rest
	out   outbox
	spare []write
}

func newWriter(h *host) *writer {
	return &writer{host: h, out: outbox{net: h.net}, wake: make(chan struct{}, 1)}
}

func (w *writer) add(writes []write) {
	if len(writes) == 0 {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.queue = append(w.queue, writes...)
}

// waiting reports whether there are writes, and no flush under way that will take them.
func (w *writer) waiting() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return !w.busy && len(w.queue) > 0
}

// flush makes the waiting writes durable, and leaves each for its worker's next turn. It reports whether it did. The
// caller must then see to that turn of its own worker, and call flush again.
func (w *writer) flush(caller *worker) bool {
	w.mu.Lock()
	writes := w.queue
	if w.busy || len(writes) == 0 {
		w.mu.Unlock()
		return false
	}
	w.queue, w.busy = w.spare, true
	w.mu.Unlock()
	if err := w.host.disk.save(writes); err != nil {
		w.host.fail(err)
		return false
	}
	w.answerPeers(writes)
	for _, worker := range w.host.workers {
		if worker.handBack(writes) && worker != caller {
			worker.signal()
		}
	}
	clear(writes)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.spare, w.busy = writes[:0], false
	return true
}

func (w *writer) answerPeers(writes []write) {
	for _, done := range writes {
		for _, m := range done.responses {
			if !w.host.isLocal(m) {
				w.out.add(done.group, m)
			}
		}
	}
	w.out.flush()
}

func (h *host) isLocal(m *pb.Message) bool { return m.GetTo() == uint64(h.cfg.ID) }

// startWrite queues a write for the writer, unless there is nothing to sync and nothing for its responses to wait for.
func (r *replica) startWrite(w write, saved hardState) {
	if r.writing > 0 && len(w.responses) > 0 || w.needsSync(saved) {
		r.writing++
		r.worker.writes = append(r.worker.writes, w)
		return
	}
	for _, m := range w.responses {
		if r.host.isLocal(m) {
			r.step(m)
		} else {
			r.send(m)
		}
	}
}

// handBack takes those of the durable writes that are this worker's, and reports whether there were any.
func (w *worker) handBack(writes []write) (took bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, done := range writes {
		if w.host.replicas[done.group].worker == w {
			w.written, took = append(w.written, done), true
		}
	}
	return took
}

func (w *worker) collectWrites() {
	w.mu.Lock()
	w.collected, w.written = w.written, w.collected[:0]
	w.mu.Unlock()
	for _, done := range w.collected {
		w.host.replicas[done.group].finishWrite(done)
	}
	clear(w.collected)
}

func (r *replica) finishWrite(w write) {
	r.writing--
	r.activate()
	if w.rewriteFrom != 0 {
		return
	}
	if r.adopt(w); r.host.ctx.Err() != nil {
		return
	}
	for _, m := range w.responses {
		if r.host.isLocal(m) {
			r.step(m)
		}
	}
}
