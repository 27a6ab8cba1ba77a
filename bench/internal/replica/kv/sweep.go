package kv

import (
	"sort"
)

// About how much one audit digests. A larger state is swept in several parts.
const (
	partRecords = 16 << 10
	partBytes   = 32 << 20
)

// sweep is how far the detector has got through the keys. It is part of the replicated state, so that every replica cuts the same
// ranges, whatever was written in between and whoever leads.
type sweep struct {
	marker      uint64 // the log index of the last one; 0 if the detector is off
	next, parts uint32
	from        string // the next part starts at this key
}

// Range is the records that one marker covers.
type Range struct {
	from  string
	count int
}

// Position returns the log index of the last command or marker.
func (s *Store) Position() uint64 { return max(s.index, s.sweep.marker) }

// NextPart returns what the next marker should ask for. A sweep starts over if the state has doubled since it began,
// as while it is loaded, or its remaining parts would be too large. So many audits share the work of one.
func (s *Store) NextPart(sharing int) (part, parts uint32) {
	needed := uint32(1 + max(sharing*s.ordered.len()/partRecords, sharing*s.bytes/partBytes))
	if s.sweep.next < s.sweep.parts && needed < 2*s.sweep.parts {
		return s.sweep.next, s.sweep.parts
	}
	return 0, needed
}

// Mark applies a marker, whose part is below parts, and returns its share of the records that are left to sweep.
// It does not move Index, so that stays the same in an idle cluster.
func (s *Store) Mark(index uint64, part, parts uint32) Range {
	if part == 0 {
		s.sweep.from = ""
	}
	first := sort.Search(s.ordered.len(), func(i int) bool { return s.ordered.keyAt(i) >= s.sweep.from })
	shares := int(parts - part)
	r := Range{s.sweep.from, (s.ordered.len() - first + shares - 1) / shares}
	s.sweep.marker, s.sweep.next, s.sweep.parts = index, part+1, parts
	if r.count > 0 {
		s.sweep.from = s.ordered.keyAt(first+r.count-1) + "\x00"
	}
	return r
}
