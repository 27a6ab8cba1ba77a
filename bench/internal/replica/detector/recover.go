package detector

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/raftbench/raftbench/bench/internal/replica/kv"
	"github.com/raftbench/raftbench/bft"
)

// Recovery is one attempt to get a right state back.
type Recovery struct {
	From  uint64 // the log index of the state that it started from
	Donor uint64 // the node that gave that state; 0 for the replica's own checkpoint
	Error string // why it failed
}

var (
	errNoCheckpoint = errors.New("it has no checkpoint")
	errOverflowed   = errors.New("its input buffer does not reach back far enough")
	errOvertaken    = errors.New("a snapshot has replaced the state meanwhile")
)

// recover rolls back, or failing that takes the state of an attested node.
func (g *Group) recover(generation uint64, own bft.Finding, out bft.Outcome) {
	convicted := own.Verdict.Convicts()
	from, err := g.rollBack(generation, convicted)
	done := Recovery{From: from}
	if err != nil && !errors.Is(err, errOvertaken) {
		donors := slices.DeleteFunc(slices.Clone(out.Attested), func(id uint64) bool { return id == g.node.id })
		if len(donors) == 0 {
			err = fmt.Errorf("%w, and no node is attested", err)
		} else {
			done.Donor = donors[out.Index%uint64(len(donors))] // a later attempt may ask another
			done.From, err = g.restore(generation, convicted, done.Donor)
		}
	}
	if err != nil {
		done.Error = err.Error()
	}
	if !errors.Is(err, errOvertaken) && g.node.ctx.Err() == nil {
		g.log.Warn("recovery", "from", done.From, "donor", done.Donor, "error", err)
		g.replica.Recovered(done)
	}
	g.mu.Lock()
	g.state.Recovering = false
	g.mu.Unlock()
	if err == nil {
		g.snapshotRecovered(generation + 1)
	}
}

func (g *Group) rollBack(generation uint64, convicted bool) (from uint64, err error) {
	g.replica.Lock()
	c, bufferFrom := g.checkpoint, g.input.from
	g.replica.Unlock()
	switch {
	case c.state == nil:
		return 0, errNoCheckpoint
	case c.index < bufferFrom:
		return 0, errOverflowed
	}
	store, _, err := kv.Load(bytes.NewReader(c.state))
	if err != nil {
		return 0, err
	}
	store.Unattested = false
	return c.index, g.adopt(store, generation, convicted)
}

// adopt brings a store up to date from the input buffer, and puts it in the place of the replica's. Applies go on
// meanwhile, and wait only while the last few entries are replayed.
func (g *Group) adopt(store *kv.Store, generation uint64, convicted bool) error {
	const passes = 8 // each is shorter than the last, as replaying is faster than replicating
	deadline := time.Now().Add(transferTimeout)
	for pass := 0; ; pass++ {
		g.replica.Lock()
		chunks, complete := g.input.after(store.Position())
		behind := g.replica.Store().Position() < store.Position()
		var err error
		switch {
		case g.generation != generation:
			err = errOvertaken
		case !complete:
			err = errOverflowed
		case !behind && (len(chunks) <= 1 || pass >= passes):
			defer g.replica.Unlock()
			return g.swap(store, chunks, convicted)
		}
		g.replica.Unlock()
		if err == nil && behind && (!g.node.sleep(5*time.Millisecond) || time.Now().After(deadline)) {
			err = errors.New("its log did not reach the state that it was given")
		}
		if err == nil {
			err = replay(store, chunks)
		}
		if err != nil {
			return err
		}
	}
}

func (g *Group) swap(store *kv.Store, last []chunk, convicted bool) error {
	if err := replay(store, last); err != nil {
		return err
	}
	g.replica.Swap(store)
	g.generation++
	g.recovered, g.candidate = g.recovered || convicted, checkpoint{}
	return nil
}

// snapshotRecovered replaces the last snapshot, which may hold the damage and could be loaded by a restart or a peer.
// A library takes no snapshot unless its log has grown, so this first waits for an entry.
func (g *Group) snapshotRecovered(generation uint64) {
	position := func() (index uint64, current bool) {
		g.replica.Lock()
		defer g.replica.Unlock()
		return g.replica.Store().Position(), g.generation == generation
	}
	swapped, _ := position()
	for pause := time.Duration(0); g.node.sleep(pause); pause = 50 * time.Millisecond {
		now, current := position()
		if !current {
			return
		}
		if now == swapped {
			continue
		}
		index, err := g.replica.Snapshot(g.node.ctx)
		if err == nil && index >= now || errors.Is(err, errors.ErrUnsupported) {
			return
		}
	}
}
