package compare

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/raftbench/raftbench/results"
)

func TestRank(t *testing.T) {
	s := &results.Summary{}
	for i := range 6 {
		drift := float64(i) * 10
		broken := trial("broken", 9000, 1)
		if i == 3 {
			broken.Status = results.Failed
		}
		s.Trials = append(s.Trials, broken, trial("slow", 500+drift, 1), trial("close", 995+drift, 1), trial("fast", 1000+drift, 1))
	}
	c, err := Rank(s)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, r := range c.Rows[:4] {
		got = append(got, fmt.Sprint(r.Rank, " ", r.Label, ": ", r.Finding))
	}
	want := []string{"1 fast: best median", "2 close: no clear difference", "3 slow: worse", "0 broken: not compared"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	if e := c.Rows[0].Value; e.Median != 1025 || *e.Low != 1000 || *e.High != 1050 {
		t.Errorf("six repeats span their interval: got %+v", e)
	}
}

func TestFiveRepeatsHaveNoInterval(t *testing.T) {
	if e := Median([]float64{5, 1, 4, 2, 300}); e.Median != 4 || e.Low != nil || e.High != nil {
		t.Errorf("got %+v", e)
	}
}

func TestCasesOfOneTitleSayHowTheyDiffer(t *testing.T) {
	a, b := trial("x", 1, 1), trial("x", 1, 1)
	a.Work, b.Work = map[string]string{"workload.distribution": "uniform"}, map[string]string{"workload.distribution": "latest"}
	cases := Cases([]results.Trial{a, b})
	if len(cases) != 2 || cases[1].Title != "write, 64 clients, 3 nodes, workload.distribution latest" {
		t.Errorf("got %d cases, the last %q", len(cases), cases[len(cases)-1].Title)
	}
}

func TestWarningsOfOneKindAreJoined(t *testing.T) {
	trials := []results.Trial{
		{Label: "a", Warnings: []string{"fsync is off", "the pacer was 3.5 ms late"}},
		{Label: "b", Warnings: []string{"fsync is off", "the pacer was 800 µs late"}},
		{Label: "c", Warnings: []string{"fsync is off"}},
	}
	want := []string{"One machine runs it all.", "fsync is off (every trial).", "the pacer was 800 µs to 3.5 ms late (2 of 3 trials: a, b)."}
	trials[2].Warnings = append(trials[2].Warnings, want[0])
	if got := Warnings(&results.Summary{Warnings: want[:1], Trials: trials}); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestTitlesStateTheRealLoad(t *testing.T) {
	const rest = "64 clients on 8 connections, 3 nodes"
	for want, work := range map[string]map[string]string{
		"write, " + rest + ", 90 s":                                                                 {"duration": "1m30s"},
		"write, 500/s at the recorded pace, up to " + rest:                                          {"speed": "1"},
		"write, 500/s at 11× the recorded pace, up to " + rest:                                      {"speed": "11"},
		"write, 400/s offered evenly, up to " + rest + " in a + b with clients in a":                {"arrival": "constant", "regions.nodes": "a,b", "regions.clients": "a"},
		"write, 500/s offered on average with Poisson arrivals (400/s at 2x for 1s), up to " + rest: {"arrival": "poisson", "rate_profile": "2x for 1s"},
	} {
		tr := trial("x", 1, 1)
		if tr.Work, tr.Connections, tr.WindowMillis = work, 8, 2000; work["arrival"] != "" {
			tr.Rate = 400
		}
		c := Cases([]results.Trial{tr})[0]
		if paced := work["duration"] == ""; c.Title != want || paced != (c.Deciding().Name == "p99") {
			t.Errorf("got %q judged by %s, want %q", c.Title, c.Deciding().Name, want)
		}
	}
}

func findings(c *Comparison, metric string) (found []string) {
	for _, r := range c.Rows {
		if r.Metric == metric {
			found = append(found, strings.TrimSpace(r.Label+" "+r.SweptValue)+": "+r.Finding)
		}
	}
	return found
}

func TestTooFewRepeatsAreNotCalledNoDifference(t *testing.T) {
	// Four repeats could show one difference, but not one among the four rows.
	for repeats, want := range map[int]string{1: TooFewRepeats, 3: TooFewRepeats, 4: TooFewRepeats, 6: Worse} {
		base, next := steady(repeats, 1), steady(repeats, 0.5)
		for i := range next.Trials {
			next.Trials[i].Latency = base.Trials[i].Latency
		}
		c, err := Runs(base, next, nil)
		if err != nil || c.Rows[0].Finding != want || (c.RepeatsNeeded == 6) != (want == TooFewRepeats) {
			t.Errorf("%d repeats: %+v, %v", repeats, c, err)
		}
	}
}

func TestEqualRunsSeldomDifferInAnyRow(t *testing.T) {
	const samples = 100
	random, b := rand.New(rand.NewPCG(5, 5)), build{5, 8, 0.1, 1, 1}
	corrected, raw := 0, 0
	for range samples {
		c, _ := Runs(b.run(random), b.run(random), nil)
		if slices.ContainsFunc(c.Rows, func(r Row) bool { return r.Finding == Better || r.Finding == Worse }) {
			corrected++
		}
		if slices.ContainsFunc(c.Rows, func(r Row) bool { return *r.RawP <= alpha }) {
			raw++
		}
	}
	if corrected > samples/20 || raw < samples/5 {
		t.Errorf("of %d pairs of equal runs, %d had a finding; uncorrected, %d would", samples, corrected, raw)
	}
}

func TestAnUnansweredPercentileWinsNothing(t *testing.T) {
	s := &results.Summary{}
	for i := range 6 {
		quitter, slow := trial("quitter", 1000, 20e3), trial("slow", 1000, 90e3+float64(i))
		quitter.Ops = &results.Ops{Intended: 1000, OK: 900, Failed: 100}
		s.Trials = append(s.Trials, quitter, slow)
	}
	c, err := Rank(s)
	if want := []string{"slow: best median", "quitter: worse"}; err != nil || !slices.Equal(findings(c, "p99"), want) {
		t.Errorf("got %q, %v", findings(c, "p99"), err)
	}
	text, err := json.Marshal(c)
	if err != nil || !strings.Contains(string(text), `"median":"over the timeout"`) || !strings.Contains(c.Errors[0], "600 of 6,000 operations (10%)") {
		t.Errorf("got %s, %v", text, err)
	}
	s.Trials = s.Trials[:1]
	if c, _ = Rank(s); !slices.Equal(findings(c, "p99"), []string{"quitter: not compared"}) {
		t.Errorf("alone: %q", findings(c, "p99"))
	}
}

func TestSweptValuesAreComparedWithEachOther(t *testing.T) {
	s := &results.Summary{}
	for i := range 6 {
		for value, p99 := range map[string]float64{"1s": 1000, "150ms": 150, "300ms": 300} {
			tr := trial("x", 1000, p99+float64(i))
			tr.Swept = map[string]string{"raft.election_timeout": value}
			s.Trials = append(s.Trials, tr)
		}
	}
	c, err := Rank(s)
	if want := []string{"x 150ms: best median", "x 300ms: worse", "x 1s: worse"}; err != nil || !slices.Equal(findings(c, "p99"), want) {
		t.Errorf("got %q, %v", findings(c, "p99"), err)
	}
	if sweeps := Sweeps(Cases(s.Trials)); len(sweeps) != 1 || !slices.Equal(sweeps[0].Numbers(), []float64{0.15, 0.3, 1}) {
		t.Errorf("got %+v", sweeps)
	}
}

func TestTrialsOfAnotherTopologyAreAnotherCase(t *testing.T) {
	trials := slices.Repeat([]results.Trial{trial("a", 1, 1)}, 5)
	trials[1].Groups = 1 // as is one that stores none
	trials[2].Groups, trials[3].Work, trials[4].Work = 64, map[string]string{"reads": "any"}, map[string]string{"tls": "true"}
	var got []string
	for _, c := range Cases(trials) {
		got = append(got, strings.TrimPrefix(c.Title, "write, 64 clients, 3 nodes, "))
	}
	want := []string{"1 group, reads at the leader, no TLS", "64 groups, reads at the leader, no TLS",
		"1 group, reads at any replica, no TLS", "1 group, reads at the leader, TLS"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	if sweeps := Sweeps(Cases(trials)); len(sweeps) != 1 || len(sweeps[0].Series[0].Groups) != 2 {
		t.Errorf("the line over the groups mixes in other reads or TLS: %+v", sweeps)
	}
}
