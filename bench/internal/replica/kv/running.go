package kv

import "github.com/zeebo/xxh3"

// retire accounts for a value that is being overwritten or deleted. The value is added to a running digest, from the
// first write on, or an overwrite would hide any damage to it from the next audit.
func (s *Store) retire(old *record) {
	s.bytes -= len(old.value)
	if !s.Unaudited {
		s.replaced += xxh3.Hash(old.value) * (old.id<<1 | 1)
	}
}

// Replaced returns the running digest of all that was overwritten or deleted.
func (v *View) Replaced() uint64 { return v.replaced }
