// Package inflight keeps the unfinished requests of a client, whose ids go up by one.
package inflight

import "iter"

// Table finds a request by id in constant time. It reuses finished slots, buffers and all.
type Table[T any] struct {
	ring      []*T // a power of two long
	free      []*T
	low, next uint64
	count     int
}

// New returns a Table whose first request gets the id first.
func New[T any](first uint64) *Table[T] {
	return &Table[T]{ring: make([]*T, 1024), low: first, next: first}
}

func (t *Table[T]) at(id uint64) **T { return &t.ring[id&uint64(len(t.ring)-1)] }

// Add returns the next id and its slot, which still holds what an earlier request left in it.
func (t *Table[T]) Add() (uint64, *T) {
	if t.next-t.low == uint64(len(t.ring)) {
		old := *t
		t.ring = make([]*T, 2*len(old.ring))
		for id := t.low; id < t.next; id++ {
			*t.at(id) = *old.at(id)
		}
	}
	var slot *T
	if n := len(t.free) - 1; n >= 0 {
		slot, t.free = t.free[n], t.free[:n]
	} else {
		slot = new(T)
	}
	*t.at(t.next) = slot
	t.next++
	t.count++
	return t.next - 1, slot
}

// Get returns nil if the request has finished or never began.
func (t *Table[T]) Get(id uint64) *T {
	if id < t.low || id >= t.next {
		return nil
	}
	return *t.at(id)
}

// Remove ends a request that is in the table. Its slot stays as it is until the next Add.
func (t *Table[T]) Remove(id uint64) {
	t.free = append(t.free, *t.at(id))
	*t.at(id) = nil
	t.count--
	for t.low < t.next && *t.at(t.low) == nil {
		t.low++
	}
}

// Low returns the lowest unfinished id, or the next one if all have finished.
func (t *Table[T]) Low() uint64 { return t.low }

// Len returns how many requests are unfinished.
func (t *Table[T]) Len() int { return t.count }

// All yields the unfinished requests, oldest first. The caller may remove them meanwhile.
func (t *Table[T]) All() iter.Seq2[uint64, *T] {
	return func(yield func(uint64, *T) bool) {
		for id, end := t.low, t.next; id < end; id++ {
			if slot := t.Get(id); slot != nil && !yield(id, slot) {
				return
			}
		}
	}
}
