package check

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/raftbench/raftbench/backends"
)

// likeYCSBA is half reads and half updates of Zipfian keys from 1,024 clients.
func likeYCSBA() *service {
	const keys = 10_000
	s := newService(1, keys, 1024, backends.Get, backends.Put)
	zipf := rand.NewZipf(s.rng, 1.01, 1, keys-1)
	s.pick, s.latency = func() int { return int(zipf.Uint64()) }, 1e6
	return s
}

func TestRecordDoesNotAllocate(t *testing.T) {
	ops := likeYCSBA().history(1000)
	w, err := Create(filepath.Join(t.TempDir(), "history-0.bin"))
	must(t, err)
	i := 0
	if n := testing.AllocsPerRun(len(ops)-1, func() { w.Record(&ops[i]); i++ }); n > 0 {
		t.Errorf("%v allocations for each record", n)
	}
	must(t, w.Close())
}

func BenchmarkRecord(b *testing.B) {
	ops := likeYCSBA().history(20_000)[:20_000]
	path := filepath.Join(b.TempDir(), "history-0.bin")
	w, err := Create(path)
	must(b, err)
	for i := 0; b.Loop(); i++ {
		w.Record(&ops[i%len(ops)])
	}
	must(b, w.Close())
	info, err := os.Stat(path)
	must(b, err)
	b.ReportMetric(float64(info.Size())/float64(b.N), "file-B/op")
}

// BenchmarkTrial checks histories with a crash, and so unknown outcomes, half way.
func BenchmarkTrial(b *testing.B) {
	dropWrites := func(s *service, op *Op, key int) bool {
		op.Seen, op.Position = s.cells[key], s.position
		return op.Kind == backends.Put && op.ID%100 == 0
	}
	for _, c := range []struct {
		millions int
		want     string
		defect   func(*service, *Op, int) bool
	}{{5, Yes, nil}, {50, Yes, nil}, {5, No, dropWrites}} {
		b.Run(fmt.Sprintf("%dM-%s", c.millions, c.want), func(b *testing.B) {
			dir, s := b.TempDir(), likeYCSBA()
			s.crashAt, s.defect = c.millions*1e6/2, c.defect
			w, err := Create(filepath.Join(dir, "history-0.bin"))
			must(b, err)
			s.run(c.millions*1e6, w.Record)
			must(b, w.Close())
			defer watchHeap(b)()
			for b.Loop() {
				got, err := Trial(b.Context(), dir, Options{})
				if err != nil || got.Linearizable != c.want {
					b.Fatalf("%+v, %v", got, err)
				}
			}
			b.ReportMetric(float64(c.millions*b.N)/b.Elapsed().Seconds(), "Mops/s")
		})
	}
}

func watchHeap(b *testing.B) (report func()) {
	runtime.GC()
	var peak uint64
	var watcher sync.WaitGroup
	done := make(chan struct{})
	watcher.Go(func() {
		var stats runtime.MemStats
		for tick := time.Tick(20 * time.Millisecond); ; {
			runtime.ReadMemStats(&stats)
			peak = max(peak, stats.HeapInuse)
			select {
			case <-tick:
			case <-done:
				return
			}
		}
	})
	return func() {
		close(done)
		watcher.Wait()
		b.ReportMetric(float64(peak)/(1<<20), "peak-heap-MiB")
	}
}
