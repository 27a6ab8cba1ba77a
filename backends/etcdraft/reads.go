package etcdraft

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"go.etcd.io/raft/v3"

	"github.com/raftbench/raftbench/backends"
)

// maxRounds bounds the heartbeats that reads cause. Several rounds may be open, so that on a long link a read does not
// wait out the round before its own.
const maxRounds = 64

var errReadTimeout = errors.New("this replica did not reach the leader's read index within two election timeouts")

// reads are the barriers that the library has been asked about, oldest first. A follower's library asks the leader.
type reads struct {
	rounds []round
	lastID uint64
}

type round struct {
	// context is never used twice, or a late answer to an old round could pass for a new one's. It holds the node's
	// id and a counter. The counter starts at random, since an answer can also outlive the process that asked.
	context []byte
	index   uint64    // 0 until a majority has confirmed the round
	began   time.Time // on a follower
	waiters []func(error)
}

func newReads() reads { return reads{lastID: rand.Uint64()} }

func (r *replica) ReadBarrier(done func(error)) {
	m := &r.mailbox
	m.mu.Lock()
	err := m.readRefusal
	if err == nil && len(m.reads) >= maxQueuedReads {
		err = backends.ErrBusy
	}
	if err == nil {
		m.reads = append(m.reads, done)
		r.askWorker()
	}
	m.mu.Unlock()
	if err != nil {
		done(err)
		return
	}
	r.worker.signal()
}

func (m *mailbox) takeReads() []func(error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	waiters := m.reads
	m.reads = nil
	return waiters
}

// admitReads decides whether the mailbox takes reads, after a change of leader.
func (r *replica) admitReads() {
	if r.leading() || r.cfg.FollowerReads && r.leader != raft.None {
		r.mailbox.refuseReads(nil)
	} else {
		r.mailbox.refuseReads(backends.ErrNotLeader)
	}
}

// startRound asks once for all queued reads. A leader first waits for an entry of its term to be applied. The library
// skips that check for a lone voter, although its commit index may be out of date after a restart.
func (r *replica) startRound() {
	if r.leading() && !r.established() || !r.leading() && !r.cfg.FollowerReads || len(r.reads.rounds) >= maxRounds {
		return
	}
	if waiters := r.mailbox.takeReads(); len(waiters) > 0 {
		next := round{context: r.askReadIndex(), waiters: waiters}
		if !r.leading() {
			next.began = time.Now()
		}
		r.reads.rounds = append(r.reads.rounds, next)
	}
}

// servesReadIndex reports whether a follower's request may go to the library. See startRound on the lone voter.
func (r *replica) servesReadIndex() bool {
	return r.established() || r.leading() && len(r.members.Voters) > 1
}

func (r *replica) askReadIndex() (context []byte) {
	r.reads.lastID++
	context = binary.LittleEndian.AppendUint64(make([]byte, 0, 16), uint64(r.cfg.ID))
	context = binary.LittleEndian.AppendUint64(context, r.reads.lastID)
	r.node.ReadIndex(context)
	return context
}

// repeatRounds asks again after a change of members, since the nodes that have yet to answer may have been removed.
func (r *replica) repeatRounds() {
	for i := range r.reads.rounds {
		if round := &r.reads.rounds[i]; round.index == 0 {
			round.context = r.askReadIndex()
		}
	}
}

// confirm notes the library's answers. Each also serves the earlier rounds, whose request or answer may have been lost.
func (q *reads) confirm(states []raft.ReadState) {
	for _, s := range states {
		answered := slices.IndexFunc(q.rounds, func(r round) bool { return bytes.Equal(r.context, s.RequestCtx) })
		for i := answered; i >= 0 && q.rounds[i].index == 0; i-- {
			q.rounds[i].index = s.Index
		}
	}
}

// releaseReads passes the barriers whose index the state machine has reached. During a restore it is behind r.applied.
func (r *replica) releaseReads() {
	q := &r.reads
	for len(q.rounds) > 0 && r.restoring == nil && q.rounds[0].index != 0 && q.rounds[0].index <= r.applied.index {
		for _, done := range q.rounds[0].waiters {
			done(nil)
		}
		q.rounds[0], q.rounds = round{}, q.rounds[1:]
	}
}

// expireReads ends the barriers of a follower that is cut off or far behind. The library never reports a lost request.
func (r *replica) expireReads(now time.Time) {
	if len(r.reads.rounds) > 0 && now.Sub(r.reads.rounds[0].began) >= 2*r.cfg.ElectionTimeout-r.worker.clock.tick {
		r.failReads(errReadTimeout)
	}
}

// failReads ends every barrier.
func (r *replica) failReads(err error) {
	for _, round := range append(r.reads.rounds, round{waiters: r.mailbox.takeReads()}) {
		for _, done := range round.waiters {
			done(err)
		}
	}
	r.reads.rounds = nil
}
