package capacity

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/results"
)

const (
	// margin is what the machine has over what a node was seen to use.
	margin = 1.25
	// busySteps is the share of a run's steps whose use of the cores the machine must cover. The mean would not do: a
	// node that is held back in its busiest moments misses a limit on its tail.
	busySteps = 0.99
)

// resources takes each number from the node that used most, since any node may come to lead.
func (z *sizing) resources(atNeed evidence, rate float64) error {
	need, machine := z.study.required(), &results.Machine{}
	var cores, memory float64
	for _, r := range []struct {
		name, unit string
		grows      bool // with the rate; syncs do not, because writes share them
		from       []*results.Trial
		of         func(results.NodeUsage) *float64
		into       *float64
	}{
		{"node_cores", "cores", true, atNeed.trials, func(n results.NodeUsage) *float64 { return &n.Cores }, &cores},
		{"node_memory", "bytes", false, z.withRebuild(z.memoryRuns), func(n results.NodeUsage) *float64 { return new(float64(n.RSSPeakBytes)) }, &memory},
		{"node_disk_writes", "bytes_per_s", true, atNeed.trials, func(n results.NodeUsage) *float64 { return n.DiskBytesPerSec }, &machine.DiskBytesPerSec},
		{"node_syncs", "per_s", false, atNeed.trials, func(n results.NodeUsage) *float64 { return n.SyncsPerSec }, &machine.DiskSyncsPerSec},
		{"node_network_out", "bytes_per_s", true, atNeed.trials, func(n results.NodeUsage) *float64 { return n.SentBytesPerSec }, &machine.NetworkBytesPerSec},
	} {
		most, seen := busiestNode(r.from, r.of)
		// The machine must keep up through a snapshot, but the figure is what a node uses over a whole cycle.
		mean := atNeed.mean(func(t *results.Trial) float64 {
			own, _ := busiestNode([]*results.Trial{t}, r.of)
			return own
		})
		switch *r.into = margin * most; {
		case !seen:
		case rate < need && r.grows:
			z.add(r.name, mean*need/rate, r.unit, modelled, "the busiest node, scaled up from "+units.Rate(rate))
		case r.into == &memory:
			note := "the peak of any node, with " + units.Count(int(z.work.Records), "key")
			if z.sawSnapshots {
				note += " and through snapshots"
			}
			z.add(r.name, most, r.unit, measured, note)
		default:
			z.add(r.name, mean, r.unit, measured, "the busiest node, at "+units.Rate(rate))
		}
	}
	if memory == 0 {
		return nil // the nodes cannot be seen
	}
	busy, err := z.busyCores(atNeed)
	machine.Cores = max(cores, busy)
	for _, v := range []*float64{&machine.Cores, &machine.DiskSyncsPerSec, &machine.DiskBytesPerSec, &machine.NetworkBytesPerSec} {
		*v = roundUpTwoDigits(*v)
	}
	machine.MemoryBytes, machine.DiskBytes = roundUpBytes(memory, 16<<20), roundUpBytes(z.diskSpace(rate), 1<<30)
	z.plan.Machine = machine
	return err
}

// withRebuild adds the run in which a node sent its whole state to another, and kept the log meanwhile.
func (z *sizing) withRebuild(trials []*results.Trial) []*results.Trial {
	if sr := z.searchOf(Rebuilding); sr != nil && sr.SafeRate != nil && *sr.SafeRate > 0 {
		return slices.Concat(trials, sr.confirmation().trials)
	}
	return trials
}

func busiestNode(trials []*results.Trial, of func(results.NodeUsage) *float64) (most float64, seen bool) {
	for _, t := range trials {
		for _, n := range t.PerNode {
			if v := of(n); v != nil {
				most, seen = max(most, *v), true
			}
		}
	}
	return most, seen
}

// busyCores returns what the busiest node of each step used, in all but the busiest steps of a whole cycle.
func (z *sizing) busyCores(e evidence) (float64, error) {
	type step struct{ cores, weight float64 }
	var steps []step
	total := 0.0
	for _, t := range e.trials {
		if t.Ops == nil { // it failed before its window, and has no timeline
			continue
		}
		timeline, err := z.study.runner.Timeline(t.Dir)
		if err != nil {
			return 0, err
		}
		weight := timeline.StepMillis * e.weight(t)
		for _, nodes := range timeline.Nodes {
			most := 0.0
			for _, n := range nodes {
				most = max(most, n.Cores)
			}
			steps, total = append(steps, step{most, weight}), total+weight
		}
	}
	slices.SortFunc(steps, func(a, b step) int { return cmp.Compare(b.cores, a.cores) })
	left := (1 - busySteps) * total
	for _, s := range steps {
		if left -= s.weight; left < 0 {
			return s.cores, nil
		}
	}
	return 0, nil
}

// diskSpace is modelled: the last snapshot, one being saved and one being received; two cycles of the log, as old
// files are deleted whole and late; half a minute of writes for the same reason; and as much again to spare.
func (z *sizing) diskSpace(rate float64) float64 {
	const framing = 100 // bytes for each record or entry, at most
	data := float64(z.work.LoadBytes) + framing*float64(z.work.Records)
	entries := 2*z.cycleWrites() + z.entries(z.base.Snapshot.Keep, z.base.Snapshot.KeepBytes) + 30*rate*z.burstFactor()*z.writeShare()
	return 2 * (3*data + entries*(z.entryBytes()+framing) + float64(z.system.Describe().DiskBytes))
}

func roundUpTwoDigits(v float64) float64 {
	if v <= 0 {
		return 0
	}
	unit := math.Pow(10, math.Floor(math.Log10(v))-1)
	return units.Round(math.Ceil(v/unit-1e-9) * unit)
}

func roundUpBytes(v float64, unit uint64) uint64 { return uint64(math.Ceil(v/float64(unit))) * unit }

// givesOutFirst says what a higher rate runs into, and which resource was nearest its limit there.
func (z *sizing) givesOutFirst(least *search, cpu, disk float64) string {
	const full = 0.75
	switch {
	case atLeast(least.Capacity) || least.LimitedBy == byQuorum || cpu == 0:
		return least.Reason
	case cpu >= full:
		return fmt.Sprintf("the cores, which were %s busy; %s", units.Percent(min(cpu, 1)), least.Reason)
	case disk >= full:
		return fmt.Sprintf("the disk, which was syncing about %s of the time; %s", units.Percent(disk), least.Reason)
	}
	return fmt.Sprintf("%s, while the cores were only %s busy", least.Reason, units.Percent(cpu))
}
