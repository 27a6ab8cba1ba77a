package suite

import (
	"fmt"
	"sort"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/internal/workloads"
)

// Rough guesses, for estimating how long a run takes.
const (
	trialOverhead  = 3 * time.Second // starting, electing, healing, checking
	guessedRate    = 50e3            // operations a second at full speed
	guessedBytes   = 50e6            // loaded a second
	guessedLatency = time.Millisecond
)

func seconds(s float64) time.Duration { return time.Duration(min(s, 1e9) * float64(time.Second)) }

// count returns the most operations that the trial sends whatever its duration, or 0.
func (t *Trial) count() int64 {
	if all := t.Workload.Requested.Operations; t.Workload.Trace != nil && (t.Operations == 0 || t.Operations > all) {
		return all
	}
	return t.Operations
}

// window returns the length of the measured window, and whether that is known or depends on the backend's speed.
func (t *Trial) window() (length time.Duration, known bool) {
	count := float64(t.count())
	switch {
	case count == 0:
		return t.Duration, true
	case t.Speed > 0:
		part := count / float64(t.Workload.Requested.Operations)
		length, known = seconds(t.Workload.Trace.Length.Seconds()*part/t.Speed), part == 1
	case t.Pace != nil:
		const horizon = 1e12 // milliseconds
		ms := sort.Search(horizon, func(ms int) bool { return t.Pace.Expected(time.Duration(ms)*time.Millisecond) >= count })
		length, known = time.Duration(ms)*time.Millisecond, true
	default:
		length = seconds(count / min(guessedRate, float64(t.Clients)/guessedLatency.Seconds()))
	}
	if t.Duration > 0 {
		length = min(length, t.Duration)
	}
	return length, known
}

// Estimate returns about how long the trial takes from start to verdict. exact is false if the length of its window
// depends on the backend's speed.
func (t *Trial) Estimate() (d time.Duration, exact bool) {
	window, exact := t.window()
	described := t.Workload.Describe()
	load := seconds(max(float64(described.Records)/guessedRate, float64(described.LoadBytes)/guessedBytes))
	return trialOverhead + load + t.Warmup + window, exact
}

// Estimate is the sum of the trials' estimates.
func (s *Suite) Estimate() (d time.Duration, exact bool) {
	total, exact := 0.0, true
	for i := range s.Trials {
		one, known := s.Trials[i].Estimate()
		total, exact = total+one.Seconds(), exact && known
	}
	return seconds(total).Round(time.Second), exact
}

// What a record costs a node beyond its bytes: its place in the map and the tree, and the room that a Go heap needs over its
// live data.
const (
	recordOverhead = 160
	heapSlack      = 1.5
)

// CheckMemory refuses a data set that cannot fit the memory that all nodes together have. A memory of 0 is unknown.
func (s *Suite) CheckMemory(memory uint64) error {
	described := map[*workloads.Spec]workloads.Description{}
	for i := range s.Trials {
		t := &s.Trials[i]
		copies := t.NodesOf(s.backendOf(t).Factory)
		if memory == 0 || copies == 0 {
			continue
		}
		if _, ok := described[t.Workload]; !ok {
			described[t.Workload] = t.Workload.Describe()
		}
		if err := t.checkMemory(described[t.Workload], float64(memory), copies); err != nil {
			return err
		}
	}
	return nil
}

func (t *Trial) checkMemory(d workloads.Description, memory float64, copies int) error {
	loaded, added := float64(d.Records), t.planned()*d.Mix["insert"]
	if t.Workload.Trace != nil {
		added = float64(d.DistinctKeys-d.Records) * t.planned() / float64(d.Operations)
	}
	data := float64(d.LoadBytes) + added*(d.MeanKeySize+d.MeanValueSize)
	need := (data + (loaded+added)*recordOverhead) * heapSlack * float64(copies)
	if need <= memory {
		return nil
	}
	advice := "shorten the run with --duration or --operations, or lower --value-size"
	switch fits := loaded - (loaded+added)*(1-memory/need); {
	case t.Workload.Trace != nil:
		advice = "scale it down with --value-size, or cut the trace shorter"
	case fits >= 2:
		advice = fmt.Sprintf("scale it down with --keys %.0f, or with --value-size", units.Round(fits/2))
	case loaded > added:
		advice = "scale it down with --keys and --operations, or with --value-size"
	}
	return fmt.Errorf("workload %s is %s records, %s in all; on %s that takes about %s of memory, and there is %s: %s",
		t.WorkloadName, humanize.Comma(int64(loaded+added)), units.Bytes(data), units.Count(copies, "node"),
		units.Bytes(need), units.Bytes(memory), advice)
}

// planned returns the operations that the trial is sure to send: 0 if only the backend's speed decides.
func (t *Trial) planned() float64 {
	window, _ := t.window()
	switch {
	case t.Duration == 0 || window < t.Duration:
		return float64(t.count())
	case t.Pace != nil:
		return t.Pace.Expected(t.Duration)
	}
	return 0
}
