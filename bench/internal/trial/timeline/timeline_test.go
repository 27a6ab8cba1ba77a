package timeline

import (
	"slices"
	"testing"
	"time"

	"github.com/raftbench/raftbench/bench/internal/trial/system"
	"github.com/raftbench/raftbench/results"
)

// load makes 100 steps of 100 ms, each with 200 operations that arrive at once. latency gives each one's, in
// milliseconds, from when it was due.
func load(latency func(due float64) float64) Load {
	l := Load{StepMillis: 100, Series: make([]results.Point, 100)}
	l.Latency = func(from, until int) (*results.Latency, error) {
		var all []float64
		for i := from * 200; i < until*200; i++ {
			all = append(all, 1000*latency(float64(i)/2))
		}
		if slices.Sort(all); len(all) == 0 {
			return nil, nil
		}
		return &results.Latency{P50: all[len(all)/2], P99: all[len(all)*99/100], Max: all[len(all)-1]}, nil
	}
	for i := range l.Series {
		l.Series[i].AtMillis = float64(100 * i)
		l.Series[i].Latency, _ = l.Latency(i, i+1)
	}
	for i := range 100 * 200 {
		due := float64(i) / 2
		l.Series[min(99, int((due+latency(due))/100))].Arrived++
	}
	return l
}

// stall holds everything that is due in a span until its end.
func stall(due, from, until float64) float64 {
	if due >= from && due < until {
		return until - due + 1
	}
	return 1
}

func TestRecoveryEndsWhenTheTailIsBackAndStaysBack(t *testing.T) {
	tail := func(due, from, until float64) float64 { // one operation in twenty is slow, and the median does not move
		if due >= from && due < until && int(2*due)%20 == 0 {
			return 40
		}
		return 1
	}
	const never = -1
	for name, c := range map[string]struct {
		latency     func(due float64) float64
		least, most float64
	}{
		"no change":                         {func(float64) float64 { return 1 }, 0, 0},
		"never sooner than the outage ends": {func(due float64) float64 { return stall(due, 3003, 3644) }, 641, 800},
		"only the tail is slow":             {func(due float64) float64 { return tail(due, 3000, 6000) }, 2997, 3100},
		"the tail stays slow":               {func(due float64) float64 { return tail(due, 3000, 10000) }, never, never},
		"a second outage after the heal":    {func(due float64) float64 { return max(stall(due, 3003, 3200), stall(due, 7000, 7300)) }, 4297, 4500},
		"a short stall while it lasts":      {func(due float64) float64 { return stall(due, 4000, 4020) }, 1000, 1100},
		"a lone hiccup long after":          {func(due float64) float64 { return max(stall(due, 3003, 3250), stall(due, 9000, 9010)) }, 247, 3100},
	} {
		faults := []results.Fault{{AtMillis: 3003, HealedMillis: new(6003.0), TookEffect: true}}
		if err := load(c.latency).AroundFaults(faults); err != nil {
			t.Fatal(err)
		}
		got := float64(never)
		if faults[0].DrainMillis != nil {
			got = *faults[0].DrainMillis
		}
		if got < c.least || got > c.most {
			t.Errorf("%s: %v ms, want %v to %v", name, got, c.least, c.most)
		}
	}
}

func TestErrorsMeanThatItHasNotRecovered(t *testing.T) {
	l := load(func(float64) float64 { return 1 })
	l.Series[99].Ops.Failed = 1
	faults := []results.Fault{{AtMillis: 3000, TookEffect: true}}
	if err := l.AroundFaults(faults); err != nil || faults[0].DrainMillis != nil {
		t.Errorf("%+v, %v", faults[0], err)
	}
}

func TestBeforeAndAfterStopAtTheNeighbouringFaults(t *testing.T) {
	faults := []results.Fault{{AtMillis: 1000, HealedMillis: new(2000.0)}, {AtMillis: 5000, HealedMillis: new(6000.0)}}
	err := load(func(due float64) float64 { return max(stall(due, 1000, 2000), stall(due, 5000, 6000)) }).AroundFaults(faults)
	if err != nil || faults[0].After.Max != 1000 || faults[1].Before.Max != 1000 || faults[1].During.Max != 1001_000 {
		t.Errorf("%+v, %+v, %v", faults[0].After, faults[1].Before, err)
	}
}

func TestOnlyWhatHappenedInTheWindowCounts(t *testing.T) {
	start := time.Unix(100, 0)
	reported := []system.Event{
		{At: start.Add(-time.Second), Kind: results.ElectionEvent},
		{At: start.Add(2 * time.Second), Kind: results.ElectionEvent},
		{At: start.Add(3 * time.Second), Kind: results.SnapshotEvent, Took: time.Second},
		{At: start.Add(4 * time.Second), Kind: results.InstallEvent},
		{At: start.Add(5 * time.Second), Kind: results.RestartEvent},
	}
	r := &results.Trial{Faults: []results.Fault{{AtMillis: 1000, HealedMillis: new(4500.0)}}, Members: &results.Members{Changes: []results.Change{{AtMillis: 6000}}}}
	if Count(r, reported, start); *r.Elections != 1 || r.Snapshots.Taken != 1 || r.Snapshots.Installed != 1 || r.Snapshots.List[0].AtMillis != 2000 {
		t.Errorf("%d elections, %+v", *r.Elections, r.Snapshots)
	}
	var kinds []string
	for _, e := range Events(r, reported, start) {
		kinds = append(kinds, e.Kind)
	}
	if want := []string{"fault", "election", "snapshot", "install", "heal", "restart", "membership"}; !slices.Equal(kinds, want) {
		t.Errorf("%v, want %v", kinds, want)
	}
}
