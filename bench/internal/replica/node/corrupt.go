package node

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/raftbench/raftbench/bench/internal/replica/wire"
)

// corruption damages the stores, and tells the detector nothing.
type corruption struct {
	active      map[int]*damager           // by the bug's id; the lock for setting faults guards it
	misapplying atomic.Pointer[[]*damager] // those that wait for writes; nil if there are none
	count       atomic.Int64
}

// damager carries out one corrupt fault.
type damager struct {
	Bug
	stop context.CancelFunc

	mu     sync.Mutex // taken after a group's lock
	random *rand.Rand
	spent  bool
}

const misapply = "misapply"

// decayInterval is how often a lasting fault changes another value.
const decayInterval = 100 * time.Millisecond

// setCorruptions starts the faults that are new, and stops those that have healed.
func (n *Node) setCorruptions(bugs []Bug) {
	c := &n.corruption
	active := map[int]*damager{}
	var misapplying []*damager
	for _, b := range bugs {
		if active[b.ID] = c.active[b.ID]; active[b.ID] == nil {
			active[b.ID] = n.startDamager(b)
		}
		if b.Mode == misapply {
			misapplying = append(misapplying, active[b.ID])
		}
	}
	for id, d := range c.active {
		if active[id] == nil {
			d.stop()
			d.mu.Lock()
			d.spent = true
			d.mu.Unlock()
		}
	}
	if c.active = active; misapplying == nil {
		c.misapplying.Store(nil)
	} else {
		c.misapplying.Store(&misapplying)
	}
}

func (n *Node) startDamager(b Bug) *damager {
	ctx, stop := context.WithCancel(n.ctx)
	d := &damager{Bug: b, random: rand.New(rand.NewPCG(b.Seed, uint64(n.cfg.ID))), stop: stop}
	if b.Mode != misapply {
		if n.damageStores(d); !b.Once {
			go n.decay(ctx, d)
		}
	}
	return d
}

func (n *Node) decay(ctx context.Context, d *damager) {
	for ctx.Err() == nil {
		time.Sleep(decayInterval)
		n.damageStores(d)
	}
}

// damageStores changes a random value in each group that the fault acts in.
func (n *Node) damageStores(d *damager) {
	for _, g := range n.groups {
		if !d.actsIn(g) {
			continue
		}
		g.mu.Lock()
		d.mu.Lock()
		if !d.spent {
			g.damage(d, g.store.KeyAt(d.random.Uint64()))
		}
		d.mu.Unlock()
		g.mu.Unlock()
	}
}

// damage differs from node to node: two that went wrong in the same way would outvote a sound one. It needs the locks
// of both g and d.
func (g *group) damage(d *damager, key []byte) {
	if g.store.Damage(key, d.random.Uint64(), byte(1+(g.node.cfg.ID-1)%255)) {
		g.node.corruption.count.Add(1)
	}
}

// misapplied spoils what a command has just stored, if it stored anything.
func (g *group) misapplied(damagers []*damager, req *wire.Request) {
	for _, d := range damagers {
		if d.actsIn(g) && g.spoil(d, req) {
			return // a second change to the same value could undo the first
		}
	}
}

func (g *group) spoil(d *damager, req *wire.Request) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.spent || g.store.Holds(req.Key) != req.ID {
		return false
	}
	g.damage(d, req.Key)
	d.spent = d.Once
	return true
}
