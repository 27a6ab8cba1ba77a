// Package system is what the controller knows of a system under test. Every system has [System]'s methods. What it
// can suffer or show beyond that is a set of optional interfaces, so no caller needs to know which kind it has.
package system

import (
	"context"
	"errors"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/machine/agent"
	"github.com/raftbench/raftbench/results"
)

// System is the system under test of one trial. It is safe for concurrent use.
type System interface {
	// Describe and Supports may be called before Start.
	Describe() Description
	// Supports returns nil if the system implements the feature's interface and can use it, or else why not.
	Supports(Feature) error

	// Start returns once clients can be served. Stop must follow, even if it fails.
	Start(context.Context, Environment) error
	// Clients says how load generators reach the system.
	Clients() Clients
	// Leader returns the node that leads now, or that leads most groups. With ErrNoLeader, it returns the last one that did, or 0.
	Leader(context.Context) (backends.NodeID, error)
	// Members returns the configuration as the controller last saw it committed; nil if it cannot see it.
	Members() []backends.Member
	// Events returns what has happened so far, each thing once, in order of time.
	Events() []Event
	// Stop ends the system's own goroutines. The agents end its processes.
	Stop()
}

// ErrNoLeader means that no node that answers claims to lead.
var ErrNoLeader = errors.New("no node leads")

// SetupError is an error of Start that every later trial would meet too, such as a program that is not installed.
type SetupError struct{ Err error }

func (e SetupError) Error() string { return e.Err.Error() }
func (e SetupError) Unwrap() error { return e.Err }

// Description is what is known of a system. Before it starts, that is all but Servers.
type Description struct {
	Nodes          int // 0 if it is learnt on connecting
	WholeProduct   bool
	Implementation backends.Description
	// DiskBytes is the space that each node is certain to need. It is 0 if the nodes keep no data on our hosts.
	DiskBytes uint64
	// Unsupported says why the system cannot take the trial's workload or size, if it cannot.
	Unsupported error
	// HidesSnapshots means that its events do not include the snapshots that it takes.
	HidesSnapshots bool
	Servers        []results.Server
	// Caveat, from Start on, says how one of the trial's needs changes what is measured.
	Caveat string
}

// Environment is what a system is started in.
type Environment struct {
	Hosts     []*Host       // nodes are dealt out over them in turn
	RoundTrip time.Duration // the longest that was measured between the hosts
	// Needs are the features that the trial will use. Some cost speed, so a system prepares only these.
	Needs []Feature
	// Fail ends the trial, as when a node dies by itself.
	Fail func(error)
	// Moved is told the nodes' client addresses whenever they change.
	Moved func(context.Context, map[backends.NodeID]string) error
}

// Host is a machine during one trial.
type Host struct {
	agent.Agent
	Offset time.Duration // of its clock from the controller's,
	Bound  time.Duration // give or take this
	Dir    string        // the scratch folder
}

// Clients tells load generators how to reach a system.
type Clients struct {
	Addresses map[backends.NodeID]string
	Token     string
	TLS       *backends.Credentials // nil for none
	// Backend, if set, names the factory whose own client is used, with these options. Otherwise raftbench's is.
	Backend string
	Options backends.Options
	// Exclusive means that the system outlives the trial, so one generator must own its keys and watch its space.
	// An error of that generator ends the run, since the next trial would meet it too.
	Exclusive bool
}

// Event is something that happened to the system, on the controller's clock.
type Event struct {
	At    time.Time
	Kind  string // one of results' kinds of event
	Node  backends.NodeID
	Text  string
	Took  time.Duration // a snapshot's, which ended at At
	Bytes int64         // a snapshot's
	// Count is set if the event stands for several of its kind, in different groups. Took then runs from the start of
	// the first to the end of the last, and Bytes is their sum.
	Count int
}

// Number returns how many elections or snapshots the event stands for.
func (e Event) Number() int { return max(1, e.Count) }

// Hosted is a system whose nodes are children of our agents, so that their usage and logs can be read.
type Hosted interface {
	// Children returns every node that the trial has had, by id.
	Children() []Child
}

// Child is a process of a trial, over all its restarts.
type Child struct {
	Node backends.NodeID // 0 for a load generator
	Host *Host
	Name string
}

// ChildrenOf returns the processes of a system's nodes, if it has any on our hosts.
func ChildrenOf(s System) []Child {
	if hosted, ok := s.(Hosted); ok {
		return hosted.Children()
	}
	return nil
}

// Quiescer is a system that can finish the work that earlier writes have set off, such as snapshots.
type Quiescer interface {
	Quiesce(context.Context) error
}

// Detector is a system whose replicas audit each other.
type Detector interface {
	// Convictions returns the first proven verdict of each kind against each node, in order of time.
	Convictions() []Conviction
	// AuditAll has the whole state audited at once, and waits for the recoveries that follow. It reports whether
	// another audit would add nothing.
	AuditAll(context.Context) (final bool)
	// Findings sums up the audits, with times counted from start.
	Findings(start time.Time) *results.BFT
}

// Conviction is a verdict whose proof the controller has checked.
type Conviction struct {
	Node    backends.NodeID
	Verdict string
	At      time.Time
	Proof   []string
	Groups  []int // from 1, where there are several: those in which it was convicted. The proof is of the first
	Replace bool  // it equivocated, or diverged again after it had recovered
}

// Voters returns the ids of the members that vote.
func Voters(members []backends.Member) (ids []backends.NodeID) {
	for _, m := range members {
		if !m.Learner {
			ids = append(ids, m.ID)
		}
	}
	return ids
}

// Numbers returns ids as results state them.
func Numbers(ids []backends.NodeID) []uint64 {
	numbers := make([]uint64, len(ids))
	for i, id := range ids {
		numbers[i] = uint64(id)
	}
	return numbers
}

// Sleep reports whether d passed before ctx ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
