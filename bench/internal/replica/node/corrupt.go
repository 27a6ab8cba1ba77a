package node

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/raftbench/raftbench/bench/internal/replica/wire"
	"github.com/raftbench/raftbench/bench/internal/trial/fault"
)

// corruption damages the store, and tells the detector nothing. The machine's lock guards it.
type corruption struct {
	random   *rand.Rand
	misapply bool // the next write is stored wrongly,
	lasting  bool // and so are all after it
	stop     context.CancelFunc
	count    int64
}

// decay is how often a lasting fault changes another value.
const decay = 100 * time.Millisecond

// corrupt returns the count from before it acted.
func (n *Node) corrupt(in Injection) int64 {
	m, c := n.machine, &n.machine.corruption
	m.mu.Lock()
	defer m.mu.Unlock()
	before := c.count
	switch {
	case in.Ask:
	case in.On && in.Mode == fault.Misapply:
		c.random, c.misapply, c.lasting = rand.New(rand.NewPCG(in.Seed, uint64(n.cfg.ID))), true, in.Lasting
	case in.On:
		c.random = rand.New(rand.NewPCG(in.Seed, uint64(n.cfg.ID)))
		m.damage(m.store.KeyAt(c.random.Uint64()))
		if in.Lasting && c.stop == nil {
			var ctx context.Context
			ctx, c.stop = context.WithCancel(n.ctx)
			go m.decay(ctx)
		}
	case in.Mode == fault.Misapply:
		c.misapply = false
	case in.Lasting && c.stop != nil:
		c.stop()
		c.stop = nil
	}
	return before
}

func (m *machine) decay(ctx context.Context) {
	for ctx.Err() == nil {
		time.Sleep(decay)
		m.mu.Lock()
		if ctx.Err() == nil {
			m.damage(m.store.KeyAt(m.corruption.random.Uint64()))
		}
		m.mu.Unlock()
	}
}

// damage differs from node to node: two that went wrong in the same way would outvote a sound one.
func (m *machine) damage(key []byte) {
	if m.store.Damage(key, m.corruption.random.Uint64(), byte(1+(m.node.cfg.ID-1)%255)) {
		m.corruption.count++
	}
}

// misapplied spoils what a command has just stored, if it stored anything.
func (m *machine) misapplied(req *wire.Request) {
	if m.store.Holds(req.Key) == req.ID {
		m.damage(req.Key)
		m.corruption.misapply = m.corruption.lasting
	}
}
