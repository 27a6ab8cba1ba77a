package report

import (
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/raftbench/raftbench/bench/internal/analysis/compare"
	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/results"
)

// busiest reads a value from the node that has most of it, which is what each machine must be sized for.
func busiest(of func(results.NodeUsage) *float64) func(*results.Trial) *float64 {
	return func(t *results.Trial) (most *float64) {
		for _, n := range t.PerNode {
			if v := of(n); v != nil && (most == nil || *v > *most) {
				most = v
			}
		}
		return most
	}
}

func bytesPerSecond(n float64) string { return units.Bytes(n) + "/s" }

func (r *Report) resources() *grid {
	g := newGrid("backend", ">cores", ">peak memory", ">disk writes", ">syncs", ">network out", ">CPU/op, all nodes", ">CPU/op, generator")
	for _, c := range slices.Concat(r.cases, r.atCapacity()) {
		for _, group := range c.Groups {
			trials := group.Finished()
			if len(trials) == 0 {
				continue
			}
			g.add(c.Title, r.backend(group.Label),
				medianCell(trials, units.Number, busiest(func(n results.NodeUsage) *float64 { return &n.Cores })),
				medianCell(trials, units.Bytes, busiest(func(n results.NodeUsage) *float64 { return new(float64(n.RSSPeakBytes)) })),
				medianCell(trials, bytesPerSecond, busiest(func(n results.NodeUsage) *float64 { return n.DiskBytesPerSec })),
				medianCell(trials, units.Rate, busiest(func(n results.NodeUsage) *float64 { return n.SyncsPerSec })),
				medianCell(trials, bytesPerSecond, busiest(func(n results.NodeUsage) *float64 { return n.SentBytesPerSec })),
				medianCell(trials, units.Micros, results.CPU.Of),
				medianCell(trials, units.Micros, func(t *results.Trial) *float64 {
					if t.CPUPerOp == nil {
						return nil
					}
					return &t.CPUPerOp.Driver
				}))
		}
	}
	g.Note = "Medians over the repeats. Unless a column says otherwise, it is of the node that used most."
	return g.trim()
}

// latencyBy splits latency by kind of operation or by endpoint, where a trial has several.
func (r *Report) latencyBy(name string, split func(*results.Trial) map[string]results.OpStats) *grid {
	metrics := []results.Metric{results.P50, results.P99, results.P999, results.Max, results.Errors}
	g := newGrid(append([]string{"backend", name, ">operations"}, numericColumns(metrics)...)...)
	for _, c := range r.cases {
		for _, group := range c.Groups {
			parts := map[string][]*results.Trial{}
			for _, t := range group.Finished() {
				for key, stats := range split(t) {
					parts[key] = append(parts[key], &results.Trial{Ops: &stats.Ops, Latency: &stats.Latency})
				}
			}
			if len(parts) < 2 {
				continue
			}
			for _, key := range slices.Sorted(maps.Keys(parts)) {
				count := medianCell(parts[key], units.Number, func(t *results.Trial) *float64 { return new(float64(t.Ops.Intended)) })
				row := []cell{r.legend(group), {Text: key}, count}
				for _, m := range metrics {
					row = append(row, metricCell(parts[key], m))
				}
				g.add(c.Title, row...)
			}
		}
	}
	g.Note = "Medians over the repeats."
	return g
}

// servers lists the product's processes as they were started, in one repeat of each backend.
func (r *Report) servers() *grid {
	g := newGrid("backend", ">node", "version", "command")
	r.eachTypical(func(c *compare.Case, t *results.Trial) {
		for _, s := range t.Servers {
			g.add(c.Title, append([]cell{r.backend(t.Label)}, cells(strconv.FormatUint(s.Node, 10), s.Version, strings.Join(s.Command, " "))...)...)
		}
	})
	return g
}

// setups returns what tells the backends apart, and then the settings that they share.
func (r *Report) setups() (differing, shared *grid) {
	sides := make([]map[string]string, len(r.labels))
	for i, label := range r.labels {
		sides[i] = r.setup(label)
	}
	differing, shared = newGrid("setting"), newGrid("setting", "value")
	for _, label := range r.labels {
		differing.Columns = append(differing.Columns, column{Title: label})
	}
	if len(sides) == 0 {
		return differing, shared
	}
	same := maps.Clone(sides[0])
	differences := compare.Differences(sides...)
	lastToFirst := []string{"caveat", "compaction", "read path", "transport", "log store", "library version", "library", "backend"}
	slices.SortStableFunc(differences, func(a, b compare.Difference) int {
		return slices.Index(lastToFirst, b.Key) - slices.Index(lastToFirst, a.Key)
	})
	for _, d := range differences {
		delete(same, d.Key)
		if d.Key != "backend" || !slices.Equal(d.Values, r.labels) {
			differing.add("", cells(append([]string{d.Key}, d.Values...)...)...)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(same)) {
		if same[key] != "" {
			shared.add("", cells(key, same[key])...)
		}
	}
	return differing, shared
}

// setup merges a backend's settings over all its trials, since a scenario may change some.
func (r *Report) setup(label string) map[string]string {
	values := map[string][]string{}
	for _, t := range r.trials {
		if t.Label != label {
			continue
		}
		var options []string
		for _, key := range slices.Sorted(maps.Keys(t.Options)) {
			options = append(options, key+"="+t.Options[key])
		}
		t.Options = nil // one row for all of them: an option of one library would be a row of blanks for the rest
		setup := compare.Setup(&t)
		setup["options"] = strings.Join(options, ", ")
		for key, value := range setup {
			if value != "" && !slices.Contains(values[key], value) {
				values[key] = append(values[key], value)
			}
		}
	}
	setup := map[string]string{}
	for key, list := range values {
		setup[key] = strings.Join(list, " or ")
	}
	return setup
}

func (r *Report) environment() *grid {
	g := newGrid("host", "runs", "system", "processor", ">cores", ">memory", "data on", ">disk sync", ">round trip")
	optional := func(v float64, format func(float64) string) string {
		if v == 0 {
			return ""
		}
		return format(v)
	}
	for _, run := range r.runs {
		env := run.summary.Environment
		heading := fmt.Sprintf("raftbench %s, %s, %s placement, seed %d%s", env.Version, env.Go, env.Placement, run.summary.Seed, run.suffix)
		for _, h := range env.Hosts {
			farthest, disk := 0.0, h.FileSystem
			for _, us := range h.RoundTripMicros {
				farthest = max(farthest, us)
			}
			if h.InMemory {
				disk += " (in memory)"
			}
			g.add(heading, cells(h.Name, strings.Join(h.Roles, ", "), h.OS+"/"+h.Arch+" "+h.Kernel, h.CPU, strconv.Itoa(h.Cores),
				optional(float64(h.MemoryBytes), units.Bytes), disk, optional(h.SyncMicros, units.Micros), optional(farthest, units.Micros))...)
		}
	}
	g.Note = "Disk sync is the median of a 4 KiB append and sync. Round trip is the median to the farthest host."
	return g.trim()
}

// commands repeat the runs from inside their folders, so they stay right when a folder is moved.
func (r *Report) commands() []string {
	var lines []string
	for _, run := range r.runs {
		words := []string{"raftbench", "run", results.SuiteFile}
		if run.study != nil {
			words = append([]string{"raftbench", "capacity", results.SuiteFile}, run.study.Command...)
		}
		for i, word := range words {
			if words[i] = oneLine(word); !plainWord.MatchString(word) {
				words[i] = "'" + strings.ReplaceAll(words[i], "'", `'\''`) + "'"
			}
		}
		line := strings.Join(words, " ")
		if run.suffix != "" {
			line += "  # in " + oneLine(run.name)
		}
		lines = append(lines, line)
	}
	return lines
}

var plainWord = regexp.MustCompile(`^[\w.,/=-]+$`)

// builds names the program that made each run.
func (r *Report) builds() (lines []string) {
	for _, run := range r.runs {
		env, commit := run.summary.Environment, "Its commit was not recorded"
		if env.Commit != "" {
			commit = "It was built from commit " + env.Commit
		}
		lines = append(lines, fmt.Sprintf("Measured by raftbench %s%s. %s.", env.Version, run.suffix, commit))
	}
	return lines
}

// otherMetrics has the registry's metrics that the overview lacks, so that a new one is in the report with no more work.
func (r *Report) otherMetrics() *grid {
	metrics := slices.DeleteFunc(results.Metrics(), func(m results.Metric) bool {
		return slices.ContainsFunc(overviewMetrics, func(shown results.Metric) bool { return shown.Name == m.Name })
	})
	g := newGrid(append([]string{"backend"}, numericColumns(metrics)...)...)
	for _, c := range r.cases {
		for _, group := range c.Groups {
			row := []cell{r.legend(group)}
			for _, m := range metrics {
				row = append(row, metricCell(group.Finished(), m))
			}
			g.add(c.Title, row...)
		}
	}
	g.Note = "Medians over the repeats. Memory is the sum of the nodes' peaks."
	return g.trim()
}

// trialList shows every trial of every run, with the thresholds or the SLO that it was held to.
func (r *Report) trialList() part {
	g := newGrid("backend", "folder", ">offered", ">throughput", ">p99", ">errors", ">downtime", ">snapshots", "thresholds", "verdict")
	for _, c := range r.cases {
		for _, group := range c.Groups {
			for _, t := range group.Trials {
				g.add(c.Title, r.trialRow(t, nil)...)
			}
		}
	}
	for _, run := range r.studies() {
		probes := map[*results.Trial]*results.Probe{}
		for _, c := range run.study.Capacities {
			for i, p := range c.Probes {
				probes[run.trial(p.Dir)] = &c.Probes[i]
			}
		}
		for i := range run.trials {
			g.add("The search"+run.suffix+", in the order that it ran", r.trialRow(&run.trials[i], probes[&run.trials[i]])...)
		}
	}
	return part{Title: units.Count(len(r.trials), "trial") + ", one by one", Folded: true, Grid: g.trim()}
}

// trialRow takes nil for a trial that is no probe of a capacity search.
func (r *Report) trialRow(t *results.Trial, probe *results.Probe) []cell {
	var outcomes []string
	for _, th := range t.Thresholds {
		outcome := "not measured"
		if th.Held != nil {
			outcome = map[bool]string{true: "held", false: "broken"}[*th.Held] + " at " + th.Observed
		}
		outcomes = append(outcomes, th.Rule+": "+outcome)
	}
	rules, offered, snapshots, status := cells(strings.Join(outcomes, "; "))[0], cell{Text: absent}, cell{Text: absent}, statusCell(t.Status)
	if probe != nil {
		if rules.Text, offered.Text = "met the SLO", units.Rate(probe.Rate); !probe.Met {
			rules = cell{Text: "missed the SLO", Small: probe.Reason, Class: "doubt"}
		}
	}
	if t.Snapshots != nil && t.Snapshots.Taken > 0 {
		snapshots.Text = strconv.Itoa(t.Snapshots.Taken)
	}
	status.Small = t.Reason
	return []cell{r.backend(t.Label), {Text: filepath.Base(t.Dir)}, offered, single(t, results.Throughput), single(t, results.P99),
		single(t, results.Errors), single(t, results.Downtime), snapshots, rules, status}
}

func single(t *results.Trial, m results.Metric) cell {
	return metricCell([]*results.Trial{t}, m)
}
