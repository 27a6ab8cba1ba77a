package verdict

import (
	"fmt"
	"time"

	"github.com/raftbench/raftbench/bench/internal/suite"
	"github.com/raftbench/raftbench/bench/internal/trial/fault"
	"github.com/raftbench/raftbench/internal/workloads"
	"github.com/raftbench/raftbench/results"
)

// doubts gathers the reasons not to trust a trial's metrics.
type doubts []results.Warning

func (d *doubts) add(format string, args ...any) { *d = append(*d, fmt.Sprintf(format, args...)) }

// warnings also sets what the result says of other programs, and whether the generator was the limit.
func warnings(t suite.Trial, o Observations, r *results.Trial) []results.Warning {
	var d doubts
	crowded := d.machines(o, r)
	d.generator(o, r, crowded)
	switch n := r.Ops.Intended; {
	case n < 100:
		d.add("%d operations are too few for p99 and p99.9.", n)
	case n < 1000:
		d.add("%d operations are too few for p99.9.", n)
	}
	if _, groups := silentGroups(r); len(groups) > 0 {
		d.add("No operation succeeded%s, but too few were sent there to call that a failure.", inGroups(groups...))
	}
	if r.Implementation.Overhead != "" {
		d = append(d, r.Implementation.Overhead)
	}
	if r.Implementation.Caveat != "" {
		d = append(d, r.Implementation.Caveat)
	}
	d.disks(t, o)
	d.faults(t, o, r)
	return d
}

// machines reports whether something other than the trial kept a machine's cores busy.
func (d *doubts) machines(o Observations, r *results.Trial) (crowded bool) {
	for _, m := range o.Machines {
		if r.OtherCores == nil || m.Others > *r.OtherCores {
			r.OtherCores = new(m.Others)
		}
		if m.Steal > 0.05*m.Cores {
			crowded = true
			d.add("The hypervisor took %.0f%% of the CPU time of %s.", 100*m.Steal/m.Cores, m.Name)
		}
		// The kernel's own threads count as others, and on a large machine with idle cores others do no harm.
		if m.Others > max(0.25, 0.1*m.Cores) && m.Others+m.Ours > 0.5*m.Cores {
			crowded = true
			d.add("Other programs took %.1f of the %.0f cores of %s.", m.Others, m.Cores, m.Name)
		}
	}
	return crowded
}

func (d *doubts) generator(o Observations, r *results.Trial, crowded bool) {
	g := r.Generator
	if g.Cores > 0.9*max(o.GeneratorCores, 1) {
		g.Limited = true
		d.add("A load generator was saturated, at %.2f cores: it may have set the throughput.", g.Cores)
	}
	const noticeable = 1000 // µs
	if g.Lag == nil || r.Latency == nil || g.Lag.P99 <= max(noticeable, r.Latency.P99/4) {
		return
	}
	cause := "The generator sent late"
	if crowded {
		cause = "The machine was too busy for operations to be sent on time"
	} else if g.Lag.P99 > r.Latency.P99/2 {
		g.Limited = true
	}
	d.add("%s: the lag was %.1f ms at p99, and is part of the latency.", cause, g.Lag.P99/1000)
}

func (d *doubts) disks(t suite.Trial, o Observations) {
	if len(o.DiskHosts) == 0 {
		return
	}
	if o.Mounted {
		d.add("The nodes wrote through a FUSE file system, which costs speed: compare only with other trials that did.")
	}
	if o.Caveat != "" {
		d.add("%s", o.Caveat)
	}
	if !t.Raft.Fsync {
		d.add("raft.fsync is off, so acknowledged writes would not survive a power cut.")
	}
	var syncTime time.Duration
	for _, h := range o.DiskHosts {
		if h.InMemory {
			d.add("The data directory of %s is in memory (%s), so syncs cost nothing.", h.Name, h.FileSystem)
		}
		syncTime = max(syncTime, time.Duration(h.SyncMicros*1000))
	}
	if broadcast := syncTime + o.RoundTrip + t.Regions.Longest(); t.Raft.ElectionTimeout < 10*broadcast {
		d.add("The election timeout, %s, is under ten times the broadcast time, %s.", t.Raft.ElectionTimeout, broadcast.Round(10*time.Microsecond))
	}
}

func (d *doubts) faults(t suite.Trial, o Observations, r *results.Trial) {
	if len(t.Faults) == 0 && r.Elections != nil && *r.Elections > 0 {
		d.add("The leader changed with no fault injected (elections: %d).", *r.Elections)
	}
	idle := 0
	for _, f := range r.Faults {
		if f.Background && !f.TookEffect {
			idle++
		}
	}
	if idle > 0 {
		d.add("%d of the %d faults had no effect; each one's evidence says why.", idle, len(r.Faults))
	}
	if len(o.LeftOut) > 0 {
		d.add("Chaos left out the faults that this backend or its machines do not support: %v.", o.LeftOut)
	}
	mix := t.Workload.Mix
	reads := mix[workloads.Read]+mix[workloads.Scan]+mix[workloads.RMW]+mix[workloads.CAS] > 0
	*d = append(*d, fault.Caveats(t.Faults, fault.Setting{Nodes: r.Nodes, Reads: reads})...)
}
