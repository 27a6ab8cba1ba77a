package etcdraft

import (
	"errors"
	"math"
	"math/rand/v2"
	"testing"

	"go.etcd.io/raft/v3"
)

func TestMemoryLogAgreesWithTheLibrarysStorage(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	within := func(lo, hi uint64) uint64 { return lo + random.Uint64N(hi-lo+1) }
	var log memoryLog
	model, applied := raft.NewMemoryStorage(), uint64(0)
	for term := uint64(1); term < 400; term++ {
		switch random.IntN(8) {
		case 0:
			applied = within(applied, log.last)
			log.releaseEntries(applied)
		case 1:
			index := within(log.base.index, applied)
			log.compact(index)
			_ = model.Compact(index) // fails only where there is nothing to drop
		case 2:
			at := position{log.last + within(1, 9000), term}
			applied = at.index
			log.reset(at)
			must(t, model.ApplySnapshot(describeSnapshot(at, membership{})))
		default:
			entries := run(min(within(applied+1, log.last+3000), log.last+1), term, 1+random.IntN(3000))
			log.append(entries)
			must(t, model.Append(entries))
		}
		first, _ := model.FirstIndex()
		if last, _ := model.LastIndex(); first != log.base.index+1 || last != log.last {
			t.Fatalf("step %d: the log spans (%d, %d], want [%d, %d]", term, log.base.index, log.last, first, last)
		}
		for _, index := range []uint64{max(first, 2) - 2, first - 1, within(first-1, log.last), log.last + 1} {
			got, err := log.Term(index)
			if want, wantErr := model.Term(index); got != want || !errors.Is(err, wantErr) {
				t.Fatalf("step %d: term of %d is %d, %v; want %d, %v", term, index, got, err, want, wantErr)
			}
		}
		if first <= log.last {
			lo := within(first, log.last)
			hi := within(lo+1, log.last+1)
			want, _ := model.Entries(lo, hi, math.MaxUint64)
			all, _ := log.Entries(lo, hi, math.MaxUint64)
			if one, _ := log.Entries(lo, hi, 0); !sameEntries(all, want) || !sameEntries(one, want[:1]) {
				t.Fatalf("step %d: entries [%d, %d) differ", term, lo, hi)
			}
		}
	}
}
