package capacity

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/suite"
	"github.com/raftbench/raftbench/bench/internal/trial/fault"
	"github.com/raftbench/raftbench/bench/internal/trial/system"
	"github.com/raftbench/raftbench/internal/workloads"
)

const (
	closedWarmup = time.Second
	// Pessimistic speeds, in bytes a second: of saving a snapshot, and of also sending and loading it.
	slowSave, slowCopy = 64 << 20, 8 << 20
	// never is a limit on the log that no trial reaches.
	never = 1 << 40
)

// cluster is one backend at one size, and the trials that can be made of it.
type cluster struct {
	base   suite.Trial
	system system.System // never started; it says what the trials' systems can do
	nodes  int           // 0 until a system that is running already has told its size
	work   workloads.Description

	judgedAlone bool // a rule of the SLO needs a cluster for each probe
}

// needsOwnCluster reports a rule that a shared cluster cannot answer for one probe. Lost writes are counted only when
// the cluster stops, and a node keeps the memory that an earlier overload made it take.
func needsOwnCluster(rule suite.Threshold) bool {
	name := rule.Measures().Name
	return name == "lost_writes" || name == "memory"
}

func (c *cluster) can(f system.Feature) bool { return c.system.Supports(f) == nil }

// seesNodes reports whether the nodes' usage is measured.
func (c *cluster) seesNodes() bool {
	_, hosted := c.system.(system.Hosted)
	return hosted
}

// reusable reports whether a trial leaves the cluster as it found it, so that the next can do without loading.
func (c *cluster) reusable() bool {
	return c.seesNodes() && !c.judgedAlone && len(c.base.Faults) == 0 && c.base.Workload.Trace == nil && c.work.Mix["insert"]+c.work.Mix["delete"] == 0
}

// startTime is about how long it takes to start a cluster, load it, and in the end check and stop it.
func (c *cluster) startTime() time.Duration {
	t := c.trial(1, c.base.Duration)
	all, _ := t.Estimate()
	return all - t.Duration - t.Warmup
}

// writeShare is the share of operations that add an entry to the log.
func (c *cluster) writeShare() float64 { return 1 - c.work.Mix["read"] - c.work.Mix["scan"] }

func (c *cluster) entryBytes() float64 { return max(c.work.MeanKeySize+c.work.MeanValueSize, 1) }

// entries turns a limit in entries and one in bytes, whichever comes first, into entries. A limit of 0 is none.
func (c *cluster) entries(count, bytes uint64) float64 {
	const head = 19 // the node counts a command's head too
	byBytes := float64(bytes) / (c.entryBytes() + head)
	if count == 0 || bytes == 0 {
		return max(float64(count), byBytes)
	}
	return min(float64(count), byBytes)
}

// cycleWrites is the number of writes from one snapshot to the next. It is 0 if there is no cycle that can be known.
func (c *cluster) cycleWrites() float64 {
	_, takesIt := c.base.Settings["snapshot.every"]
	if c.writeShare() <= 0 || !c.can(system.Snapshots) && (!takesIt || !c.system.Describe().WholeProduct) {
		return 0
	}
	return c.entries(c.base.Snapshot.Every, c.base.Snapshot.EveryBytes)
}

// cycle is the time from one snapshot to the next at a rate, or 0.
func (c *cluster) cycle(rate float64) time.Duration {
	if c.cycleWrites() == 0 {
		return 0
	}
	const longest = 1e9 // seconds
	return time.Duration(min(c.cycleWrites()/(rate*c.burstFactor()*c.writeShare()), longest) * float64(time.Second))
}

// turn is the time from one group's snapshot to the next group's.
func (c *cluster) turn(rate float64) time.Duration {
	return c.cycle(rate) / time.Duration(max(c.base.Groups, 1))
}

// burstFactor is the mean rate over the rate between bursts.
func (c *cluster) burstFactor() float64 {
	period := c.base.Bursts.Length()
	if period == 0 {
		return 1
	}
	return workloads.Pace{Rate: 1, Profile: c.base.Bursts}.Expected(period) / period.Seconds()
}

// savingTime is enough for every node to save a snapshot in turn.
func (c *cluster) savingTime() time.Duration {
	return time.Duration(float64(c.base.Nodes) * float64(c.work.LoadBytes) / slowSave * float64(time.Second)).Round(100 * time.Millisecond)
}

// wholeBursts lengthens a window to whole periods of the bursts.
func (c *cluster) wholeBursts(length time.Duration) time.Duration {
	return roundUp(length, max(c.base.Bursts.Length(), time.Millisecond))
}

func roundUp(length, unit time.Duration) time.Duration {
	if unit == 0 {
		return length
	}
	return time.Duration(math.Ceil(float64(length)/float64(unit))) * unit
}

// trial is a closed loop if rate is 0. A ramp or steps have no steady state, so only the suite's bursts remain.
func (c *cluster) trial(rate float64, length time.Duration) suite.Trial {
	t := c.base
	t.Duration, t.Operations, t.Speed, t.Thresholds, t.Pace, t.Trend = length, 0, 0, nil, nil, workloads.Profile{}
	t.Faults, t.Work, t.Settings = slices.Clone(t.Faults), map[string]string{}, map[string]string{}
	maps.Copy(t.Work, c.base.Work)
	maps.Copy(t.Settings, c.base.Settings)
	delete(t.Work, "operations")
	delete(t.Work, "rate_profile")
	t.Work["duration"] = length.String()
	if rate > 0 {
		t.Pace = &workloads.Pace{Rate: rate, Poisson: c.base.Pace != nil && c.base.Pace.Poisson, Profile: t.Bursts}
		if text := t.ProfileText(); text != "" {
			t.Work["rate_profile"] = text
		}
	}
	return t
}

// closed is a closed loop, at full speed.
func (c *cluster) closed(clients int, length time.Duration) suite.Trial {
	t := c.trial(0, max(length, 10*c.base.Regions.Longest()))
	t.Clients, t.Connections, t.Warmup = clients, min(t.Connections, clients), min(t.Warmup, closedWarmup)
	t.Faults = slices.DeleteFunc(t.Faults, func(f fault.Fault) bool { return f.At >= t.Duration })
	return t
}

// referenceTime is the length of the closed loops that show how fast the machines are just now.
func (c *cluster) referenceTime() time.Duration { return c.base.Duration*3/4 + c.savingTime() }

// ageingTime is spent at full speed on a new cluster. It is slower while its heap and its log grow, which would pass for drift.
func (c *cluster) ageingTime() time.Duration { return c.base.Duration * 3 / 4 }

// spare keeps the leaders off a node that is to be lost. An election is failover, which the plan measures apart.
func spare(t *suite.Trial, lost backends.NodeID) {
	if t.Leader, t.LeadsNone = cmp.Or(t.Leader, 1), lost; t.Leader == lost {
		t.Leader = lost%backends.NodeID(t.Nodes) + 1
	}
}

// under offers a rate under a condition. Unless that is Healthy, node lost is killed during the warm-up, so that
// the requests which die with it are not taken for the steady state.
func (c *cluster) under(condition Condition, lost backends.NodeID, rate float64, length time.Duration) suite.Trial {
	t := c.trial(rate, length)
	if condition != Healthy {
		t.Scenario = string(condition)
		spare(&t, lost)
		inject(&t, fault.Kill, node(lost), -t.Warmup/2)
	}
	return t
}

// rebuild replaces node lost under load.
func (c *cluster) rebuild(lost backends.NodeID, rate float64) suite.Trial {
	t := c.under(Rebuilding, lost, rate, c.rebuildTime())
	if c.can(system.Snapshots) { // a product's new node catches up in its own way
		// The new node gets a snapshot only if the log has been cut, so less than was written must be kept.
		written := float64(c.work.Records) + rate*c.writeShare()*t.Warmup.Seconds()
		t.Snapshot.Keep = min(t.Snapshot.Keep, uint64(max(written/2, 1)))
		t.Settings["snapshot.keep"] = strconv.FormatUint(t.Snapshot.Keep, 10)
		inject(&t, fault.Snapshot, node(c.others(lost)...), t.Duration/20)
	}
	inject(&t, fault.Replace, node(lost), t.Duration*3/10)
	return t
}

func (c *cluster) rebuildTime() time.Duration {
	return c.wholeBursts(c.base.Duration + time.Duration(c.work.LoadBytes/slowCopy)*time.Second + (20 * c.base.Regions.Longest()).Round(time.Second))
}

// failover kills the leader under rate.
func (c *cluster) failover(rate float64) suite.Trial {
	t := c.trial(rate, max(c.base.Duration, 8*c.base.Raft.ElectionTimeout))
	t.Scenario = "failover"
	inject(&t, fault.Kill, fault.Nodes{"leader"}, t.Duration/5)
	return t
}

func inject(t *suite.Trial, do fault.Kind, target fault.Nodes, at time.Duration) {
	t.Faults = append(t.Faults, fault.Fault{Do: do, Target: target, At: at, Count: 1})
	slices.SortStableFunc(t.Faults, func(a, b fault.Fault) int { return cmp.Compare(a.At, b.At) })
	spec := fault.Spec{"do": string(do), "target": strings.Join(target, "+"), "at": at.String()}
	t.Work["faults"] = strings.TrimPrefix(t.Work["faults"]+"; "+spec.String(), "; ")
}

func node(ids ...backends.NodeID) (names fault.Nodes) {
	for _, id := range ids {
		names = append(names, strconv.FormatUint(uint64(id), 10))
	}
	return names
}

func (c *cluster) others(lost backends.NodeID) (ids []backends.NodeID) {
	for id := backends.NodeID(1); int(id) <= c.nodes; id++ {
		if id != lost {
			ids = append(ids, id)
		}
	}
	return ids
}

// follower is the node to lose where all are alike.
func (c *cluster) follower() backends.NodeID {
	if last := backends.NodeID(c.nodes); c.base.Leader != last {
		return last
	}
	return 1
}
