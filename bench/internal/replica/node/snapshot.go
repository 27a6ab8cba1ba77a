package node

import "context"

// SnapshotPolicy says when a node snapshots, and how much log it keeps. Of each pair, whichever comes first.
type SnapshotPolicy struct {
	Every, EveryBytes uint64
	Keep, KeepBytes   uint64
}

// growth measures the log since the last snapshot, and over the node's life.
type growth struct {
	entries, bytes       uint64
	allEntries, allBytes uint64
}

func (g *growth) add(size int) {
	g.entries++
	g.allEntries++
	g.bytes += uint64(size)
	g.allBytes += uint64(size)
}

func (g *growth) reached(p SnapshotPolicy) bool {
	return p.Every > 0 && g.entries >= p.Every || p.EveryBytes > 0 && g.bytes >= p.EveryBytes
}

// keep turns the two limits into one count, since the libraries count entries.
func (g *growth) keep(p SnapshotPolicy) uint64 {
	if g.allBytes == 0 {
		return p.Keep
	}
	return min(p.Keep, p.KeepBytes/(g.allBytes/g.allEntries))
}

// Snapshot takes one now.
func (n *Node) Snapshot(ctx context.Context) (uint64, error) {
	m := n.machine
	m.mu.Lock()
	keep := m.growth.keep(n.cfg.Snapshot)
	m.growth.entries, m.growth.bytes = 0, 0
	select {
	case <-m.snapshotDue:
	default:
	}
	m.mu.Unlock()
	return n.backend.Snapshot(ctx, keep)
}

func (n *Node) snapshotWhenDue() {
	for {
		select {
		case <-n.ctx.Done():
			return
		case <-n.machine.snapshotDue:
			// A library may decline, as while it installs one. The trigger comes round again.
			if _, err := n.Snapshot(n.ctx); err != nil && n.ctx.Err() == nil {
				n.log.Warn("snapshot failed", "error", err)
			}
		}
	}
}
