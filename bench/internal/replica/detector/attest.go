package detector

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/raftbench/raftbench/bench/internal/replica/kv"
	"github.com/raftbench/raftbench/bft"
)

// cycle is what a replica knew when it applied a marker.
type cycle struct {
	marker
	applied    time.Time
	generation uint64
	saved      checkpoint // at the start of a sweep, if the replica is to recover
}

const maxJobs = 8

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
func (g *Group) Marked(index uint64, value []byte) error {
	m, err := decodeMarker(index, value)
	if err != nil {
		return err
	}
	store := g.replica.Store()
	share := store.Mark(index, m.Part, m.Parts)
	if g.markedAt, g.settled = time.Now(), false; m.Part == 0 {
		g.sweptFrom = store.Index()
	}
	j := job{
		cycle:  cycle{marker: m, applied: g.markedAt, generation: g.generation},
		claim:  bft.Claim{Marker: m.Marker, Unattested: store.Unattested, Recovered: g.recovered},
		sample: store.Sample(share),
	}
	if g.node.cfg.Recover && m.Part == 0 {
		j.whole = store.Freeze()
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.jobs) == maxJobs { // this happens while a log is replayed, and the peers judged those markers long ago
		g.jobs[0].release()
		g.jobs = slices.Delete(g.jobs, 0, 1)
	}
	g.jobs = append(g.jobs, j)
	g.attesting.wake()
	return nil
}

func (g *Group) attestAll() time.Duration {
	g.mu.Lock()
	jobs := g.jobs
	g.jobs = nil
	g.mu.Unlock()
	for _, j := range jobs {
		if j.generation != g.signed {
			g.signed = j.generation
			g.signer.Renew()
		}
		g.attest(j)
	}
	return untilWoken
}

func (g *Group) attest(j job) {
	// Copy before digesting, so that any damage in the copy is also in what the sweep checks.
	if j.whole != nil {
		j.saved = save(j.whole, j.Index)
	}
	j.claim.Digest = j.sample.Digest()
	j.release()
	own := g.signer.Sign(j.claim)

	g.mu.Lock()
	g.state.Marked = j.Index
	g.exchange.begin(j.cycle, own, time.Now())
	g.mu.Unlock()
	g.publish(j.members, own)
	g.judging.wake()
}

// Faults are the ways in which a replica can be made to misbehave in audits, and how often it has done so.
type Faults struct {
	Equivocate atomic.Bool
	Delay      atomic.Int64 // a time.Duration

	Contradicted, Delayed atomic.Int64
}

// publish sends the replica's statement to its peers.
func (g *Group) publish(members []uint64, own bft.Statement) {
	peers := slices.DeleteFunc(slices.Clone(members), func(id uint64) bool { return id == g.node.id })
	statements := slices.Repeat([]bft.Statement{own}, len(peers))
	if g.node.Faults.Equivocate.Load() {
		for i := 1; i < len(peers); i++ { // the first is told the truth, so only relays can show it the lie
			digest := own.Claim().Digest
			digest[0] += byte(i)
			statements[i] = g.signer.Contradict(own, digest)
			g.node.Faults.Contradicted.Add(1)
		}
	}
	send := func() {
		for i, peer := range peers {
			g.send(peer, statements[i])
		}
	}
	if delay := time.Duration(g.node.Faults.Delay.Load()); delay > 0 {
		g.node.Faults.Delayed.Add(1)
		time.AfterFunc(delay, send)
		return
	}
	send()
}
