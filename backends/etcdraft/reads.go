package etcdraft

import (
	"encoding/binary"
	"errors"

	"go.etcd.io/raft/v3"

	"github.com/raftbench/raftbench/backends"
)

// maxRounds bounds the heartbeats that reads cause. Several rounds may be open, so that on a long link a read does not
// wait out the round before its own.
const maxRounds = 64

// reads are the barriers that the library has been asked about, oldest first.
type reads struct {
	rounds []round
	lastID uint64 // never used twice: a late answer to an old round must not pass for a new one's
}

type round struct {
	id      uint64
	index   uint64 // 0 until a majority has confirmed the round
	waiters []func(error)
}

func (r *replica) ReadBarrier(done func(error)) {
	m := &r.mailbox
	m.mu.Lock()
	err := m.refusal
	if err == nil || errors.Is(err, backends.ErrBusy) {
		if err = backends.ErrBusy; len(m.reads) < maxQueuedReads {
			m.reads, err = append(m.reads, done), nil
		}
	}
	m.mu.Unlock()
	if err != nil {
		done(err)
		return
	}
	m.signal()
}

func (m *mailbox) takeReads() []func(error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	waiters := m.reads
	m.reads = nil
	return waiters
}

// startRound asks once for all queued reads. It first waits for an entry of this term to be applied. The library skips
// that check for a lone voter, although its commit index may be out of date after a restart.
func (r *replica) startRound() {
	if !r.established() || r.restoring != nil || len(r.reads.rounds) >= maxRounds {
		return
	}
	if waiters := r.mailbox.takeReads(); len(waiters) > 0 {
		r.reads.rounds = append(r.reads.rounds, round{id: r.askReadIndex(), waiters: waiters})
	}
}

func (r *replica) askReadIndex() uint64 {
	r.reads.lastID++
	r.node.ReadIndex(binary.LittleEndian.AppendUint64(nil, r.reads.lastID))
	return r.reads.lastID
}

// repeatRounds asks again after a change of members, since the nodes that have yet to answer may have been removed.
func (r *replica) repeatRounds() {
	for i := range r.reads.rounds {
		if round := &r.reads.rounds[i]; round.index == 0 {
			round.id = r.askReadIndex()
		}
	}
}

func (q *reads) confirm(states []raft.ReadState) {
	for _, s := range states {
		id := binary.LittleEndian.Uint64(s.RequestCtx)
		for i := range q.rounds {
			if q.rounds[i].id == id {
				q.rounds[i].index = s.Index
			}
		}
	}
}

func (q *reads) release(applied uint64) {
	for len(q.rounds) > 0 && q.rounds[0].index != 0 && q.rounds[0].index <= applied {
		for _, done := range q.rounds[0].waiters {
			done(nil)
		}
		q.rounds[0], q.rounds = round{}, q.rounds[1:]
	}
}

// failReads ends every barrier. The mailbox must already refuse new ones.
func (r *replica) failReads(err error) {
	for _, round := range append(r.reads.rounds, round{waiters: r.mailbox.takeReads()}) {
		for _, done := range round.waiters {
			done(err)
		}
	}
	r.reads.rounds = nil
}
