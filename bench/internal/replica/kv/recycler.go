package kv

// recycler keeps the records that were superseded under one view, to hold the writes under the next. Otherwise each
// snapshot of a large state leaves garbage, and the heap grows to twice its size between collections.
type recycler struct {
	shared []*record // an open view or sample may still read these
	free   []*record
}

// add keeps a superseded record, up to a limit on all that are kept.
func (c *recycler) add(r *record, limit int) {
	if len(c.shared)+len(c.free) < limit {
		c.shared = append(c.shared, r)
	}
}

// take returns a record that nobody reads, or nil.
func (c *recycler) take() (r *record) {
	if last := len(c.free) - 1; last >= 0 {
		r, c.free[last], c.free = c.free[last], nil, c.free[:last]
	}
	return r
}

// beginFreeze is called before a view or a sample is counted as open. From then on, it shares every existing record.
func (s *Store) beginFreeze() {
	if c := &s.recycler; s.views.Load() == 0 && s.sampled.held.Load() == 0 {
		c.free = append(c.free, c.shared...)
		clear(c.shared)
		c.shared = c.shared[:0]
	}
	s.freezes++
}
