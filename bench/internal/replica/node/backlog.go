package node

import (
	"bytes"
	"errors"
	"sync"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/replica/wire"
	"github.com/raftbench/raftbench/internal/wake"
)

// A backlog takes no more writes once it holds this much for all groups, or for their own. Their clients are told to try
// again. The second limit keeps a stuck group from taking all the room.
const (
	maxBacklog      = 128 << 20
	maxGroupBacklog = 16 << 20
)

// backlog holds the writes that busy groups have not taken yet. An event loop cannot wait for one of many groups, since
// its connections carry the others' requests too.
type backlog struct {
	filled chan struct{}

	mu     sync.Mutex
	queues map[*group]*queue
	bytes  int
}

type queue struct {
	entries [][]byte
	bytes   int
}

// hold copies entries to the end of their group's queue.
func (b *backlog) hold(g *group, entries [][]byte) {
	b.mu.Lock()
	defer b.mu.Unlock()
	q := b.queues[g]
	if q == nil {
		q = new(queue)
		b.queues[g] = q
		g.busy.Store(true)
		wake.Signal(b.filled)
	}
	for i, entry := range entries {
		if b.bytes >= maxBacklog || q.bytes >= maxGroupBacklog {
			g.refuse(entries[i:], wire.Busy)
			return
		}
		q.entries = append(q.entries, bytes.Clone(entry))
		q.bytes, b.bytes = q.bytes+len(entry), b.bytes+len(entry)
	}
}

// waiting appends a proposal for each queue. Their entries stay in the queues until release.
func (b *backlog) waiting(proposals []backends.Proposal) []backends.Proposal {
	b.mu.Lock()
	defer b.mu.Unlock()
	for g, q := range b.queues {
		proposals = append(proposals, backends.Proposal{Group: g.number, Commands: q.entries})
	}
	return proposals
}

// release forgets the first entries of a group's queue.
func (b *backlog) release(g *group, count int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	q := b.queues[g]
	for _, entry := range q.entries[:count] {
		q.bytes, b.bytes = q.bytes-len(entry), b.bytes-len(entry)
	}
	if q.entries = q.entries[count:]; len(q.entries) == 0 {
		delete(b.queues, g)
		g.busy.Store(false)
	}
}

// drainBacklog offers the busy groups their writes again, until the node stops.
func (n *Node) drainBacklog() {
	var waiting []backends.Proposal
	for n.ctx.Err() == nil {
		n.awaitProgress()
		if waiting = n.backlog.waiting(waiting[:0]); len(waiting) > 0 {
			n.proposeAgain(waiting)
			clear(waiting)
			continue
		}
		select {
		case <-n.ctx.Done():
		case <-n.backlog.filled:
		}
	}
}

func (n *Node) proposeAgain(waiting []backends.Proposal) {
	proposals := waiting[:0]
	for _, p := range waiting {
		if g := n.groups[p.Group]; len(p.Commands) > 0 && g.serves() {
			proposals = append(proposals, p)
		} else {
			g.refuse(p.Commands, wire.NotLeader)
			n.backlog.release(g, len(p.Commands))
		}
	}
	if len(proposals) > 0 {
		n.host.Propose(proposals)
	}
	for _, p := range proposals {
		g, done := n.groups[p.Group], p.Accepted
		if done < len(p.Commands) && !errors.Is(p.Err, backends.ErrBusy) {
			g.refuse(p.Commands[done:], wire.NotLeader)
			done = len(p.Commands)
		}
		n.backlog.release(g, done)
	}
}
