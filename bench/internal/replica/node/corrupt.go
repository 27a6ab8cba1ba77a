package node

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/raftbench/raftbench/bench/internal/replica/wire"
)

// corruption damages the store, and tells the detector nothing. The machine's lock guards all but count.
type corruption struct {
	active   map[int]*damager // by the bug's id
	misapply bool             // one of them waits for a write
	count    atomic.Int64
}

// damager carries out one corrupt fault.
type damager struct {
	Bug
	random *rand.Rand
	spent  bool
	stop   context.CancelFunc
}

func (d *damager) waitsForWrite() bool { return d.Mode == "misapply" && !d.spent }

// decayInterval is how often a lasting fault changes another value.
const decayInterval = 100 * time.Millisecond

// setCorruptions starts the faults that are new, and stops those that have healed.
func (m *machine) setCorruptions(bugs []Bug) {
	m.mu.Lock()
	defer m.mu.Unlock()
	c := &m.corruption
	active := map[int]*damager{}
	for _, b := range bugs {
		if active[b.ID] = c.active[b.ID]; active[b.ID] == nil {
			active[b.ID] = m.startDamager(b)
		}
	}
	for id, d := range c.active {
		if active[id] == nil {
			d.stop()
		}
	}
	c.active = active
	c.misapply = slices.ContainsFunc(bugs, func(b Bug) bool { return active[b.ID].waitsForWrite() })
}

func (m *machine) startDamager(b Bug) *damager {
	ctx, stop := context.WithCancel(m.node.ctx)
	d := &damager{Bug: b, random: rand.New(rand.NewPCG(b.Seed, uint64(m.node.cfg.ID))), stop: stop}
	if !d.waitsForWrite() {
		if m.damage(d, m.store.KeyAt(d.random.Uint64())); !b.Once {
			go m.decay(ctx, d)
		}
	}
	return d
}

func (m *machine) decay(ctx context.Context, d *damager) {
	for ctx.Err() == nil {
		time.Sleep(decayInterval)
		m.mu.Lock()
		if ctx.Err() == nil {
			m.damage(d, m.store.KeyAt(d.random.Uint64()))
		}
		m.mu.Unlock()
	}
}

// damage differs from node to node: two that went wrong in the same way would outvote a sound one.
func (m *machine) damage(d *damager, key []byte) {
	if m.store.Damage(key, d.random.Uint64(), byte(1+(m.node.cfg.ID-1)%255)) {
		m.corruption.count.Add(1)
	}
}

// misapplied spoils what a command has just stored, if it stored anything.
func (m *machine) misapplied(req *wire.Request) {
	for _, d := range m.corruption.active {
		if d.waitsForWrite() && m.store.Holds(req.Key) == req.ID {
			m.damage(d, req.Key)
			d.spent = d.Once
			return // a second change to the same value could undo the first
		}
	}
}
