package kv

import "github.com/zeebo/xxh3"

// retire accounts for a value that is being overwritten or deleted. Once audits have begun it goes into a running
// digest, or damage to it would vanish unseen.
func (s *Store) retire(old *record) {
	s.bytes -= len(old.value)
	if s.sweep.marker != 0 {
		s.replaced += xxh3.Hash(old.value) * (old.id<<1 | 1)
	}
}

// Replaced returns the running digest of all that was overwritten or deleted since the first marker.
func (v *View) Replaced() uint64 { return v.replaced }
