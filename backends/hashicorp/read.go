package hashicorp

import (
	"cmp"
	"context"

	"github.com/hashicorp/raft"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/backends/internal/leadership"
)

const (
	maxWaitingReads = 1 << 20
	maxReadRounds   = 256 // in flight at once, so that a read need not wait out an earlier round on a long link
)

func (b *backend) ReadBarrier(done func(error)) {
	if err := b.refusal(); err != nil {
		done(err)
	} else if b.reads.push([]func(error){done}, 0, func(f func(error)) func(error) { return f }) == 0 {
		done(cmp.Or(b.refusal(), backends.ErrBusy))
	}
}

// feedReads starts one round for all the reads that have arrived since the last one began.
func (b *backend) feedReads() {
	rounds := make(chan struct{}, maxReadRounds)
	for {
		reads, open := b.reads.take(b.ctx.Done())
		finish := func(err error) {
			for _, done := range reads {
				done(err)
			}
		}
		if !open {
			finish(backends.ErrClosed)
			return
		}
		if len(reads) == 0 {
			continue
		}
		stillOpen := context.AfterFunc(b.ctx, func() { finish(backends.ErrClosed) })
		select {
		case rounds <- struct{}{}:
		case <-b.ctx.Done():
			continue
		}
		go func() {
			err := b.confirm()
			<-rounds
			if stillOpen() {
				finish(translate(err))
			}
		}()
	}
}

// confirm returns once the state may be read.
func (b *backend) confirm() error {
	if now, err := b.leader.Leading(); err == nil && b.cfg.Options["reads"] == readsVerify && now.Term == b.barrierTerm.Load() {
		return b.verify(now)
	}
	return b.barrier()
}

// barrier stands in for ReadIndex, which the library lacks. A barrier is an entry, so its commit proves the
// leadership, and it is answered only when all before it has been applied.
func (b *backend) barrier() error {
	before := b.leader.Current()
	barrier := b.raft.Barrier(0)
	if err := barrier.Error(); err != nil {
		return err
	}
	b.machine.advance(barrier.(raft.IndexFuture).Index())
	if before.Leader == b.cfg.ID {
		b.barrierTerm.Store(before.Term)
	}
	return nil
}

// verify is the weaker read. The commit index is known to be current only after a barrier of the same term.
func (b *backend) verify(term *leadership.State) error {
	committed := b.raft.CommitIndex()
	if err := b.raft.VerifyLeader().Error(); err != nil {
		return err
	}
	for term.Err() == nil {
		advanced := b.machine.behind(committed)
		if advanced == nil {
			return nil
		}
		select {
		case <-advanced:
		case <-term.Done():
		}
	}
	return backends.ErrNotLeader
}
