// Package compare says what repeated trials show: medians with intervals, which differences are more than noise,
// and whether one run has regressed from another.
package compare

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/raftbench/raftbench/results"
)

// Case is one piece of work, and every backend that did it. Only the metrics of one case can be compared.
type Case struct {
	Title  string
	Groups []*Group
	work   map[string]string
}

// Group is the repeats of one backend in one case.
type Group struct {
	Label  string
	Value  string // of the swept key, in a series of a Sweep
	Trials []*results.Trial
}

// Cases sorts trials by the work that they did, in the order in which they first ran.
func Cases(trials []results.Trial) []*Case {
	var cases []*Case
	byWork := map[string]*Case{}
	order := map[string]int{}
	for i := range trials {
		t := &trials[i]
		work := Work(t)
		key := workKey(work)
		c := byWork[key]
		if c == nil {
			c = &Case{work: work}
			byWork[key] = c
			cases = append(cases, c)
		}
		g := c.group(t.Label)
		if g == nil {
			g = &Group{Label: t.Label}
			c.Groups = append(c.Groups, g)
		}
		g.Trials = append(g.Trials, t)
		if _, seen := order[t.Label]; !seen {
			order[t.Label] = len(order)
		}
	}
	for _, c := range cases {
		slices.SortFunc(c.Groups, func(a, b *Group) int { return order[a.Label] - order[b.Label] })
	}
	nameCases(cases)
	return cases
}

// Work returns, by suite key, everything that decides what a trial did.
func Work(t *results.Trial) map[string]string {
	work := map[string]string{}
	maps.Copy(work, t.Work)
	// The suite's "workload" is a name here and a definition in Trial.Work; both count.
	work["workload name"], work["scenario"] = t.Workload, t.Scenario
	work["nodes"], work["clients"] = strconv.Itoa(t.Nodes), strconv.Itoa(t.Clients)
	work["keys"], work["value_size"] = strconv.FormatInt(t.Keys, 10), strconv.Itoa(t.ValueSize)
	work["connections"] = strconv.Itoa(max(t.Connections, 1))
	for _, s := range TopologyOf(t).Settings() {
		work[s.Key] = s.Value
	}
	if t.Rate > 0 {
		work["rate"] = strconv.FormatFloat(t.Rate, 'f', -1, 64)
	}
	for key, value := range t.Swept { // trials with different values are not repeats of each other
		if work[key] == "" {
			work[key] = value
		}
	}
	return work
}

func workKey(work map[string]string) string { return fmt.Sprintf("%q", work) } // fmt sorts a map's keys

// First returns a trial that stands for the case's work.
func (c *Case) First() *results.Trial { return c.Groups[0].Trials[0] }

func (c *Case) group(label string) *Group {
	for _, g := range c.Groups {
		if g.Label == label {
			return g
		}
	}
	return nil
}

// Faulted reports whether faults were injected.
func (c *Case) Faulted() bool {
	return slices.ContainsFunc(c.Groups, func(g *Group) bool {
		return slices.ContainsFunc(g.Trials, func(t *results.Trial) bool { return len(t.Faults) > 0 })
	})
}

// Deciding returns the metric that the case asks about. In an open loop, every backend that keeps up has the same
// throughput, so that decides only in a closed loop.
func (c *Case) Deciding() results.Metric {
	switch {
	case c.Faulted():
		return results.Downtime
	case OpenLoop(c.First()):
		return results.P99
	}
	return results.Throughput
}

// Status is the worst verdict among the repeats. An interrupted repeat does not spoil the finished ones.
func (g *Group) Status() results.Status {
	for _, status := range []results.Status{results.Failed, results.Undecided, results.Unsupported, results.OK} {
		if g.Count(status) > 0 {
			return status
		}
	}
	return results.Interrupted
}

// Count returns how many repeats ended with status.
func (g *Group) Count(status results.Status) int {
	n := 0
	for _, t := range g.Trials {
		if t.Status == status {
			n++
		}
	}
	return n
}

// Reason is why the group's status is not OK.
func (g *Group) Reason() string {
	status := g.Status()
	for _, t := range g.Trials {
		if t.Status == status {
			return t.Reason
		}
	}
	return ""
}

// Finished returns the repeats that ran to their end. Failed ones are among them: leaving them out would keep only
// a backend's good days.
func (g *Group) Finished() []*results.Trial {
	return slices.DeleteFunc(slices.Clone(g.Trials), func(t *results.Trial) bool {
		return t.Status == results.Interrupted || t.Status == results.Unsupported
	})
}

// Values returns the metric of each finished repeat that measured it.
func (g *Group) Values(m results.Metric) []float64 {
	var values []float64
	for _, t := range g.Finished() {
		if v := m.Of(t); v != nil {
			values = append(values, *v)
		}
	}
	return values
}

// Estimate returns the median of the metric over the repeats, or nil if none measured it.
func (g *Group) Estimate(m results.Metric) *Estimate { return Median(g.Values(m)) }

// Ranked returns the groups that passed every check and measured m, the best median first. A median that is over the
// timeout has no rank.
func (c *Case) Ranked(m results.Metric) []*Group {
	var ranked []*Group
	medians := map[*Group]float64{}
	for _, g := range c.Groups {
		if e := g.Estimate(m); g.Status() == results.OK && e != nil && !results.IsOverTimeout(e.Median) {
			ranked, medians[g] = append(ranked, g), e.Median
		}
	}
	slices.SortStableFunc(ranked, func(a, b *Group) int {
		if m.HigherIsBetter {
			a, b = b, a
		}
		return cmp.Compare(medians[a], medians[b])
	})
	return ranked
}
