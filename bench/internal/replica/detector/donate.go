package detector

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/raftbench/raftbench/bench/internal/replica/kv"
)

// A request for a state holds the index that the asker's input buffer reaches back to. The answer is a stream: one of
// these bytes, and a snapshot.
const (
	givesCheckpoint = iota + 1 // attested, so the asker is too
	givesPresent               // not audited yet
)

const (
	answerTimeout   = 5 * time.Second
	transferTimeout = time.Minute
)

// awaited is a request that is under way.
type awaited struct {
	donor uint64
	began chan struct{}
	state chan donation
}

type donation struct {
	store *kv.Store
	err   error
}

// restore takes a donor's state, and returns the index that it was from.
func (a *Audit) restore(lineage uint64, convicted bool, donor uint64) (uint64, error) {
	w := &awaited{donor, make(chan struct{}), make(chan donation, 1)}
	a.replica.Lock()
	reach := a.input.from
	a.replica.Unlock()
	a.mu.Lock()
	a.awaited = w
	a.mu.Unlock()
	defer a.claim(donor)
	a.links.Send(donor, binary.LittleEndian.AppendUint64([]byte{frameRequest}, reach))

	began := w.began
	for timeout := answerTimeout; ; timeout = transferTimeout {
		select {
		case <-a.ctx.Done():
			return 0, a.ctx.Err()
		case <-time.After(timeout):
			return 0, fmt.Errorf("node %d did not send its state within %s", donor, timeout)
		case <-began:
			began = nil
		case d := <-w.state:
			if d.err != nil {
				return 0, fmt.Errorf("taking the state of node %d: %w", donor, d.err)
			}
			from := d.store.Position()
			return from, a.adopt(d.store, lineage, convicted)
		}
	}
}

// claim ends the wait for a donor's state, and returns it if there was one.
func (a *Audit) claim(donor uint64) *awaited {
	a.mu.Lock()
	defer a.mu.Unlock()
	w := a.awaited
	if w == nil || w.donor != donor {
		return nil
	}
	a.awaited = nil
	return w
}

func (a *Audit) receiveState(from uint64, r io.Reader) error {
	w := a.claim(from)
	if w == nil {
		return errors.New("no state was asked for")
	}
	close(w.began)
	var d donation
	var kind [1]byte
	if _, d.err = io.ReadFull(r, kind[:]); d.err == nil {
		d.store, _, d.err = kv.Load(r)
	}
	if d.err == nil {
		d.store.Unattested = kind[0] != givesCheckpoint
	}
	w.state <- d
	return d.err
}

// grant answers a node of the roster. It needs a.mu.
func (a *Audit) grant(to uint64, request []byte) {
	if len(request) != 8 || a.exchange.ring.Keys[to] == nil {
		return
	}
	reach := binary.LittleEndian.Uint64(request)
	a.workers.Go(func() {
		if err := a.donate(to, reach); err != nil {
			a.log.Warn("sending the state failed", "to", to, "error", err)
		}
	})
}

// donate sends the checkpoint if the asker can replay from there, and otherwise the present state.
func (a *Audit) donate(to, reach uint64) error {
	ctx, cancel := context.WithTimeout(a.ctx, transferTimeout)
	defer cancel()
	stream, err := a.links.OpenStream(ctx, to)
	if err != nil {
		return err
	}
	a.replica.Lock()
	c, present := a.checkpoint, a.replica.Store().Freeze()
	a.replica.Unlock()
	defer present.Release()
	if c.state != nil && c.index >= reach {
		if _, err = stream.Write([]byte{givesCheckpoint}); err == nil {
			_, err = stream.Write(c.state)
		}
	} else if _, err = stream.Write([]byte{givesPresent}); err == nil {
		_, err = present.Save(stream, a.id)
	}
	return errors.Join(err, stream.Close())
}
