// Package observer is the process that makes the controller's calls to a product's servers. It runs on a node's
// machine, since the controller may not reach their ports, and apart from the load generators, whose CPU is measured.
package observer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/machine/control"
)

// Role is the argument of the child command that makes a process an observer.
const Role = "observer"

// Config names the product.
type Config struct {
	Backend string
	Options backends.Options
}

// Request is about one server. Leader is set for the calls that go to the leader.
type Request struct {
	Cluster        backends.Cluster
	Server, Leader backends.NodeID
}

// Status is a server's answer. One that has no store still answers.
type Status struct {
	backends.ServerStatus
	StoreGone bool
}

// The controller's calls. CallOpen comes first. It may make only those that the product's interfaces cover.
var (
	CallOpen       = control.Method[Config, struct{}]{Name: "observer.open"}
	CallPrepare    = control.Method[Request, struct{}]{Name: "observer.prepare"}
	CallStatus     = control.Method[Request, Status]{Name: "observer.status"}
	CallCompare    = control.Method[Request, Comparison]{Name: "observer.compare"}
	CallTransfer   = control.Method[Request, struct{}]{Name: "observer.transfer"}
	CallAdd        = control.Method[Request, struct{}]{Name: "observer.add"}
	CallPromote    = control.Method[Request, struct{}]{Name: "observer.promote"}
	CallRemove     = control.Method[Request, struct{}]{Name: "observer.remove"}
	CallDefragment = control.Method[Request, struct{}]{Name: "observer.defragment"}
)

// Serve is the main function of an observer's process. It returns when the agent is gone.
func Serve(ctx context.Context, factories []backends.Factory) error {
	s := control.NewServer()
	var product backends.Product
	control.Handle(s, CallOpen, func(_ context.Context, cfg Config) (struct{}, error) {
		i := slices.IndexFunc(factories, func(f backends.Factory) bool { return f.Name == cfg.Backend })
		if i < 0 {
			return struct{}{}, fmt.Errorf("this build has no backend %q", cfg.Backend)
		}
		product = factories[i].Product(cfg.Options)
		return struct{}{}, nil
	})
	control.Handle(s, CallPrepare, func(ctx context.Context, r Request) (struct{}, error) {
		return struct{}{}, product.Prepare(ctx, r.Cluster)
	})
	control.Handle(s, CallStatus, func(ctx context.Context, r Request) (Status, error) {
		status, err := product.Status(ctx, r.Cluster, r.Cluster.Server(r.Server))
		if errors.Is(err, backends.ErrStoreGone) {
			return Status{backends.ServerStatus{Version: status.Version}, true}, nil
		}
		return Status{ServerStatus: status}, err
	})
	control.Handle(s, CallCompare, func(ctx context.Context, r Request) (Comparison, error) {
		return Compare(ctx, product, r.Cluster, r.Leader)
	})
	control.Handle(s, CallDefragment, func(ctx context.Context, r Request) (struct{}, error) {
		return struct{}{}, product.(backends.Defragmenter).Defragment(ctx, r.Cluster, r.Cluster.Server(r.Server))
	})
	handleOnLeader(s, CallTransfer, &product, backends.LeaderTransferrer.TransferLeader)
	handleOnLeader(s, CallAdd, &product, backends.Reconfigurer.AddServer)
	handleOnLeader(s, CallPromote, &product, backends.Reconfigurer.PromoteServer)
	handleOnLeader(s, CallRemove, &product, backends.Reconfigurer.RemoveServer)
	err := s.ServeParent(ctx)
	if product != nil {
		err = errors.Join(err, product.Close())
	}
	return err
}

// handleOnLeader serves a method of the optional interface I that asks the leader to do something about a server.
func handleOnLeader[I any](s *control.Server, m control.Method[Request, struct{}], product *backends.Product,
	method func(i I, ctx context.Context, c backends.Cluster, leader, s backends.Server) error,
) {
	control.Handle(s, m, func(ctx context.Context, r Request) (struct{}, error) {
		return struct{}{}, method((*product).(I), ctx, r.Cluster, r.Cluster.Server(r.Leader), r.Cluster.Server(r.Server))
	})
}
