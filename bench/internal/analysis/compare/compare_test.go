package compare

import (
	"fmt"
	"slices"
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
	a.Keys, b.Keys = 10, 20
	cases := Cases([]results.Trial{a, b})
	if len(cases) != 2 || cases[1].Title != "write, 64 clients, 3 nodes, keys 20" {
		t.Errorf("got %d cases, the last %q", len(cases), cases[len(cases)-1].Title)
	}
}

func TestWarningsOfOneKindAreJoined(t *testing.T) {
	trials := []results.Trial{
		{Label: "a", Warnings: []string{"fsync is off", "the pacer was 3.5 ms late"}},
		{Label: "b", Warnings: []string{"fsync is off", "the pacer was 800 µs late"}},
		{Label: "c", Warnings: []string{"fsync is off"}},
	}
	want := []string{"fsync is off (every trial).", "the pacer was 3.5 ms late (2 of 3 trials: a, b; figures of the first)."}
	if got := Warnings(trials); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
