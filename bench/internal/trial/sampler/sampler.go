// Package sampler reads the load, the nodes and the machines at each step of a trial's window. The progress line, the
// timeline and the trial's totals all come from its samples.
package sampler

import (
	"context"
	"sync"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/generator/driver"
	"github.com/raftbench/raftbench/bench/internal/machine/agent"
	"github.com/raftbench/raftbench/bench/internal/trial/fault"
	"github.com/raftbench/raftbench/bench/internal/trial/system"
)

// liveInterval is how often the load is read. A generator has to stop for that, so it is not done at every step.
const liveInterval = 500 * time.Millisecond

// lastLookTimeout bounds the wait for a generator that no longer answers.
const lastLookTimeout = 5 * time.Second

// Config says what to sample, and when.
type Config struct {
	System     system.System
	Hosts      []*system.Host
	Generators []system.Child
	InForce    func() []fault.Kind
	Start      time.Time     // of the window
	Window     time.Duration // 0 if the load decides when it closes
	Step       time.Duration
	Live       func(Live) // is called about twice a second; may be nil
}

// Sample is every counter at one moment.
type Sample struct {
	At     time.Duration // from the start of the window
	Usage  map[*system.Host]agent.Usage
	Syncs  map[backends.NodeID]int64
	Leader backends.NodeID // or the last one; set only at the window's edges and in Live
}

// Live is a look at a window that is still open.
type Live struct {
	Sample
	Nodes     []system.Child
	Load      driver.Progress
	Rate      float64 // replies a second since the last look
	Faults    []fault.Kind
	SentBytes map[system.Child]float64 // as last read
}

// Run samples from the start of the window to its end, or until load ends.
func Run(ctx, load context.Context, cfg Config) *Series {
	s := &Series{generators: cfg.Generators, sent: map[system.Child]curve{}, read: map[*system.Host]time.Duration{}}
	if !system.Sleep(load, time.Until(cfg.Start)) {
		return s
	}
	window, closeWindow := context.WithCancel(load)
	defer closeWindow()
	if cfg.Window > 0 {
		defer time.AfterFunc(time.Until(cfg.Start.Add(cfg.Window)), closeWindow).Stop()
	}
	s.add(cfg.sample(ctx, true))
	var readers sync.WaitGroup
	for _, h := range cfg.Hosts {
		readers.Go(func() { cfg.followTraffic(ctx, window, h, s) })
	}
	if cfg.Live != nil {
		readers.Go(func() { cfg.followLoad(ctx, load, s) })
	}
	for cfg.awaitStep(window, 1) {
		s.add(cfg.sample(ctx, false))
	}
	s.add(cfg.sample(ctx, true))
	readers.Wait()
	s.nodes = system.ChildrenOf(cfg.System)
	return s
}

// awaitStep sleeps until the end of so many steps, counting this one.
func (cfg Config) awaitStep(window context.Context, steps int) bool {
	next := time.Since(cfg.Start).Truncate(cfg.Step) + time.Duration(steps)*cfg.Step
	if cfg.Window > 0 && next >= cfg.Window {
		<-window.Done()
	}
	return system.Sleep(window, time.Until(cfg.Start.Add(next)))
}

// sample asks every host at once, so that a distant one does not delay the others' readings. A host that fails is
// left out, as its loss ends the trial by another way.
func (cfg Config) sample(ctx context.Context, askNodes bool) Sample {
	s := Sample{At: time.Since(cfg.Start), Usage: map[*system.Host]agent.Usage{}, Syncs: map[backends.NodeID]int64{}}
	var mu sync.Mutex
	var calls sync.WaitGroup
	for _, h := range cfg.Hosts {
		calls.Go(func() {
			if usage, err := h.Usage(ctx); err == nil {
				mu.Lock()
				defer mu.Unlock()
				s.Usage[h] = usage
			}
		})
	}
	if askNodes { // which also brings their counts up to date
		brief, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
		s.Leader, _ = cfg.System.Leader(brief)
		cancel()
	}
	calls.Wait()
	if nodes, ok := cfg.System.(system.Nodes); ok {
		for _, c := range system.ChildrenOf(cfg.System) {
			s.Syncs[c.Node] = nodes.State(c.Node).Counts[system.Syncs]
		}
	}
	return s
}

// followTraffic reads a host's sockets at each step, or less often where the trial would feel it: on a busy machine,
// since the kernel walks its whole table, or if the sockets are so many that it would take a hundredth of a core.
func (cfg Config) followTraffic(ctx, window context.Context, h *system.Host, s *Series) {
	const socketCost = 250 * time.Microsecond // a hundred times what one takes to read
	for last := false; ; {
		at := time.Since(cfg.Start)
		traffic, err := h.Traffic(ctx)
		if err != nil || traffic.SentBytes == nil {
			return
		}
		s.addTraffic(at, h, traffic, system.ChildrenOf(cfg.System))
		if last {
			return
		}
		pause := time.Duration(traffic.Sockets) * socketCost
		if s.busy(h) {
			pause = max(pause, time.Second)
		}
		last = !cfg.awaitStep(window, 1+int(pause/cfg.Step))
	}
}

// followLoad goes on while the last replies are awaited. Its last look, once the load has ended, has the final counts.
func (cfg Config) followLoad(ctx, load context.Context, s *Series) {
	var before Live
	calls, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(load, func() { time.AfterFunc(lastLookTimeout, cancel) })()
	for running := true; running; {
		running = system.Sleep(load, liveInterval)
		now := Live{Sample: cfg.sample(calls, true), Nodes: system.ChildrenOf(cfg.System), Faults: cfg.InForce(), SentBytes: s.lastSent()}
		for _, g := range cfg.Generators {
			part, err := driver.CallProgress.Call(calls, g.Caller(), struct{}{})
			if err != nil {
				return
			}
			now.Load.Add(part)
		}
		now.Rate = float64(max(now.Load.Arrived-before.Load.Arrived, 0)) / (now.At - before.At).Seconds()
		cfg.Live(now)
		before = now
	}
}
