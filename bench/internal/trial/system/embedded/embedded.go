// Package embedded is the kind of system in which a Raft library runs inside raftbench's own node.
package embedded

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/machine/agent"
	"github.com/raftbench/raftbench/bench/internal/machine/control"
	"github.com/raftbench/raftbench/bench/internal/replica/node"
	"github.com/raftbench/raftbench/bench/internal/suite"
	"github.com/raftbench/raftbench/bench/internal/trial/system"
	"github.com/raftbench/raftbench/bench/internal/trial/system/cluster"
)

// System implements every interface of package system. Supports says which of them its library can serve.
type System struct {
	*cluster.Cluster
	factory    backends.Factory
	token      string
	hookCaveat string // set if disk faults must do without the file system
	audits     audits
	elections  elections

	mu        sync.Mutex
	configs   map[backends.NodeID]node.Config
	spent     map[plantedBug]bool // bugs that act once, and have been planted
	recorded  map[eventKey]bool
	snapshots []groupEvent
	window    time.Time                 // when it opens
	members   map[int][]backends.Member // of each group, from the first change on
}

// New returns a system that has not been started.
func New(t suite.Trial, f backends.Factory) *System {
	if !f.Capabilities.Replicated {
		t.Nodes, t.Leader = 1, 1
	}
	t.Groups = max(1, t.Groups)
	s := &System{factory: f, token: rand.Text(), audits: newAudits(t.Groups), elections: newElections(t.Groups), members: map[int][]backends.Member{},
		configs: map[backends.NodeID]node.Config{}, spent: map[plantedBug]bool{}, recorded: map[eventKey]bool{}}
	s.Cluster = cluster.New(t, program{s})
	return s
}

// Describe implements [system.System].
func (s *System) Describe() system.Description {
	d := system.Description{Nodes: s.Trial.Nodes}
	if s.factory.Describe != nil {
		d.Implementation = s.factory.Describe(s.Trial.Options)
	}
	d.Caveat = s.hookCaveat
	if s.Trial.Groups > 1 && s.Trial.Nodes > 1 && !s.factory.Capabilities.Transfer {
		d.Caveat = strings.TrimSpace(d.Caveat + " The library cannot move leadership, so the groups' leaders were not spread over the nodes.")
	}
	if s.factory.Capabilities.Replicated {
		const logFiles = 128 << 20 // every library sets aside some space for its log
		// Groups share the log. Each has a folder or two for its snapshots, whose files fill at least a block.
		const eachGroup = 16 << 10
		d.DiskBytes = logFiles + uint64(s.Trial.Groups-1)*eachGroup + uint64(s.Trial.Workload.Describe().LoadBytes)
	}
	return d
}

// Supports implements [system.System].
func (s *System) Supports(f system.Feature) error {
	can := s.factory.Capabilities
	able := map[system.Feature]bool{
		system.Pauses: true, system.Bugs: true, system.Comparison: true,
		system.Restarts: can.Replicated && !can.Volatile, system.DiskFaults: can.DiskFaults, system.FsyncOff: can.FsyncOff,
		system.Transfers: can.Transfer, system.Snapshots: can.Snapshots, system.Changes: can.Membership,
		system.Groups: s.factory.OpenGroups != nil, system.FollowerReads: can.FollowerReads,
		system.LinkFaults: s.factory.Caller != nil || s.factory.Spawns || s.Trial.TLS,
		system.Audits:     s.Trial.BFT.Enabled && s.Trial.Nodes > 1, // one node has nobody to be compared with
	}
	switch {
	case able[f]:
		return nil
	case f == system.Groups:
		return errors.New("its adapter opens one group on a node, as it has no Factory.OpenGroups")
	case !can.Replicated:
		return errors.New("it is one node with no log")
	case can.Volatile && (f == system.Restarts || f == system.PowerLosses || f == system.DiskFaults):
		return errors.New("it does not keep its log, term and vote on disk")
	case f == system.PowerLosses, f == system.DiskFaults:
		return s.CanMount()
	case f == system.FollowerReads:
		return errors.New("only its leader can answer a linearizable read")
	case f == system.LinkFaults:
		return errors.New("link faults and regions need to know who is calling a node, and its adapter cannot tell")
	}
	return fmt.Errorf("it cannot run with %s", f)
}

// chooseDiskFaults takes them from the library's hook, unless it has none or the hook changes how it writes.
func (s *System) chooseDiskFaults() {
	if s.factory.Capabilities.DiskFaults && s.factory.SyncHookCaveat == "" {
		return
	}
	if err := s.CanMount(); err != nil {
		s.hookCaveat = fmt.Sprintf("%s. FUSE would avoid that, but %v.", s.factory.SyncHookCaveat, err)
	} else {
		s.Disks = cluster.Disks{Faults: true, FaultFiles: s.factory.LogFiles}
	}
}

// Start implements [system.System]. It returns once every group has the leader that was chosen for it.
func (s *System) Start(ctx context.Context, env system.Environment) error {
	if slices.Contains(env.Needs, system.DiskFaults) {
		s.chooseDiskFaults()
	}
	if err := s.Bootstrap(ctx, env, s.Trial.Nodes); err != nil {
		return err
	}
	if err := s.placeLeaders(ctx); err != nil {
		return fmt.Errorf("the cluster did not start: %w", err)
	}
	return nil
}

// Clients implements [system.System].
func (s *System) Clients() system.Clients {
	return system.Clients{Addresses: s.Addresses(), Token: s.token, TLS: s.ClientTLS()}
}

// program runs raftbench's node.
type program struct{ *System }

func (p program) Place(ctx context.Context, n *cluster.Node) (err error) {
	t := p.Trial
	cfg := node.Config{
		ID: n.ID, Backend: t.Backend, Options: t.Options, Dir: path.Join(n.Host.Dir, n.Name), Token: p.token, TLS: n.TLS,
		Heartbeat: t.Raft.Heartbeat, ElectionTimeout: t.Raft.ElectionTimeout, Fsync: t.Raft.Fsync,
		RoundTrip: p.RoundTrip + t.Regions.Longest(), // what an operator would know of the network
		Snapshot:  node.SnapshotPolicy(t.Snapshot), DiskFaults: p.Uses(system.DiskFaults) && !p.Disks.Faults, Connections: t.Connections, Pack: t.Raft.Pack,
		Groups: t.Groups, ReadsAny: t.ReadsAny,
	}
	if cfg.Description = p.Describe().Implementation; !p.factory.Capabilities.Snapshots {
		cfg.Snapshot = node.SnapshotPolicy{} // the node's own factory has not been resolved
	}
	if cfg.Listen, n.Address, err = n.PeerPort(ctx, agent.Route{Backend: t.Backend, ByOwner: p.factory.Spawns}); err == nil {
		cfg.ClientListen, n.ClientAddress, err = n.ClientPort(ctx)
	}
	if err == nil && p.Supports(system.Audits) == nil {
		cfg.Detector, err = p.enrol(ctx, n)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	cfg.Address = n.Address
	p.configs[n.ID] = cfg
	return err
}

func (p program) Launch(ctx context.Context, n *cluster.Node) (cluster.Server, error) {
	server := &replica{system: p.System, node: n}
	if p.factory.Spawns || p.Trial.TLS && p.Uses(system.LinkFaults) { // relays then know it by its sockets
		return server, n.Host.StartGroup(ctx, n.Name, node.Role, n.ID)
	}
	return server, n.Host.Start(ctx, n.Name, node.Role, nil)
}

// ask calls a node that is up, for no longer than timeout.
func ask[Req, Resp any](ctx context.Context, n *cluster.Node, timeout time.Duration, m control.Method[Req, Resp], req Req) (resp Resp, err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err = n.Ask(ctx, func(ctx context.Context, _ cluster.Server) (err error) {
		resp, err = m.Call(ctx, n.Caller(), req)
		return err
	})
	return resp, err
}

// attemptTimeout bounds a call to a leader that may have been cut off meanwhile.
func (s *System) attemptTimeout() time.Duration {
	return max(2*time.Second, 4*s.Trial.Raft.ElectionTimeout)
}

// stepTimeout is how long a snapshot, or a step of a membership change, may show no progress. Sending a large
// snapshot shows none.
const stepTimeout = time.Minute
