package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/raftbench/raftbench/bench/internal/analysis/compare"
	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/results"
)

func (r *Report) scorecard() *grid {
	g := newGrid("backend", ">downtime", ">back to normal", ">elections", ">errors", ">lost writes",
		">linearizable", ">converged", ">faults that hit", "verdict")
	for _, c := range r.cases {
		if !c.Faulted() {
			continue
		}
		for _, group := range c.Groups {
			trials := group.Finished()
			row := []cell{
				r.backend(group.Label), r.median(c, group, results.Downtime), recoveryCell(trials),
				metricCell(trials, results.Elections),
				errorCell(group),
			}
			g.add(c.Title, slices.Concat(row, checks(trials), []cell{statusCell(group.Status())})...)
		}
	}
	g.Note = "Downtime is the longest time in which operations waited and none succeeded. Back to normal runs from " +
		"the fault until the tail latency is back at its earlier level and stays there. Times and elections are medians; the checks cover every repeat."
	if slices.ContainsFunc(r.trials, func(t results.Trial) bool { return t.Groups > 1 }) {
		g.Note += " Downtime is the worst group's, and elections are summed over the groups."
	}
	return g
}

func (r *Report) latencyAroundFaults() *grid {
	g := newGrid("backend", ">p99 before", ">p99 during", ">p99 after")
	for _, c := range r.cases {
		for _, group := range c.Groups {
			if c.Faulted() {
				g.add(c.Title, append([]cell{r.backend(group.Label)}, aroundFaults(group.Finished())...)...)
			}
		}
	}
	g.Note = "Of the operations that were due before the first fault, while a fault lasted, and after it. Medians over the repeats."
	return g
}

func metricCell(trials []*results.Trial, m results.Metric) cell {
	return medianCell(trials, func(v float64) string { return units.Format(m, v) }, m.Of)
}

func medianCell(trials []*results.Trial, format func(float64) string, of func(*results.Trial) *float64) cell {
	var values []float64
	for _, t := range trials {
		if v := of(t); v != nil {
			values = append(values, *v)
		}
	}
	if len(values) == 0 {
		return cell{Text: absent}
	}
	return cell{Text: format(compare.Median(values).Median)}
}

// share counts how often something held.
type share struct{ held, of int }

func (s *share) count(held bool) {
	if s.of++; held {
		s.held++
	}
}

func (s share) cell(otherwise string) cell {
	if s.of == 0 {
		return cell{Text: absent}
	}
	out := cell{Text: fmt.Sprintf("%d of %d", s.held, s.of)}
	if s.held < s.of {
		out.Class = otherwise
	}
	return out
}

func checks(trials []*results.Trial) []cell {
	var linearizable, converged, hit share
	lost, total := cell{Text: absent}, int64(0)
	for _, t := range trials {
		if t.LostWrites != nil {
			total += *t.LostWrites
			lost.Text = units.Number(float64(total))
		}
		if t.Linearizable != "" && t.Linearizable != "skipped" {
			linearizable.count(t.Linearizable == "yes")
		}
		if t.Converged != nil {
			converged.count(*t.Converged)
		}
		for _, f := range t.Faults {
			hit.count(f.TookEffect)
		}
	}
	if total > 0 {
		lost.Class = "bad"
	}
	return []cell{lost, linearizable.cell("bad"), converged.cell("bad"), hit.cell("doubt")}
}

// typical picks the repeat to show where only one fits: a failed one, or else the middle one by the deciding metric.
func typical(c *compare.Case, g *compare.Group) *results.Trial {
	m := c.Deciding()
	trials := slices.DeleteFunc(g.Finished(), func(t *results.Trial) bool { return t.Latency == nil })
	if i := slices.IndexFunc(trials, func(t *results.Trial) bool { return t.Status == results.Failed }); i >= 0 {
		return trials[i]
	}
	if len(trials) == 0 {
		return nil
	}
	value := func(t *results.Trial) float64 {
		if v := m.Of(t); v != nil {
			return *v
		}
		return 0
	}
	slices.SortStableFunc(trials, func(a, b *results.Trial) int { return cmp.Compare(value(a), value(b)) })
	return trials[len(trials)/2]
}

// eachTypical calls visit for every backend of every case that has a repeat to show.
func (r *Report) eachTypical(visit func(*compare.Case, *results.Trial)) {
	for _, c := range r.cases {
		for _, g := range c.Groups {
			if t := typical(c, g); t != nil {
				visit(c, t)
			}
		}
	}
}

func (r *Report) membership() *grid {
	g := newGrid("backend", "change", "method", ">took", "phases")
	r.eachTypical(func(c *compare.Case, t *results.Trial) {
		if t.Members == nil {
			return
		}
		for _, change := range t.Members.Changes {
			var what, phases []string
			if len(change.Added) > 0 {
				what = append(what, "add "+nodeList(change.Added))
			}
			if len(change.Removed) > 0 {
				what = append(what, "remove "+nodeList(change.Removed))
			}
			for _, p := range change.Phases {
				phases = append(phases, p.Name+" "+units.Millis(p.TookMillis))
			}
			row := cells(strings.Join(what, "; "), change.Method, units.Millis(change.TookMillis), strings.Join(phases, ", "))
			if change.Error != "" {
				row[2], row[3].Small = cell{Text: "given up", Class: "bad"}, change.Error
			}
			g.add(c.Title, append([]cell{r.backend(t.Label)}, row...)...)
		}
	})
	g.Note = "Membership changes, from the middle repeat or a failed one."
	return g
}

func nodeList(ids []uint64) string {
	names := make([]string, len(ids))
	for i, id := range ids {
		names[i] = strconv.FormatUint(id, 10)
	}
	if len(ids) == 1 {
		return "node " + names[0]
	}
	return "nodes " + strings.Join(names, ", ")
}

// scores returns each node's reliability over time, in order of node.
func scores(t *results.Trial) [][]results.Reliability {
	if t.BFT == nil {
		return nil
	}
	byNode := map[uint64][]results.Reliability{}
	for _, s := range t.BFT.Reliability {
		byNode[s.Node] = append(byNode[s.Node], s)
	}
	var list [][]results.Reliability
	for _, node := range slices.Sorted(maps.Keys(byNode)) {
		list = append(list, byNode[node])
	}
	return list
}

func (r *Report) reliability() *grid {
	g := newGrid("backend", ">audits", "last score of each node", "convicted", "recoveries")
	r.eachTypical(func(c *compare.Case, t *results.Trial) {
		if t.BFT == nil {
			return
		}
		var last, convicted []string
		for _, node := range scores(t) {
			s := node[len(node)-1]
			last = append(last, fmt.Sprintf("%d: %s", s.Node, units.Number(s.Score)))
		}
		for _, v := range t.BFT.Convicted {
			text := fmt.Sprintf("node %d %s%s", v.Node, v.Verdict, inGroups(v))
			if v.DelayMillis != nil {
				text += ", found in " + units.Millis(*v.DelayMillis)
			}
			convicted = append(convicted, text)
		}
		row := cells(strconv.Itoa(t.BFT.Cycles), strings.Join(last, " · "), cmp.Or(strings.Join(convicted, "; "), "nobody"), strconv.Itoa(t.BFT.Recoveries))
		if len(convicted) > 0 {
			row[2].Class = "doubt"
		}
		if t.BFT.Recoveries == 0 && len(convicted) > 0 {
			row[3].Small = describeRepair(t)
		}
		if t.BFT.Unrecoverable {
			row[3] = cell{Text: row[3].Text + ", then unrecoverable", Class: "bad"}
		}
		g.add(c.Title, append([]cell{r.backend(t.Label)}, row...)...)
	})
	g.Note = "From the middle repeat or a failed one."
	return g
}
