package hashicorp

import "sync"

// maxQueuedBytes bounds a queue whose items are large, as packed entries are.
const maxQueuedBytes = 256 << 20

// queue stands between callers that must not wait and the one goroutine that may wait for the library.
type queue[T any] struct {
	limit int
	ready chan struct{}

	mu     sync.Mutex
	items  []T
	bytes  int
	closed bool
}

func newQueue[T any](limit int) *queue[T] {
	return &queue[T]{limit: limit, ready: make(chan struct{}, 1)}
}

// push adds as many items as fit, each through keep, and returns how many that was. Together they hold size bytes.
func (q *queue[T]) push(items []T, size int, keep func(T) T) int {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed || q.bytes >= maxQueuedBytes {
		return 0
	}
	q.bytes += size
	items = items[:min(len(items), q.limit-len(q.items))]
	for _, item := range items {
		q.items = append(q.items, keep(item))
	}
	select {
	case q.ready <- struct{}{}:
	default:
	}
	return len(items)
}

// take waits for a push, and returns all that is queued. When stop closes, it returns the rest and false.
func (q *queue[T]) take(stop <-chan struct{}) (items []T, open bool) {
	select {
	case <-q.ready:
		open = true
	case <-stop:
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	items, q.closed = q.items, !open
	q.items, q.bytes = make([]T, 0, len(items)), 0
	return items, open
}

func (q *queue[T]) discard() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.items, q.bytes = nil, 0
}
