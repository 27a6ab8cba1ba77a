package node

import (
	"context"
	"runtime"
	"time"

	"github.com/raftbench/raftbench/backends"
)

// maxSnapshots is how many snapshots a node takes at once.
const maxSnapshots = 4

// snapshot takes one as soon as there is room. The next one that the policy asks for comes no later for it.
func (g *group) snapshot(ctx context.Context) (uint64, error) {
	n := g.node
	select {
	case n.snapshots <- struct{}{}:
		defer func() { <-n.snapshots }()
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	g.mu.Lock()
	g.kept = n.cfg.Snapshot.scaled(n.trigger.begin(g.number))
	keep := g.tail.keep(&g.kept) // libraries count entries
	g.mu.Unlock()
	index, err := g.backend.Snapshot(ctx, keep)
	n.trigger.end(g.number, err != nil)
	return index, err
}

// snapshotWhenDue takes the snapshots that the trigger asks for. A node runs several of these.
func (n *Node) snapshotWhenDue() {
	for {
		select {
		case <-n.ctx.Done():
			return
		case number := <-n.trigger.due:
			g := n.groups[number]
			g.snapshotTurn.Lock()
			if n.trigger.dequeued(number) {
				// A library may decline, as while it installs one. The trigger comes round again.
				if _, err := g.snapshot(n.ctx); err != nil && n.ctx.Err() == nil {
					g.log().Warn("snapshot failed", "error", err)
				}
			}
			g.snapshotTurn.Unlock()
		}
	}
}

// Quiesce finishes the work that the commands applied so far have left behind, so that none of it falls into a
// measurement that follows. The node must carry no load meanwhile.
func (n *Node) Quiesce(ctx context.Context) error {
	for number := range n.groups {
		for n.trigger.snapshotting(number) {
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-time.After(5 * time.Millisecond):
			}
		}
	}
	if err := n.purge(ctx); err != nil {
		return err
	}
	runtime.GC()
	return nil
}

func (n *Node) purge(ctx context.Context) error {
	if p, ok := n.host.(backends.Purger); ok {
		return p.Purge(ctx)
	}
	for _, g := range n.groups {
		if err := g.purge(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (g *group) purge(ctx context.Context) error {
	if p, ok := g.backend.(backends.Purger); ok {
		return p.Purge(ctx)
	}
	return nil
}
