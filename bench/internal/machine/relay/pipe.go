package relay

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/raftbench/raftbench/internal/alarm"
	"github.com/raftbench/raftbench/internal/wake"
)

const (
	// maxInFlight is what a delayed link may carry at once. It is above Linux's largest default TCP window, so that
	// the relay does not cap a long link's throughput sooner than a real one would.
	maxInFlight = 16 << 20
	maxParcels  = 1 << 16
)

// parcel is one read on its way, or with `end` the end of the stream.
type parcel struct {
	data []byte
	end  error
	due  time.Time
	held bool // counted as held
}

// pipe is one direction of one connection. fill reads into its queue, and drain writes from it.
type pipe struct {
	link        *link
	abort       context.CancelCauseFunc
	resetOnce   sync.Once
	random      *rand.Rand
	sourceEnded chan struct{}
	sink        atomic.Pointer[net.TCPConn] // set while fill may write past an empty queue

	mu            sync.Mutex
	queue         []parcel
	queued        int // bytes, with those being written
	arrived, left chan struct{}

	// These belong to the draining side.
	alarm    *alarm.Alarm
	reopened time.Time // when the first bytes can arrive after a Hold
}

func newPipe(l *link, abort context.CancelCauseFunc) *pipe {
	rule := l.setting.Load()
	return &pipe{
		link: l, abort: abort, random: rand.New(rand.NewPCG(uint64(rule.From), uint64(rule.To))),
		sourceEnded: make(chan struct{}), arrived: make(chan struct{}, 1), left: make(chan struct{}, 1),
	}
}

func (p *pipe) reset() {
	p.resetOnce.Do(func() { p.link.resets.Add(1) })
	p.abort(errReset)
}

func (p *pipe) fill(ctx context.Context, source *net.TCPConn, head []byte) {
	defer close(p.sourceEnded)
	if len(head) > 0 {
		p.accept(head)
	}
	buf := make([]byte, readSize)
	for p.awaitRoom(ctx) {
		n, err := source.Read(buf)
		if err != nil {
			p.enqueue(parcel{end: err}, p.link.setting.Load().Rule)
			return
		}
		p.accept(buf[:n])
	}
}

// accept passes bytes straight on where no rule applies and none are waiting, which saves a copy and a wake-up.
func (p *pipe) accept(data []byte) {
	rule := p.link.setting.Load().Rule
	if rule.Reset {
		p.reset()
		return
	}
	if sink := p.sink.Load(); sink != nil && rule.plain() && p.idle() {
		n, err := sink.Write(data)
		p.link.delivered.Add(int64(n))
		if err == nil {
			return
		}
		data = data[n:] // drain meets the same error, and ends this direction
	}
	p.enqueue(parcel{data: bytes.Clone(data)}, rule)
}

func (p *pipe) idle() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.queued == 0
}

func (p *pipe) enqueue(next parcel, rule Rule) {
	size := int64(len(next.data))
	next.due, next.held = time.Now().Add(rule.flight(p.random)), rule.Hold
	if rule.Hold {
		p.link.held.Add(size)
	}
	if rule.Delay > 0 || rule.Jitter > 0 {
		p.link.delayed.Add(size)
	}
	p.mu.Lock()
	p.queue = append(p.queue, next)
	p.queued += len(next.data)
	p.mu.Unlock()
	wake.Signal(p.arrived)
}

// window is how many bytes may wait in the relay. Beyond it they back up into the sender, as on a real link.
func (r Rule) window() int {
	switch {
	case r.Hold:
		return readSize
	case r.Bandwidth > 0:
		return readSize + int(min(maxInFlight, float64(r.Bandwidth)*(r.Delay+r.Jitter+paceStep).Seconds()))
	case r.Delay > 0 || r.Jitter > 0:
		return maxInFlight
	}
	return 1 // let the queue run empty, so that accept can pass it by again
}

func (p *pipe) awaitRoom(ctx context.Context) bool {
	for {
		rule := p.link.setting.Load()
		p.mu.Lock()
		room := p.queued < rule.window() && len(p.queue) < maxParcels
		p.mu.Unlock()
		if room {
			return true
		}
		select {
		case <-p.left:
		case <-rule.replaced:
		case <-ctx.Done():
			return false
		}
	}
}

func (p *pipe) drain(ctx context.Context, sink *net.TCPConn) {
	p.sink.Store(sink)
	defer p.sink.Store(nil)
	for {
		next, ok := p.take(ctx)
		if !ok || !p.awaitArrival(ctx, &next) {
			return
		}
		if errors.Is(next.end, io.EOF) {
			_ = sink.CloseWrite() // fails only if the other direction is ending too
			return
		}
		if next.end != nil {
			p.abort(errReset)
			return
		}
		if !p.deliver(ctx, sink, next) {
			return
		}
		p.mu.Lock()
		p.queued -= len(next.data)
		p.mu.Unlock()
		wake.Signal(p.left)
	}
}

func (p *pipe) take(ctx context.Context) (parcel, bool) {
	for {
		p.mu.Lock()
		if len(p.queue) > 0 {
			next := p.queue[0]
			p.queue[0], p.queue = parcel{}, p.queue[1:]
			p.mu.Unlock()
			return next, true
		}
		p.mu.Unlock()
		select {
		case <-p.arrived:
		case <-ctx.Done():
			return parcel{}, false
		}
	}
}

// awaitArrival waits until the parcel is due and its link is not held.
func (p *pipe) awaitArrival(ctx context.Context, next *parcel) bool {
	for p.sleepUntil(ctx, latest(next.due, p.reopened)) {
		rule := p.link.setting.Load()
		if rule.Reset {
			p.reset()
			return false
		}
		if !rule.Hold {
			return true
		}
		if !next.held {
			next.held = true
			p.link.held.Add(int64(len(next.data)))
		}
		select {
		case <-rule.replaced:
			p.reopened = time.Now().Add(p.link.setting.Load().Delay)
		case <-ctx.Done():
			return false
		}
	}
	return false
}

func (p *pipe) deliver(ctx context.Context, sink *net.TCPConn, rest parcel) bool {
	for len(rest.data) > 0 {
		size := len(rest.data)
		if bandwidth := p.link.setting.Load().Bandwidth; bandwidth > 0 {
			size, rest.due = p.link.pace(size, bandwidth, rest.due, time.Now())
			p.link.throttled.Add(int64(size))
			if !p.awaitArrival(ctx, &rest) {
				return false
			}
		}
		n, err := sink.Write(rest.data[:size])
		p.link.delivered.Add(int64(n))
		if err != nil {
			return false
		}
		rest.data = rest.data[n:]
	}
	return true
}

func (p *pipe) sleepUntil(ctx context.Context, due time.Time) bool {
	wait := time.Until(due)
	if wait <= 0 {
		return true
	}
	if p.alarm == nil {
		var err error
		if p.alarm, err = alarm.New(); err != nil {
			slog.Warn("a relay dropped a connection that it could not delay", "error", err)
			p.abort(err)
			return false
		}
		context.AfterFunc(ctx, p.alarm.Close)
	}
	p.alarm.Set(wait)
	return p.alarm.Wait() == nil
}
