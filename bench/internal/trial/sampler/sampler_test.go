package sampler

import (
	"context"
	"encoding/json"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/raftbench/raftbench/bench/internal/generator/driver"
	"github.com/raftbench/raftbench/bench/internal/machine/agent"
	"github.com/raftbench/raftbench/bench/internal/machine/control"
	"github.com/raftbench/raftbench/bench/internal/machine/probe"
	"github.com/raftbench/raftbench/bench/internal/trial/fault"
	"github.com/raftbench/raftbench/bench/internal/trial/system"
	"github.com/raftbench/raftbench/bench/internal/trial/system/systemtest"
	"github.com/raftbench/raftbench/results"
)

// machine has four cores, of which other programs take one. Its node uses half a core for a second, and then dies.
type machine struct {
	agent.Agent
	start         time.Time
	sockets, asks int
	moreLoad      time.Duration // in cores
}

func (m *machine) Name() string                { return "host" }
func (m *machine) Child(string) control.Caller { return m }

func (m *machine) Call(context.Context, string, []byte) ([]byte, error) {
	return json.Marshal(driver.Progress{Arrived: time.Since(m.start).Milliseconds()})
}

func (m *machine) Usage(context.Context) (agent.Usage, error) {
	t := time.Since(m.start)
	node := agent.Process{PID: 1, CPU: min(t, time.Second) / 2, DiskBytes: uint64(min(t, time.Second).Milliseconds()), RSSPeakBytes: 900}
	if t <= time.Second {
		node.Running, node.RSSBytes = true, 800
	}
	return agent.Usage{Machine: probe.CPUTimes{Total: 4*t + time.Hour, Busy: t + t*m.moreLoad + node.CPU + t/4},
		Processes: map[string]agent.Process{"node-1": node, "generator-1": {PID: 2, CPU: t / 4}}}, nil
}

func (m *machine) Traffic(context.Context) (agent.Traffic, error) {
	m.asks++
	return agent.Traffic{SentBytes: map[string]uint64{"node-1": uint64(3 * time.Since(m.start).Milliseconds())}, Sockets: m.sockets}, nil
}

type hosted struct {
	*systemtest.Fake
	host *system.Host
}

func (h hosted) Children() []system.Child {
	return []system.Child{{Node: 1, Host: h.host, Name: "node-1"}}
}

// sample runs a window of two seconds. The sampler starts that much late.
func sample(t *testing.T, m *machine, late time.Duration) (s *Series, host *system.Host, looks []Live) {
	synctest.Test(t, func(t *testing.T) {
		m.start, host = time.Now().Add(-late), &system.Host{Agent: m}
		load, cancel := context.WithTimeout(t.Context(), 2100*time.Millisecond)
		defer cancel()
		s = Run(t.Context(), load, Config{System: hosted{systemtest.NewFake(1), host}, Hosts: []*system.Host{host},
			Generators: []system.Child{{Host: host, Name: "generator-1"}}, InForce: func() []fault.Kind { return []fault.Kind{fault.Kill} },
			Start: m.start, Window: 2 * time.Second, Step: 100 * time.Millisecond, Live: func(now Live) { looks = append(looks, now) }})
	})
	return s, host, looks
}

func near(got *float64, want float64) bool { return got != nil && math.Abs(*got-want) < want/1000 }

func TestEveryStepHasEachRunningNodesUsage(t *testing.T) {
	for m, mostAsks := range map[*machine]int{{sockets: 10}: 21, {sockets: 4000}: 3, {sockets: 10, moreLoad: 2}: 5} {
		sockets := m.sockets
		s, _, _ := sample(t, m, 0)
		steps := s.Steps(20, 100*time.Millisecond)
		if len(steps) != 20 {
			t.Fatalf("%d steps", len(steps))
		}
		for i, nodes := range steps {
			if i >= 10 && nodes != nil || i < 10 && (len(nodes) != 1 || !near(&nodes[0].Cores, 0.5) || nodes[0].RSSBytes != 800 ||
				!near(nodes[0].DiskBytesPerSec, 1000) || !near(nodes[0].SentBytesPerSec, 3000)) {
				t.Errorf("%d sockets, step %d: %+v", sockets, i, nodes)
			}
		}
		if m.asks > mostAsks {
			t.Errorf("%d sockets were read %d times", sockets, m.asks)
		}
	}
}

func TestTotalsCountAKilledNodeAndOtherPrograms(t *testing.T) {
	s, host, looks := sample(t, &machine{}, 0)
	r := results.Trial{Generator: &results.Generator{}}
	s.FillTotals(&r, 2*time.Second, 1000)
	if !near(r.CPUPerOp.Nodes, 500) || !near(&r.CPUPerOp.Driver, 500) || !near(&r.Generator.Cores, 0.25) || *r.RSSPeak.Nodes != 900 ||
		!near(r.PerNode[0].DiskBytesPerSec, 500) || r.PerNode[0].SyncsPerSec != nil || r.LeaderAtStart != 1 {
		t.Errorf("%+v, %+v, %+v", r.CPUPerOp, r.Generator, r.PerNode)
	}
	if m := s.Machines(2*time.Second, []*system.Host{host}, (*system.Host).Name)[0]; !near(&m.Cores, 4) || !near(&m.Others, 1) || !near(&m.Ours, 0.5) {
		t.Errorf("%+v", m)
	}
	if len(looks) != 5 || !near(&looks[3].Rate, 1000) || looks[3].Faults[0] != fault.Kill {
		t.Errorf("%+v", looks)
	}
}

func TestAControllerThatMissedTheWindowsEdgeReportsNoUsage(t *testing.T) {
	s, host, _ := sample(t, &machine{}, time.Second)
	r := results.Trial{Generator: &results.Generator{}}
	if s.FillTotals(&r, 2*time.Second, 1000); r.CPUPerOp != nil || s.Machines(2*time.Second, []*system.Host{host}, (*system.Host).Name) != nil {
		t.Errorf("%+v", r.CPUPerOp)
	}
}
