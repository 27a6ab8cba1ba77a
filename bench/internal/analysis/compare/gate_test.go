package compare

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/raftbench/raftbench/results"
)

func trial(label string, throughput, p99 float64) results.Trial {
	return results.Trial{
		Backend: label, Label: label, Workload: "write", Scenario: "none", Nodes: 3, Clients: 64, Status: results.OK,
		Ops: &results.Ops{Intended: 1000, OK: 1000}, Throughput: &throughput, Latency: &results.Latency{P99: p99},
	}
}

// build draws a run whose throughput and p99 are the given multiples of a nominal build's.
type build struct {
	backends, repeats      int
	noise, throughput, p99 float64
}

func (b build) run(random *rand.Rand) *results.Summary {
	s := &results.Summary{}
	draw := func(v float64) float64 { return v * math.Exp(b.noise*random.NormFloat64()) }
	for range b.repeats {
		for i := range b.backends {
			s.Trials = append(s.Trials, trial(fmt.Sprint("b", i), draw(5000*b.throughput), draw(2000*b.p99)))
		}
	}
	return s
}

func steady(repeats int, throughput float64) *results.Summary {
	return build{1, repeats, 0.001, throughput, 1}.run(rand.New(rand.NewPCG(1, uint64(throughput*100))))
}

func judge(t *testing.T, base, next *results.Summary, limits string) *Comparison {
	t.Helper()
	tolerances, err := ParseTolerances(strings.Split(limits, ","))
	if err != nil {
		t.Fatal(err)
	}
	c, err := Runs(base, next, tolerances)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestGateErrorRates(t *testing.T) {
	const samples = 300
	for name, c := range map[string]struct {
		next        build
		verdict     Verdict
		least, most float64
	}{
		"equal builds at 10% noise seldom fail":        {build{1, 10, 0.10, 1, 1}, Fail, 0, 0.05},
		"equal builds at 50% noise seldom fail":        {build{3, 10, 0.50, 1, 1}, Fail, 0, 0.05},
		"equal builds at 3% noise pass":                {build{3, 10, 0.03, 1, 1}, Pass, 0.95, 1},
		"40% less throughput at 10% noise is caught":   {build{1, 10, 0.10, 0.6, 1}, Fail, 0.95, 1},
		"40% more p99 at 10% noise is caught":          {build{1, 10, 0.10, 1, 1.4}, Fail, 0.95, 1},
		"a loss just past the tolerance seldom passes": {build{1, 10, 0.10, 1, 1.11}, Pass, 0, 0.05},
		// Without Holm's correction, six rows on the edge would fail a fifth of the time.
		"six rows at the tolerance seldom fail": {build{3, 10, 0.10, 0.9, 1.1}, Fail, 0, 0.08},
	} {
		t.Run(name, func(t *testing.T) {
			random, base, count := rand.New(rand.NewPCG(7, 7)), c.next, 0
			base.throughput, base.p99 = 1, 1
			for range samples {
				if judge(t, base.run(random), c.next.run(random), "throughput=10%,p99=10%").Verdict == c.verdict {
					count++
				}
			}
			t.Logf("%s in %d of %d", c.verdict, count, samples)
			if share := float64(count) / samples; share < c.least || share > c.most {
				t.Errorf("want a share from %v to %v", c.least, c.most)
			}
		})
	}
}

func decision(c *Comparison) *Decision {
	return c.Rows[slices.IndexFunc(c.Rows, func(r Row) bool { return r.Gate != nil })].Gate
}

func TestOneRepeatDecidesNothing(t *testing.T) {
	for _, base := range []*results.Summary{steady(1, 1), steady(30, 1)} {
		for _, throughput := range []float64{0.1, 1, 10} {
			if c := judge(t, base, steady(1, throughput), "throughput=10%"); c.Verdict != Undecided || decision(c).RepeatsNeeded != 6 {
				t.Errorf("%v times the throughput: %s, %+v", throughput, c.Verdict, decision(c))
			}
		}
	}
}

func TestTheHintedRepeatsMostlyDecide(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	hinted, decided := 0, 0
	for hinted < 60 {
		b := build{1, 6, 0.10, 1, 1}
		d := decision(judge(t, b.run(random), b.run(random), "p99=10%"))
		if b.repeats = d.RepeatsNeeded; b.repeats == 0 || b.repeats > 200 {
			continue
		}
		if hinted++; judge(t, b.run(random), b.run(random), "p99=10%").Verdict != Undecided {
			decided++
		}
	}
	if decided < hinted*2/3 {
		t.Errorf("the hinted repeats decided %d of %d", decided, hinted)
	}
}

func TestGateHeedsStatus(t *testing.T) {
	for _, c := range []struct {
		base, next results.Status
		want       Verdict
	}{
		{results.OK, results.OK, Pass},
		{results.OK, results.Interrupted, Pass},
		{results.OK, results.Failed, Fail},
		{results.OK, results.Undecided, Undecided},
		{results.OK, results.Unsupported, Undecided},
		{results.Failed, results.OK, Undecided},
		{results.Unsupported, results.Unsupported, Undecided},
	} {
		base, next := steady(6, 1), steady(6, 2)
		base.Trials[5].Status, next.Trials[5].Status = c.base, c.next
		if got := judge(t, base, next, "throughput=10%").Verdict; got != c.want {
			t.Errorf("%s then %s: got %s, want %s", c.base, c.next, got, c.want)
		}
	}
}

func TestGateOnEqualValues(t *testing.T) {
	base, next := steady(6, 1), steady(6, 1)
	if got := judge(t, base, next, "errors=0%").Verdict; got != Pass {
		t.Errorf("no errors in either run: %s", got)
	}
	for _, tr := range next.Trials {
		tr.Ops.Failed = 1
	}
	if got := judge(t, base, next, "errors=50%").Verdict; got != Fail {
		t.Errorf("errors where there were none: %s", got)
	}
	if got := judge(t, base, base, "downtime=10%").Verdict; got != Undecided {
		t.Errorf("a metric that was not measured: %s", got)
	}
}

func TestGateRefusesOtherWork(t *testing.T) {
	for want, change := range map[string]func(*results.Trial){
		"nodes is 3, then 5":             func(t *results.Trial) { t.Nodes = 5 },
		"rate is (not set), then 100":    func(t *results.Trial) { t.Rate = 100 },
		"connections is 1, then 64":      func(t *results.Trial) { t.Connections = 64 },
		"groups is 1, then 16":           func(t *results.Trial) { t.Groups = 16 },
		"reads is leader, then any":      func(t *results.Trial) { t.Work = map[string]string{"reads": "any"} },
		"tls is false, then true":        func(t *results.Trial) { t.Work = map[string]string{"tls": "true"} },
		"name is write, then read":       func(t *results.Trial) { t.Workload = "read" },
		"faults is (not set), then kill": func(t *results.Trial) { t.Work = map[string]string{"faults": "kill"} },
	} {
		next := steady(6, 1)
		for i := range next.Trials {
			change(&next.Trials[i])
		}
		if _, err := Runs(steady(6, 1), next, []Tolerance{{Metric: results.P99, Share: 0.1}}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		if c, err := Runs(steady(6, 1), next, nil); err != nil || c.Rows[0].Ratio == nil || !strings.Contains(c.Notes[0], want) {
			t.Errorf("without a gate, %q should be only a note: %+v, %v", want, c, err)
		}
	}
}

func TestGateListsOtherOptionsAndVersions(t *testing.T) {
	next := steady(6, 0.7)
	next.Environment.Version = "v2"
	for i := range next.Trials {
		next.Trials[i].Options = map[string]string{"max_rate": "3500"}
	}
	c := judge(t, steady(6, 1), next, "throughput=10%")
	if got := fmt.Sprint(c.Differences); c.Verdict != Fail || got != "[{raftbench [(not set) v2]} {b0: option max_rate [(not set) 3500]}]" {
		t.Errorf("got %s, %s", c.Verdict, got)
	}
}

func TestGateCannotPassWhatNeverRan(t *testing.T) {
	base, next := steady(6, 1), steady(6, 1)
	other := trial("b0", 1, 1)
	other.Workload = "read"
	base.Trials, next.Planned = append(base.Trials, other), 7
	if got := judge(t, base, next, "p99=10%").Verdict; got != Undecided {
		t.Errorf("a run that was cut short: %s", got)
	}
}

func TestBadTolerances(t *testing.T) {
	for text, want := range map[string]string{
		"p99": "METRIC=PERCENT", "p99=10": "percentage", "p99=-1%": "percentage", "p99=NaN%": "percentage",
		"thruput=1%": "throughput", "throughput=100%": "never fail", "p999=1%,P99.9=2%": "twice",
	} {
		if _, err := ParseTolerances(strings.Split(text, ",")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

// withErrors gives each repeat in turn so many errors in its thousand operations.
func withErrors(s *results.Summary, counts ...int64) *results.Summary {
	for i := range s.Trials {
		n := counts[i%len(counts)]
		s.Trials[i].Ops = &results.Ops{Intended: 1000, OK: 1000 - n, Unknown: n}
	}
	return s
}

func TestGateHeedsErrorsWhateverItWasGiven(t *testing.T) {
	for name, c := range map[string]struct {
		repeats    int
		base, next []int64
		limits     string
		want       Verdict
	}{
		"a few in every repeat":            {6, []int64{0}, []int64{2}, "throughput=10%", Fail},
		"many, in a single repeat":         {1, []int64{0}, []int64{300}, "throughput=10%", Fail},
		"many in two repeats of six":       {6, []int64{0}, []int64{0, 0, 300}, "throughput=10%", Undecided},
		"as many as before":                {6, []int64{3, 9, 5}, []int64{5, 8, 4}, "throughput=10%", Pass},
		"fewer":                            {6, []int64{50}, []int64{0}, "p99=10%", Pass},
		"more, within a given tolerance":   {6, []int64{4}, []int64{6}, "errors=100%", Pass},
		"a p99 that went over the timeout": {6, []int64{9}, []int64{11}, "p99=10%,errors=100%", Fail},
		"a p99 over the timeout in both":   {6, []int64{50}, []int64{50}, "p99=10%", Undecided},
		"a p99 over it in one repeat":      {9, []int64{9}, []int64{9, 9, 9, 9, 9, 9, 9, 9, 11}, "p99=10%", Undecided},
	} {
		base, next := withErrors(steady(c.repeats, 1), c.base...), withErrors(steady(c.repeats, 1), c.next...)
		if got := judge(t, base, next, c.limits).Verdict; got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
