package managed

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"sync"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/exit"
	"github.com/raftbench/raftbench/bench/internal/machine/agent"
	"github.com/raftbench/raftbench/bench/internal/machine/observer"
	"github.com/raftbench/raftbench/bench/internal/trial/system"
	"github.com/raftbench/raftbench/bench/internal/trial/system/cluster"
	"github.com/raftbench/raftbench/results"
)

// program runs the product's server.
type program struct{ *System }

func (p program) Place(ctx context.Context, n *cluster.Node) (err error) {
	s := backends.Server{ID: n.ID, Name: n.Name, Dir: path.Join(n.Host.Dir, n.Name), Joiner: !n.Initial}
	if s.PeerListen, n.Address, err = n.PeerPort(ctx, agent.Route{ByOwner: true}); err == nil {
		s.ClientListen, n.ClientAddress, err = n.ClientPort(ctx)
	}
	if err == nil {
		s.AdminListen, err = n.PlainPort(ctx)
	}
	if err == nil && n.TLS != nil {
		s.TLS, err = putCredentials(ctx, n)
	}
	if err != nil {
		return err
	}
	s.PeerAddress = n.Address
	p.mu.Lock()
	defer p.mu.Unlock()
	p.servers = append(p.servers, s)
	return nil
}

// putCredentials writes a node's credentials beside its data folder, where no disk fault or power loss reaches them.
func putCredentials(ctx context.Context, n *cluster.Node) (*backends.CredentialFiles, error) {
	var errs []error
	put := func(suffix string, pem []byte) string {
		errs = append(errs, n.Host.Put(ctx, n.Name+suffix, bytes.NewReader(pem)))
		return path.Join(n.Host.Dir, n.Name+suffix)
	}
	files := &backends.CredentialFiles{
		Authority: put(".ca.pem", n.TLS.Authority), Certificate: put(".cert.pem", n.TLS.Certificate), Key: put(".key.pem", n.TLS.Key),
	}
	return files, errors.Join(errs...)
}

func (p program) Launch(ctx context.Context, n *cluster.Node) (_ cluster.Server, err error) {
	view := p.view()
	command := p.product.Command(view, view.Server(n.ID))
	p.mu.Lock()
	command.Program = cmp.Or(p.programs[n.ID], command.Program)
	p.mu.Unlock()
	if command.Program, err = n.Host.Find(ctx, command.Program); err != nil {
		return nil, err
	}
	process := &server{system: p.System, node: n, entry: p.noteStart(n.ID, command), polling: make(chan struct{}, 1)}
	return process, n.Host.Exec(ctx, n.Name, n.ID, command)
}

// noteStart returns where the results describe a node that runs a command. A plain restart adds nothing.
func (s *System) noteStart(id backends.NodeID, command backends.Command) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.IndexFunc(s.started, func(r results.Server) bool { return r.Node == uint64(id) && r.Command[0] == command.Program })
	if i < 0 {
		i = len(s.started)
		s.started = append(s.started, results.Server{Node: uint64(id), Command: append([]string{command.Program}, command.Args...)})
	}
	return i
}

// findPrograms ends the run at once if a host lacks the server, or one that a fault upgrades to.
func (s *System) findPrograms(ctx context.Context, hosts []*system.Host) error {
	first := backends.Server{ID: 1}
	programs := []string{s.product.Command(backends.Cluster{Servers: []backends.Server{first}}, first).Program}
	for _, f := range s.Trial.Faults {
		if f.Binary != "" {
			programs = append(programs, f.Binary)
		}
	}
	for _, h := range hosts {
		for _, program := range programs {
			if _, err := h.Find(ctx, program); err != nil {
				return exit.With(exit.CouldNotRun, system.SetupError{Err: fmt.Errorf(
					"the server of %s is not on host %s: install it, or give its path with --option %[1]s.binary=PATH: %[3]w", s.Trial.Backend, h.Name(), err)})
			}
		}
	}
	return nil
}

// server is one process of a node.
type server struct {
	system *System
	node   *cluster.Node
	entry  int // in System.started
	// election numbers the election that it won, for as long as it leads. System.mu guards it.
	election uint64
	polling  chan struct{} // one poll at a time: a reply that overtook another would look like an election
}

// Open does not wait. A server may take no call until a majority runs, and the rest of that may start after it.
func (*server) Open(context.Context) error { return nil }

func (p *server) Refresh(ctx context.Context, _ system.Condition) error {
	_, err := p.poll(ctx)
	return err
}

func (*server) Counts() system.Counts { return nil }

// poll asks the server for its status, and notes the leader and the version.
func (p *server) poll(ctx context.Context) (observer.Status, error) {
	s := p.system
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	select {
	case p.polling <- struct{}{}:
		defer func() { <-p.polling }()
	case <-ctx.Done():
		return observer.Status{}, ctx.Err()
	}
	status, err := observer.CallStatus.Call(ctx, s.observer.Caller(), observer.Request{Cluster: s.view(), Server: p.node.ID})
	if err != nil {
		return status, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.started[p.entry].Version = status.Version
	if status.Leader != p.node.ID { // a follower's report is not used: it may pair a new term with the old leader
		p.election = 0
		return status, nil
	}
	if p.election == 0 {
		s.elections++
		p.election = s.elections
	}
	status.Term = cmp.Or(status.Term, p.election)
	s.Elected(status.Leader, status.Term, time.Now())
	return status, nil
}

func (s *System) status(ctx context.Context, id backends.NodeID) (status observer.Status, err error) {
	err = s.Node(id).Ask(ctx, func(ctx context.Context, process cluster.Server) (err error) {
		status, err = process.(*server).poll(ctx)
		return err
	})
	return status, err
}

// survey is what all nodes said at one moment.
type survey struct {
	statuses map[backends.NodeID]observer.Status
	errors   map[backends.NodeID]error
	leader   backends.NodeID // the node that says it leads, in the highest term if several do
}

func (s *System) survey(ctx context.Context) survey {
	v := survey{statuses: map[backends.NodeID]observer.Status{}, errors: map[backends.NodeID]error{}}
	var mu sync.Mutex
	var polls sync.WaitGroup
	for _, n := range s.Nodes() {
		polls.Go(func() {
			status, err := s.status(ctx, n.ID)
			mu.Lock()
			defer mu.Unlock()
			if v.errors[n.ID] = err; err != nil {
				return
			}
			if v.statuses[n.ID] = status; status.Leader == n.ID && (v.leader == 0 || status.Term > v.statuses[v.leader].Term) {
				v.leader = n.ID
			}
		})
	}
	polls.Wait()
	return v
}

// Leader implements [system.System].
func (s *System) Leader(ctx context.Context) (backends.NodeID, error) {
	if leader := s.survey(ctx).leader; leader != 0 {
		return leader, nil
	}
	return s.LastLeader(), system.ErrNoLeader
}
