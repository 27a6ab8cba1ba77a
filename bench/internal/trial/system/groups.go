package system

import (
	"context"
	"fmt"
	"time"

	"github.com/raftbench/raftbench/backends"
)

// Grouped is a system that can run many Raft groups, each on every node. Groups count from 0.
//
// With more than one, the system's own methods stand for all groups: its leader is the node that leads most of them,
// a transfer moves every group that the leader leads, and a snapshot or a membership change is made in each.
type Grouped interface {
	GroupCount() int
	Group(group int) Group
	// Leads counts the groups that each node was last seen to be elected in. It does not wait.
	Leads() map[backends.NodeID]int
	// Elections counts the leaders that each group has elected since then.
	Elections(since time.Time) []int
	// OpenWindow says when measuring begins. No event will stand for things that happened on both sides of that.
	OpenWindow(at time.Time)
}

// Group is one Raft group of a system.
type Group interface {
	// Leader is as [System]'s.
	Leader(context.Context) (backends.NodeID, error)
	Transferrer
	Snapshotter
}

// HasGroups returns the system as a Grouped if it runs more than one group.
func HasGroups(s System) (Grouped, bool) {
	g, ok := s.(Grouped)
	return g, ok && g.GroupCount() > 1
}

// PartialError means that something succeeded in only some of the groups that it was meant for.
type PartialError struct {
	Done, Of int
	First    error // of a group in which it failed
}

func (e *PartialError) Error() string {
	return fmt.Sprintf("only %d of %d groups (%v)", e.Done, e.Of, e.First)
}

func (e *PartialError) Unwrap() error { return e.First }
