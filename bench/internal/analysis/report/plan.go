package report

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/results"
)

// planSentences opens a plan: yes or no, the machines, how sure that is, what gives out first, and what was assumed.
func (run run) planSentences(p results.Plan) []string {
	study := run.study
	need := units.Rate(study.Need)
	if study.PeakNeed > 0 {
		need += ", rising to " + units.Rate(study.PeakNeed) + ","
	}
	sentences := []string{fmt.Sprintf("Can %s carry %s with %s? %s: %s.",
		clusterName(p.Label+run.suffix, p.Nodes), need, strings.Join(study.SLO, " and "), capital(p.Verdict), p.Reason)}
	if p.Machine != nil {
		sentences = append(sentences, machineSentence(p.Nodes, p.Machine))
	}
	found := slices.DeleteFunc(slices.Clone(study.Capacities), func(c results.Capacity) bool {
		return c.Label != p.Label || c.Nodes != p.Nodes || c.Rate == nil
	})
	var limits []string
	if len(found) > 0 {
		limits = append(limits, edgeSentence(tightest(found)))
	}
	if p.GivesOutFirst != "" {
		limits = append(limits, "What gives out first: "+p.GivesOutFirst+".")
	}
	sentences = append(sentences, strings.TrimSpace(strings.Join(limits, " ")), strings.Join(p.Assumptions, " "))
	return slices.DeleteFunc(sentences, func(s string) bool { return s == "" })
}

func machineSentence(nodes int, m *results.Machine) string {
	parts := []string{units.Number(m.Cores) + " cores", units.Bytes(float64(m.MemoryBytes)) + " of memory"}
	disk := units.Bytes(float64(m.DiskBytes)) + " of disk"
	var speeds []string
	if m.DiskSyncsPerSec > 0 {
		speeds = append(speeds, units.Number(m.DiskSyncsPerSec)+" syncs a second")
	}
	if m.DiskBytesPerSec > 0 {
		speeds = append(speeds, bytesPerSecond(m.DiskBytesPerSec))
	}
	if len(speeds) > 0 {
		disk += " that takes " + strings.Join(speeds, " and ")
	}
	if parts = append(parts, disk); m.NetworkBytesPerSec > 0 {
		parts = append(parts, bytesPerSecond(m.NetworkBytesPerSec)+" of network")
	}
	last := len(parts) - 1
	return fmt.Sprintf("It takes %s. Each needs, beside its operating system, %s, and %s.",
		units.Count(nodes, "machine"), strings.Join(parts[:last], ", "), parts[last])
}

func figureValue(f results.Figure) string {
	format := map[string]func(float64) string{
		"per_s": units.Rate, "ms": units.Millis, "bytes": units.Bytes, "bytes_per_s": bytesPerSecond, "share": units.Percent,
		"s_per_year":   func(s float64) string { return units.Number(s) + " s a year" },
		"availability": availability,
	}[f.Unit]
	if format == nil {
		return units.Number(f.Value)
	}
	return format(f.Value)
}

// availability shows the nines and the digit after them, rounded down so that it never reads as 100%.
func availability(share float64) string {
	decimals := min(max(math.Floor(-math.Log10(1-share)), 1), 9)
	scale := math.Pow(10, decimals)
	return fmt.Sprintf("%.*f%%", int(decimals), min(math.Floor(share*100*scale), 100*scale-1)/scale)
}

func (r *Report) plans() *grid {
	g := newGrid("quantity", ">value", "basis", "from")
	for _, run := range r.studies() {
		for _, p := range run.study.Plans {
			heading := fmt.Sprintf("%s, for %s: %s", clusterName(p.Label+run.suffix, p.Nodes), units.Rate(run.study.Need), p.Verdict)
			for _, f := range p.Figures {
				row := cells(strings.ReplaceAll(f.Name, "_", " "), figureValue(f), f.Basis, f.Note)
				if f.Basis != "measured" {
					row[2].Class = "muted"
				}
				g.add(heading, row...)
			}
		}
	}
	return g
}
