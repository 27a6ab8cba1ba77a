package driver

import (
	"errors"
	"time"

	"github.com/raftbench/raftbench/internal/workloads"
)

// Load is the work of one generator.
type Load struct {
	Workload *workloads.Spec
	Ranges   workloads.Ranges // the keys of each Raft group
	Seed     uint64
	Share    Share
	Region   string // where its clients are; empty if the trial has no regions

	Pace        *workloads.Pace // nil in a closed loop, and with Speed
	Speed       float64         // above 0: the trace's own pace, times this
	Clients     int             // of all generators together
	Connections int             // likewise; from one for each generator up to Clients
	Duration    time.Duration
	Operations  int64
	Warmup      time.Duration
	Timeout     time.Duration
}

// Each phase has its own values.
const (
	saltLoad = iota
	saltWarmup
	saltWindow
)

// StepLength gives a timeline a few hundred points at most.
func (l Load) StepLength() time.Duration {
	if l.Duration == 0 {
		return 250 * time.Millisecond
	}
	step := 100 * time.Millisecond
	if l.Duration > 300*step {
		step = (l.Duration/300 + time.Second - 1).Truncate(time.Second)
	}
	return step
}

// phases returns the warm-up and the window, which opens at start. The warm-up has a stream of its own, so that
// the window's operations do not depend on how fast the backend was before it.
func (l Load) phases(start time.Duration) (warmup, window *phase, err error) {
	clients := l.Share.count(l.Clients)
	window = &phase{share: l.Share, start: start, end: never, limit: l.Operations, clients: clients,
		timeout: l.Timeout, salt: saltWindow, measured: true}
	warmup = &phase{share: l.Share, start: start - l.Warmup, end: start, clients: clients, timeout: l.Timeout, salt: saltWarmup}
	if l.Duration > 0 {
		window.end = start + l.Duration
	}
	if l.Operations > 0 || l.Workload.Trace != nil {
		// A window that closes with its last reply opens on an idle server, or it would pay for the warm-up's tail.
		warmup.end -= min(l.Warmup/4, 250*time.Millisecond)
	}
	switch {
	case l.Speed > 0:
		trace := l.Workload.Trace
		window.schedule = func(op *workloads.Op) time.Duration { return op.At }
		mean := float64(trace.Facts.Operations) / max(trace.Length, time.Second).Seconds() * l.Speed
		warmup.schedule = schedule(workloads.Pace{Rate: mean}, l.Seed+1)
	case l.Pace != nil:
		window.schedule = schedule(*l.Pace, l.Seed)
		warmup.schedule = schedule(workloads.Pace{Rate: l.Pace.StartRate(), Poisson: l.Pace.Poisson}, l.Seed+1)
	}
	if window.stream, err = l.Workload.Run(l.Seed); err != nil {
		return nil, nil, err
	}
	if warmup.stream, err = l.Workload.Warmup(l.Seed); err != nil {
		return nil, nil, errors.Join(err, window.stream.Close())
	}
	return warmup, window, nil
}

func schedule(pace workloads.Pace, seed uint64) func(*workloads.Op) time.Duration {
	arrivals := pace.Arrivals(seed)
	return func(*workloads.Op) time.Duration { return arrivals.Next() }
}
