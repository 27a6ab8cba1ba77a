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

// A request for a state holds the index that the requester's input buffer reaches back to. The answer is a stream: one of
// these bytes, and a snapshot.
const (
	givesCheckpoint = iota + 1 // an audit has verified this state
	givesPresent               // no audit has verified this state yet
)

const (
	answerTimeout   = 5 * time.Second
	transferTimeout = time.Minute
)

// stateRequest is a request that is under way.
type stateRequest struct {
	donor uint64
	began chan struct{}
	state chan donation
}

type donation struct {
	store *kv.Store
	err   error
}

// restore takes a donor's state, and returns the index that it was from.
func (d *Detector) restore(generation uint64, convicted bool, donor uint64) (uint64, error) {
	w := &stateRequest{donor, make(chan struct{}), make(chan donation, 1)}
	d.replica.Lock()
	bufferFrom := d.input.from
	d.replica.Unlock()
	d.mu.Lock()
	d.stateRequest = w
	d.mu.Unlock()
	defer d.takeRequest(donor)
	d.links.Send(donor, binary.LittleEndian.AppendUint64([]byte{frameRequest}, bufferFrom))

	began := w.began
	for timeout := answerTimeout; ; timeout = transferTimeout {
		select {
		case <-d.ctx.Done():
			return 0, d.ctx.Err()
		case <-time.After(timeout):
			return 0, fmt.Errorf("node %d did not send its state within %s", donor, timeout)
		case <-began:
			began = nil
		case got := <-w.state:
			if got.err != nil {
				return 0, fmt.Errorf("taking the state of node %d: %w", donor, got.err)
			}
			from := got.store.Position()
			return from, d.adopt(got.store, generation, convicted)
		}
	}
}

// takeRequest removes and returns the open request to a donor, or nil.
func (d *Detector) takeRequest(donor uint64) *stateRequest {
	d.mu.Lock()
	defer d.mu.Unlock()
	w := d.stateRequest
	if w == nil || w.donor != donor {
		return nil
	}
	d.stateRequest = nil
	return w
}

func (d *Detector) receiveState(from uint64, r io.Reader) error {
	w := d.takeRequest(from)
	if w == nil {
		return errors.New("no state was asked for")
	}
	close(w.began)
	var got donation
	var kind [1]byte
	if _, got.err = io.ReadFull(r, kind[:]); got.err == nil {
		got.store, _, got.err = kv.Load(r)
	}
	if got.err == nil {
		got.store.Unattested = kind[0] != givesCheckpoint
	}
	w.state <- got
	return got.err
}

// answerRequest answers a node of the roster. It needs d.mu.
func (d *Detector) answerRequest(to uint64, request []byte) {
	if len(request) != 8 || d.exchange.ring.Keys[to] == nil {
		return
	}
	bufferFrom := binary.LittleEndian.Uint64(request)
	d.workers.Go(func() {
		if err := d.donate(to, bufferFrom); err != nil {
			d.log.Warn("sending the state failed", "to", to, "error", err)
		}
	})
}

// donate sends the checkpoint if the requester can replay from there, and otherwise the present state.
func (d *Detector) donate(to, bufferFrom uint64) error {
	ctx, cancel := context.WithTimeout(d.ctx, transferTimeout)
	defer cancel()
	stream, err := d.links.OpenStream(ctx, to)
	if err != nil {
		return err
	}
	d.replica.Lock()
	c, present := d.checkpoint, d.replica.Store().Freeze()
	d.replica.Unlock()
	defer present.Release()
	if c.state != nil && c.index >= bufferFrom {
		if _, err = stream.Write([]byte{givesCheckpoint}); err == nil {
			_, err = stream.Write(c.state)
		}
	} else if _, err = stream.Write([]byte{givesPresent}); err == nil {
		_, err = present.Save(stream, d.id)
	}
	return errors.Join(err, stream.Close())
}
