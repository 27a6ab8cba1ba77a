// Package managed is the kind of system in which the agents start a product's own server, unmodified.
package managed

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/machine/control"
	"github.com/raftbench/raftbench/bench/internal/machine/observer"
	"github.com/raftbench/raftbench/bench/internal/suite"
	"github.com/raftbench/raftbench/bench/internal/trial/system"
	"github.com/raftbench/raftbench/bench/internal/trial/system/cluster"
	"github.com/raftbench/raftbench/internal/workloads"
	"github.com/raftbench/raftbench/results"
)

const (
	// attemptTimeout bounds a call to a server that may have been cut off meanwhile.
	attemptTimeout = 3 * time.Second
	// stepTimeout is how long starting the cluster, or one step of a change, may take.
	stepTimeout   = time.Minute
	retryInterval = 50 * time.Millisecond
)

// System implements the interfaces of package system that a product can serve. Supports says which this one does.
type System struct {
	*cluster.Cluster
	factory  backends.Factory
	product  backends.Product // for its declarations; the observer's makes the calls
	token    string
	observer system.Child
	watcher  sync.WaitGroup
	unwatch  context.CancelFunc

	mu        sync.Mutex
	servers   []backends.Server
	programs  map[backends.NodeID]string // of the nodes that have been upgraded
	drained   map[backends.NodeID]bool   // members that are about to leave, and get no more requests
	started   []results.Server
	elections uint64 // seen so far
	differed  string // what the last comparison found
}

// New returns a system that has not been started.
func New(t suite.Trial, f backends.Factory) *System {
	s := &System{factory: f, product: f.Product(t.Options), token: rand.Text(), unwatch: func() {},
		programs: map[backends.NodeID]string{}, drained: map[backends.NodeID]bool{}}
	s.Cluster = cluster.New(t, program{s})
	s.Disks = cluster.Disks{Faults: true, Product: true}
	return s
}

// Describe implements [system.System].
func (s *System) Describe() system.Description {
	const logFiles = 128 << 20 // etcd sets aside this much for its log
	load := s.Trial.Workload.Describe()
	d := system.Description{Nodes: s.Trial.Nodes, WholeProduct: true, HidesSnapshots: true,
		DiskBytes: logFiles + uint64(load.LoadBytes), Unsupported: s.checkSize(s.Trial.Nodes)}
	if reason := s.product.Limits().Scans; reason != "" && load.Mix[workloads.Scan.String()] > 0 {
		d.Unsupported = errors.New("the workload has scans, and " + reason)
	}
	if s.factory.Describe != nil {
		d.Implementation = s.factory.Describe(s.Trial.Options)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if d.Servers = slices.Clone(s.started); len(d.Servers) > 0 {
		d.Implementation.Version = d.Servers[0].Version
	}
	return d
}

// faultOf names the fault under which a product gives its reason for lacking a feature.
var faultOf = map[system.Feature]string{
	system.Transfers: "transfer", system.Snapshots: "snapshot", system.Changes: "add", system.Defragmenting: "defragment",
}

// Supports implements [system.System].
func (s *System) Supports(f system.Feature) error {
	limits := s.product.Limits()
	if reason := limits.Faults[faultOf[f]]; reason != "" {
		return errors.New(reason)
	}
	var able bool
	switch f {
	case system.Pauses, system.Restarts, system.LinkFaults, system.Comparison, system.Upgrades:
		able = true
	case system.PowerLosses, system.DiskFaults:
		return s.CanMount()
	case system.Transfers:
		_, able = s.product.(backends.LeaderTransferrer)
	case system.Defragmenting:
		_, able = s.product.(backends.Defragmenter)
	case system.Changes:
		if _, able = s.product.(backends.Reconfigurer); able {
			return s.checkSize(s.largestSize())
		}
	case system.Groups:
		return errors.New("raftbench keeps a product's keys in one Raft group")
	case system.FollowerReads:
		if able = s.factory.Capabilities.FollowerReads; !able {
			return errors.New("it promises no linearizable read at a follower")
		}
	case system.FsyncOff:
		able = s.factory.Takes("raft.fsync", s.Trial.Options)
	case system.Bugs, system.Audits:
		return errors.New("that needs raftbench's code inside the node, and a product's server is unmodified")
	}
	if !able {
		return fmt.Errorf("it cannot run with %s", f)
	}
	return nil
}

func (s *System) checkSize(members int) error {
	if most := s.product.Limits().MaxMembers; most > 0 && members > most {
		return fmt.Errorf("the trial needs %d members at once, and it can have at most %d", members, most)
	}
	return nil
}

// Start implements [system.System]. It returns once the chosen node leads, and all have the store.
func (s *System) Start(ctx context.Context, env system.Environment) error {
	// Clients get only the members that serve them, not every node that has been placed.
	moved := env.Moved
	env.Moved = func(ctx context.Context, _ map[backends.NodeID]string) error { return moved(ctx, s.endpoints()) }
	if err := s.prepareHosts(ctx, env); err != nil {
		return err
	}
	if err := s.Bootstrap(ctx, env, s.Trial.Nodes); err != nil {
		return err
	}
	err := retry(ctx, func(ctx context.Context) error { return s.call(ctx, observer.CallPrepare, 0, 0) })
	if err == nil {
		err = s.Quiesce(ctx)
	}
	if err == nil && s.Supports(system.Transfers) == nil {
		err = s.lead(ctx, s.Trial.Leader)
	}
	if err == nil {
		err = s.SyncDisks(ctx) // or a power loss would take the store itself, and say little about writes
	}
	if err != nil {
		return fmt.Errorf("the cluster did not start: %w", err)
	}
	return nil
}

// prepareHosts finds the programs and starts the observer.
func (s *System) prepareHosts(ctx context.Context, env system.Environment) (err error) {
	if err := s.findPrograms(ctx, env.Hosts); err != nil {
		return err
	}
	s.observer = system.Child{Host: env.Hosts[0], Name: observer.Role}
	if err := s.observer.Host.Start(ctx, s.observer.Name, observer.Role, nil); err != nil {
		return err
	}
	watching, stop := context.WithCancel(ctx)
	s.unwatch = stop
	s.watcher.Go(func() {
		if end, err := s.observer.Host.Wait(watching, s.observer.Name); err == nil {
			env.Fail(s.observer.Died(watching, end.Exit))
		}
	})
	_, err = observer.CallOpen.Call(ctx, s.observer.Caller(), observer.Config{Backend: s.Trial.Backend, Options: s.Trial.Options})
	return err
}

// Stop implements [system.System].
func (s *System) Stop() {
	s.Cluster.Stop()
	s.unwatch()
	s.watcher.Wait()
}

// Clients implements [system.System].
func (s *System) Clients() system.Clients {
	return system.Clients{Addresses: s.endpoints(), Backend: s.Trial.Backend, Options: s.Trial.Options, TLS: s.ClientTLS()}
}

func (s *System) endpoints() map[backends.NodeID]string {
	addresses := map[backends.NodeID]string{}
	voters := system.Voters(s.Members())
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, id := range voters {
		if !s.drained[id] {
			addresses[id] = s.Node(id).ClientAddress
		}
	}
	return addresses
}

// view is the cluster as the product is told of it.
func (s *System) view() backends.Cluster {
	t := s.Trial
	c := backends.Cluster{Members: s.Members(), Token: s.token, TLS: s.ClientTLS(), Heartbeat: t.Raft.Heartbeat, ElectionTimeout: t.Raft.ElectionTimeout,
		Fsync: t.Raft.Fsync, SnapshotEvery: t.Snapshot.Every, SnapshotKeep: t.Snapshot.Keep}
	s.mu.Lock()
	defer s.mu.Unlock()
	c.Servers = slices.Clip(s.servers)
	return c
}

// call has the observer make one attempt at something about a server.
func (s *System) call(ctx context.Context, m control.Method[observer.Request, struct{}], leader, server backends.NodeID) error {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	_, err := m.Call(ctx, s.observer.Caller(), observer.Request{Cluster: s.view(), Leader: leader, Server: server})
	return err
}

// retry repeats a step until it succeeds, for at most stepTimeout.
func retry(ctx context.Context, step func(context.Context) error) error {
	for deadline := time.Now().Add(stepTimeout); ; {
		err := step(ctx)
		if err == nil {
			return nil
		}
		if time.Now().After(deadline) || !system.Sleep(ctx, retryInterval) {
			return fmt.Errorf("given up: %w", err)
		}
	}
}

// Transfer implements [system.Transferrer].
func (s *System) Transfer(ctx context.Context, leader, to backends.NodeID) error {
	if err := s.call(ctx, observer.CallTransfer, leader, to); err != nil {
		return err
	}
	for deadline := time.Now().Add(attemptTimeout); ; {
		now, err := s.Leader(ctx)
		if err == nil && now == to {
			return nil
		}
		if time.Now().After(deadline) || !system.Sleep(ctx, 10*time.Millisecond) {
			return fmt.Errorf("node %d did not take over", to)
		}
	}
}

// lead returns once one of the nodes leads.
func (s *System) lead(ctx context.Context, nodes ...backends.NodeID) error {
	attempt := 0
	return retry(ctx, func(ctx context.Context) error {
		leader, err := s.Leader(ctx)
		if err != nil || slices.Contains(nodes, leader) {
			return err
		}
		attempt++
		return s.Transfer(ctx, leader, nodes[(attempt-1)%len(nodes)])
	})
}

// Defragment implements [system.Defragmenter].
func (s *System) Defragment(ctx context.Context, id backends.NodeID) error {
	return s.Node(id).Ask(ctx, func(ctx context.Context, _ cluster.Server) error {
		_, err := observer.CallDefragment.Call(ctx, s.observer.Caller(), observer.Request{Cluster: s.view(), Server: id})
		return err
	})
}
