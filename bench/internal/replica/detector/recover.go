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
func (a *Audit) recover(lineage uint64, own bft.Finding, out bft.Outcome) {
	convicted := own.Verdict.Convicts()
	from, err := a.rollBack(lineage, convicted)
	done := Recovery{From: from}
	if err != nil && !errors.Is(err, errOvertaken) {
		donors := slices.DeleteFunc(slices.Clone(out.Attested), func(id uint64) bool { return id == a.id })
		if len(donors) == 0 {
			err = fmt.Errorf("%w, and no node is attested", err)
		} else {
			done.Donor = donors[out.Index%uint64(len(donors))] // a later attempt may ask another
			done.From, err = a.restore(lineage, convicted, done.Donor)
		}
	}
	if err != nil {
		done.Error = err.Error()
	}
	if !errors.Is(err, errOvertaken) && a.ctx.Err() == nil {
		a.log.Warn("recovery", "from", done.From, "donor", done.Donor, "error", err)
		a.replica.Recovered(done)
	}
	a.mu.Lock()
	a.state.Recovering = false
	a.mu.Unlock()
	if err == nil {
		a.supersede(lineage + 1)
	}
}

func (a *Audit) rollBack(lineage uint64, convicted bool) (from uint64, err error) {
	a.replica.Lock()
	c, reach := a.checkpoint, a.input.from
	a.replica.Unlock()
	switch {
	case c.state == nil:
		return 0, errNoCheckpoint
	case c.index < reach:
		return 0, errOverflowed
	}
	store, _, err := kv.Load(bytes.NewReader(c.state))
	if err != nil {
		return 0, err
	}
	store.Unattested = false
	return c.index, a.adopt(store, lineage, convicted)
}

// adopt brings a store up to date from the input buffer, and puts it in the place of the replica's. Applies go on
// meanwhile, and wait only for the last stretch.
func (a *Audit) adopt(store *kv.Store, lineage uint64, convicted bool) error {
	const passes = 8 // each is shorter than the last, as replaying is faster than replicating
	deadline := time.Now().Add(transferTimeout)
	for pass := 0; ; pass++ {
		a.replica.Lock()
		chunks, complete := a.input.after(store.Position())
		behind := a.replica.Store().Position() < store.Position()
		var err error
		switch {
		case a.lineage != lineage:
			err = errOvertaken
		case !complete:
			err = errOverflowed
		case !behind && (len(chunks) <= 1 || pass >= passes):
			defer a.replica.Unlock()
			return a.swap(store, chunks, convicted)
		}
		a.replica.Unlock()
		if err == nil && behind && (!a.wait(5*time.Millisecond, nil) || time.Now().After(deadline)) {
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

func (a *Audit) swap(store *kv.Store, last []chunk, convicted bool) error {
	if err := replay(store, last); err != nil {
		return err
	}
	a.replica.Swap(store)
	a.lineage++
	a.recovered, a.candidate = a.recovered || convicted, checkpoint{}
	return nil
}

// supersede takes a snapshot, as the last one may hold the damage, and a restart or a peer would load it. A library
// takes none unless its log has grown, so this waits for an entry.
func (a *Audit) supersede(lineage uint64) {
	position := func() (index uint64, current bool) {
		a.replica.Lock()
		defer a.replica.Unlock()
		return a.replica.Store().Position(), a.lineage == lineage
	}
	swapped, _ := position()
	for pause := time.Duration(0); a.wait(pause, nil); pause = 50 * time.Millisecond {
		now, current := position()
		if !current {
			return
		}
		if now == swapped {
			continue
		}
		index, err := a.replica.Snapshot(a.ctx)
		if err == nil && index >= now || errors.Is(err, errors.ErrUnsupported) {
			return
		}
	}
}
