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
func (d *Detector) recover(generation uint64, own bft.Finding, out bft.Outcome) {
	convicted := own.Verdict.Convicts()
	from, err := d.rollBack(generation, convicted)
	done := Recovery{From: from}
	if err != nil && !errors.Is(err, errOvertaken) {
		donors := slices.DeleteFunc(slices.Clone(out.Attested), func(id uint64) bool { return id == d.id })
		if len(donors) == 0 {
			err = fmt.Errorf("%w, and no node is attested", err)
		} else {
			done.Donor = donors[out.Index%uint64(len(donors))] // a later attempt may ask another
			done.From, err = d.restore(generation, convicted, done.Donor)
		}
	}
	if err != nil {
		done.Error = err.Error()
	}
	if !errors.Is(err, errOvertaken) && d.ctx.Err() == nil {
		d.log.Warn("recovery", "from", done.From, "donor", done.Donor, "error", err)
		d.replica.Recovered(done)
	}
	d.mu.Lock()
	d.state.Recovering = false
	d.mu.Unlock()
	if err == nil {
		d.snapshotRecovered(generation + 1)
	}
}

func (d *Detector) rollBack(generation uint64, convicted bool) (from uint64, err error) {
	d.replica.Lock()
	c, bufferFrom := d.checkpoint, d.input.from
	d.replica.Unlock()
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
	return c.index, d.adopt(store, generation, convicted)
}

// adopt brings a store up to date from the input buffer, and puts it in the place of the replica's. Applies go on
// meanwhile, and wait only while the last few entries are replayed.
func (d *Detector) adopt(store *kv.Store, generation uint64, convicted bool) error {
	const passes = 8 // each is shorter than the last, as replaying is faster than replicating
	deadline := time.Now().Add(transferTimeout)
	for pass := 0; ; pass++ {
		d.replica.Lock()
		chunks, complete := d.input.after(store.Position())
		behind := d.replica.Store().Position() < store.Position()
		var err error
		switch {
		case d.generation != generation:
			err = errOvertaken
		case !complete:
			err = errOverflowed
		case !behind && (len(chunks) <= 1 || pass >= passes):
			defer d.replica.Unlock()
			return d.swap(store, chunks, convicted)
		}
		d.replica.Unlock()
		if err == nil && behind && (!d.wait(5*time.Millisecond, nil) || time.Now().After(deadline)) {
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

func (d *Detector) swap(store *kv.Store, last []chunk, convicted bool) error {
	if err := replay(store, last); err != nil {
		return err
	}
	d.replica.Swap(store)
	d.generation++
	d.recovered, d.candidate = d.recovered || convicted, checkpoint{}
	return nil
}

// snapshotRecovered replaces the last snapshot, which may hold the damage and could be loaded by a restart or a peer.
// A library takes no snapshot unless its log has grown, so this first waits for an entry.
func (d *Detector) snapshotRecovered(generation uint64) {
	position := func() (index uint64, current bool) {
		d.replica.Lock()
		defer d.replica.Unlock()
		return d.replica.Store().Position(), d.generation == generation
	}
	swapped, _ := position()
	for pause := time.Duration(0); d.wait(pause, nil); pause = 50 * time.Millisecond {
		now, current := position()
		if !current {
			return
		}
		if now == swapped {
			continue
		}
		index, err := d.replica.Snapshot(d.ctx)
		if err == nil && index >= now || errors.Is(err, errors.ErrUnsupported) {
			return
		}
	}
}
