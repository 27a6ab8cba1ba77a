package workloads

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func opened(t testing.TB, name string, properties ...string) Spec {
	t.Helper()
	s, err := Open(name, properties...)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func traceOfKeys(t *testing.T, op string, keys int) Spec {
	t.Helper()
	text := []byte("op,key,size\n")
	for i := range 3 * keys {
		text = fmt.Appendf(text, "%s,a/long/shared/prefix/%d/of/%x,10\n", op, i%keys%3, i%keys*7919)
	}
	path := filepath.Join(t.TempDir(), "trace.csv")
	if err := os.WriteFile(path, text, 0o644); err != nil {
		t.Fatal(err)
	}
	return opened(t, path)
}

func TestGroupsGetEvenSharesOfTheKeys(t *testing.T) {
	for name, c := range map[string]struct {
		spec   Spec
		groups int
		slack  float64 // beyond the one key that rounding takes
	}{
		"built in":          {opened(t, "write"), 64, 0},
		"a key each":        {opened(t, "write").WithRecords(4096), 4096, 0},
		"hashed":            {opened(t, "ycsb-a"), 7, 0},
		"ordered, unpadded": {opened(t, "ycsb-d", "insertorder=ordered", "recordcount=1234"), 100, 0},
		"sampled":           {opened(t, "ycsb-a", "recordcount=200000"), 256, 0.04},
		"trace of reads":    {traceOfKeys(t, "read", 500), 50, 0},
		"trace of writes":   {traceOfKeys(t, "update", 500), 50, 0},
		"only inserts":      {opened(t, "ycsb-d", "readproportion=0", "insertproportion=1").WithRecords(0), 8, 0.15},
	} {
		ranges, err := c.spec.Ranges(c.groups)
		if err != nil || ranges.Groups() != c.groups {
			t.Fatalf("%s: %d groups, %v", name, ranges.Groups(), err)
		}
		keys := c.spec.Load
		if c.spec.Records == 0 {
			keys = c.spec.Run
		}
		stream, err := keys(5)
		if err != nil {
			t.Fatal(err)
		}
		router, counts, total := ranges.Router(), make([]float64, c.groups), 0.0
		for op := new(Op); total < 200_000 && stream.Next(op); total++ {
			counts[router.Group(op.Key)]++
		}
		stream.Close()
		share := total / float64(c.groups)
		if least, most := slices.Min(counts), slices.Max(counts); least <= share*(1-c.slack)-1 || most >= share*(1+c.slack)+1 {
			t.Errorf("%s: groups have from %v to %v keys, and an even share is %v", name, least, most, share)
		}
	}
}

func TestFewerKeysThanGroupsAreRefused(t *testing.T) {
	inserts := New("inserts", Mix{Insert: 1}).WithRecords(0) // ordered, so all would go to the last group
	for _, s := range []Spec{opened(t, "write").WithRecords(15), opened(t, "ycsb-d").WithRecords(15), traceOfKeys(t, "read", 15), inserts} {
		if _, err := s.Ranges(16); err == nil || !strings.Contains(err.Error(), "16 groups need a key each") {
			t.Errorf("%s: %v", s.Name, err)
		}
		if ranges, err := s.Ranges(1); err != nil || ranges.Groups() != 1 {
			t.Errorf("%s in one group: %v", s.Name, err)
		}
	}
}

func TestTheRouterAgreesWithComparingEveryKey(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	key := func() []byte {
		k := []byte([]string{"", "p", "prefix", "prefix-and-a-long-tie"}[r.IntN(4)])
		for range r.IntN(4) {
			k = append(k, []byte{0, 'a', 0xff}[r.IntN(3)])
		}
		return k
	}
	for range 500 {
		var ranges Ranges
		for range r.IntN(6) {
			ranges = append(ranges, key())
		}
		slices.SortFunc(ranges, bytes.Compare)
		ranges = slices.CompactFunc(ranges, bytes.Equal)
		router := ranges.Router()
		for range 50 {
			k, want := key(), 0
			for want < len(ranges) && bytes.Compare(ranges[want], k) <= 0 {
				want++
			}
			if got := router.Group(k); got != want {
				t.Fatalf("%q is in group %d of %q, not in %d", k, want, ranges, got)
			}
		}
	}
}

func BenchmarkRouter(b *testing.B) {
	s := opened(b, "write")
	for _, groups := range []int{1, 16, 256, 4096} {
		ranges, _ := s.Ranges(groups)
		stream, _ := s.Run(1)
		router, op := ranges.Router(), new(Op)
		b.Run(fmt.Sprint(groups), func(b *testing.B) {
			for b.Loop() {
				stream.Next(op)
				router.Group(op.Key)
			}
		})
	}
}
