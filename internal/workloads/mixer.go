package workloads

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"strconv"

	"github.com/raftbench/raftbench/internal/workloads/internal/dist"
)

func newRandom(seed uint64, p phase) *rand.Rand {
	// Seeds are small neighbouring numbers, so they are hashed before they become the state of a PCG.
	var key [32]byte
	binary.LittleEndian.PutUint64(key[:], seed)
	key[len(key)-1] = byte(p)
	stir := rand.NewChaCha8(key)
	return rand.New(rand.NewPCG(stir.Uint64(), stir.Uint64()))
}

// inMemory completes a Stream that cannot fail and holds no file.
type inMemory struct{}

func (inMemory) Err() error   { return nil }
func (inMemory) Close() error { return nil }

// namer turns key numbers into names.
type namer struct {
	Keys
	zeros, name []byte
}

const maxDigits = 19 // of an int64

func newNamer(k Keys) namer {
	digits := max(k.Digits, maxDigits)
	return namer{k, bytes.Repeat([]byte{'0'}, digits), append(make([]byte, 0, len(k.Prefix)+digits), k.Prefix...)}
}

func (n *namer) key(number int64) []byte {
	shown := uint64(number)
	if n.Hashed {
		shown = dist.Hash(number)
	}
	var scratch [maxDigits]byte
	digits := strconv.AppendUint(scratch[:0], shown, 10)
	return append(append(n.name, n.zeros[:max(n.Digits-len(digits), 0)]...), digits...)
}

// kinds draws from a Mix.
type kinds struct {
	upTo Mix // cumulative shares
	last Kind
	only bool
}

func newKinds(m Mix, p phase) kinds {
	if p == warming {
		m[Update] += m[Insert] + m[Delete]
		m[Insert], m[Delete] = 0, 0
	}
	var k kinds
	sum := 0.0
	for kind, share := range m.shares() {
		sum += share
		k.upTo[kind] = sum
		if share > 0 {
			k.last, k.only = Kind(kind), share == 1
		}
	}
	return k
}

func (k *kinds) draw(r *rand.Rand) Kind {
	if k.only {
		return k.last
	}
	u := r.Float64()
	for kind := range k.last {
		if u < k.upTo[kind] {
			return kind
		}
	}
	return k.last
}

// loader inserts the keys from next up to end.
type loader struct {
	inMemory
	random    *rand.Rand
	names     namer
	values    sizer
	next, end int64
}

func newLoader(s *Spec, seed uint64) *loader {
	return &loader{
		random: newRandom(seed, loading), names: newNamer(s.Keys), values: newSizer(s.Values),
		next: s.FirstRecord, end: s.FirstRecord + s.Records,
	}
}

func (l *loader) Next(op *Op) bool {
	if l.next == l.end {
		return false
	}
	*op = Op{Kind: Insert, Key: l.names.key(l.next), Size: l.values.draw(l.random)}
	l.next++
	return true
}

// mixer draws operations for ever.
type mixer struct {
	inMemory
	random        *rand.Rand
	kinds         kinds
	choose        chooser
	names         namer
	values, scans sizer
	last          int64 // the highest key number so far
}

func newMixer(s *Spec, seed uint64, p phase) *mixer {
	m := &mixer{
		random: newRandom(seed, p), kinds: newKinds(s.Mix, p), choose: newChooser(s), names: newNamer(s.Keys),
		values: newSizer(s.Values), last: s.firstInsert() - 1,
	}
	if s.Mix[Scan] > 0 {
		m.scans = newSizer(s.Scans)
	}
	if p == warming && s.firstInsert() > s.Records {
		// Part of the table is not loaded, and some distributions reach into it.
		anywhere, first, n := m.choose, s.FirstRecord, s.Records
		m.choose = func(r *rand.Rand, last int64) int64 { return first + anywhere(r, last)%n }
	}
	return m
}

func (m *mixer) Next(op *Op) bool {
	op.Kind, op.Size, op.At = m.kinds.draw(m.random), 0, 0
	if op.Kind == Insert {
		m.last++
		op.Key = m.names.key(m.last)
	} else {
		op.Key = m.names.key(m.choose(m.random, m.last))
	}
	if op.Kind.writesValue() {
		op.Size = m.values.draw(m.random)
	} else if op.Kind == Scan {
		op.Size = m.scans.draw(m.random)
	}
	return true
}
