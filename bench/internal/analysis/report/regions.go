package report

import (
	"fmt"
	"maps"
	"slices"

	"github.com/raftbench/raftbench/bench/internal/analysis/compare"
	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/results"
)

// regionMetrics are those that tables and exports give for each region of clients.
var regionMetrics = []results.Metric{results.Throughput, results.P50, results.P99, results.P999, results.Errors}

// region is some repeats as the clients of one region saw them. Its trials hold only what regionMetrics read, and ByOp.
type region struct {
	name string
	compare.Group
}

// regionsOf splits trials by the region of their clients. It returns nil if they were all in one.
func regionsOf(trials ...*results.Trial) (regions []region) {
	parts := map[string][]*results.Trial{}
	for _, t := range trials {
		for name, s := range t.ByRegion {
			parts[name] = append(parts[name], &results.Trial{Status: t.Status, Ops: &s.Ops, Throughput: &s.Throughput, Latency: s.Latency, ByOp: s.ByOp})
		}
	}
	if len(parts) < 2 {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(parts)) {
		regions = append(regions, region{name, compare.Group{Trials: parts[name]}})
	}
	return regions
}

// latencyByRegion also gives the median of each kind of operation, since reads and writes take different ways.
func (r *Report) latencyByRegion() *grid {
	cases := slices.Concat(r.cases, r.atCapacity())
	kinds := map[string]bool{}
	for _, t := range finished(cases) {
		for kind := range t.ByOp {
			kinds[kind] = true
		}
	}
	columns := append([]string{"backend", "clients in"}, numericColumns(regionMetrics)...)
	for _, kind := range slices.Sorted(maps.Keys(kinds)) {
		columns = append(columns, ">"+kind+" p50")
	}
	g := newGrid(columns...)
	for _, c := range cases {
		for _, group := range c.Groups {
			for _, region := range regionsOf(group.Finished()...) {
				row := []cell{r.legend(group), {Text: region.name}}
				for _, m := range regionMetrics {
					if m.Name == results.Errors.Name {
						row = append(row, errorCell(&region.Group))
					} else {
						row = append(row, metricCell(region.Trials, m))
					}
				}
				for _, kind := range slices.Sorted(maps.Keys(kinds)) {
					row = append(row, metricCell(region.ofKind(kind), results.P50))
				}
				g.add(c.Title, row...)
			}
		}
	}
	g.Note = "What the clients of each region saw. Medians over the repeats; errors are over all of them."
	return g.trim()
}

// ofKind returns the repeats' operations of one kind, where there were other kinds too.
func (r region) ofKind(kind string) (trials []*results.Trial) {
	for _, t := range r.Trials {
		if stats, ok := t.ByOp[kind]; ok && len(t.ByOp) > 1 {
			trials = append(trials, &results.Trial{Ops: &stats.Ops, Latency: &stats.Latency})
		}
	}
	return trials
}

// regionLines state a trial's latency in each region.
func regionLines(t *results.Trial) (lines []string) {
	for _, region := range regionsOf(t) {
		for _, m := range regionMetrics {
			if v := m.Of(region.Trials[0]); v != nil {
				lines = append(lines, fmt.Sprintf("%s in %s: %s", m.Title, region.name, units.Format(m, *v)))
			}
		}
	}
	return lines
}
