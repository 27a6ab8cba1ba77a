package etcd

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/peer"
)

// pool spreads requests over the connections that are up, in turn, as etcd's client does over its endpoints. Doing
// that here tells which endpoint each request went to.
type pool struct {
	settings *settings
	size     int // connections in all
	turn     atomic.Uint64
	readTurn atomic.Uint64
	ready    atomic.Pointer[readySet]
	watchers sync.WaitGroup

	mu         sync.Mutex
	endpoints  map[string]*endpoint
	roundTrips map[string]time.Duration // by address; nil if all count as equally near
}

// endpoint is the connections to one address. They share the login of its client.
type endpoint struct {
	client  *clientv3.Client
	conns   []*connection
	retired bool
}

type connection struct {
	*grpc.ClientConn
	kv      pb.KVClient
	address string
}

// Invoke tells apart a call that found its connection down. etcd's own client would have taken another.
func (c *connection) Invoke(ctx context.Context, method string, request, response any, options ...grpc.CallOption) error {
	var reached peer.Peer
	err := c.ClientConn.Invoke(ctx, method, request, response, append(options, grpc.Peer(&reached))...)
	if err != nil && reached.Addr == nil && unavailable(err) {
		return errNoConnection
	}
	return err
}

// readySet is the connections that are up, until replaced is closed.
type readySet struct {
	conns    []*connection
	nearest  []*connection // of conns
	replaced chan struct{}
}

// newPool returns once every connection is up, so that no request pays for opening one.
func newPool(ctx context.Context, s *settings, addresses []string, size int) (*pool, error) {
	p := &pool{settings: s, size: size, endpoints: map[string]*endpoint{}}
	p.ready.Store(&readySet{replaced: make(chan struct{})})
	err := p.SetEndpoints(addresses)
	if err == nil {
		_, err = p.await(ctx, max(size, len(addresses)))
	}
	if err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// SetEndpoints gives each new address its share of the connections, and at least one. A connection to an address
// that has left takes no more requests, but stays open for those that it carries.
func (p *pool) SetEndpoints(addresses []string) error {
	defer p.refresh()
	p.mu.Lock()
	defer p.mu.Unlock()
	for address, e := range p.endpoints {
		e.retired = !slices.Contains(addresses, address)
	}
	for i, address := range addresses {
		if p.endpoints[address] == nil {
			if err := p.open(address, max(1, (p.size+len(addresses)-1-i)/len(addresses))); err != nil {
				return err
			}
		}
	}
	return nil
}

// SetRoundTrips implements backends.NearestReader.
func (p *pool) SetRoundTrips(roundTrips map[string]time.Duration) {
	defer p.refresh()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.roundTrips = roundTrips
}

func (p *pool) open(address string, count int) error {
	// With flow-control windows that are fixed, and as large as gRPC would grow them, it sends no pings to size them.
	const window = 16 << 20
	options := []grpc.DialOption{grpc.WithStaticStreamWindowSize(window), grpc.WithStaticConnWindowSize(window)}
	if p.settings.user == "" { // the client's interceptor would only add cost: its one job here is to renew a login
		options = append(options, grpc.WithUnaryInterceptor(nil))
	}
	client, err := p.settings.dialWith(options, address)
	if err != nil {
		return err
	}
	e := &endpoint{client: client}
	p.endpoints[address] = e
	for conn := client.ActiveConnection(); ; {
		c := &connection{ClientConn: conn, address: address}
		c.kv, e.conns = pb.NewKVClient(c), append(e.conns, c)
		p.watchers.Go(func() { p.watch(c.ClientConn) })
		if len(e.conns) == count {
			return nil
		}
		if conn, err = client.Dial(address); err != nil {
			return err
		}
	}
}

// watch keeps a connection open, and the ready set up to date, until the connection is closed.
func (p *pool) watch(conn *grpc.ClientConn) {
	wasReady := false
	for state := conn.GetState(); state != connectivity.Shutdown; state = conn.GetState() {
		if state == connectivity.Idle {
			conn.Connect()
		}
		if ready := state == connectivity.Ready; ready || wasReady {
			wasReady = ready
			p.refresh()
		}
		conn.WaitForStateChange(context.Background(), state)
	}
}

func (p *pool) refresh() {
	p.mu.Lock()
	defer p.mu.Unlock()
	next := &readySet{replaced: make(chan struct{})}
	// The endpoints alternate, so that neighbouring requests go to different members.
	for i, more := 0, true; more; i++ {
		more = false
		for _, e := range p.endpoints {
			if i < len(e.conns) && !e.retired {
				if more = true; e.conns[i].GetState() == connectivity.Ready {
					next.conns = append(next.conns, e.conns[i])
				}
			}
		}
	}
	next.nearest = nearest(next.conns, p.roundTrips)
	close(p.ready.Swap(next).replaced)
}

// nearest returns the connections with the shortest round trip.
func nearest(conns []*connection, roundTrips map[string]time.Duration) (best []*connection) {
	for _, c := range conns {
		switch {
		case best == nil || roundTrips[c.address] < roundTrips[best[0].address]:
			best = []*connection{c}
		case roundTrips[c.address] == roundTrips[best[0].address]:
			best = append(best, c)
		}
	}
	return best
}

// await returns the connections that are up, once there are so many.
func (p *pool) await(ctx context.Context, count int) (*readySet, error) {
	for {
		set := p.ready.Load()
		if len(set.conns) >= count {
			return set, nil
		}
		select {
		case <-set.replaced:
		case <-ctx.Done():
			return nil, errNoConnection
		}
	}
}

func (p *pool) next(ctx context.Context, read bool) (*connection, error) {
	set, err := p.await(ctx, 1)
	if err != nil {
		return nil, err
	}
	if read && len(set.nearest) < len(set.conns) { // with a turn of their own, so that writes stay evenly spread
		return set.nearest[p.readTurn.Add(1)%uint64(len(set.nearest))], nil
	}
	return set.conns[p.turn.Add(1)%uint64(len(set.conns))], nil
}

func (p *pool) Close() error {
	p.mu.Lock()
	for _, e := range p.endpoints {
		for _, conn := range e.conns[1:] {
			conn.Close()
		}
		e.client.Close() // its error only repeats that it is closed
	}
	p.mu.Unlock()
	p.watchers.Wait()
	return nil
}
