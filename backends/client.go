package backends

import (
	"context"
	"encoding/binary"
	"math"
	"sync"
)

// Client is a product's own client library, as a load generator uses it. Its methods are safe for concurrent use.
type Client interface {
	// Do makes one request and waits for its end. ctx ends when the request is given up. Do calls [Call.Attempt]
	// before each time that it sends, and never sends a write again that may have taken effect. The reply's ID and
	// Outcome are filled in for it: an error is Unknown for a write with an attempt in doubt, and otherwise Failed.
	// With an error, only the reply's Cause is read.
	Do(ctx context.Context, call *Call) (Reply, error)
	// SetEndpoints replaces Load.Endpoints, after servers have joined or left.
	SetEndpoints(endpoints []string) error
	Close() error
}

// Call is a request that a [Client] is making. It owns its bytes, and the Value of a write is stamped.
type Call struct {
	Request

	cancel    context.CancelFunc
	ctx       context.Context
	mu        sync.Mutex
	endpoint  string
	inDoubt   bool
	abandoned bool
}

// Writes reports whether the request may change the store.
func (c *Call) Writes() bool { return c.Op != Get && c.Op != Scan }

// Attempt notes that the request is about to be sent to an endpoint. If it returns an error, the request has been
// given up and must not be sent.
func (c *Call) Attempt(endpoint string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.abandoned {
		return context.Canceled
	}
	c.endpoint, c.inDoubt = endpoint, c.Writes()
	return nil
}

// Refused notes that the last attempt certainly had no effect.
func (c *Call) Refused() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.inDoubt = false
}

// abandon forbids further attempts, and returns the outcome of a request that got no answer.
func (c *Call) abandon() Outcome {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.abandoned = true; c.inDoubt {
		return Unknown
	}
	return Failed
}

// StampSize is the length of a stamp. A product has no room for a write's id beside its value, so the id replaces
// the value's first bytes: eight for the id, big-endian so that values sort by it, and one for a version.
const StampSize = 9

const stampVersion = 1

// Stamp returns a copy of value that begins with the id. A value shorter than a stamp grows to that size.
func Stamp(id uint64, value []byte) []byte {
	stamped := make([]byte, max(len(value), StampSize))
	copy(stamped, value)
	binary.BigEndian.PutUint64(stamped, id)
	stamped[StampSize-1] = stampVersion
	return stamped
}

// StampedID returns the id in a stored value. A value with no stamp gets an id that no request has.
func StampedID(stored []byte) uint64 {
	if len(stored) < StampSize || stored[StampSize-1] != stampVersion {
		return math.MaxUint64
	}
	return binary.BigEndian.Uint64(stored)
}

// ClientTarget is the [Target] of a [Client]. It makes each request on a goroutine of its own. The values in its
// replies are stamped, so the history check compares only what follows the stamp.
type ClientTarget struct {
	client  Client
	deliver func([]Reply)
	idle    chan *Call // workers wait here, since a new goroutine would have to grow its stack again
	workers sync.WaitGroup

	mu     sync.Mutex
	calls  map[uint64]*Call // sent, and neither answered nor abandoned
	closed bool
}

// NewClientTarget returns a Target that owns the client, and passes replies to deliver.
func NewClientTarget(client Client, deliver func([]Reply)) *ClientTarget {
	return &ClientTarget{client: client, deliver: deliver, idle: make(chan *Call), calls: map[uint64]*Call{}}
}

// Send implements Target.
func (t *ClientTarget) Send(reqs []Request) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return
	}
	for _, r := range reqs {
		c := &Call{Request: r}
		c.Key, c.Value = append([]byte(nil), r.Key...), nil
		if r.Op == Put || r.Op == CAS {
			c.Value = Stamp(r.ID, r.Value)
		}
		c.ctx, c.cancel = context.WithCancel(context.Background())
		t.calls[c.ID] = c
		select {
		case t.idle <- c:
		default:
			t.workers.Go(func() { t.work(c) })
		}
	}
}

func (t *ClientTarget) work(c *Call) {
	var batch [1]Reply
	for ; c != nil; c = <-t.idle {
		reply, err := t.client.Do(c.ctx, c)
		if reply.Outcome = OK; err != nil {
			reply = Reply{Outcome: c.abandon(), Cause: reply.Cause}
		}
		c.cancel()
		reply.ID, reply.Endpoint = c.ID, c.endpoint
		if t.take(c.ID) != nil {
			batch[0] = reply
			t.deliver(batch[:])
		}
	}
}

// take ends a call, and returns nil if it had ended already.
func (t *ClientTarget) take(id uint64) *Call {
	t.mu.Lock()
	defer t.mu.Unlock()
	c := t.calls[id]
	delete(t.calls, id)
	return c
}

// Abandon implements Target.
func (t *ClientTarget) Abandon(id uint64) Outcome {
	if c := t.take(id); c != nil {
		defer c.cancel()
		return c.abandon()
	}
	return Unknown // its reply is being delivered
}

// Endpoint returns where an open request was last sent, or "".
func (t *ClientTarget) Endpoint(id uint64) string {
	t.mu.Lock()
	c := t.calls[id]
	t.mu.Unlock()
	if c == nil {
		return ""
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.endpoint
}

// Close implements Target. A second call does nothing.
func (t *ClientTarget) Close() error {
	t.mu.Lock()
	if t.closed {
		t.mu.Unlock()
		return nil
	}
	t.closed = true
	for _, c := range t.calls {
		c.cancel()
	}
	clear(t.calls)
	close(t.idle)
	t.mu.Unlock()
	t.workers.Wait()
	return t.client.Close()
}
