package check

import (
	"cmp"
	"container/heap"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"

	"github.com/raftbench/raftbench/backends"
)

// service is a store with simulated clients. Unless it is given a defect, its histories are linearizable by
// construction: each request takes effect at one moment between its start and its end.
type service struct {
	rng        *rand.Rand
	keys       [][]byte // sorted
	pick       func() int
	kinds      []backends.Op
	clients    int
	latency    int64   // the most from start to effect, and from effect to reply
	unknown    float64 // the share of requests that get no reply
	crashAt    int     // from this request on, one for each client gets no reply, for a long time
	revisions  bool    // only changes have a position of their own, as in etcd
	blind      bool    // as in NATS: a put or delete tells only its revision, and a get the revision of its key
	defect     func(s *service, op *Op, key int) (handled bool)
	noReadBack bool

	cells    []uint64
	written  map[int]uint64 // by key, the position of its last write
	position uint64
	now      int64
	ids      uint64
	agenda   agenda
}

func newService(seed uint64, keys, clients int, kinds ...backends.Op) *service {
	s := &service{rng: rand.New(rand.NewPCG(seed, 0)), kinds: kinds, clients: clients, latency: 1000, cells: make([]uint64, keys), written: map[int]uint64{}}
	s.pick = func() int { return s.rng.IntN(keys) }
	for i := range keys {
		s.keys = append(s.keys, fmt.Appendf(nil, "user%019d", i))
	}
	return s
}

var allKinds = []backends.Op{backends.Get, backends.Put, backends.Delete, backends.CAS, backends.Scan}

func sumOf(id uint64) uint32 { return uint32(id * 2654435761) }

type appointment struct {
	at    int64
	op    *Op
	key   int
	reply bool
}

type agenda []appointment

func (a agenda) Len() int           { return len(a) }
func (a agenda) Less(i, j int) bool { return a[i].at < a[j].at }
func (a agenda) Swap(i, j int)      { a[i], a[j] = a[j], a[i] }
func (a *agenda) Push(x any)        { *a = append(*a, x.(appointment)) }
func (a *agenda) Pop() any {
	last := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return last
}

// run emits count operations in order of their end, and then the read-back.
func (s *service) run(count int, emit func(*Op)) {
	for range min(s.clients, count) {
		s.send()
	}
	for len(s.agenda) > 0 {
		next := heap.Pop(&s.agenda).(appointment)
		s.now = next.at
		if !next.reply {
			s.serve(next.op, next.key)
			continue
		}
		emit(next.op)
		if int(s.ids) < count {
			s.send()
		}
	}
	for first := 0; !s.noReadBack; {
		s.now += 10 * s.latency
		s.ids++
		op := &Op{Kind: backends.Scan, Outcome: backends.OK, ID: s.ids, Key: s.keys[first], Limit: 1000, ReadBack: true}
		op.Start, op.End, op.Position = s.now, s.now+1, s.position
		first = s.scan(op, first)
		emit(op)
		if first == len(s.keys) {
			return
		}
	}
}

func (s *service) send() {
	s.ids++
	key := s.pick()
	op := &Op{Kind: s.kinds[s.rng.IntN(len(s.kinds))], Outcome: backends.OK, ID: s.ids, Key: s.keys[key], Start: s.now}
	op.Expect, op.Limit, op.Sum = s.cells[key], 1+s.rng.IntN(4), sumOf(op.ID)
	effect := s.now + 1 + s.rng.Int64N(s.latency)
	op.End = effect + 1 + s.rng.Int64N(s.latency)
	crashed := s.crashAt > 0 && int(s.ids) >= s.crashAt && int(s.ids) < s.crashAt+s.clients/2
	if crashed || s.rng.Float64() < s.unknown {
		op.Outcome = backends.Unknown
		effect += s.rng.Int64N(4 * s.latency)
		if s.rng.IntN(4) == 0 {
			op.Outcome = backends.Failed
		}
		if crashed {
			op.End += 1000 * s.latency
		}
	}
	if op.Outcome == backends.OK || op.Outcome == backends.Unknown && s.rng.IntN(3) > 0 {
		heap.Push(&s.agenda, appointment{effect, op, key, false})
	}
	heap.Push(&s.agenda, appointment{op.End, op, key, true})
}

func (s *service) serve(op *Op, key int) {
	if op.Outcome != backends.OK {
		op = new(*op) // its client learns nothing
	}
	if s.defect == nil || !s.defect(s, op, key) {
		s.execute(op, key)
	}
}

func (s *service) execute(op *Op, key int) {
	op.Seen = s.cells[key]
	switch op.Kind {
	case backends.Get:
		op.Sum = sumOf(op.Seen)
	case backends.Scan:
		op.Seen = 0
		s.scan(op, key)
	case backends.Put:
		s.cells[key] = op.ID
	case backends.Delete:
		s.cells[key] = 0
	case backends.CAS:
		if op.Swapped = op.Seen == op.Expect; op.Swapped {
			s.cells[key] = op.ID
		}
	}
	op.Blind = s.blind && (op.Kind == backends.Put || op.Kind == backends.Delete)
	if op.Blind || op.Kind != backends.Get && op.Kind != backends.Scan && (!s.revisions || s.cells[key] != op.Seen) {
		s.position++
		s.written[key] = s.position
	}
	if op.Position = s.position; s.blind && op.Kind != backends.Scan {
		op.Position = s.written[key]
	}
	if op.Blind {
		op.Seen = 0
	}
}

func (s *service) scan(op *Op, key int) (next int) {
	for ; key < len(s.keys) && len(op.Items) < op.Limit; key++ {
		if id := s.cells[key]; id != 0 {
			op.Items = append(op.Items, Item{s.keys[key], id, sumOf(id)})
		}
	}
	return key
}

func (s *service) history(count int) []Op {
	var ops []Op
	s.run(count, func(op *Op) { ops = append(ops, *op) })
	return ops
}

// spoolOps writes each list as one generator's file.
func spoolOps(t testing.TB, dir string, generators ...[]Op) string {
	t.Helper()
	for i, ops := range generators {
		w, err := Create(filepath.Join(dir, fmt.Sprintf("history-%d.bin", i)))
		must(t, err)
		for _, op := range slices.SortedStableFunc(slices.Values(ops), func(a, b Op) int { return cmp.Compare(a.End, b.End) }) {
			w.Record(&op)
		}
		must(t, w.Close())
	}
	return dir
}

func checkOps(t testing.TB, ops []Op) Verdict {
	t.Helper()
	verdict, err := Trial(t.Context(), spoolOps(t, t.TempDir(), ops), Options{})
	must(t, err)
	return verdict
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
