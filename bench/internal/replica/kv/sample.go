package kv

import (
	"bufio"
	"encoding/binary"
	"slices"
	"sync/atomic"

	"github.com/zeebo/blake3"
	"github.com/zeebo/xxh3"
)

// Sample is one range of the store as it was at a marker. Unlike a View, it costs writes to other keys nothing.
type Sample struct {
	pairs    []pair
	sessions sessions
	replaced uint64
	records  int
	held     *atomic.Int64
}

// sampled bounds the keys of the samples that have not been released.
type sampled struct {
	held        atomic.Int64
	first, last string
}

func (s *sampled) covers(key []byte) bool {
	return s.held.Load() > 0 && string(key) >= s.first && string(key) <= s.last
}

// Sample freezes a range. It may be used while the store goes on, and must be released once.
func (s *Store) Sample(r Range) *Sample {
	pairs := make([]pair, 0, r.count)
	if r.count > 0 { // without ascend's warming, which would hold up applies for values that another goroutine reads
		s.ordered.tree.Ascend(r.from, func(key string, cell uint32) bool {
			pairs = append(pairs, pair{key, s.ordered.at(cell)})
			return len(pairs) < r.count
		})
	}
	s.beginFreeze()
	if all := &s.sampled; len(pairs) > 0 {
		first, last := pairs[0].key, pairs[len(pairs)-1].key
		if all.held.Load() > 0 {
			first, last = min(first, all.first), max(last, all.last)
		}
		all.first, all.last = first, last
	}
	s.sampled.held.Add(1)
	return &Sample{pairs, s.sessions.clone(), s.replaced, s.ordered.len(), &s.sampled.held}
}

// Release ends the use of the sample.
func (s *Sample) Release() { s.held.Add(-1) }

// Digest returns what a replica signs. It covers the range, the sessions, the running digest and the count of keys.
func (s *Sample) Digest() [32]byte {
	hash, le := xxh3.New(), binary.LittleEndian
	w := bufio.NewWriterSize(hash, 16<<10) // a hash takes every write
	s.sessions.save(w)
	for pairs := range slices.Chunk(s.pairs, WarmBatch) {
		warm(pairs)
		for _, p := range pairs {
			head := le.AppendUint64(le.AppendUint64(w.AvailableBuffer(), p.id), uint64(len(p.key))<<32|uint64(len(p.value)))
			_, _ = w.Write(append(head, p.key...))
			_, _ = w.Write(p.value)
		}
	}
	_ = w.Flush()
	sum := hash.Sum128().Bytes()
	return blake3.Sum256(le.AppendUint64(le.AppendUint64(sum[:], s.replaced), uint64(s.records)))
}
