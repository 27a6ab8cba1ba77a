package sampler

import (
	"time"

	"github.com/raftbench/raftbench/bench/internal/trial/system"
	"github.com/raftbench/raftbench/results"
)

// covers reports whether the samples at the window's edges were taken in time. They were not if the controller was
// suspended, and what they count is then not the window's.
func (s *Series) covers(window time.Duration) bool {
	slack := max(500*time.Millisecond, window/20)
	return len(s.samples) >= 2 && s.samples[0].At < slack && (s.samples[len(s.samples)-1].At-window).Abs() < slack
}

// FillTotals sets what the trial used over its window, in which so many replies arrived.
func (s *Series) FillTotals(r *results.Trial, window time.Duration, replies int64) {
	if len(s.samples) > 0 {
		r.LeaderAtStart = uint64(s.samples[0].Leader)
	}
	if !s.covers(window) {
		return
	}
	first, last := s.samples[0], s.samples[len(s.samples)-1]
	seconds := (last.At - first.At).Seconds()
	used := func(c system.Child) float64 { return (last.process(c).CPU - first.process(c).CPU).Seconds() }
	var cpu, rss results.Split
	r.PerNode = nil // a trial on a cluster that is kept is described again when that stops
	for _, g := range s.generators {
		cpu.Driver += used(g)
		rss.Driver += float64(last.process(g).RSSPeakBytes)
		r.Generator.Cores = max(r.Generator.Cores, used(g)/seconds)
	}
	for _, c := range s.nodes {
		if last.process(c).PID == 0 {
			continue // it started after the window
		}
		cpu.Nodes, rss.Nodes = new(orZero(cpu.Nodes)+used(c)), new(orZero(rss.Nodes)+float64(last.process(c).RSSPeakBytes))
		syncs := s.curveOf(c.Host, func(at Sample) float64 { return float64(at.Syncs[c.Node]) })
		r.PerNode = append(r.PerNode, results.NodeUsage{
			Node: uint64(c.Node), Host: c.Host.Name(), Cores: used(c) / seconds, RSSPeakBytes: last.process(c).RSSPeakBytes,
			DiskBytesPerSec: s.disk(c).rate(0, last.At), SyncsPerSec: syncs.rate(0, last.At), SentBytesPerSec: s.sent[c].rate(0, last.At),
		})
	}
	if r.RSSPeak = &rss; replies > 0 {
		r.CPUPerOp = &results.Split{Driver: cpu.Driver * 1e6 / float64(replies)}
		if cpu.Nodes != nil {
			r.CPUPerOp.Nodes = new(*cpu.Nodes * 1e6 / float64(replies))
		}
	}
}

// Machine says where one machine's CPU time went during the window, in cores.
type Machine struct {
	Name                string
	Cores               float64
	Ours, Others, Steal float64
}

// Machines describes each machine once. Hosts for which idOf gives the same text share one.
func (s *Series) Machines(window time.Duration, hosts []*system.Host, idOf func(*system.Host) string) (all []Machine) {
	if !s.covers(window) {
		return nil
	}
	first, last := s.samples[0], s.samples[len(s.samples)-1]
	cores := func(from, to time.Duration) float64 { return float64(to-from) / float64(last.At-first.At) }
	place := map[string]int{}
	for _, h := range hosts {
		a, b := first.Usage[h], last.Usage[h]
		if a.Machine.Total == 0 || b.Machine.Total <= a.Machine.Total {
			continue
		}
		i, known := place[idOf(h)]
		if !known {
			i, place[idOf(h)] = len(all), len(all)
			all = append(all, Machine{Name: h.Name(), Cores: cores(a.Machine.Total, b.Machine.Total),
				Others: cores(a.Machine.Busy, b.Machine.Busy), Steal: cores(a.Machine.Steal, b.Machine.Steal)})
		}
		ours := cores(a.AgentCPU, b.AgentCPU)
		for name, p := range b.Processes {
			ours += cores(a.Processes[name].CPU, p.CPU)
		}
		all[i].Ours, all[i].Others = all[i].Ours+ours, max(0, all[i].Others-ours)
	}
	return all
}
