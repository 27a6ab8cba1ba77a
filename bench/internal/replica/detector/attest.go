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
	applied    time.Time
	generation uint64
	saved      checkpoint // at the start of a sweep, if the replica is to recover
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
func (d *Detector) Marked(index uint64, value []byte) error {
	m, err := decodeMarker(index, value)
	if err != nil {
		return err
	}
	store := d.replica.Store()
	share := store.Mark(index, m.Part, m.Parts)
	d.markedAt = time.Now()
	j := job{
		cycle:  cycle{marker: m, applied: d.markedAt, generation: d.generation},
		claim:  bft.Claim{Marker: m.Marker, Unattested: store.Unattested, Recovered: d.recovered},
		sample: store.Sample(share),
	}
	if d.cfg.Recover && m.Part == 0 {
		j.whole = store.Freeze()
	}
	for {
		select {
		case d.jobs <- j:
			return nil
		case stale := <-d.backlog(): // this happens while a log is replayed, and the peers judged those markers long ago
			stale.release()
		}
	}
}

// backlog returns the queue if it is full, and otherwise a channel that is never ready.
func (d *Detector) backlog() <-chan job {
	if len(d.jobs) < cap(d.jobs) {
		return nil
	}
	return d.jobs
}

func (d *Detector) attestAll() {
	var generation uint64
	for {
		select {
		case <-d.ctx.Done():
			return
		case j := <-d.jobs:
			if j.generation != generation {
				generation = j.generation
				d.signer.Renew()
			}
			d.attest(j)
		}
	}
}

func (d *Detector) attest(j job) {
	// Copy before digesting, so that any damage in the copy is also in what the sweep checks.
	if j.whole != nil {
		j.saved = save(j.whole, j.Index)
	}
	j.claim.Digest = j.sample.Digest()
	j.release()
	own := d.signer.Sign(j.claim)

	d.mu.Lock()
	d.state.Marked = j.Index
	d.exchange.begin(j.cycle, own, time.Now())
	d.mu.Unlock()
	d.publish(j.members, own)
	wake.Signal(d.judgeWake)
}

// Faults are the ways in which a replica can be made to misbehave in audits, and how often it has done so.
type Faults struct {
	Equivocate atomic.Bool
	Delay      atomic.Int64 // a time.Duration

	Contradicted, Delayed atomic.Int64
}

// publish sends the replica's statement to its peers.
func (d *Detector) publish(members []uint64, own bft.Statement) {
	peers := slices.DeleteFunc(slices.Clone(members), func(id uint64) bool { return id == d.id })
	statements := slices.Repeat([]bft.Statement{own}, len(peers))
	if d.Faults.Equivocate.Load() {
		for i := 1; i < len(peers); i++ { // the first is told the truth, so only relays can show it the lie
			digest := own.Claim().Digest
			digest[0] += byte(i)
			statements[i] = d.signer.Contradict(own, digest)
			d.Faults.Contradicted.Add(1)
		}
	}
	send := func() {
		for i, peer := range peers {
			d.send(peer, statements[i])
		}
	}
	if delay := time.Duration(d.Faults.Delay.Load()); delay > 0 {
		d.Faults.Delayed.Add(1)
		time.AfterFunc(delay, send)
		return
	}
	send()
}
