package agent

import (
	"context"
	"maps"
	"os"
	"sync"

	"github.com/raftbench/raftbench/bench/internal/machine/probe"
	"github.com/raftbench/raftbench/internal/proc"
)

// Usage implements Agent.
func (l *Local) Usage(ctx context.Context) (Usage, error) {
	children, err := inTrial(l, func(t *trial) (map[string]*child, error) { return maps.Clone(t.children), nil })
	if err != nil {
		return Usage{}, err
	}
	u := Usage{AgentCPU: readLive(os.Getpid()).cpu, Processes: make(map[string]Process, len(children))}
	for name, c := range children {
		p := c.describe()
		if disk := children[DiskOf(name)]; disk != nil { // that process does the child's writes to the real disk
			p.DiskBytes = disk.describe().DiskBytes
		}
		u.Processes[name] = p
	}
	u.Machine, _ = probe.CPU(ctx) // zero where the system hides it
	return u, nil
}

// Traffic implements Agent.
func (l *Local) Traffic(context.Context) (Traffic, error) {
	running := map[string]int{}
	meter, err := inTrial(l, func(t *trial) (*trafficMeter, error) {
		for name, c := range t.children {
			if !c.hasEnded() {
				running[name] = c.cmd.Process.Pid
			}
		}
		return &t.traffic, nil
	})
	if err != nil {
		return Traffic{}, err
	}
	return meter.read(running), nil
}

// trafficMeter adds up the kernel's counts for each child's sockets, which works whatever transport the child uses.
// What a socket sends between the last reading and its end is missed.
type trafficMeter struct {
	mu      sync.Mutex
	sockets map[uint32]socket // by inode
	sent    map[string]uint64 // by child
}

type socket struct {
	owner string // "" if it is no child's
	sent  uint64
}

func (m *trafficMeter) read(running map[string]int) Traffic {
	m.mu.Lock()
	defer m.mu.Unlock()
	counts, err := proc.SentBytes()
	if err != nil {
		return Traffic{}
	}
	if m.sent == nil {
		m.sent = map[string]uint64{}
	}
	// Listing the children's sockets is the costly part, so it is done only when a new one has appeared.
	owners := sync.OnceValue(func() map[uint32]string {
		owners := map[uint32]string{}
		for name, pid := range running {
			for _, member := range proc.Family(pid) {
				for _, inode := range proc.Sockets(member) {
					owners[inode] = name
				}
			}
		}
		return owners
	})
	sockets := make(map[uint32]socket, len(counts))
	for inode, sent := range counts {
		s, known := m.sockets[inode]
		if !known {
			s.owner = owners()[inode]
		}
		if s.owner != "" && sent >= s.sent {
			m.sent[s.owner] += sent - s.sent
		}
		sockets[inode] = socket{s.owner, sent}
	}
	m.sockets = sockets
	return Traffic{SentBytes: maps.Clone(m.sent), Sockets: len(counts)}
}
