package custom

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/raftbench/raftbench/custom/internal/core"
	"github.com/raftbench/raftbench/internal/varint"
	"github.com/raftbench/raftbench/internal/wake"
)

// A frame between hosts is hostMarker and any number of items. An item is a tag, a length and that many bytes: a
// message of the group whose number is one less than the tag, or under heartbeatTag the merged heartbeats. The stream
// of a snapshot opens with hostMarker and its group's number in two bytes.
const (
	hostMarker   = 'G' // no frame or stream of a standalone Node starts with it
	heartbeatTag = 0

	// fullFrameBytes ends a frame, because the peer can act on none of it until it has all of it.
	fullFrameBytes = 128 << 10
	// keptFrameBytes bounds what one huge command leaves allocated.
	keptFrameBytes = 8 << 20
	// maxStreams bounds the snapshots that are on their way to one peer.
	maxStreams = 4
)

// outbox merges the messages of all groups. One goroutine at a time sends them, so they stay in order.
type outbox struct {
	wake    chan struct{}
	waiting atomic.Bool // there is something to send

	mu      sync.Mutex
	peers   []*peerFrames
	encoder core.Encoder
	sending bool
	lost    []uint64 // peers to which frames were lost, of which the groups have not been told
}

type peerFrames struct {
	id      uint64
	filling frames
	spare   frames // belongs to the goroutine that is sending
}

// frames lie back to back in data.
type frames struct {
	data   []byte
	starts []int
}

func (o *outbox) addMessage(group int, m *core.Message) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.add(m.To, uint64(group)+1, o.encoder.Encode(m)...)
}

func (o *outbox) addHeartbeat(b core.Beat) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.add(b.To, heartbeatTag, b.Data)
}

func (o *outbox) add(to, tag uint64, parts ...[]byte) {
	f := &o.peer(to).filling
	if n := len(f.starts); n == 0 || len(f.data)-f.starts[n-1] >= fullFrameBytes {
		f.starts, f.data = append(f.starts, len(f.data)), append(f.data, hostMarker)
		o.waiting.Store(true)
	}
	size := 0
	for _, part := range parts {
		size += len(part)
	}
	data := binary.AppendUvarint(binary.AppendUvarint(f.data, tag), uint64(size))
	for _, part := range parts {
		data = append(data, part...)
	}
	f.data = data
}

func (o *outbox) peer(id uint64) *peerFrames {
	for _, p := range o.peers {
		if p.id == id {
			return p
		}
	}
	o.peers = append(o.peers, &peerFrames{id: id})
	return o.peers[len(o.peers)-1]
}

// signal has sendLoop send what waits.
func (o *outbox) signal() {
	if o.waiting.Load() {
		wake.Signal(o.wake)
	}
}

// beginSending moves each peer's frames to its spare, and returns the peers. It returns nil if another goroutine is sending.
func (o *outbox) beginSending() []*peerFrames {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.sending || len(o.peers) == 0 {
		return nil
	}
	o.sending = true
	o.waiting.Store(false)
	for _, p := range o.peers {
		p.filling, p.spare = p.spare, p.filling
	}
	return o.peers
}

// endSending leaves what came meanwhile to sendLoop, so that no caller is kept sending for others.
func (o *outbox) endSending() {
	o.mu.Lock()
	o.sending = false
	o.mu.Unlock()
	o.signal()
}

// markLost notes that frames to a peer may have been lost.
func (o *outbox) markLost(peer uint64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !slices.Contains(o.lost, peer) {
		o.lost = append(o.lost, peer)
	}
	wake.Signal(o.wake)
}

func (o *outbox) takeLost() []uint64 {
	o.mu.Lock()
	defer o.mu.Unlock()
	lost := o.lost
	o.lost = nil
	return lost
}

// sendQueued sends what waits in the outbox, and never blocks.
func (h *Host) sendQueued() {
	if !h.outbox.waiting.Load() {
		return
	}
	peers := h.outbox.beginSending()
	if peers == nil {
		return
	}
	defer h.outbox.endSending()
	for _, p := range peers {
		f := &p.spare
		for i, start := range f.starts {
			end := len(f.data)
			if i+1 < len(f.starts) {
				end = f.starts[i+1]
			}
			if !h.transport.Send(p.id, f.data[start:end]) {
				h.outbox.markLost(p.id)
				break
			}
		}
		if f.data, f.starts = f.data[:0], f.starts[:0]; cap(f.data) > keptFrameBytes {
			f.data = nil
		}
	}
}

func (h *Host) sendLoop() {
	h.serve(h.outbox.wake, func() {
		h.sendQueued()
		for _, peer := range h.outbox.takeLost() {
			h.eachGroup(func(g *group) {
				if g.err == nil && !g.raft.Idle() { // an idle group has sent nothing, and need not wake
					g.raft.Unreachable(peer)
				}
			})
		}
	})
}

// incomingMessages lends each connection's reader a message to decode into.
var incomingMessages = sync.Pool{New: func() any { return new(core.Message) }}

// receive runs on a connection's reader, and applyQueued follows it.
func (h *Host) receive(from uint64, frames [][]byte) {
	now, m := h.now(), incomingMessages.Get().(*core.Message)
	defer incomingMessages.Put(m)
	for _, frame := range frames {
		if len(frame) == 0 || frame[0] != hostMarker {
			h.cfg.Log.Warn("dropped a message of a server that is not a host of many groups", "from", from)
		} else if !h.receiveItems(now, from, frame[1:], m) {
			h.cfg.Log.Warn("dropped a malformed message", "from", from, "bytes", len(frame))
		}
	}
	h.writes.signal()
	h.sendQueued()
}

// receiveItems returns false at the first malformed item.
func (h *Host) receiveItems(now time.Duration, from uint64, items []byte, m *core.Message) bool {
	for r := varint.NewReader(items); len(r.Rest()) > 0; {
		tag := r.Uvarint()
		item := r.Bytes(r.Uvarint())
		switch {
		case r.Failed() || tag > MaxGroup+1:
			return false
		case tag == heartbeatTag:
			if h.coreConfig.Heartbeats.Receive(now, from, item) != nil {
				return false
			}
		case !decode(item, from, m):
			return false
		default:
			if g := h.group(int(tag - 1)); g != nil {
				g.step(now, m)
			}
		}
	}
	return true
}

func (g *group) step(now time.Duration, m *core.Message) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.err == nil {
		g.raft.Step(g.advance(now), m)
		g.collect(now)
	}
}

// streamLimit makes snapshots take turns. A new server needs one of every group, and each takes a connection and buffers.
type streamLimit struct {
	mu    sync.Mutex
	turns map[uint64]chan struct{} // by peer, so that one which is stuck holds up no other
}

// wait takes a turn, which lasts until ctx ends.
func (s *streamLimit) wait(ctx context.Context, peer uint64) error {
	s.mu.Lock()
	if s.turns == nil {
		s.turns = map[uint64]chan struct{}{}
	}
	if s.turns[peer] == nil {
		s.turns[peer] = make(chan struct{}, maxStreams)
	}
	turns := s.turns[peer]
	s.mu.Unlock()
	select {
	case turns <- struct{}{}:
		context.AfterFunc(ctx, func() { <-turns })
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (h *Host) openStream(ctx context.Context, to uint64, group int) (io.WriteCloser, error) {
	if err := h.streams.wait(ctx, to); err != nil {
		return nil, err
	}
	stream, err := h.transport.OpenStream(ctx, to)
	if err == nil {
		// The stream has a buffer, and repeats an error at every later call.
		_, _ = stream.Write(binary.LittleEndian.AppendUint16([]byte{hostMarker}, uint16(group)))
	}
	return stream, err
}

func (h *Host) receiveSnapshot(from uint64, stream io.Reader) error {
	var head [3]byte
	if _, err := io.ReadFull(stream, head[:]); err != nil {
		return fmt.Errorf("snapshot from server %d: %w", from, err)
	}
	if head[0] != hostMarker {
		return fmt.Errorf("server %d is not a host of many groups", from)
	}
	g := h.group(int(binary.LittleEndian.Uint16(head[1:])))
	if g == nil {
		return ErrNoGroup
	}
	return g.receiveSnapshot(from, stream)
}
