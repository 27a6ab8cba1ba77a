package nats

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/raftbench/raftbench/backends"
)

// pool is a generator's connections. They start spread over the servers, and each moves on if its own server dies.
type pool struct {
	conns []atomic.Pointer[connection]
	turn  atomic.Uint64
	tls   *backends.Credentials // may be nil

	mu     sync.Mutex
	opened []*connection // with those that have been replaced
}

type connection struct {
	js     jetstream.JetStream
	stream jetstream.Stream
}

func newPool(ctx context.Context, endpoints []string, size int, credentials *backends.Credentials) (*pool, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	p := &pool{conns: make([]atomic.Pointer[connection], size), tls: credentials}
	for i := range size {
		if err := p.open(ctx, i, endpoints); err != nil {
			return nil, errors.Join(err, p.Close())
		}
	}
	return p, nil
}

func (p *pool) open(ctx context.Context, i int, endpoints []string) error {
	js, err := connect(rotated(endpoints, i), p.tls)
	if err != nil {
		return err
	}
	stream, err := askUntilAnswered(ctx, time.Second, func(ctx context.Context) (jetstream.Stream, error) { return js.Stream(ctx, streamName) })
	if err != nil {
		js.Conn().Close()
		return fmt.Errorf("open the bucket: %w", err)
	}
	conn := &connection{js, stream}
	p.opened = append(p.opened, conn)
	p.conns[i].Store(conn)
	return nil
}

// askUntilAnswered asks again whenever an attempt times out. A server drops a request without a word while its routes
// to its peers are still forming.
func askUntilAnswered(ctx context.Context, each time.Duration, ask func(context.Context) (jetstream.Stream, error)) (jetstream.Stream, error) {
	for {
		attempt, cancel := context.WithTimeout(ctx, each)
		stream, err := ask(attempt)
		if cancel(); !errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil {
			return stream, err
		}
	}
}

func rotated(addresses []string, n int) []string {
	return slices.Concat(addresses[n%len(addresses):], addresses[:n%len(addresses)])
}

func (p *pool) next() *connection { return p.conns[p.turn.Add(1)%uint64(len(p.conns))].Load() }

// SetEndpoints replaces each connection to a server that is leaving. The old one stays open for the replies that it
// waits for. If no new one can be opened just now, the old one moves by itself when its server stops.
func (p *pool) SetEndpoints(endpoints []string) (err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	for i := range p.conns {
		conn := p.conns[i].Load().js.Conn()
		if slices.Contains(endpoints, conn.ConnectedAddr()) || ctx.Err() != nil || p.open(ctx, i, endpoints) != nil {
			err = errors.Join(err, conn.SetServerPool(rotated(endpoints, i)))
		}
	}
	return err
}

func (p *pool) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conn := range p.opened {
		conn.js.Conn().Close()
	}
	return nil
}
