package kv

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/replica/wire"
)

func apply(s *Store, req wire.Request) (reply wire.Reply) {
	s.Apply(s.Index()+1, &req, &reply)
	return reply
}

const firstSession = 1<<16 | 1

func put(session uint32, id, low uint64, key, value string) wire.Request {
	return wire.Request{Session: session, Low: low, Request: backends.Request{ID: id, Op: backends.Put, Key: []byte(key), Value: []byte(value)}}
}

func contents(t *testing.T, read func([]byte, *wire.Request) []byte, from string, limit int) (pairs []string) {
	t.Helper()
	var reply wire.Reply
	frame := read(nil, &wire.Request{Request: backends.Request{Op: backends.Scan, Key: []byte(from), Limit: limit}})
	if err := reply.Decode(frame[4:]); err != nil {
		t.Fatal(err)
	}
	items, err := wire.DecodeItems(nil, reply.Body)
	if err != nil {
		t.Fatal(err)
	}
	for _, item := range items {
		pairs = append(pairs, fmt.Sprintf("%s=%s", item.Key, item.Value))
	}
	return pairs
}

func saved(t testing.TB, s *Store) []byte {
	var b bytes.Buffer
	v := s.Freeze()
	defer v.Release()
	if n, err := v.Save(&b, 3); err != nil || n != int64(b.Len()) {
		t.Fatalf("saved %d of %d bytes: %v", n, b.Len(), err)
	}
	return b.Bytes()
}

func reloaded(t *testing.T, s *Store) *Store {
	b := saved(t, s)
	s, loaded, err := Load(bytes.NewReader(b))
	if err != nil || loaded != (Loaded{3, int64(len(b))}) {
		t.Fatalf("%+v, %v", loaded, err)
	}
	return s
}

func TestTheStoreAndItsViewsMatchAPlainMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	s, model, ids := New(), map[string]string{}, map[string]uint64{}
	listed := func(from string, limit int) (pairs []string) {
		for _, key := range slices.Sorted(maps.Keys(model)) {
			if key >= from && len(pairs) < limit {
				pairs = append(pairs, key+"="+model[key])
			}
		}
		return pairs
	}
	view, frozen := s.Freeze(), listed("", 99)
	for id := uint64(1); id < 5000; id++ {
		key, value := fmt.Sprint(random.IntN(30)), fmt.Sprint(random.Uint64())[:random.IntN(9)]
		req := put(firstSession, id, id, key, value)
		req.Op = []backends.Op{backends.Put, backends.Delete, backends.CAS}[random.IntN(3)]
		req.Expect = ids[key] + random.Uint64N(2)
		swaps := req.Op == backends.CAS && req.Expect == ids[key]
		if reply := apply(s, req); reply.Seen != ids[key] || reply.Status == wire.Swapped != swaps {
			t.Fatalf("%+v gave %+v; the key held write %d", req, reply, ids[key])
		}
		if req.Op == backends.Delete {
			delete(model, key)
			delete(ids, key)
		} else if req.Op == backends.Put || swaps {
			model[key], ids[key] = value, id
		}
		if limit := random.IntN(8); !slices.Equal(contents(t, s.Read, key, limit), listed(key, limit)) {
			t.Fatalf("a scan of %d from %q differs", limit, key)
		}
		if id%100 == 0 {
			if got := contents(t, view.Read, "", 99); !slices.Equal(got, frozen) {
				t.Fatalf("a view changed from %v to %v", frozen, got)
			}
			if view.Release(); id%300 == 0 {
				s = reloaded(t, s)
			}
			view, frozen = s.Freeze(), listed("", 99)
		}
	}
}

func TestTheIndexMatchesAMapThroughGrowthAndRemovals(t *testing.T) {
	random, s, model := rand.New(rand.NewPCG(7, 8)), New(), map[string]*record{}
	reqs := make([]wire.Request, WarmBatch)
	for i := range 300_000 {
		key := fmt.Sprint(random.IntN(6000))[1:] + fmt.Sprint(random.IntN(10))[:random.IntN(2)] // some are empty
		if got := s.byKey.get([]byte(key)); got != model[key] {
			t.Fatalf("step %d: %q holds %p, want %p", i, key, got, model[key])
		}
		if model[key] != nil && random.IntN(2) == 0 {
			s.byKey.remove(key)
			delete(model, key)
		} else {
			model[key] = new(record)
			s.byKey.set(key, model[key])
		}
		if reqs[i%WarmBatch].Key = []byte(key); i%50 == 0 {
			s.Warm(reqs)
		}
	}
	if s.byKey.tables == nil {
		t.Error("the index never grew large enough to be split")
	}
}

func TestARepeatedWriteTakesEffectOnceAcrossASnapshot(t *testing.T) {
	s := New()
	first := apply(s, put(firstSession, 1, 1, "k", "one"))
	apply(s, put(firstSession, 2, 1, "k", "two"))
	s = reloaded(t, s)
	again := apply(s, put(firstSession, 1, 1, "k", "one"))
	if again.Position != first.Position || again.Seen != first.Seen || s.Holds([]byte("k")) != 2 {
		t.Errorf("first %+v, again %+v, and the key holds write %d", first, again, s.Holds([]byte("k")))
	}
}

func TestAWriteBelowTheMarkIsRefused(t *testing.T) {
	s := New()
	apply(s, put(firstSession, 9, 9, "k", "new"))
	if got := apply(s, put(firstSession, 5, 5, "k", "late")).Status; got != wire.Refused {
		t.Errorf("below the mark: status %d", got)
	}
	if s.Holds([]byte("k")) != 9 {
		t.Error("a refused write was applied")
	}
}

func TestTheDigestCoversKeysAndValuesOnly(t *testing.T) {
	digest := func(id uint64, key, value string) string {
		s := New()
		apply(s, put(firstSession, id, id, key, value))
		return s.Freeze().Digest()
	}
	if base := digest(1, "ab", "c"); base != digest(2, "ab", "c") || base == digest(1, "a", "bc") || base == digest(1, "ab", "d") {
		t.Error("wrong digests")
	}
}

func sample(t testing.TB) []byte {
	s := New()
	apply(s, put(firstSession, 1, 1, "a", "one"))
	apply(s, put(firstSession, 3, 1, "b", "three"))
	return saved(t, s)
}

func TestADamagedOrCutSnapshotIsRefused(t *testing.T) {
	good := sample(t)
	for i := range good {
		bad := slices.Clone(good)
		bad[i] ^= 0x10
		for _, b := range [][]byte{bad, good[:i]} {
			if _, _, err := Load(bytes.NewReader(b)); err == nil {
				t.Fatalf("accepted %q", b)
			}
		}
	}
}

func FuzzLoad(f *testing.F) {
	f.Add(sample(f))
	f.Fuzz(func(t *testing.T, b []byte) {
		if s, _, err := Load(bytes.NewReader(b)); err == nil && reloaded(t, s).Freeze().Digest() != s.Freeze().Digest() {
			t.Error("a loaded store changes when saved again")
		}
	})
}

func BenchmarkApply(b *testing.B) {
	s := New()
	req, reply := put(firstSession, 0, 0, "", "0123456789abcdef"), wire.Reply{}
	keys := make([][]byte, 10_000)
	for i := range keys {
		keys[i] = fmt.Appendf(nil, "%08d", i)
	}
	b.ReportAllocs()
	for b.Loop() {
		req.ID++
		req.Low, req.Key = req.ID-min(req.ID, 1024), keys[req.ID*7919%10_000]
		s.Apply(req.ID+1, &req, &reply)
	}
}
