package kv

// KeyAt returns the nth key, modulo the number of keys, or nil if there is none.
func (s *Store) KeyAt(n uint64) []byte {
	if s.ordered.len() == 0 {
		return nil
	}
	return []byte(s.ordered.keyAt(int(n % uint64(s.ordered.len()))))
}

// Damage injects a fault: it adds by to one byte of the key's value, without updating the running digest. An empty
// value gains a byte. It reports whether the key exists.
func (s *Store) Damage(key []byte, at uint64, by byte) bool {
	old := s.byKey.get(key)
	if old == nil {
		return false
	}
	value := clone(old.value) // views may be reading the old bytes
	if len(value) == 0 {
		value = []byte{0}
		s.bytes++
	}
	value[at%uint64(len(value))] += by
	s.supersede(old, key, old.id, value)
	return true
}
