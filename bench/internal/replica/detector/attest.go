package detector

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/raftbench/raftbench/bench/internal/replica/kv"
	"github.com/raftbench/raftbench/bft"
	"github.com/raftbench/raftbench/internal/wake"
)

// cycle is what a replica knew when it applied a marker.
type cycle struct {
	marker
	applied time.Time
	lineage uint64
	saved   checkpoint // at the start of a sweep, if the replica is to recover
}

// job is a frozen state that waits to be digested.
type job struct {
	cycle
	claim  bft.Claim
	sample *kv.Sample
	whole  *kv.View // for the checkpoint; mostly nil
}

func (j job) release() {
	j.sample.Release()
	if j.whole != nil {
		j.whole.Release()
	}
}

// Marked applies a marker. The replica is locked.
func (a *Audit) Marked(index uint64, value []byte) error {
	m, err := decodeMarker(index, value)
	if err != nil {
		return err
	}
	store := a.replica.Store()
	share := store.Mark(index, m.Part, m.Parts)
	a.markedAt = time.Now()
	j := job{
		cycle:  cycle{marker: m, applied: a.markedAt, lineage: a.lineage},
		claim:  bft.Claim{Marker: m.Marker, Unattested: store.Unattested, Recovered: a.recovered},
		sample: store.Sample(share),
	}
	if a.cfg.Recover && m.Part == 0 {
		j.whole = store.Freeze()
	}
	for {
		select {
		case a.jobs <- j:
			return nil
		case stale := <-a.backlog(): // as when a log is replayed: the peers have long judged it
			stale.release()
		}
	}
}

// backlog returns the queue if it is full, and otherwise a channel that is never ready.
func (a *Audit) backlog() <-chan job {
	if len(a.jobs) < cap(a.jobs) {
		return nil
	}
	return a.jobs
}

func (a *Audit) attestAll() {
	var lineage uint64
	for {
		select {
		case <-a.ctx.Done():
			return
		case j := <-a.jobs:
			if j.lineage != lineage {
				lineage = j.lineage
				a.signer.Renew()
			}
			a.attest(j)
		}
	}
}

func (a *Audit) attest(j job) {
	// The copy comes first: damage that reaches it then shows in the sweep too.
	if j.whole != nil {
		j.saved = save(j.whole, j.Index)
	}
	j.claim.Digest = j.sample.Digest()
	j.release()
	own := a.signer.Sign(j.claim)

	a.mu.Lock()
	a.state.Marked = j.Index
	a.exchange.begin(j.cycle, own, time.Now())
	a.mu.Unlock()
	a.speak(j.members, own)
	wake.Signal(a.stir)
}

// Faults are the ways in which a replica can be made to misbehave in audits, and how often it has.
type Faults struct {
	Equivocate atomic.Bool
	Delay      atomic.Int64 // a time.Duration

	Contradicted, Delayed atomic.Int64
}

// speak sends the replica's statement to its peers.
func (a *Audit) speak(members []uint64, own bft.Statement) {
	peers := slices.DeleteFunc(slices.Clone(members), func(id uint64) bool { return id == a.id })
	statements := slices.Repeat([]bft.Statement{own}, len(peers))
	if a.Faults.Equivocate.Load() {
		for i := 1; i < len(peers); i++ { // the first is told the truth, so only relays can show it the lie
			digest := own.Claim().Digest
			digest[0] += byte(i)
			statements[i] = a.signer.Contradict(own, digest)
			a.Faults.Contradicted.Add(1)
		}
	}
	send := func() {
		for i, peer := range peers {
			a.send(peer, statements[i])
		}
	}
	if delay := time.Duration(a.Faults.Delay.Load()); delay > 0 {
		a.Faults.Delayed.Add(1)
		time.AfterFunc(delay, send)
		return
	}
	send()
}
