package sampler

import (
	"sort"
	"sync"
	"time"

	"github.com/raftbench/raftbench/bench/internal/machine/agent"
	"github.com/raftbench/raftbench/bench/internal/trial/system"
	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/results"
)

// Series is the samples of one window.
type Series struct {
	nodes      []system.Child
	generators []system.Child

	mu      sync.Mutex // while they are taken
	samples []Sample
	sent    map[system.Child]curve
	read    map[*system.Host]time.Duration // when its traffic last was
}

func (s *Series) add(sample Sample) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.samples = append(s.samples, sample)
}

// busy reports whether a host's cores were more than half in use over the last few steps.
func (s *Series) busy(h *system.Host) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	from, to := s.samples[max(0, len(s.samples)-4)].Usage[h].Machine, s.samples[len(s.samples)-1].Usage[h].Machine
	return 2*(to.Busy-from.Busy) > to.Total-from.Total
}

func (s *Series) addTraffic(at time.Duration, h *system.Host, t agent.Traffic, nodes []system.Child) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range nodes {
		if before, known := s.read[h]; c.Host == h && known && s.sent[c] == nil {
			s.sent[c] = curve{{before, 0}} // it has started since then
		}
		if c.Host == h {
			s.sent[c] = append(s.sent[c], reading{at, float64(t.SentBytes[c.Name])})
		}
	}
	s.read[h] = at
}

func (s *Series) lastSent() map[system.Child]float64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	sent := map[system.Child]float64{}
	for c, readings := range s.sent {
		sent[c] = readings[len(readings)-1].value
	}
	return sent
}

// curve is a counter over time. Between two readings it is taken to grow evenly.
type curve []reading

type reading struct {
	at    time.Duration
	value float64
}

func (c curve) valueAt(at time.Duration) float64 {
	i := sort.Search(len(c)-1, func(i int) bool { return c[i].at >= at })
	if i == 0 || c[i].at == c[i-1].at {
		return c[i].value
	}
	a, b := c[i-1], c[i]
	return a.value + (b.value-a.value)*float64(at-a.at)/float64(b.at-a.at)
}

// rate returns the growth a second in the part of a span that the readings cover. It is nil if they cover none of it,
// or if the counter never left zero, as where the system does not keep it.
func (c curve) rate(from, until time.Duration) *float64 {
	if len(c) < 2 || c[len(c)-1].value == 0 {
		return nil
	}
	if from, until = max(from, c[0].at), min(until, c[len(c)-1].at); until <= from {
		return nil
	}
	return new((c.valueAt(until) - c.valueAt(from)) / (until - from).Seconds())
}

func (s *Series) curveOf(h *system.Host, read func(Sample) float64) (c curve) {
	for _, sample := range s.samples {
		if _, ok := sample.Usage[h]; ok {
			c = append(c, reading{sample.At, read(sample)})
		}
	}
	return c
}

func (s Sample) process(c system.Child) agent.Process { return s.Usage[c.Host].Processes[c.Name] }

func (s *Series) cpu(c system.Child) curve {
	return s.curveOf(c.Host, func(at Sample) float64 { return at.process(c).CPU.Seconds() })
}

func (s *Series) disk(c system.Child) curve {
	return s.curveOf(c.Host, func(at Sample) float64 { return float64(at.process(c).DiskBytes) })
}

func orZero(v *float64) float64 {
	if v == nil {
		return 0
	}
	return *v
}

// rounded keeps a timeline's file small.
func rounded(v *float64) *float64 {
	if v == nil {
		return nil
	}
	return new(units.Round(*v))
}

// Steps returns what every node used in each of so many steps.
func (s *Series) Steps(count int, step time.Duration) [][]results.NodeStep {
	if len(s.samples) < 2 || len(s.nodes) == 0 {
		return nil
	}
	steps := make([][]results.NodeStep, count)
	for _, c := range s.nodes {
		cpu, disk := s.cpu(c), s.disk(c)
		for i := range steps {
			from, until := time.Duration(i)*step, time.Duration(i+1)*step
			// The sample for a step's end is taken just after it.
			end := s.samples[sort.Search(len(s.samples)-1, func(i int) bool { return s.samples[i].At >= until })]
			if cores := orZero(cpu.rate(from, until)); end.process(c).Running || cores > 0 {
				steps[i] = append(steps[i], results.NodeStep{Node: uint64(c.Node), Cores: units.Round(cores), RSSBytes: end.process(c).RSSBytes,
					DiskBytesPerSec: rounded(disk.rate(from, until)), SentBytesPerSec: rounded(s.sent[c].rate(from, until))})
			}
		}
	}
	return steps
}
