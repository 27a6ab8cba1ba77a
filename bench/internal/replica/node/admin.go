package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/machine/control"
	"github.com/raftbench/raftbench/bench/internal/machine/profile"
	"github.com/raftbench/raftbench/bench/internal/replica/detector"
)

// The controller's calls. They come through the agent, never over a port.
var (
	CallStart       = control.Method[Config, struct{}]{Name: "node.start"}
	CallReport      = control.Method[uint64, Report]{Name: "node.report"} // takes the last Event.Seq seen
	CallTraffic     = control.Method[struct{}, *uint64]{Name: "node.traffic"}
	CallDigest      = control.Method[struct{}, Digest]{Name: "node.digest"}
	CallReconfigure = control.Method[[]backends.Member, struct{}]{Name: "node.reconfigure"}
	CallTransfer    = control.Method[backends.NodeID, struct{}]{Name: "node.transfer"}
	CallSnapshot    = control.Method[struct{}, uint64]{Name: "node.snapshot"}
	CallQuiesce     = control.Method[struct{}, struct{}]{Name: "node.quiesce"}
	CallDiscard     = control.Method[struct{}, struct{}]{Name: "node.discard"} // a removed node deletes its data
	CallInject      = control.Method[Injection, int64]{Name: "node.inject"}
	CallMeet        = control.Method[detector.Roster, struct{}]{Name: "node.meet"}
	CallMarkAll     = control.Method[struct{}, struct{}]{Name: "node.detector-all"}
)

// Report is a node's state, and what it saw lately.
type Report struct {
	backends.Status
	Applied uint64 // the position of the last command; the detector's markers do not move it
	// Snapshotting is set from when a snapshot is due until it is durable and the log compacted.
	Snapshotting bool
	Detector     detector.State
	Events       []Event
}

// Report returns the events after seq, and forgets the others.
func (n *Node) Report(seq uint64) Report {
	r := Report{Status: n.backend.Status(), Applied: n.machine.applied()}
	r.Snapshotting = n.snapshotting() // after Applied, so that it covers every command up to there
	if n.detector != nil {
		r.Detector = n.detector.State()
	}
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
	go paceCollector(ctx)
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
	handle(s, p, CallReport, func(_ context.Context, n *Node, seq uint64) (Report, error) { return n.Report(seq), nil })
	handle(s, p, CallTraffic, func(context.Context, *Node, struct{}) (*uint64, error) { return sentBytes(), nil })
	handle(s, p, CallDigest, func(_ context.Context, n *Node, _ struct{}) (Digest, error) { return n.Digest(), nil })
	handle(s, p, CallSnapshot, func(ctx context.Context, n *Node, _ struct{}) (uint64, error) { return n.Snapshot(ctx) })
	handle(s, p, CallQuiesce, func(ctx context.Context, n *Node, _ struct{}) (struct{}, error) { return struct{}{}, n.Quiesce(ctx) })
	handle(s, p, CallInject, func(_ context.Context, n *Node, in Injection) (int64, error) { return n.Inject(in) })
	handle(s, p, CallMeet, func(_ context.Context, n *Node, r detector.Roster) (struct{}, error) { return struct{}{}, n.meet(r) })
	handle(s, p, CallMarkAll, func(_ context.Context, n *Node, _ struct{}) (struct{}, error) { return struct{}{}, n.markAll() })
	handle(s, p, CallReconfigure, func(ctx context.Context, n *Node, to []backends.Member) (struct{}, error) {
		return struct{}{}, n.reconfigure(ctx, to)
	})
	handle(s, p, CallDiscard, func(_ context.Context, n *Node, _ struct{}) (struct{}, error) {
		return struct{}{}, os.RemoveAll(n.cfg.Dir)
	})
	handle(s, p, CallTransfer, func(ctx context.Context, n *Node, to backends.NodeID) (struct{}, error) {
		return struct{}{}, n.backend.TransferLeader(ctx, to)
	})
}
