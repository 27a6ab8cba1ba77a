package hashicorp

import "testing"

func TestTheQueueIsBoundedInItemsAndInBytes(t *testing.T) {
	q, same := newQueue[int](3), func(n int) int { return n }
	if n := q.push([]int{1, 2, 3, 4}, 4, same); n != 3 {
		t.Errorf("a queue of 3 took %d items", n)
	}
	q.take(nil)
	if first, second := q.push([]int{1}, maxQueuedBytes, same), q.push([]int{2}, 1, same); first != 1 || second != 0 {
		t.Errorf("took %d items up to the limit in bytes, and %d beyond it", first, second)
	}
	if q.take(nil); q.push([]int{3}, 1, same) != 1 {
		t.Error("an emptied queue is still full")
	}
}
