package check

import (
	"cmp"
	"math/bits"
	"slices"
)

// sorter turns batches that come in order of time into a stream in which each group's events are in order of
// position. It holds only the events that a later batch could still precede. If the positions are wrong, the events
// still come out, in an order that the replay then rejects.
type sorter struct {
	table  *keyTable
	queues []queue // by group
	spare  []event
	places []place
	bounds []int
}

type queue struct {
	held []event
	left int // how many the last release kept back
}

// place is an event's sort key: at one position the write comes first, then reads by their start.
type place struct {
	position uint64
	rank     int64
	index    int
}

func comparePlaces(a, b place) int {
	if a.position != b.position {
		return cmp.Compare(a.position, b.position)
	}
	return cmp.Compare(a.rank, b.rank)
}

// leastSorted is how many events a group gathers before they are worth sorting.
const leastSorted = 16

func newSorter(table *keyTable) *sorter {
	return &sorter{table: table, queues: make([]queue, table.groupCount())}
}

func (s *sorter) add(batch []event, horizon int64, emit func(*event)) {
	if len(s.queues) == 1 {
		s.queues[0].held = append(s.queues[0].held, batch...)
	} else {
		for i := range batch {
			q := &s.queues[s.table.group(batch[i].key)]
			q.held = append(q.held, batch[i])
		}
	}
	for i := range s.queues {
		// Sorting the same events again and again would be quadratic.
		if q := &s.queues[i]; len(q.held) >= max(2*q.left, leastSorted) || horizon == never && len(q.held) > 0 {
			s.release(q, horizon, emit)
		}
	}
}

func (s *sorter) release(q *queue, horizon int64, emit func(*event)) {
	s.sort(q.held)

	// An event that ended before the horizon precedes all that are to come, and so does whatever precedes it.
	ready := len(s.places)
	for ready > 0 && q.held[s.places[ready-1].index].end >= horizon {
		ready--
	}
	for _, p := range s.places[:ready] {
		emit(&q.held[p.index])
	}
	s.spare = s.spare[:0]
	for _, p := range s.places[ready:] {
		s.spare = append(s.spare, q.held[p.index])
	}
	if q.left = len(s.spare); len(s.queues) == 1 {
		q.held, s.spare = s.spare, q.held
	} else if cap(q.held) > 8*max(q.left, leastSorted) { // or each group would keep the memory of its busiest moment
		q.held = slices.Clone(s.spare)
	} else {
		q.held = append(q.held[:0], s.spare...)
	}
}

// sort fills places. It is a bucket sort with about one bucket for each event, since correct positions lie
// close together.
func (s *sorter) sort(held []event) {
	low, high := ^uint64(0), uint64(0)
	for i := range held {
		low, high = min(low, held[i].position), max(high, held[i].position)
	}
	n := len(held)
	shift := bits.Len64((high - low) / uint64(n+1))
	s.places = slices.Grow(s.places[:0], n)[:n]
	s.bounds = append(s.bounds[:0], make([]int, n+2)...)
	for i := range held {
		s.bounds[(held[i].position-low)>>shift+1]++
	}
	for i := 1; i < len(s.bounds); i++ {
		s.bounds[i] += s.bounds[i-1]
	}
	for i := range held {
		p := place{held[i].position, held[i].start, i}
		if held[i].writes() {
			p.rank = longAgo
		}
		next := &s.bounds[(p.position-low)>>shift]
		s.places[*next] = p
		*next++
	}
	begin := 0
	for _, end := range s.bounds {
		if end-begin > 1 {
			slices.SortFunc(s.places[begin:end], comparePlaces)
		}
		begin = end
	}
}
