package kv

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/raftbench/raftbench/backends"
)

// twins applies everything to two stores.
type twins struct {
	a, b *Store
	id   uint64
}

func newTwins(keys int) *twins {
	tw := &twins{a: New(), b: New()}
	tw.agree(0, 1)
	for i := range keys {
		tw.write(backends.Put, fmt.Sprintf("k%03d", i), strings.Repeat("v", i%40))
	}
	return tw
}

func (tw *twins) write(op backends.Op, key, value string) {
	tw.id++
	req := put(1, tw.id, tw.id, key, value)
	req.Op = op
	apply(tw.a, req)
	apply(tw.b, req)
}

func attest(s *Store, part, parts uint32) [32]byte {
	sample := s.Sample(s.Mark(s.Position()+1, part, parts))
	defer sample.Release()
	return sample.Digest()
}

func (tw *twins) agree(part, parts uint32) bool {
	return attest(tw.a, part, parts) == attest(tw.b, part, parts)
}

func TestASweepFindsOneChangedByteInAnyIdleKey(t *testing.T) {
	const keys, parts = 50, 7
	for victim := range keys {
		tw, random := newTwins(keys), rand.New(rand.NewPCG(1, uint64(victim)))
		tw.b.Damage(fmt.Appendf(nil, "k%03d", victim), random.Uint64(), 1)
		differing := 0
		for part := range uint32(parts) {
			if !tw.agree(part, parts) {
				differing++
			}
			for range 20 { // other keys come and go on both sides of the sweep's place
				tw.write([]backends.Op{backends.Put, backends.Delete}[random.IntN(2)], fmt.Sprintf("k%03d+", random.IntN(keys)), "x")
			}
			tw.b = reloaded(t, tw.b)
		}
		if differing != 1 {
			t.Errorf("key %d: %d parts differ, want 1", victim, differing)
		}
	}
}

func TestDamageThatIsOverwrittenOrDeletedIsStillSeenAfterASnapshot(t *testing.T) {
	for _, op := range []backends.Op{backends.Put, backends.Delete} {
		tw := newTwins(30)
		tw.write(op, "k005", "new")
		if tw.b = reloaded(t, tw.b); !tw.agree(0, 1) {
			t.Fatal("sound stores differ")
		}
		tw.b.Damage([]byte("k027"), 3, 1)
		tw.write(op, "k027", "new")
		tw.write(backends.Put, "k018", "later")
		if tw.b = reloaded(t, tw.b); tw.a.Freeze().Digest() != tw.b.Freeze().Digest() || tw.agree(0, 1) {
			t.Errorf("op %d: the data should be equal, and the audit's digests not", op)
		}
	}
}

func TestDamageThatIsOverwrittenBeforeTheFirstAuditIsSeen(t *testing.T) {
	tw := &twins{a: New(), b: New()}
	tw.write(backends.Put, "k", "old")
	tw.b.Damage([]byte("k"), 0, 1)
	if tw.write(backends.Put, "k", "new"); tw.agree(0, 1) {
		t.Error("the audit's digests agree")
	}
}

func TestTheRunningDigestDoesNotDependOnViewsOrBuffers(t *testing.T) {
	tw, random := newTwins(40), rand.New(rand.NewPCG(2, 2))
	for i := range 3000 {
		key, size := fmt.Sprintf("k%03d", random.IntN(40)), []int{0, 20, 30, 300, 16 << 10}[random.IntN(5)]
		if tw.write(backends.Put, key, strings.Repeat(string(rune('a'+i%26)), size)); i == 1000 {
			defer tw.b.Freeze().Release()
		}
		if i > 1000 && i%7 == 0 {
			tw.b.Freeze().Release()
		}
	}
	if !tw.agree(0, 1) {
		t.Error("sound stores differ")
	}
}

func TestSamplesStayAsTheyWereTaken(t *testing.T) {
	tw := newTwins(40)
	want := [][32]byte{attest(tw.a, 0, 3), attest(tw.a, 1, 3)}
	samples := []*Sample{tw.b.Sample(tw.b.Mark(100, 0, 3)), tw.b.Sample(tw.b.Mark(101, 1, 3))}
	for i := range 40 {
		tw.write(backends.Put, fmt.Sprintf("k%03d", i), "w")
	}
	for i, s := range samples {
		if s.Digest() != want[i] {
			t.Errorf("sample %d saw later writes", i)
		}
	}
}

func TestALargeStateIsSweptInBoundedParts(t *testing.T) {
	tw := newTwins(3*partRecords + 5)
	tw.a.Mark(tw.a.Position()+1, 0, 2) // a sweep that the state has outgrown
	for want := range uint32(5) {
		part, parts := tw.a.NextPart(1)
		if r := tw.a.Mark(tw.a.Position()+1, part, parts); part != want%4 || parts != 4 || r.count > partRecords {
			t.Errorf("part %d of %d has %d records", part, parts, r.count)
		}
	}
	tw = newTwins(0)
	for i := range 20 {
		tw.write(backends.Put, fmt.Sprint(i%10), string(make([]byte, partBytes/8)))
	}
	if _, parts := reloaded(t, tw.a).NextPart(1); parts != 2 || tw.a.bytes != 10*partBytes/8 {
		t.Errorf("%d bytes make %d parts", tw.a.bytes, parts)
	}
}

func TestASnapshotRemembersThatItsStateIsUnattested(t *testing.T) {
	s := New()
	for _, s.Unattested = range []bool{true, false} {
		if reloaded(t, s).Unattested != s.Unattested {
			t.Errorf("lost %t", s.Unattested)
		}
	}
}

func BenchmarkFold(b *testing.B) {
	for _, size := range []int{16, 1024} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			s, r := newTwins(0).a, newRecord(1, size)
			b.ReportAllocs()
			for b.Loop() {
				s.retire(r)
			}
		})
	}
}
