package check

import (
	"cmp"
	"math/bits"
	"slices"
)

// sorter turns batches that come in order of time into one stream in order of position. It holds only the events
// that a later batch could still precede. If the positions are wrong, the events still come out, in an order
// that the replay then rejects.
type sorter struct {
	held, spare []event
	places      []place
	bounds      []int
	left        int // how many the last release kept back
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

func (s *sorter) add(batch []event, horizon int64, emit func(*event)) {
	s.held = append(s.held, batch...)
	if len(s.held) < 2*s.left && horizon != never {
		return // sorting the same events again and again would be quadratic
	}
	s.sort()

	// An event that ended before the horizon precedes all that are to come, and so does whatever precedes it.
	ready := len(s.places)
	for ready > 0 && s.held[s.places[ready-1].index].end >= horizon {
		ready--
	}
	for _, p := range s.places[:ready] {
		emit(&s.held[p.index])
	}
	s.spare = s.spare[:0]
	for _, p := range s.places[ready:] {
		s.spare = append(s.spare, s.held[p.index])
	}
	s.held, s.spare, s.left = s.spare, s.held, len(s.spare)
}

// sort fills places. It is a bucket sort with about one bucket for each event, since correct positions lie
// close together.
func (s *sorter) sort() {
	low, high := ^uint64(0), uint64(0)
	for i := range s.held {
		low, high = min(low, s.held[i].position), max(high, s.held[i].position)
	}
	n := len(s.held)
	shift := bits.Len64((high - low) / uint64(n+1))
	s.places = slices.Grow(s.places[:0], n)[:n]
	s.bounds = append(s.bounds[:0], make([]int, n+2)...)
	for i := range s.held {
		s.bounds[(s.held[i].position-low)>>shift+1]++
	}
	for i := 1; i < len(s.bounds); i++ {
		s.bounds[i] += s.bounds[i-1]
	}
	for i := range s.held {
		p := place{s.held[i].position, s.held[i].start, i}
		if s.held[i].writes() {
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
