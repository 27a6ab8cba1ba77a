package kv

import "github.com/zeebo/xxh3"

// retire accounts for a value that is being overwritten or deleted. Once the detector has begun, the value is added
// to a running digest. Otherwise an overwrite would hide any damage to it.
func (s *Store) retire(old *record) {
	s.bytes -= len(old.value)
	if s.sweep.marker != 0 {
		s.replaced += xxh3.Hash(old.value) * (old.id<<1 | 1)
	}
}

// Replaced returns the running digest of all that was overwritten or deleted since the first marker.
func (v *View) Replaced() uint64 { return v.replaced }
