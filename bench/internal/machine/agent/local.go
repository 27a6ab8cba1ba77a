package agent

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/machine/control"
	"github.com/raftbench/raftbench/bench/internal/machine/crashfs"
	"github.com/raftbench/raftbench/bench/internal/machine/openfiles"
	"github.com/raftbench/raftbench/bench/internal/machine/probe"
	"github.com/raftbench/raftbench/bench/internal/machine/relay"
	peers "github.com/raftbench/raftbench/internal/transport"
	"github.com/raftbench/raftbench/internal/uncached"
	"github.com/raftbench/raftbench/results"
)

var errNoTrial = errors.New("no trial has begun")

// Local is the Agent of the machine that this process runs on.
type Local struct {
	name      string
	address   netip.Addr
	dataDir   string
	factories []backends.Factory
	tls       *tls.Config // of the echo and ident ports; nil in a local run

	mu     sync.Mutex
	trial  *trial
	closed bool
}

// trial is what End takes away. Local.mu guards children and ports.
type trial struct {
	dir      string
	network  *relay.Network
	children map[string]*child
	ports    map[string]io.Closer // by address
	janitor  *janitor             // from the first child on
	traffic  trafficMeter
}

// NewLocal returns an agent whose ports listen on address only, and whose scratch folders are made in dataDir.
func NewLocal(name string, address netip.Addr, dataDir string, factories []backends.Factory) (*Local, error) {
	dataDir, err := filepath.Abs(dataDir)
	if err == nil {
		err = os.MkdirAll(dataDir, 0o755)
	}
	if err != nil {
		return nil, fmt.Errorf("making the data directory: %w", err)
	}
	return &Local{name: name, address: address, dataDir: dataDir, factories: factories}, nil
}

// Close ends the trial, and refuses any further one.
func (l *Local) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	return l.end()
}

// Name implements Agent.
func (l *Local) Name() string { return l.name }

// Host implements Agent.
func (l *Local) Host(ctx context.Context) (results.Host, error) {
	host, err := probe.Host(ctx, l.dataDir)
	host.Name = l.name
	return host, err
}

// Examine implements Agent.
func (l *Local) Examine(ctx context.Context) (probe.Checkup, error) {
	return probe.Examine(ctx, l.dataDir)
}

// FreeDisk implements Agent.
func (l *Local) FreeDisk(ctx context.Context) (uint64, error) { return probe.FreeDisk(ctx, l.dataDir) }

// Clock implements Agent.
func (l *Local) Clock(context.Context) (Clock, error) { return Clock{}, nil }

// Echo implements Agent.
func (l *Local) Echo(context.Context) (string, error) {
	return inTrial(l, func(t *trial) (string, error) {
		echo, err := probe.Echo(l.address.String(), l.tls)
		if err != nil {
			return "", err
		}
		t.ports[echo.Addr().String()] = echo
		return echo.Addr().String(), nil
	})
}

// RoundTrip implements Agent.
func (l *Local) RoundTrip(ctx context.Context, address string) (time.Duration, error) {
	times, err := probe.RoundTrips(ctx, address, l.tls, 10*time.Millisecond)
	return times.P50, err
}

// Begin implements Agent.
func (l *Local) Begin(context.Context) (string, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return "", errors.New("the agent is closed")
	}
	if err := l.end(); err != nil {
		return "", err
	}
	dir, err := os.MkdirTemp(l.dataDir, scratchPrefix)
	if err != nil {
		return "", fmt.Errorf("making the trial's folder: %w", err)
	}
	l.trial = &trial{dir: dir, network: relay.NewNetwork(), children: map[string]*child{}, ports: map[string]io.Closer{}}
	return dir, nil
}

// End implements Agent.
func (l *Local) End(context.Context) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.end()
}

func (l *Local) end() error {
	t := l.trial
	if t == nil {
		return nil
	}
	l.trial = nil
	for _, c := range t.children {
		c.kill()
	}
	for _, c := range t.children {
		<-c.ended
	}
	t.network.Close()
	for _, port := range t.ports {
		port.Close()
	}
	defer t.janitor.dismiss()
	if err := removeScratch(t.dir); err != nil {
		return fmt.Errorf("removing the trial's folder: %w", err)
	}
	return nil
}

// inTrial runs f, which must be quick, with the lock held.
func inTrial[T any](l *Local, f func(*trial) (T, error)) (T, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.trial == nil {
		var zero T
		return zero, errNoTrial
	}
	return f(l.trial)
}

// Reserve implements Agent.
func (l *Local) Reserve(_ context.Context, n int) ([]string, error) {
	return inTrial(l, func(t *trial) ([]string, error) {
		var addresses []string
		for len(addresses) < n {
			address, hold, err := reservePort(l.address)
			if err != nil {
				return nil, fmt.Errorf("reserving a port on %s: %w", l.address, err)
			}
			if t.ports[address] == nil { // a system that cannot hold a port may offer it twice
				t.ports[address] = hold
				addresses = append(addresses, address)
			}
		}
		return addresses, nil
	})
}

// Relay implements Agent.
func (l *Local) Relay(_ context.Context, route Route) (string, error) {
	if err := openfiles.Check(route.Connections, openfiles.Relayed); err != nil {
		return "", err
	}
	caller, err := l.caller(route)
	if err != nil {
		return "", err
	}
	return inTrial(l, func(t *trial) (string, error) {
		port, err := t.network.Listen(l.address.String(), route.To, route.Upstream, caller)
		if err != nil {
			return "", err
		}
		t.ports[port.Addr().String()] = port
		return port.Addr().String(), nil
	})
}

// Release implements Agent.
func (l *Local) Release(_ context.Context, addresses []string) error {
	_, err := inTrial(l, func(t *trial) (none, error) {
		for _, address := range addresses {
			if port := t.ports[address]; port != nil {
				port.Close()
				delete(t.ports, address)
			}
		}
		return none{}, nil
	})
	return err
}

func (l *Local) caller(route Route) (relay.Identifier, error) {
	if route.ByOwner {
		return l.dialler(route.Idents), nil
	}
	if route.Transport {
		return relay.Caller(func(head []byte) (backends.NodeID, bool) {
			id, ok := peers.Caller(head)
			return backends.NodeID(id), ok
		}), nil
	}
	if route.Backend == "" {
		return relay.FromClientsIn(route.ClientRegion), nil
	}
	for _, f := range l.factories {
		if f.Name == route.Backend && f.Caller != nil {
			return relay.Caller(f.Caller), nil
		}
	}
	return nil, fmt.Errorf("the backend %q cannot name the caller of a connection", route.Backend)
}

// Shape implements Agent.
func (l *Local) Shape(_ context.Context, rules []relay.Rule) error {
	_, err := inTrial(l, func(t *trial) (none, error) {
		t.network.Shape(rules)
		return none{}, nil
	})
	return err
}

// Links implements Agent.
func (l *Local) Links(context.Context) ([]relay.Counters, error) {
	return inTrial(l, func(t *trial) ([]relay.Counters, error) { return t.network.Counters(), nil })
}

type none struct{}

// open opens a file of the scratch folder, and none outside it.
func (l *Local) open(name string, flag int) (*os.File, error) {
	return inTrial(l, func(t *trial) (*os.File, error) { return t.open(name, flag) })
}

func (t *trial) open(name string, flag int) (*os.File, error) {
	root, err := os.OpenRoot(t.dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	return root.OpenFile(name, flag, 0o600)
}

// Discard implements Agent.
func (l *Local) Discard(ctx context.Context, name string) error {
	if err := l.Kill(ctx, DiskOf(name)); err != nil && !errors.Is(err, control.ErrGone) { // most have no such child
		return err
	}
	root, err := inTrial(l, func(t *trial) (*os.Root, error) { return os.OpenRoot(t.dir) })
	if err != nil {
		return err
	}
	defer root.Close()
	return errors.Join(crashfs.UnmountBelow(root.Name(), name), root.RemoveAll(name))
}

// Put implements Agent.
func (l *Local) Put(_ context.Context, name string, r io.Reader) error {
	file, err := l.open(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, r)
	return errors.Join(err, file.Close())
}

// Get implements Agent.
func (l *Local) Get(_ context.Context, name string, w io.Writer) error {
	file, err := l.open(name, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(w, uncached.Wrap(file))
	return err
}
