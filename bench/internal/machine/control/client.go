package control

import (
	"bufio"
	"context"
	"encoding/gob"
	"io"
	"sync"
)

// Client is the calling end of a stream.
type Client struct {
	stream io.ReadWriteCloser
	out    chan frame
	done   chan struct{}
	end    sync.Once

	mu      sync.Mutex
	lastID  uint64
	waiting map[uint64]chan frame
}

// NewClient takes over a stream whose other end is being served. Closing the stream must end its reads and writes.
func NewClient(stream io.ReadWriteCloser) *Client {
	c := &Client{stream: stream, out: make(chan frame), done: make(chan struct{}), waiting: map[uint64]chan frame{}}
	go c.read()
	go c.write()
	return c
}

// Call implements Caller.
func (c *Client) Call(ctx context.Context, method string, body []byte) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	replies := make(chan frame, 1)
	c.mu.Lock()
	c.lastID++
	id := c.lastID
	c.waiting[id] = replies
	c.mu.Unlock()
	defer func() {
		c.mu.Lock()
		delete(c.waiting, id)
		c.mu.Unlock()
	}()

	if err := c.send(ctx, frame{ID: id, Method: method, Body: body}); err != nil {
		return nil, err
	}
	var reply frame
	select {
	case reply = <-replies:
	case <-ctx.Done():
		go func() { _ = c.send(context.WithoutCancel(ctx), frame{ID: id, Cancel: true}) }()
		return nil, ctx.Err()
	case <-c.done:
		select {
		case reply = <-replies: // it replied, and then ended
		default:
			return nil, ErrGone
		}
	}
	if reply.Error != nil {
		return nil, reply.Error.restore()
	}
	return reply.Body, nil
}

// Done is closed when the stream has ended.
func (c *Client) Done() <-chan struct{} { return c.done }

// Close ends the stream, and with it every call.
func (c *Client) Close() {
	c.end.Do(func() {
		close(c.done)
		_ = c.stream.Close() // nothing is left to flush
	})
}

func (c *Client) send(ctx context.Context, f frame) error {
	select {
	case c.out <- f:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-c.done:
		return ErrGone
	}
}

// write has a goroutine of its own because a stopped process blocks it, and must not block the callers.
func (c *Client) write() {
	enc := gob.NewEncoder(c.stream)
	for {
		select {
		case f := <-c.out:
			if enc.Encode(f) != nil {
				c.Close()
			}
		case <-c.done:
			return
		}
	}
}

func (c *Client) read() {
	defer c.Close()
	dec := gob.NewDecoder(bufio.NewReader(c.stream))
	for {
		var f frame
		if dec.Decode(&f) != nil {
			return
		}
		c.mu.Lock()
		replies := c.waiting[f.ID]
		delete(c.waiting, f.ID)
		c.mu.Unlock()
		if replies != nil {
			replies <- f
		}
	}
}
