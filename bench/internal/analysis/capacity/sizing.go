package capacity

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat/distuv"

	"github.com/raftbench/raftbench/bench/internal/trial/system"
	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/results"
)

const (
	measured = "measured"
	modelled = "modelled"
)

// sizing works out the numbers of a plan. What was not measured, and what would follow from it, is left out.
type sizing struct {
	*candidate
	study         *study
	rebuildMillis float64
	memoryRuns    []*results.Trial
	sawSnapshots  bool // those runs are known to have held one
}

func (z *sizing) add(name string, value float64, unit, basis, note string) {
	z.plan.Figures = append(z.plan.Figures, results.Figure{Name: name, Value: value, Unit: unit, Basis: basis, Note: note})
}

func (z *sizing) headroom(least *search) {
	z.add("capacity", *least.Rate, "per_s", measured, fmt.Sprintf("when %s; limited by %s", least.condition, least.LimitedBy))
	z.add("headroom", *least.SafeRate/z.study.required()-1, "share", measured, "the safe rate over the need, less one")
	if healthy := z.searchOf(Healthy); least.LimitedBy == byHealthy {
		least = healthy
	}
	// The resource that is nearest its limit at capacity is the one to buy more of.
	var cpu, disk float64
	// A probe far above the capacity was lucky, or too short to meet what limits it.
	if t := least.busiest(1.05 * *least.Rate); t != nil && z.seesNodes() {
		probe, at := least.probeOf(t), ", at "+units.Rate(t.Rate)
		if cpu = probe.mean(z.cpuShare); cpu > 0 {
			z.add("cpu_use_at_capacity", cpu, "share", measured, "of the busiest machine's cores"+at)
		}
		// A share above 1 shows that syncs under load are quicker than the idle one, so the model says nothing then.
		if share := probe.mean(z.syncShare); share > 0 && share <= 1 {
			disk = share
			z.add("disk_use_at_capacity", disk, "share", modelled, "syncs a second times an idle sync's time"+at)
		}
	}
	z.plan.GivesOutFirst = z.givesOutFirst(least, cpu, disk)
}

// cpuShare is how busy nodes and generators kept the busiest machine.
func (z *sizing) cpuShare(t *results.Trial) (most float64) {
	hosts := z.study.runner.Environment.Hosts
	for _, h := range hosts {
		used := 0.0
		for _, n := range t.PerNode {
			if n.Host == h.Name || len(hosts) == 1 {
				used += n.Cores
			}
		}
		if t.Generator != nil && (slices.Contains(h.Roles, "driver") || len(hosts) == 1) {
			used += t.Generator.Cores
		}
		most = max(most, used/float64(max(h.Cores, 1)))
	}
	return most
}

func (z *sizing) syncShare(t *results.Trial) (most float64) {
	for _, n := range t.PerNode {
		if n.SyncsPerSec != nil {
			most = max(most, *n.SyncsPerSec*z.slowestSyncMicros()/1e6)
		}
	}
	return most
}

func (z *sizing) slowestSyncMicros() (slowest float64) {
	for _, h := range z.study.runner.Environment.Hosts {
		slowest = max(slowest, h.SyncMicros)
	}
	return slowest
}

func (z *sizing) rebuilding() {
	sr := z.searchOf(Rebuilding)
	if sr == nil || sr.SafeRate == nil || *sr.SafeRate == 0 {
		return
	}
	z.rebuildMillis = median(sr.held(), func(t *results.Trial) float64 { return replacement(t).TookMillis })
	z.add("rebuild_time", z.rebuildMillis, "ms", measured,
		fmt.Sprintf("%s of data; median of %s that met the SLO", units.Bytes(float64(z.work.LoadBytes)), units.Count(len(sr.held()), "probe")))
	// A follower rejoins if the log that was written while its snapshot travelled is still there.
	transfer := median(sr.held(), transferMillis)
	kept := z.entries(z.base.Snapshot.Keep, z.base.Snapshot.KeepBytes)
	// The model is left out if a node did rejoin at a higher rate, as where a leader holds its log back.
	if transfer > 0 && z.can(system.Snapshots) && kept/(transfer/1e3) >= sr.busiest(math.Inf(1)).Rate*z.writeShare() {
		z.add("rejoin_write_rate", kept/(transfer/1e3), "per_s", modelled,
			fmt.Sprintf("%s entries kept, over %s to get a snapshot", units.Number(kept), units.Millis(transfer)))
	}
}

// transferMillis runs from when a replacement's process is up until it has loaded a snapshot, of every group.
func transferMillis(t *results.Trial) float64 {
	change := replacement(t)
	took := change.TookMillis
	if t.Snapshots != nil {
		for _, s := range t.Snapshots.List { // in order of time
			if s.Installed && s.AtMillis >= change.AtMillis {
				if took = min(change.TookMillis, s.AtMillis+s.TookMillis-change.AtMillis); t.Groups <= 1 {
					break
				}
			}
		}
	}
	if len(change.Phases) > 0 && change.Phases[0].Name == "start" {
		took -= change.Phases[0].TookMillis
	}
	return took
}

func (z *sizing) failover(trials []*results.Trial, rate float64) {
	trials = slices.DeleteFunc(trials, func(t *results.Trial) bool { return t.DowntimeMillis == nil })
	if len(trials) == 0 {
		return
	}
	downtime := median(trials, func(t *results.Trial) float64 { return *t.DowntimeMillis })
	z.add("failover_downtime", downtime, "ms", measured, fmt.Sprintf("median of %s, at %s", units.Count(len(trials), "leader kill"), units.Rate(rate)))
	mtbf, mttr := z.study.MTBF, z.study.MTTR
	down := unavailability(z.nodes, mtbf.Seconds(), mttr.Seconds()+z.rebuildMillis/1e3, downtime/1e3)
	z.add("availability", 1-down, "availability", modelled, fmt.Sprintf("each node fails every %s, and is replaced in %s", formatSpan(mtbf), formatSpan(mttr)))
	z.add("expected_downtime", down*units.Year.Seconds(), "s_per_year", modelled, "failovers and lost majorities; failures are independent")
}

// unavailability is the share of time without service: one failover for each failure of the leader, and the time in
// which too many nodes are down at once. All times are in seconds.
func unavailability(nodes int, mtbf, repair, failover float64) float64 {
	down := distuv.Binomial{N: float64(nodes), P: repair / (mtbf + repair)}
	noMajority := 0.0
	for k := (nodes + 1) / 2; k <= nodes; k++ { // summed, since 1 − CDF would round a tiny tail to nothing
		noMajority += down.Prob(float64(k))
	}
	return min(failover/mtbf+noMajority, 1)
}

func (z *sizing) scaling() {
	s := z.plan.Scaling
	if s == nil {
		return
	}
	best := results.ScalingPoint{}
	for n := 1; n <= s.Points[len(s.Points)-1].Clients; n++ { // a fit says nothing beyond its last point
		if x := s.At(float64(n)); x > best.Throughput {
			best = results.ScalingPoint{Clients: n, Throughput: x}
		}
	}
	// A curve that misses its own points says less than they do.
	const mostError = 0.25
	if s.HeldOutError > mostError || slices.ContainsFunc(s.Points, func(p results.ScalingPoint) bool { return p.Throughput > 1.001*best.Throughput }) {
		return
	}
	z.add("scaling_peak", best.Throughput, "per_s", modelled, fmt.Sprintf("Universal Scalability Law, at %s", units.Count(best.Clients, "client")))
	z.add("scaling_error", s.HeldOutError, "share", modelled, "of that fit, at points left out of it")
}

func (z *sizing) roundTripMicros() float64 {
	roundTrip := float64(z.base.Regions.Longest().Microseconds())
	for _, h := range z.study.runner.Environment.Hosts {
		for _, us := range h.RoundTripMicros {
			roundTrip = max(roundTrip, us)
		}
	}
	return roundTrip
}

// electionTimeout suggests ten broadcast times, as the Raft paper does, but no less than twice the longest stall under
// load: a timeout that a snapshot outlasts would depose a working leader.
func (z *sizing) electionTimeout(alone *results.Trial, loaded []*results.Trial) {
	if !z.seesNodes() || z.nodes < 2 {
		return
	}
	for _, sr := range z.searches {
		for _, e := range sr.evidence {
			if !e.overloaded { // a probe that missed the SLO through a stall counts most of all
				loaded = slices.Concat(loaded, e.trials)
			}
		}
	}
	broadcast, source := z.roundTripMicros()+z.slowestSyncMicros(), "the longest round trip plus a sync"
	if z.base.Regions == nil && alone.Clients == 1 && alone.Latency != nil && alone.Latency.P50 > broadcast {
		broadcast, source = alone.Latency.P50, "the median operation of one client"
	}
	z.add("broadcast_time", broadcast/1e3, "ms", measured, source)
	stall := 0.0
	for _, t := range loaded {
		stall = max(stall, *cmp.Or(t.DowntimeMillis, new(0.0)))
	}
	const step = 50 // ms
	timeout := math.Ceil(max(10*broadcast/1e3, 2*stall, 3*step)/step) * step
	z.add("election_timeout", timeout, "ms", modelled,
		fmt.Sprintf("the least that suits; stalls reached %s; now %s", units.Millis(stall), z.base.Raft.ElectionTimeout))
}
