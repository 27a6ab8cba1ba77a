package runner

import (
	"time"

	"github.com/raftbench/raftbench/internal/workloads"
)

// warnings says when not to trust the figures.
func (t *trial) warnings() {
	r := &t.result
	t.generatorWarnings()
	switch n := r.Ops.Intended; {
	case n < 100:
		t.warn("%d operations are too few for p99 and p99.9.", n)
	case n < 1000:
		t.warn("%d operations are too few for p99.9.", n)
	}
	if r.Implementation.Caveat != "" {
		r.Warnings = append(r.Warnings, r.Implementation.Caveat)
	}
	if t.cluster == nil {
		return
	}
	r.Warnings = append(r.Warnings, t.runner.Machines.Sharing(t.Nodes)...)
	if t.factory.Capabilities.Replicated {
		t.machineWarnings()
	}
	if len(t.Faults) == 0 && r.Elections != nil && *r.Elections > 0 {
		t.warn("The leader changed with no fault injected (elections: %d).", *r.Elections)
	}
	for _, f := range r.Faults {
		if !f.TookEffect {
			t.warn("The fault %s at %.1f s had no effect: %s.", f.Do, f.AtMillis/1000, f.Evidence)
		}
	}
	if mix := t.Workload.Mix; t.Scenario == "leader-pause" && mix[workloads.Read]+mix[workloads.Scan]+mix[workloads.RMW]+mix[workloads.CAS] == 0 {
		t.warn("The workload has no reads, so this trial could not show a stale one.")
	}
}

func (t *trial) generatorWarnings() {
	g, latency := t.result.Generator, t.result.Latency
	if g.Cores > 0.9 {
		g.Limited = true
		t.warn("A load generator was saturated, at %.2f cores: it may have set the throughput.", g.Cores)
	}
	if g.Lag == nil || latency == nil {
		return
	}
	const noticeable = 1000 // µs
	if g.Lag.P99 > noticeable && g.Lag.P99 > latency.P99/4 {
		g.Limited = g.Limited || g.Lag.P99 > latency.P99/2
		t.warn("The generator sent late: its lag was %.1f ms at p99, and is part of the latency's %.1f ms.", g.Lag.P99/1000, latency.P99/1000)
	}
}

func (t *trial) machineWarnings() {
	if !t.Raft.Fsync {
		t.warn("raft.fsync is off, so acknowledged writes would not survive a power cut.")
	}
	var syncTime time.Duration
	agents := t.runner.Machines.Nodes
	for _, a := range agents[:min(len(agents), t.Nodes)] {
		h := t.runner.Machines.Host(a)
		if h.InMemory {
			t.warn("The data directory of %s is in memory (%s), so syncs cost nothing.", h.Name, h.FileSystem)
		}
		syncTime = max(syncTime, micros(h.SyncMicros))
	}
	broadcast := syncTime + t.hostsRoundTrip() + t.Regions.Longest()
	if t.Raft.ElectionTimeout < 10*broadcast {
		t.warn("The election timeout, %s, is under ten times the broadcast time, %s.", t.Raft.ElectionTimeout, broadcast.Round(10*time.Microsecond))
	}
}

func micros(us float64) time.Duration { return time.Duration(us * 1000) }

// hostsRoundTrip is the longest that was measured from a machine with nodes.
func (t *trial) hostsRoundTrip() (longest time.Duration) {
	for _, a := range t.runner.Machines.Nodes {
		for _, us := range t.runner.Machines.Host(a).RoundTripMicros {
			longest = max(longest, micros(us))
		}
	}
	return longest
}
