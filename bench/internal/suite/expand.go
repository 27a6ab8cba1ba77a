package suite

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/trial/fault"
	"github.com/raftbench/raftbench/internal/workloads"
)

// plan is the parts of a suite, read and checked each on its own.
type plan struct {
	backends   []backend
	variants   []backend // the backends under each value of their swept options
	workloads  []workload
	scenarios  []scenario
	faults     []fault.Spec
	thresholds []Threshold
	regions    *Regions
}

// combination is a trial whose backend and repeat are still to be chosen.
type combination struct {
	Trial
	scenario scenario
	point    sweepPoint
}

// expand lists the trials. The backends of one combination run one after another, and each repeat starts with the next
// backend, so that a machine's drift and any cost of going first affect all of them equally.
func (l *loader) expand(p plan, repeats int) []Trial {
	combinations := l.combinations(p)
	var trials []Trial
	for repeat := range repeats {
		for _, c := range combinations {
			c.RepeatIndex, c.Seed = repeat, c.Seed+uint64(repeat)
			l.schedule(&c, p.faults)
			for i := range p.variants {
				b := p.variants[(i+repeat)%len(p.variants)]
				if t, runs := l.trialOn(b, c); runs {
					t.Dir = TrialDir(len(trials)+1, append([]string{t.Label, t.WorkloadName, t.Scenario}, t.sweptValues()...)...)
					trials = append(trials, t)
				}
			}
		}
	}
	l.checkGroupsInAll(trials)
	return trials
}

// maxGroupsInAll keeps summary.json, which has an entry for each group of each trial, within the size that is read back.
const maxGroupsInAll = 1_000_000

func (l *loader) checkGroupsInAll(trials []Trial) {
	sum := 0
	for i := range trials {
		sum += trials[i].Groups
	}
	if sum > maxGroupsInAll {
		l.failf(l.user["groups"], "the trials have %d groups in all, and one result folder holds %d: split the run", sum, maxGroupsInAll)
	}
}

func (l *loader) trialOn(b backend, c combination) (t Trial, runs bool) {
	t = c.Trial
	t.Backend, t.Label, t.Options = b.Name, b.label, maps.Clone(b.options)
	if b.CapabilitiesUnder != nil {
		b.Capabilities, b.resolved = b.CapabilitiesUnder(b.options), true
	}
	if b.resolved {
		t.resolved = &b.Factory
	}
	if b.Capabilities.Volatile && t.Raft.Fsync {
		l.failf(value{origin: "backend " + b.label}, "it does not sync its log to disk, so it runs only with --set raft.fsync=false")
	}
	t.Work, t.Settings = maps.Clone(t.Work), maps.Clone(t.Settings)
	l.fitTLS(&t, b)
	maps.DeleteFunc(t.Settings, func(name, _ string) bool { return !b.takes(name) })
	if t.Swept, runs = c.point.sweptOn(b); runs && b.CheckTimers != nil {
		l.fail(value{origin: "backend " + b.label}, b.CheckTimers(b.options, t.Raft.Heartbeat, t.Raft.ElectionTimeout))
	}
	return t, runs
}

func (l *loader) combinations(p plan) (all []combination) {
	points, user := l.sweepPoints(), l.user
	defer func() { l.user = user }()
	for _, w := range p.workloads {
		for _, point := range points {
			l.user = point.user
			p.regions = l.readRegions()
			for _, spec := range l.sized(w) {
				for _, s := range p.scenarios {
					if all = append(all, l.combine(p, spec, s, point)...); l.err != nil {
						return nil
					}
				}
			}
		}
	}
	return all
}

func (l *loader) combine(p plan, spec *workloads.Spec, s scenario, point sweepPoint) []combination {
	if l.err != nil {
		return nil
	}
	base := l.tuned(s)
	base.Workload, base.WorkloadName, base.Regions, base.Thresholds = spec, spec.Name, p.regions, p.thresholds
	base.Seed = l.seed(l.user.get("seed"))
	l.setLength(&base)
	base.ReadsAny = l.choice(l.user.get("reads"), "leader", "any") == "any"
	if base.TLS = l.input.BeyondLoopback; l.user["tls"].isSet() {
		base.TLS = l.boolean(l.user["tls"])
	}
	var all []combination
	for _, nodes := range l.axis("nodes") {
		for _, groups := range l.axis("groups") {
			l.setNodes(&base, nodes, s)
			base.Groups = int(l.whole(groups, 1, backends.MaxGroups))
			l.fail(groups, spec.CheckGroups(base.Groups))
			for _, t := range l.underEachLoad(base) {
				l.checkClientRegions(&t)
				l.checkThresholds(&t)
				t.Work = t.work(slices.Concat(s.faults, p.faults))
				all = append(all, combination{t, s, point})
			}
		}
	}
	return all
}

// underEachLoad returns the trial at every rate, number of clients and number of connections.
func (l *loader) underEachLoad(base Trial) (all []Trial) {
	for _, rate := range l.axis("rate") {
		for _, clients := range l.axis("clients") {
			var used []int
			for _, connections := range l.axis("connections") {
				t := base
				l.setLoad(&t, rate, clients, connections)
				if !slices.Contains(used, t.Connections) { // two counts may both be cut down to the clients
					used, all = append(used, t.Connections), append(all, t)
				}
			}
		}
	}
	return all
}

func (l *loader) setNodes(t *Trial, nodes value, s scenario) {
	t.Nodes = max(defaultNodes, s.nodes)
	if t.Regions != nil {
		t.Nodes = max(t.Nodes, len(t.Regions.Nodes))
	}
	if nodes.isSet() {
		t.Nodes = int(l.whole(nodes, 1, fault.MaxNodes))
	}
	if t.Nodes < s.nodes {
		l.failf(nodes, "the scenario %s needs at least %d nodes, not %d", s.name, s.nodes, t.Nodes)
	}
	if int(t.Leader) > t.Nodes {
		l.failf(value{origin: cmp.Or(l.user["leader"].origin, s.sets["leader"].origin)}, "there is no node %d in a cluster of %d", t.Leader, t.Nodes)
	}
}

func (l *loader) readThresholds() []Threshold {
	var all []Threshold
	distinct := l.user["thresholds"].blank()
	for _, item := range l.user["thresholds"].items() {
		t, err := ParseThreshold(l.text(item))
		l.fail(item, err)
		if !slices.ContainsFunc(all, func(other Threshold) bool { other.Rule = t.Rule; return other == t }) {
			all, distinct.list = append(all, t), append(distinct.list, item)
		} else if !item.migrated {
			l.failf(item, "%q is there twice", t.Rule)
		}
	}
	if len(all) > 0 {
		l.user["thresholds"] = distinct
	}
	return all
}

// checkThresholds refuses a rule on a metric that the trial does not measure.
func (l *loader) checkThresholds(t *Trial) {
	for i, rule := range t.Thresholds {
		at := l.user["thresholds"].items()[i]
		switch kind := slices.Index(kindNames(), rule.Op); {
		case kind >= 0 && t.Workload.Mix[kind] == 0:
			l.failf(at, "%q: the workload %s has no %s", rule.Rule, t.WorkloadName, rule.Op)
		case rule.Metric == "throughput" && rule.Share && t.Pace == nil && t.Speed == 0:
			l.failf(at, "%q is a share of the offered load, and a closed loop has none: set a rate", rule.Rule)
		case rule.Metric == "lost_writes" && !t.Check:
			l.failf(at, "%q needs the history check, which is off", rule.Rule)
		}
	}
}

// schedule fixes the faults of one repeat. Chaos differs with the seed.
func (l *loader) schedule(c *combination, common []fault.Spec) {
	at := value{origin: l.user["faults"].origin}
	if own := len(c.scenario.faults) > 0; own && len(common) > 0 {
		at.origin += ", with the scenario " + c.Scenario
	} else if own {
		at.origin = c.scenario.at.origin + ": " + c.Scenario
	}
	mix := c.Workload.Mix
	var err error
	c.Faults, err = fault.Schedule(slices.Concat(c.scenario.faults, common), fault.Setting{
		Nodes: c.Nodes, Groups: c.Groups, Window: c.Duration, Seed: c.Seed, Reads: reads(mix), Writes: writes(mix), Audit: c.BFT.Enabled,
	})
	l.fail(at, err)
	if end, known := c.window(); known {
		for _, f := range c.Faults {
			if f.At >= end {
				l.failf(at, "the %s at %s would come after the last operation, at %s", f.Do, f.At, end)
			}
		}
	}
}

// TrialDir names the folder of a run's nth trial.
func TrialDir(n int, names ...string) string {
	return fmt.Sprintf("%03d-%s", n, joinTexts(names, "-", FolderName))
}

var unsafeRun = regexp.MustCompile(`[^a-z0-9_]+`)

// FolderName makes a name that a user chose fit for part of a folder's name on any system.
func FolderName(name string) string {
	const longest = 40
	safe := strings.Trim(unsafeRun.ReplaceAllString(strings.ToLower(name), "-"), "-")
	return cmp.Or(strings.TrimRight(safe[:min(len(safe), longest)], "-"), "x")
}
