package kv

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/replica/wire"
)

// Several views are open at once, over several pages, and each is saved on another goroutine while keys are overwritten,
// deleted and added in cells that others have left. The twin has no view open while it is written.
func TestOverlappingViewsEachSaveTheStateOfTheirMoment(t *testing.T) {
	const keys = 3 * pageCells
	tw, random := newTwins(keys), rand.New(rand.NewPCG(3, 4))
	var savers sync.WaitGroup
	var waiting []func()
	for round := range 30 {
		want, view := saved(t, tw.a), tw.b.Freeze()
		waiting = append(waiting, func() {
			defer view.Release()
			var got bytes.Buffer
			if _, err := view.Save(&got, 3); err != nil || !bytes.Equal(got.Bytes(), want) {
				t.Errorf("the view of round %d changed (error: %v)", round, err)
			}
		})
		for len(waiting) > random.IntN(4) {
			i := random.IntN(len(waiting))
			savers.Go(waiting[i])
			waiting = append(waiting[:i], waiting[i+1:]...)
		}
		for range 700 {
			op := []backends.Op{backends.Put, backends.Put, backends.Delete}[random.IntN(3)]
			tw.write(op, fmt.Sprintf("k%03d", random.IntN(keys+300)), strings.Repeat(fmt.Sprint(round%10), random.IntN(90)))
			key := backends.Request{Key: fmt.Appendf(nil, "k%03d", random.IntN(keys+300))}
			tw.b.Warm([]wire.Request{{Request: key}, {Request: key}})
		}
		if !tw.agree(0, 1) {
			t.Fatalf("round %d: the stores differ", round)
		}
	}
	for _, save := range waiting {
		savers.Go(save)
	}
	savers.Wait()
	if pages := len(tw.b.ordered.pages); pages > 4 {
		t.Errorf("%d pages: the cells of deleted keys are not used again", pages)
	}
}

func TestRecordsAreReusedOnlyOnceNothingReadsThem(t *testing.T) {
	tw := newTwins(40)
	overwrite := func(value string) {
		for i := range 40 {
			tw.write(backends.Put, fmt.Sprintf("k%03d", i), value)
		}
	}
	want, sample := attest(tw.a, 0, 1), tw.b.Sample(tw.b.Mark(tw.b.Position()+1, 0, 1))
	for _, value := range []string{"one", "two", "three"} {
		view := tw.b.Freeze()
		overwrite(value)
		view.Release()
	}
	if sample.Digest() != want {
		t.Error("a record was reused while a sample held it")
	}
	sample.Release()
	digest, view := tw.a.Freeze().Digest(), tw.b.Freeze()
	before := len(tw.b.recycler.free)
	if overwrite("four"); before != 40 || len(tw.b.recycler.free) != 0 {
		t.Errorf("%d records were free, and %d still are; want 40 and 0", before, len(tw.b.recycler.free))
	}
	tw.b.Freeze().Release()
	if overwrite("five"); view.Digest() != digest || !tw.agree(0, 1) {
		t.Error("a record was reused while a view held it")
	}
}

func TestAScanReturnsExactlyItsLimitAcrossBatches(t *testing.T) {
	s := newTwins(200).a
	for _, limit := range []int{0, 1, WarmBatch - 1, WarmBatch, WarmBatch + 1, 2 * WarmBatch, 190, 500} {
		got := contents(t, s.Read, "k010", limit)
		if want := min(limit, 190); len(got) != want || want > 0 && !strings.HasPrefix(got[want-1], fmt.Sprintf("k%03d=", 9+want)) {
			t.Errorf("a scan of %d gave %d records: %q", limit, len(got), got)
		}
	}
}

// large is a store too big for the processor's caches, whose keys were added in no order.
type large struct {
	*Store
	keys   [][]byte
	random *rand.Rand
	reqs   [WarmBatch]wire.Request
	id     uint64
}

func newLarge() *large {
	l := &large{Store: New(), random: rand.New(rand.NewPCG(5, 6))}
	req := put(firstSession, 0, 0, "", strings.Repeat("v", 256))
	for range 300_000 {
		l.id++
		req.ID, req.Low, req.Key = l.id, l.id, fmt.Appendf(nil, "user%012d", l.random.Uint64N(1e12))
		apply(l.Store, req)
		l.keys = append(l.keys, req.Key)
	}
	for i := range l.reqs {
		l.reqs[i] = req
	}
	return l
}

func (l *large) overwriteBatch() {
	for i := range l.reqs {
		l.id++
		l.reqs[i].ID, l.reqs[i].Low, l.reqs[i].Key = l.id, l.id, l.keys[l.random.IntN(len(l.keys))]
	}
	l.Warm(l.reqs[:])
	for i := range l.reqs {
		apply(l.Store, l.reqs[i])
	}
}

func BenchmarkLarge(b *testing.B) {
	l := newLarge()
	for _, viewed := range []bool{false, true} {
		b.Run(fmt.Sprint("overwrite/viewed=", viewed), func(b *testing.B) {
			batches := len(l.keys) / 10 / WarmBatch
			for b.Loop() {
				view := l.Freeze()
				if !viewed {
					view.Release()
				}
				for range batches {
					l.overwriteBatch()
				}
				view.Release()
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*batches*WarmBatch), "ns/write")
		})
	}
	b.Run("save", func(b *testing.B) {
		for b.Loop() {
			view := l.Freeze()
			_, _ = view.Save(io.Discard, 1)
			view.Release()
		}
		b.ReportMetric(float64(b.Elapsed())/float64(b.N*len(l.keys)), "ns/record")
	})
}
