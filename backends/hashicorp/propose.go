package hashicorp

import (
	"cmp"
	"errors"

	"github.com/hashicorp/raft"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/backends/internal/leadership"
)

// submission is commands that the library has taken, with a future for each.
type submission struct {
	term    *leadership.State
	cmds    [][]byte
	futures []raft.ApplyFuture
}

// Propose only queues, because Apply blocks while the library's own queue is full.
func (b *backend) Propose(cmds [][]byte) (int, error) {
	if err := b.refusal(); err != nil {
		return 0, err
	}
	size := 0
	for _, cmd := range cmds {
		size += len(cmd)
	}
	slab := make([]byte, 0, size) // the library keeps the bytes
	accepted := b.writes.push(cmds, size, func(cmd []byte) []byte {
		slab = append(slab, cmd...)
		return slab[len(slab)-len(cmd) : len(slab) : len(slab)]
	})
	if accepted < len(cmds) {
		return accepted, cmp.Or(b.refusal(), backends.ErrBusy)
	}
	return accepted, nil
}

func (b *backend) feedWrites() {
	submitted := make(chan submission, b.sizes.submissions)
	defer close(submitted)
	go b.collectWrites(submitted) // Close cannot wait for it: a future may never be answered after a shutdown
	for {
		cmds, open := b.writes.take(b.ctx.Done())
		if !open {
			return
		}
		if len(cmds) == 0 {
			continue
		}
		s := submission{term: b.leader.Current(), cmds: cmds, futures: make([]raft.ApplyFuture, len(cmds))}
		for i, cmd := range cmds {
			s.futures[i] = b.raft.Apply(cmd, 0)
		}
		select {
		case submitted <- s:
		case <-b.ctx.Done():
		}
	}
}

// collectWrites looks only for failures; replies come from the state machine.
func (b *backend) collectWrites(submitted <-chan submission) {
	for s := range submitted {
		_ = s.futures[len(s.futures)-1].Error() // one wake-up for them all; the loop reads it again
		for i, future := range s.futures {
			if err := future.Error(); err != nil {
				b.drop(s.term, s.cmds[i], translate(err))
			}
		}
	}
}

// drop is silent once this node no longer leads that term: the command already counts as unknown, and may have been proposed anew.
func (b *backend) drop(term *leadership.State, cmd []byte, err error) {
	b.leader.Lock()
	defer b.leader.Unlock()
	if term.Leader == b.cfg.ID && term.Err() == nil {
		b.cfg.Dropped(cmd, errors.Is(err, backends.ErrNotLeader) || errors.Is(err, backends.ErrBusy))
	}
}
