package transport

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/raftbench/raftbench/internal/sender"
)

const queueLimit = headerSize + MaxFrame

// peer is the outgoing link to one node. It is dialled on demand, so a node that has left costs nothing.
type peer struct {
	t  *Transport
	id uint64

	mu         sync.Mutex
	address    string
	pinned     bool               // the address is from SetPeer
	disconnect context.CancelFunc // not nil while a connection is being made or is up
	out        *sender.Sender     // not nil while it is up
	waiting    []byte             // frames sent while it is being made
	retryAt    time.Time
	stopped    bool
	header     [headerSize]byte
	parts      [][]byte
}

func (p *peer) setAddress(address string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.address != address && p.disconnect != nil {
		p.disconnect()
	}
	p.address, p.pinned = address, true
	p.connect() // so that the first vote request does not wait for a round trip
}

// noteIncoming notes that the peer has dialled us, so it is worth dialling at once.
func (p *peer) noteIncoming(address string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.pinned {
		p.address = address
	}
	p.retryAt = time.Time{}
}

func (p *peer) currentAddress() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.address
}

func (p *peer) stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stopped = true
}

func (p *peer) send(parts [][]byte) bool {
	size := 0
	for _, part := range parts {
		size += len(part)
	}
	if size > MaxFrame {
		p.t.cfg.Log.Error("dropped a frame that is over the limit", "to", p.id, "bytes", size, "limit", MaxFrame)
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	binary.LittleEndian.PutUint32(p.header[:], uint32(size))
	if p.out != nil {
		p.parts = append(append(p.parts[:0], p.header[:]), parts...)
		err := p.out.Send(p.parts...)
		clear(p.parts)
		if err != nil && !errors.Is(err, sender.ErrFull) {
			p.disconnect()
		}
		return err == nil
	}
	if !p.connect() || len(p.waiting)+headerSize+size > queueLimit {
		return false
	}
	p.waiting = append(p.waiting, p.header[:]...)
	for _, part := range parts {
		p.waiting = append(p.waiting, part...)
	}
	return true
}

// connect reports whether a connection is up or on its way. The caller holds mu.
func (p *peer) connect() bool {
	if p.disconnect != nil {
		return true
	}
	if p.stopped || time.Now().Before(p.retryAt) {
		return false
	}
	ctx, cancel := context.WithCancel(p.t.ctx)
	p.disconnect = cancel
	address := p.address
	p.t.running.Go(func() { p.disconnected(p.connectAndWait(ctx, address)) })
	return true
}

// connectAndWait makes a connection, and returns when it has ended.
func (p *peer) connectAndWait(ctx context.Context, address string) error {
	conn, err := p.t.dial(ctx, p.id, address, kindFrames)
	if err != nil {
		return err
	}
	out := sender.New(conn, queueLimit)
	defer out.Close()
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()

	p.mu.Lock()
	if len(p.waiting) > 0 {
		err = out.Send(p.waiting)
	}
	p.out, p.waiting = out, nil
	p.mu.Unlock()
	if err != nil {
		return fmt.Errorf("send to node %d: %w", p.id, err)
	}
	// The peer never writes. The read returns when the connection ends, so no frame is lost in finding that out.
	_, err = conn.Read(make([]byte, 1))
	return err
}

func (p *peer) disconnected(cause error) {
	p.mu.Lock()
	lost := p.out != nil || len(p.waiting) > 0
	p.disconnect()
	p.disconnect, p.out, p.waiting = nil, nil, nil
	if lost {
		p.retryAt = time.Now().Add(redialPause)
	}
	p.mu.Unlock()
	if !lost || p.t.ctx.Err() != nil {
		return
	}
	p.t.cfg.Log.Debug("peer unreachable", "to", p.id, "error", cause)
	if p.t.cfg.Unreachable != nil {
		p.t.cfg.Unreachable(p.id)
	}
}
