package runner

import (
	"context"
	"fmt"
	"path"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sync/errgroup"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/exit"
	"github.com/raftbench/raftbench/bench/internal/machine/agent"
	"github.com/raftbench/raftbench/bench/internal/machine/control"
	"github.com/raftbench/raftbench/bench/internal/machine/probe"
	"github.com/raftbench/raftbench/bench/internal/machine/profile"
	"github.com/raftbench/raftbench/bench/internal/replica/node"
	"github.com/raftbench/raftbench/bench/internal/trial/cluster"
	"github.com/raftbench/raftbench/results"
)

// sample is every counter at one edge of the window.
type sample struct {
	at        time.Time
	mu        sync.Mutex // while it is read
	processes map[child]agent.Process
	machines  map[*cluster.Host]probe.CPUTimes
	nodes     map[backends.NodeID]nodeCounters
}

// nodeCounters start again with each process.
type nodeCounters struct {
	starts int
	syncs  uint64
	sent   *uint64
}

// sampleWindow returns nil for an edge that it could not read. load ends when the last operation has.
func (t *trial) sampleWindow(ctx, load context.Context) (first, last *sample) {
	cluster.Sleep(ctx, time.Until(t.start)-20*time.Millisecond)
	if t.cluster != nil {
		leader := t.cluster.LatestLeader(ctx)
		t.result.LeaderAtStart = uint64(leader)
		for _, e := range t.cluster.Events() {
			t.startTerm = max(t.startTerm, e.Term)
		}
	}
	t.profile(ctx, profile.Start)
	cluster.Sleep(ctx, time.Until(t.start))
	first = t.sample(ctx)
	end := time.Duration(1<<63 - 1)
	if t.Duration > 0 {
		end = time.Until(t.start.Add(t.Duration))
	}
	cluster.Sleep(load, end)
	last = t.sample(ctx)
	t.profile(ctx, profile.Stop)
	return first, last
}

// profile reaches the processes that answer just now. One that was killed leaves no profile.
func (t *trial) profile(ctx context.Context, m control.Method[string, struct{}]) {
	if !t.runner.Profile {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	var calls sync.WaitGroup
	for _, c := range t.children() {
		calls.Go(func() { _, _ = m.Call(ctx, c.caller(), path.Join(c.host.Dir, c.name)) })
	}
	calls.Wait()
}

// sample asks every host at once, so that a distant one does not delay the others' readings.
func (t *trial) sample(ctx context.Context) *sample {
	s := &sample{at: time.Now(), processes: map[child]agent.Process{}, machines: map[*cluster.Host]probe.CPUTimes{},
		nodes: map[backends.NodeID]nodeCounters{}}
	var calls errgroup.Group
	for _, h := range t.hosts {
		calls.Go(func() error { return s.readHost(ctx, h) })
	}
	for _, n := range t.nodes() {
		calls.Go(func() error { s.readNode(ctx, n); return nil })
	}
	if calls.Wait() != nil {
		return nil
	}
	return s
}

func (s *sample) readHost(ctx context.Context, h *cluster.Host) error {
	u, err := h.Usage(ctx)
	processes, cpu, cpuErr := u.Processes, u.Machine, err
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, p := range processes {
		s.processes[child{h, name}] = p
	}
	if cpuErr == nil {
		s.machines[h] = cpu
	}
	return err
}

func (s *sample) readNode(ctx context.Context, n *cluster.Node) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if report, err := n.Poll(ctx); err == nil {
		sent, _ := node.CallTraffic.Call(ctx, n.Caller(), struct{}{}) // nil is not measured
		s.mu.Lock()
		defer s.mu.Unlock()
		s.nodes[n.ID] = nodeCounters{n.Starts(), report.Syncs, sent}
	}
}

func (t *trial) describeUsage(first, last *sample) {
	r, seconds := &t.result, last.at.Sub(first.at).Seconds()
	used := func(c child) float64 { return (last.processes[c].CPU - first.processes[c].CPU).Seconds() }
	var cpu, rss results.Split
	for _, g := range t.generators {
		cpu.Driver += used(g.child)
		rss.Driver += float64(last.processes[g.child].RSSPeakBytes)
		r.Generator.Cores = max(r.Generator.Cores, used(g.child)/seconds)
	}
	if t.cluster != nil {
		cpu.Nodes, rss.Nodes = new(0.0), new(0.0)
	}
	for _, n := range t.nodes() {
		c := child{n.Host, n.Name}
		process, ran := last.processes[c]
		if !ran {
			continue
		}
		*cpu.Nodes += used(c)
		*rss.Nodes += float64(process.RSSPeakBytes)
		usage := results.NodeUsage{Node: uint64(n.ID), Host: n.Host.Name(), Cores: used(c) / seconds, RSSPeakBytes: process.RSSPeakBytes}
		rate := func(from, to uint64) *float64 {
			if to == 0 || to < from {
				return nil
			}
			return new(float64(to-from) / seconds)
		}
		usage.DiskBytesPerSec = rate(first.processes[c].DiskBytes, process.DiskBytes)
		if a, b := first.nodes[n.ID], last.nodes[n.ID]; a.starts == b.starts {
			usage.SyncsPerSec = rate(a.syncs, b.syncs)
			if a.sent != nil && b.sent != nil && len(t.Faults) == 0 { // a closed connection takes its count along
				usage.SentBytesPerSec = rate(*a.sent, *b.sent)
			}
		}
		r.PerNode = append(r.PerNode, usage)
	}
	r.RSSPeak = &rss
	if replies := float64(t.merged.Replies()); replies > 0 {
		r.CPUPerOp = &results.Split{Driver: cpu.Driver * 1e6 / replies}
		if cpu.Nodes != nil {
			r.CPUPerOp.Nodes = new(*cpu.Nodes * 1e6 / replies)
		}
	}
	for h, to := range last.machines {
		from, ok := first.machines[h]
		if share := float64(to.Steal-from.Steal) / float64(to.Total-from.Total); ok && share > 0.05 {
			t.warn("The hypervisor took %.0f%% of the CPU time of %s.", 100*share, h.Name())
		}
	}
}

// checkDisk refuses a trial that would certainly run out of space.
func (t *trial) checkDisk(ctx context.Context) error {
	if t.factory.Connect != nil || !t.factory.Capabilities.Replicated {
		return nil
	}
	const logFiles = 128 << 20 // every library sets aside some space for its log
	agents := t.runner.Machines.Nodes
	need := map[agent.Agent]uint64{}
	for i := range t.Nodes {
		need[agents[i%len(agents)]] += logFiles + uint64(t.Workload.Describe().LoadBytes)
	}
	for a, bytes := range need {
		if free, err := a.FreeDisk(ctx); err == nil && free < bytes {
			return halt{exit.With(exit.CouldNotRun, fmt.Errorf("%s has %s of disk space free, and its nodes need %s: see --data-dir",
				a.Name(), humanize.IBytes(free), humanize.IBytes(bytes)))}
		}
	}
	return nil
}
