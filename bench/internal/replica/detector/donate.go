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

// A request for a state holds the index that the requester's input buffer reaches back to. The answer is a stream: the
// group, one of these bytes, and a snapshot.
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
func (g *Group) restore(generation uint64, convicted bool, donor uint64) (uint64, error) {
	w := &stateRequest{donor, make(chan struct{}), make(chan donation, 1)}
	g.replica.Lock()
	bufferFrom := g.input.from
	g.replica.Unlock()
	g.mu.Lock()
	g.stateRequest = w
	g.mu.Unlock()
	defer g.takeRequest(donor)
	g.node.links.Send(donor, binary.LittleEndian.AppendUint64(g.head(frameRequest), bufferFrom))

	began := w.began
	for timeout := answerTimeout; ; timeout = transferTimeout {
		select {
		case <-g.node.ctx.Done():
			return 0, g.node.ctx.Err()
		case <-time.After(timeout):
			return 0, fmt.Errorf("node %d did not send its state within %s", donor, timeout)
		case <-began:
			began = nil
		case got := <-w.state:
			if got.err != nil {
				return 0, fmt.Errorf("taking the state of node %d: %w", donor, got.err)
			}
			from := got.store.Position()
			return from, g.adopt(got.store, generation, convicted)
		}
	}
}

// takeRequest removes and returns the open request to a donor, or nil.
func (g *Group) takeRequest(donor uint64) *stateRequest {
	g.mu.Lock()
	defer g.mu.Unlock()
	w := g.stateRequest
	if w == nil || w.donor != donor {
		return nil
	}
	g.stateRequest = nil
	return w
}

func (g *Group) receiveState(from uint64, r io.Reader) error {
	w := g.takeRequest(from)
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

// answerRequest answers a node of the roster.
func (g *Group) answerRequest(to uint64, request []byte) {
	if len(request) != 8 {
		return
	}
	bufferFrom := binary.LittleEndian.Uint64(request)
	g.node.spawn(func() {
		if err := g.donate(to, bufferFrom); err != nil {
			g.log.Warn("sending the state failed", "to", to, "error", err)
		}
	})
}

// donate sends the checkpoint if the requester can replay from there, and otherwise the present state.
func (g *Group) donate(to, bufferFrom uint64) error {
	ctx, cancel := context.WithTimeout(g.node.ctx, transferTimeout)
	defer cancel()
	stream, err := g.node.links.OpenStream(ctx, to)
	if err != nil {
		return err
	}
	g.replica.Lock()
	c, present := g.checkpoint, g.replica.Store().Freeze()
	g.replica.Unlock()
	defer present.Release()
	if c.state != nil && c.index >= bufferFrom {
		if _, err = stream.Write(g.head(givesCheckpoint)); err == nil {
			_, err = stream.Write(c.state)
		}
	} else if _, err = stream.Write(g.head(givesPresent)); err == nil {
		_, err = present.Save(stream, g.node.id)
	}
	return errors.Join(err, stream.Close())
}
