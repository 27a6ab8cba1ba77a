package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/machine/control"
	"github.com/raftbench/raftbench/bench/internal/machine/gcpace"
	"github.com/raftbench/raftbench/bench/internal/machine/profile"
	"github.com/raftbench/raftbench/bench/internal/replica/detector"
)

// Role is the argument of the child command that makes a process a node.
const Role = "node"

// The controller's calls. They come through the agent, never over a port.
var (
	CallStart   = control.Method[Config, struct{}]{Name: "node.start"}
	CallPoll    = control.Method[Poll, Report]{Name: "node.poll"}
	CallQuiesce = control.Method[struct{}, struct{}]{Name: "node.quiesce"}

	// CallDigests returns the digest of each group.
	CallDigests = control.Method[struct{}, []Digest]{Name: "node.digests"}

	// These act on many groups at once, and return when all have ended.
	CallReconfigureGroups = control.Method[[]Change, []Failure]{Name: "node.reconfigure-groups"}
	CallTransferGroups    = control.Method[[]Transfer, []Failure]{Name: "node.transfer-groups"}
	CallSnapshotGroups    = control.Method[[]int, []Failure]{Name: "node.snapshot-groups"}
	CallMarkGroups        = control.Method[[]int, []Failure]{Name: "node.mark-groups"} // an audit of the whole state
)

// Change asks the leader of a group for new members.
type Change struct {
	Group int
	To    []backends.Member
}

// Transfer asks the leader of a group to hand over.
type Transfer struct {
	Group int
	To    backends.NodeID
}

// Failure names a group that a call failed for.
type Failure struct {
	Group int
	Error string
}

// Poll is what the controller sends when it asks for a Report.
type Poll struct {
	Seen   uint64           // the last event that it has
	Faults *Faults          // nil leaves them as they are
	Roster *detector.Roster // set if nodes have been added
	Brief  bool             // leave Report.Groups out, which takes a question to the library for each group
	Only   []int            // if set, Report.Groups holds just these groups, in this order
}

// Poll takes in what the controller sent, and reports.
func (n *Node) Poll(p Poll) (r Report, err error) {
	if p.Roster != nil {
		err = n.meet(*p.Roster)
	}
	if p.Faults != nil {
		n.setFaults(*p.Faults)
	}
	if err := n.checkGroups(p.Only...); err != nil {
		return r, err
	}
	for _, number := range p.Only {
		r.Groups = append(r.Groups, n.groups[number].report())
	}
	if !p.Brief && p.Only == nil {
		for _, g := range n.groups {
			r.Groups = append(r.Groups, g.report())
		}
	}
	r.Syncs, r.Evidence = n.groups[0].backend.Status().Syncs, n.evidence()
	r.Events = n.journal.after(p.Seen) // last, so that they cover all that the state shows
	return r, err
}

// Report is a node's state, and what it saw lately.
type Report struct {
	Syncs  uint64 // of the whole node
	Groups GroupReports
	Events []Event // those after Poll.Seen; the node forgets the others
	Evidence
}

func (g *group) report() GroupReport {
	s := g.backend.Status()
	r := GroupReport{Leader: s.Leader, Term: s.Term, Members: s.Members, Changing: s.Changing, Applied: g.applied()}
	r.Snapshotting = g.node.trigger.snapshotting(g.number) // after Applied, so that it covers every command up to there
	if g.detector != nil {
		r.Detector = g.detector.State()
	}
	return r
}

func (n *Node) checkGroups(numbers ...int) error {
	for _, number := range numbers {
		if number < 0 || number >= len(n.groups) {
			return fmt.Errorf("there is no group %d among the node's %d", number+1, len(n.groups))
		}
	}
	return nil
}

// inGroups carries out all orders at once, each in its group.
func inGroups[Order any](n *Node, orders []Order, groupOf func(Order) int, do func(*group, Order) error) (failures []Failure) {
	errs := make([]error, len(orders))
	var running sync.WaitGroup
	for i, order := range orders {
		if errs[i] = n.checkGroups(groupOf(order)); errs[i] == nil {
			running.Go(func() { errs[i] = do(n.groups[groupOf(order)], order) })
		}
	}
	running.Wait()
	for i, err := range errs {
		if err != nil {
			failures = append(failures, Failure{groupOf(orders[i]), err.Error()})
		}
	}
	return failures
}

// Snapshot takes a snapshot of each of the groups, a few at a time.
func (n *Node) Snapshot(ctx context.Context, groups []int) []Failure {
	return inGroups(n, groups, func(number int) int { return number }, func(g *group, _ int) error {
		if _, err := g.snapshot(ctx); err != nil || !n.cfg.Snapshot.PurgeAtOnce {
			return err
		}
		return g.purge(ctx)
	})
}

// Reconfigure changes the members of groups that the node leads.
func (n *Node) Reconfigure(ctx context.Context, changes []Change) []Failure {
	return inGroups(n, changes, func(c Change) int { return c.Group }, func(g *group, c Change) error { return g.reconfigure(ctx, c.To) })
}

// Transfer hands over groups that the node leads.
func (n *Node) Transfer(ctx context.Context, transfers []Transfer) []Failure {
	return inGroups(n, transfers, func(t Transfer) int { return t.Group }, func(g *group, t Transfer) error {
		return g.backend.TransferLeader(ctx, t.To)
	})
}

// Digest sums up the keys and values at one position.
type Digest struct {
	Index    uint64
	Sum      string
	Replaced uint64 // the running digest of what was overwritten
}

// Digests reads the whole store of each group.
func (n *Node) Digests() []Digest {
	digests := make([]Digest, len(n.groups))
	for number, g := range n.groups {
		v := g.freeze()
		digests[number] = Digest{v.Index(), v.Digest(), v.Replaced()}
		v.Release()
	}
	return digests
}

// process is a node's process, which is told what to be once it runs.
type process struct {
	node    *Node
	started chan struct{} // closed once node is set
}

func handle[Req, Resp any](s *control.Server, p *process, m control.Method[Req, Resp], f func(context.Context, *Node, Req) (Resp, error)) {
	control.Handle(s, m, func(ctx context.Context, req Req) (resp Resp, err error) {
		select {
		case <-p.started:
			return f(ctx, p.node, req)
		case <-ctx.Done():
			return resp, ctx.Err()
		}
	})
}

// Serve is the main function of a node's process. It returns when the agent is gone or the node has failed.
func Serve(ctx context.Context, factories []backends.Factory, log *slog.Logger) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go gcpace.Run(ctx)
	s, p := control.NewServer(), &process{started: make(chan struct{})}
	control.Handle(s, CallStart, func(_ context.Context, cfg Config) (struct{}, error) {
		i := slices.IndexFunc(factories, func(f backends.Factory) bool { return f.Name == cfg.Backend })
		if i < 0 {
			return struct{}{}, fmt.Errorf("this build has no backend %q", cfg.Backend)
		}
		n, err := Start(cfg, factories[i], log.With("node", cfg.ID))
		if err == nil {
			p.node = n
			close(p.started)
			go func() { stop(<-n.Failed()) }()
		}
		return struct{}{}, err
	})
	p.handle(s)
	profile.Handle(s)
	go func() { stop(s.ServeParent(ctx)) }()
	<-ctx.Done()
	if err := context.Cause(ctx); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

func (p *process) handle(s *control.Server) {
	handle(s, p, CallPoll, func(_ context.Context, n *Node, poll Poll) (Report, error) { return n.Poll(poll) })
	handle(s, p, CallDigests, func(_ context.Context, n *Node, _ struct{}) ([]Digest, error) { return n.Digests(), nil })
	handle(s, p, CallQuiesce, func(ctx context.Context, n *Node, _ struct{}) (struct{}, error) { return struct{}{}, n.Quiesce(ctx) })
	handle(s, p, CallMarkGroups, func(_ context.Context, n *Node, groups []int) ([]Failure, error) { return nil, n.markAll(groups) })
	handle(s, p, CallSnapshotGroups, func(ctx context.Context, n *Node, groups []int) ([]Failure, error) {
		return n.Snapshot(ctx, groups), nil
	})
	handle(s, p, CallReconfigureGroups, func(ctx context.Context, n *Node, all []Change) ([]Failure, error) {
		return n.Reconfigure(ctx, all), nil
	})
	handle(s, p, CallTransferGroups, func(ctx context.Context, n *Node, all []Transfer) ([]Failure, error) {
		return n.Transfer(ctx, all), nil
	})
}
