package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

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
	CallStart       = control.Method[Config, struct{}]{Name: "node.start"}
	CallPoll        = control.Method[Poll, Report]{Name: "node.poll"}
	CallDigest      = control.Method[struct{}, Digest]{Name: "node.digest"}
	CallReconfigure = control.Method[[]backends.Member, struct{}]{Name: "node.reconfigure"}
	CallTransfer    = control.Method[backends.NodeID, struct{}]{Name: "node.transfer"}
	CallSnapshot    = control.Method[struct{}, uint64]{Name: "node.snapshot"}
	CallQuiesce     = control.Method[struct{}, struct{}]{Name: "node.quiesce"}
	CallMarkAll     = control.Method[struct{}, struct{}]{Name: "node.mark-all"}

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
}

// Poll takes in what the controller sent, and reports.
func (n *Node) Poll(p Poll) (r Report, err error) {
	if p.Roster != nil {
		err = n.meet(*p.Roster)
	}
	if p.Faults != nil {
		n.setFaults(*p.Faults)
	}
	if r = n.Report(p.Seen); p.Brief {
		r.Groups = nil
	}
	return r, err
}

// Report is a node's state, and what it saw lately.
type Report struct {
	backends.Status
	Applied uint64 // the position of the last command; the detector's markers do not move it
	// Snapshotting is set from when a snapshot is due until it is durable and the log compacted.
	Snapshotting bool
	Detector     detector.State
	Groups       GroupReports
	Events       []Event
	Evidence
}

// Report returns the events after seq, and forgets the others.
func (n *Node) Report(seq uint64) Report {
	r := Report{Status: n.backend.Status(), Applied: n.machine.applied(), Evidence: n.evidence()}
	r.Snapshotting = n.snapshotting() // after Applied, so that it covers every command up to there
	if n.detector != nil {
		r.Detector = n.detector.Group(0).State()
	}
	r.Groups = GroupReports{{r.Leader, r.Term, r.Members, r.Changing, r.Applied, r.Snapshotting, r.Detector}}
	r.Events = n.journal.after(seq) // last, so that they cover all that the state shows
	return r
}

// Digest sums up the keys and values at one position.
type Digest struct {
	Index    uint64
	Sum      string
	Replaced uint64 // the running digest of what was overwritten
}

// Digest reads the whole store.
func (n *Node) Digest() Digest {
	v := n.machine.freeze()
	defer v.Release()
	return Digest{v.Index(), v.Digest(), v.Replaced()}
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

func failures(err error) ([]Failure, error) {
	if err != nil {
		return []Failure{{Error: err.Error()}}, nil
	}
	return nil, nil
}

func (p *process) handle(s *control.Server) {
	handle(s, p, CallDigests, func(_ context.Context, n *Node, _ struct{}) ([]Digest, error) { return []Digest{n.Digest()}, nil })
	handle(s, p, CallMarkGroups, func(_ context.Context, n *Node, _ []int) ([]Failure, error) { return failures(n.markAll()) })
	handle(s, p, CallSnapshotGroups, func(ctx context.Context, n *Node, _ []int) ([]Failure, error) {
		_, err := n.Snapshot(ctx)
		return failures(err)
	})
	handle(s, p, CallReconfigureGroups, func(ctx context.Context, n *Node, all []Change) ([]Failure, error) {
		return failures(n.reconfigure(ctx, all[0].To))
	})
	handle(s, p, CallTransferGroups, func(ctx context.Context, n *Node, all []Transfer) ([]Failure, error) {
		return failures(n.backend.TransferLeader(ctx, all[0].To))
	})
	handle(s, p, CallPoll, func(_ context.Context, n *Node, poll Poll) (Report, error) { return n.Poll(poll) })
	handle(s, p, CallDigest, func(_ context.Context, n *Node, _ struct{}) (Digest, error) { return n.Digest(), nil })
	handle(s, p, CallSnapshot, func(ctx context.Context, n *Node, _ struct{}) (uint64, error) { return n.Snapshot(ctx) })
	handle(s, p, CallQuiesce, func(ctx context.Context, n *Node, _ struct{}) (struct{}, error) { return struct{}{}, n.Quiesce(ctx) })
	handle(s, p, CallMarkAll, func(_ context.Context, n *Node, _ struct{}) (struct{}, error) { return struct{}{}, n.markAll() })
	handle(s, p, CallReconfigure, func(ctx context.Context, n *Node, to []backends.Member) (struct{}, error) {
		return struct{}{}, n.reconfigure(ctx, to)
	})
	handle(s, p, CallTransfer, func(ctx context.Context, n *Node, to backends.NodeID) (struct{}, error) {
		return struct{}{}, n.backend.TransferLeader(ctx, to)
	})
}
