package embedded

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/machine/control"
	"github.com/raftbench/raftbench/bench/internal/replica/node"
	"github.com/raftbench/raftbench/bench/internal/trial/system"
)

// group is one Raft group, as faults and the membership plan see it. Each call makes one attempt.
type group struct {
	system *System
	index  int
}

// GroupCount implements [system.Grouped].
func (s *System) GroupCount() int { return s.Trial.Groups }

// Group implements [system.Grouped].
func (s *System) Group(index int) system.Group { return group{s, index} }

func (g group) poll() node.Poll { return node.Poll{Only: []int{g.index}} }

func (g group) Leader(ctx context.Context) (backends.NodeID, error) {
	if leader := g.system.survey(ctx, g.poll()).leader(0); leader != 0 {
		return leader, nil
	}
	return g.system.elections.leaders()[g.index], system.ErrNoLeader
}

func (g group) Applied(ctx context.Context, id backends.NodeID) (uint64, error) {
	reports, err := g.system.report(ctx, g.system.Node(id), g.poll())
	if err != nil {
		return 0, err
	}
	return reports[0].Applied, nil
}

func (g group) Transfer(ctx context.Context, leader, to backends.NodeID) error {
	return askGroup(ctx, g, leader, g.system.attemptTimeout(), node.CallTransferGroups, node.Transfer{Group: g.index, To: to})
}

func (g group) Snapshot(ctx context.Context, id backends.NodeID) error {
	return askGroup(ctx, g, id, stepTimeout, node.CallSnapshotGroups, g.index)
}

func (g group) Reconfigure(ctx context.Context, leader backends.NodeID, to []backends.Member) error {
	return askGroup(ctx, g, leader, g.system.attemptTimeout(), node.CallReconfigureGroups, node.Change{Group: g.index, To: to})
}

func askGroup[Req any](ctx context.Context, g group, id backends.NodeID, timeout time.Duration, m control.Method[[]Req, []node.Failure], req Req) error {
	failures, err := ask(ctx, g.system.Node(id), timeout, m, []Req{req})
	if err == nil && len(failures) > 0 {
		return errors.New(failures[0].Error)
	}
	return err
}

// atOnce is how many groups transfer their leadership, or take a snapshot on one node, at a time.
const atOnce = 32

// inEach acts on the groups, a few at a time, and returns a [system.PartialError] if only some succeed. It gives up once
// atOnce have failed, as a node that is cut off would otherwise keep it waiting for each of thousands.
func (s *System) inEach(groups []int, act func(group) error) error {
	var mu sync.Mutex
	var done, failed int
	var acts errgroup.Group
	acts.SetLimit(atOnce)
	for _, index := range groups {
		acts.Go(func() error {
			mu.Lock()
			givenUp := failed >= atOnce
			mu.Unlock()
			if givenUp {
				return nil
			}
			err := act(group{s, index})
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				failed++
				return fmt.Errorf("%s%w", s.prefix(index), err)
			}
			done++
			return nil
		})
	}
	err := acts.Wait()
	if err != nil && done > 0 {
		return &system.PartialError{Done: done, Of: len(groups), First: err}
	}
	return err
}

// prefix begins a message about a group with its name, if there are several.
func (s *System) prefix(group int) string {
	if s.Trial.Groups == 1 {
		return ""
	}
	return fmt.Sprintf("group %d: ", group+1)
}

// surveyInterval is the pause between two surveys of all groups, which cost more the more there are.
func (s *System) surveyInterval() time.Duration {
	return 20*time.Millisecond + time.Duration(s.Trial.Groups)*50*time.Microsecond
}

// Transfer implements [system.Transferrer].
func (s *System) Transfer(ctx context.Context, leader, to backends.NodeID) error {
	reports, err := s.report(ctx, s.Node(leader), node.Poll{})
	if err != nil {
		return err
	}
	var led []int
	for g, r := range reports {
		if r.Leader == leader {
			led = append(led, g)
		}
	}
	if led == nil {
		return fmt.Errorf("node %d is %w", leader, backends.ErrNotLeader)
	}
	return s.inEach(led, func(g group) error { return g.Transfer(ctx, leader, to) })
}

// Snapshot implements [system.Snapshotter].
func (s *System) Snapshot(ctx context.Context, id backends.NodeID) error {
	all := make([]int, s.Trial.Groups)
	for g := range all {
		all[g] = g
	}
	return s.inEach(all, func(g group) error { return g.Snapshot(ctx, id) })
}
