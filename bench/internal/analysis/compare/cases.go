// Package compare says what repeated trials show: medians with intervals, which differences are more than noise,
// and whether one run has regressed from another.
package compare

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/results"
)

// Case is one piece of work, and every backend that did it. Only figures of one case can be compared.
type Case struct {
	Title  string
	Groups []*Group
	work   map[string]string
}

// Group is the repeats of one backend in one case.
type Group struct {
	Label  string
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
		c := byWork[workKey(work)]
		if c == nil {
			c = &Case{work: work}
			byWork[workKey(work)] = c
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
	if t.Rate > 0 {
		work["rate"] = strconv.FormatFloat(t.Rate, 'f', -1, 64)
	}
	return work
}

func workKey(work map[string]string) string { return fmt.Sprintf("%q", work) } // fmt sorts a map's keys

// nameCases gives each case a title, and adds to equal titles whatever tells their cases apart.
func nameCases(cases []*Case) {
	byTitle := map[string][]*Case{}
	for _, c := range cases {
		c.Title = title(c.First())
		byTitle[c.Title] = append(byTitle[c.Title], c)
	}
	for _, same := range byTitle {
		works := make([]map[string]string, len(same))
		for i, c := range same {
			works[i] = c.work
		}
		for _, d := range Differences(works...) {
			for i, c := range same {
				c.Title += ", " + d.Key + " " + d.Values[i]
			}
		}
	}
}

func title(t *results.Trial) string {
	if t.Rate > 0 {
		return titleWith(t, units.Rate(t.Rate)+" offered")
	}
	return titleWith(t, units.Count(t.Clients, "client"))
}

// LoadFreeTitle names a trial's work apart from its rate and clients.
func LoadFreeTitle(t *results.Trial) string { return titleWith(t) }

func titleWith(t *results.Trial, load ...string) string {
	parts := []string{t.Workload}
	if t.Scenario != "" && t.Scenario != "none" {
		parts = append(parts, t.Scenario)
	}
	parts = append(parts, load...)
	if t.Nodes > 0 {
		parts = append(parts, units.Count(t.Nodes, "node"))
	}
	if t.ValueSize > 0 {
		parts = append(parts, units.Bytes(float64(t.ValueSize))+" values")
	}
	return strings.Join(parts, ", ")
}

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

// Deciding returns the metric that the case asks about. Under a rate, every backend that keeps up has the same
// throughput, so that decides only in a closed loop.
func (c *Case) Deciding() results.Metric {
	switch {
	case c.Faulted():
		return results.Downtime
	case c.First().Rate > 0:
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

// Ranked returns the groups that passed every check and measured m, the best median first.
func (c *Case) Ranked(m results.Metric) []*Group {
	ranked := slices.DeleteFunc(slices.Clone(c.Groups), func(g *Group) bool {
		return g.Status() != results.OK || len(g.Values(m)) == 0
	})
	slices.SortStableFunc(ranked, func(a, b *Group) int {
		switch x, y := a.Estimate(m).Median, b.Estimate(m).Median; {
		case m.Better(x, y):
			return -1
		case m.Better(y, x):
			return 1
		}
		return 0
	})
	return ranked
}
