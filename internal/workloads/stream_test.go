package workloads

import (
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"testing"

	"gonum.org/v1/gonum/stat/distuv"

	"github.com/raftbench/raftbench/internal/workloads/internal/dist"
)

const fitDraws = 60000

// fits is Pearson's test of counts against weights, at a level of 0.1%.
func fits(counts []float64, weight func(i int) float64) bool {
	var draws, total, statistic, cells float64
	for i, count := range counts {
		draws, total = draws+count, total+weight(i)
	}
	for i, count := range counts {
		if expected := draws * weight(i) / total; expected > 0 {
			statistic, cells = statistic+(count-expected)*(count-expected)/expected, cells+1
		} else if count > 0 {
			return false
		}
	}
	return distuv.ChiSquared{K: cells - 1}.Survival(statistic) > 0.001
}

func power(s float64) func(int) float64 {
	return func(rank int) float64 { return math.Pow(float64(rank+1), -s) }
}

func flat(int) float64 { return 1 }

// grayShare inverts the formula of Gray et al. to give the share of a rank.
func grayShare(n, zeta float64) func(int) float64 {
	eta := (1 - math.Pow(2/n, 0.01)) / (1 - (1+math.Pow(2, -0.99))/zeta)
	below := func(rank int) float64 { return (math.Pow(float64(rank)/n, 0.01) - 1 + eta) / eta }
	return func(rank int) float64 {
		if rank < 2 {
			return power(0.99)(rank) / zeta
		} else if float64(rank) >= n {
			return 0
		}
		return below(rank+1) - below(rank)
	}
}

func zeta(n int) (sum float64) {
	for rank := range n {
		sum += power(0.99)(rank)
	}
	return sum
}

// scrambledShare adds up the hot ranks that land on each key. The rest spread evenly.
func scrambledShare(n int) func(int) float64 {
	shares, rest, share := make([]float64, n+1), 1.0, grayShare(1e10+1, 26.46902820178302)
	for rank := range 20000 {
		shares[dist.Hash(int64(rank))%uint64(n+1)] += share(rank)
		rest -= share(rank)
	}
	return func(key int) float64 { return shares[key] + rest/float64(n+1) }
}

func TestKeyDistributionsFit(t *testing.T) {
	const n = 50
	newest := grayShare(n-1, zeta(n-1))
	for _, c := range []struct {
		Distribution
		weight func(key int) float64
	}{
		{Distribution{Name: uniform}, flat},
		{Distribution{Name: sequential}, flat},
		{Distribution{Name: zipf, Exponent: 0.5}, power(0.5)},
		{Distribution{Name: zipf, Exponent: 1}, power(1)},
		{Distribution{Name: zipf, Exponent: 1.7}, power(1.7)},
		{Distribution{Name: zipfian}, scrambledShare(n)},
		{Distribution{Name: latest}, func(key int) float64 { return newest(n - 1 - key) }},
		{Distribution{Name: hotspot, HotKeys: 0.2, HotOps: 0.8}, func(key int) float64 { return map[bool]float64{true: 0.8 / 10, false: 0.2 / 40}[key < 10] }},
		{Distribution{Name: exponential, HotKeys: 0.8, HotOps: 0.95}, func(key int) float64 { return math.Pow(0.05, float64(n-1-key)/(0.8*n)) }},
	} {
		s := New("fit", Mix{Read: 1}).WithRecords(n)
		s.Choice = c.Distribution
		counts := make([]float64, n)
		for _, op := range take(t, s.Run, 1, fitDraws) {
			counts[must(strconv.Atoi(op.Key[1:]))]++
		}
		if !fits(counts, c.weight) {
			t.Errorf("%+v does not fit: %v", c.Distribution, counts)
		}
		if fits(counts, power(0.55)) {
			t.Errorf("%+v fits a wrong distribution too", c.Distribution)
		}
	}
}

func TestSizeDistributionsFit(t *testing.T) {
	ranks := grayShare(20, zeta(20))
	for _, c := range []struct {
		Sizes
		weight func(above10 int) float64
	}{
		{Sizes{Shape: uniform, Min: 10, Max: 29}, flat},
		{Sizes{Shape: zipfian, Min: 10, Max: 29}, ranks},
		{Sizes{Shape: histogram, Histogram: []Bucket{{10, 3}, {29, 1}}}, func(i int) float64 { return map[int]float64{0: 3, 19: 1}[i] }},
		{Sizes{Shape: uniform, Min: 5, Max: 14, Fields: 2}, func(i int) float64 { return 10 - math.Abs(float64(i-9)) }},
	} {
		s := New("fit", Mix{Update: 1, Scan: 1})
		s.Values, s.Scans = c.Sizes, c.Sizes
		counts, mean := make([]float64, 20), 0.0
		for _, op := range take(t, s.Run, 1, fitDraws) {
			counts[op.Size-10]++
			mean += float64(op.Size) / fitDraws
		}
		if described := s.Describe().MeanValueSize; !fits(counts, c.weight) || math.Abs(mean-described) > 0.1 {
			t.Errorf("%+v: counts %v, mean %v, described as %v", c.Sizes, counts, mean, described)
		}
	}
}

func TestMixFits(t *testing.T) {
	s := New("fit", Mix{5, 0, 3, 1, 2, 0.5, 1})
	counts := make([]float64, NumKinds)
	for _, op := range take(t, s.Run, 1, fitDraws) {
		counts[op.Kind]++
	}
	if !fits(counts, func(k int) float64 { return s.Mix[k] }) {
		t.Errorf("got %v", counts)
	}
}

func TestLatestHasItsShareOfALargeTable(t *testing.T) {
	const n = 100000
	ranks := dist.NewGray(n / 2)
	ranks.Grow(n)
	if edge := 1 / zeta(n); ranks.Rank(edge*(1-1e-9)) != 0 || ranks.Rank(edge*(1+1e-9)) != 1 {
		t.Errorf("the newest key's share is not %v", edge)
	}
}

// everyShape returns a workload of all kinds of operation for each distribution, with part of its table loaded.
func everyShape() []Spec {
	var all []Spec
	for _, name := range keyDistributions {
		s := New(name, Mix{1, 1, 1, 1, 1, 1, 1}).WithRecords(20)
		s.FirstRecord, s.Unloaded, s.Keys.Hashed = 5, 5, name == zipfian
		s.Choice = Distribution{Name: name, Exponent: 1.2, HotKeys: 0.2, HotOps: 0.8, Spare: 40}
		s.Values = Sizes{Shape: zipfian, Min: 1, Max: 100, Fields: 3}
		all = append(all, s)
	}
	return all
}

func TestASeedDecidesTheStreamEvenThroughJSON(t *testing.T) {
	for _, s := range everyShape() {
		var sent Spec
		if err := json.Unmarshal(must(json.Marshal(s)), &sent); err != nil {
			t.Fatal(err)
		}
		first := take(t, s.Run, 7, 500)
		if !slices.Equal(first, take(t, sent.Run, 7, 500)) || slices.Equal(first, take(t, s.Run, 8, 500)) {
			t.Errorf("%s: the seed alone does not decide the stream", s.Name)
		}
	}
}

func TestWarmupKeepsToLoadedKeys(t *testing.T) {
	traced := must(Open(file(t, "t.csv", "op,key,size\nput,new,1\nget,a,\ndel,b,\ninsert,c,4\ncas,d,3\n")))
	for _, s := range append(everyShape(), traced) {
		loaded := map[string]bool{}
		for _, op := range take(t, s.Load, 1, 1000) {
			loaded[op.Key] = true
		}
		ops := take(t, s.Warmup, 1, 2000)
		if i := slices.IndexFunc(ops, func(op drawn) bool { return !loaded[op.Key] || op.Kind == Insert || op.Kind == Delete }); i >= 0 {
			t.Errorf("%s warms up with %v", s.Name, ops[i])
		}
		if len(ops) != 2000 || int64(len(loaded)) != s.Records {
			t.Errorf("%s: %d operations over %d keys", s.Name, len(ops), len(loaded))
		}
	}
	empty := New("inserts", Mix{Insert: 1}).WithRecords(0)
	if len(take(t, empty.Warmup, 1, 1)) != 0 || len(take(t, empty.Run, 1, 5)) != 5 {
		t.Error("with nothing loaded there is a run and no warm-up")
	}
}

func TestAKeyIsChosenOnlyOnceItExists(t *testing.T) {
	for _, name := range []string{zipfian, latest, exponential} {
		for _, records := range []string{"1", "2", "100"} {
			s := must(Open("ycsb-d", "requestdistribution="+name, "recordcount="+records, "operationcount=2000"))
			inserted, reused := map[string]bool{}, 0
			for _, op := range take(t, s.Load, 1, 100) {
				inserted[op.Key] = false
			}
			for _, op := range take(t, s.Run, 1, 2000) {
				isNew, exists := inserted[op.Key]
				if exists == (op.Kind == Insert) {
					t.Fatalf("%s over %s records: %v", name, records, op)
				}
				if inserted[op.Key] = isNew || !exists; isNew {
					reused++
				}
			}
			if reused == 0 {
				t.Errorf("%s never chose an inserted key", name)
			}
		}
	}
}

func TestDrawingAllocatesNothing(t *testing.T) {
	all := append(everyShape(), must(Open("write")), must(Open("ycsb-e")))
	for _, row := range []string{"7,key,20,GET_LEASE,2,100\n", `7.25;"a ""b""";20;set;1;100` + "\n"} {
		header := "op_time,key,key_size,op,op_count,size\n"
		if row[1] == '.' {
			header = "op_time;key;key_size;op;op_count;size\n"
		}
		s := must(Open(file(t, "t.csv", header+string(slices.Repeat([]byte(row), 3000)))))
		s.Trace.Speed = 1
		all = append(all, s)
	}
	for _, s := range all {
		stream, op := must(s.Run(1)), new(Op)
		// All in one run, as AllocsPerRun rounds down.
		if n := testing.AllocsPerRun(1, func() {
			for range 1000 {
				if !stream.Next(op) {
					t.Fatal("the stream ended")
				}
			}
		}); n != 0 {
			t.Errorf("%s: %v allocations in 1,000 draws", s.Name, n)
		}
		stream.Close()
	}
}

func BenchmarkDraw(b *testing.B) {
	for _, name := range []string{"write", "mixed", "ycsb-a", "ycsb-d"} {
		b.Run(name, func(b *testing.B) {
			s := must(Open(name))
			stream, op := must(s.Run(1)), new(Op)
			for b.Loop() {
				stream.Next(op)
			}
		})
	}
}

// YCSB's own files are 1,000 operations long, so the start of a stream must be as random as the rest, whatever the seed.
func TestShortStreamsVaryAsChanceAllows(t *testing.T) {
	const seeds, draws = 2000, 1000
	s, statistic := must(Open("ycsb-a")), 0.0
	for seed := range uint64(seeds) {
		stream, op, excess := must(s.Run(seed)), new(Op), -draws/2.0
		for range draws {
			if stream.Next(op); op.Kind == Read {
				excess++
			}
		}
		statistic += excess * excess / (draws / 4)
	}
	if p := (distuv.ChiSquared{K: seeds}).Survival(statistic); p < 0.001 || p > 0.999 {
		t.Errorf("chi-squared is %.0f over %d seeds", statistic, seeds)
	}
}
