package capacity

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/results"
)

func (z *sizing) assume(format string, args ...any) {
	z.plan.Assumptions = append(z.plan.Assumptions, fmt.Sprintf(format, args...))
}

// stateAssumptions says what the plan holds for, and what it rests on.
func (z *sizing) stateAssumptions() {
	t := &z.base
	z.assume("The data is %s, %s in all.", units.Count(int(z.work.Records), "key"), units.Bytes(float64(z.work.LoadBytes)))
	if z.work.Mix["insert"] > 0 {
		z.assume("The workload inserts keys, and the plan does not allow for that growth.")
	}
	z.assume("Clients use %s, with at most %s in flight.", units.Count(t.Connections, "connection"), units.Count(t.Clients, "operation"))
	if top := t.Trend.Highest(); top > 1 {
		z.assume("The load rises to %s times the need, so %s must hold.", units.Number(top), units.Rate(z.study.required()))
	}
	if top := t.Bursts.Highest(); t.Bursts.Length() > 0 {
		z.assume("Rates are those between bursts, which reach %s times as much every %s.", units.Number(top), t.Bursts.Length())
	}
	z.assumeTopology()
	var left []string
	for _, condition := range conditions {
		if sr := z.searchOf(condition); sr == nil || sr.Status == results.Unsupported {
			left = append(left, string(condition))
		}
	}
	if len(left) > 0 {
		z.assume("Not searched, and so not promised: %s.", strings.Join(left, ", "))
	}
	for _, sr := range z.searches {
		if len(sr.failed) > 0 {
			z.assume("In the search when %s, %s. Too much load is taken to be the cause.", sr.condition, failureText(sr.failed[0]))
		}
	}
	if text := z.study.unseenPeriod(&z.cluster); text != "" {
		z.assume("%s.", text)
	}
	z.assumeEvidence()
}

func (z *sizing) assumeTopology() {
	hosts := z.study.runner.Environment.Hosts
	machines := map[string]bool{}
	for _, h := range hosts {
		machines[cmp.Or(h.Machine, h.Name)] = true
	}
	switch {
	case len(hosts) == 0 || !z.seesNodes():
		z.assume("The servers are as they were during the search; raftbench did not see them.")
	case len(machines) == 1:
		z.assume("The nodes and the load generator shared one machine, with %s of %s, and no network.", units.Count(hosts[0].Cores, "core"), hosts[0].CPU)
	default:
		nodes := hosts[max(slices.IndexFunc(hosts, func(h results.Host) bool { return slices.Contains(h.Roles, "node") }), 0)]
		z.assume("It was measured on %s, with cores of %s, and round trips of up to %s.", units.Count(len(machines), "machine"), nodes.CPU, units.Micros(z.roundTripMicros()))
	}
	if z.seesNodes() && slices.ContainsFunc(hosts, func(h results.Host) bool { return h.FreePageReporting && slices.Contains(h.Roles, "node") }) {
		z.assume("The nodes' machines hand freed memory back to their hypervisor. On one that does not, they may need fewer cores.")
	}
	if sync := z.slowestSyncMicros(); sync > 0 && z.seesNodes() && z.base.Raft.Fsync {
		z.assume("A sync of the idle disk takes %s.", units.Micros(sync))
	}
	if r := z.base.Regions; r != nil {
		z.assume("The nodes are in %s, and the clients in %s.", strings.Join(r.Nodes, ", "), strings.Join(r.Clients, ", "))
	}
}

func (z *sizing) assumeEvidence() {
	var probes, composed int
	var millis, cycles, logShares float64
	for _, sr := range z.searches {
		for _, e := range sr.evidence {
			if probes++; e.Composed != nil {
				composed, logShares = composed+1, logShares+e.Composed.LogShare
			} else if !z.reusable() && z.seesNodes() && z.base.Groups <= 1 { // parts of a cycle on new clusters never reach its snapshot
				cycles += math.Floor(e.Cycles)
			} else {
				cycles += e.Cycles
			}
			for _, t := range e.trials {
				millis += t.WindowMillis
			}
		}
	}
	text := fmt.Sprintf("The evidence is %s s of load in %s", units.Number(math.Round(millis/1e3)), units.Count(probes, "probe"))
	switch {
	case z.cycleWrites() > 0:
		text += fmt.Sprintf(", with %s snapshot cycles of %s writes", units.Number(math.Round(10*cycles)/10+float64(composed)), units.Number(math.Round(z.cycleWrites())))
		if composed > 0 {
			text += fmt.Sprintf(", %d of them put together from their parts", composed)
		}
		if share := logShares / float64(max(composed, 1)); composed > 0 && share < fullEnough {
			text += fmt.Sprintf("; those had only %s of a real cycle's log to delete, so real stalls may be longer", units.Percent(share))
		}
	case z.writeShare() > 0 && z.system.Describe().WholeProduct:
		text += "; how often the server compacts is not known"
	}
	z.assume("%s. Anything rarer than that was not seen.", text)
}
