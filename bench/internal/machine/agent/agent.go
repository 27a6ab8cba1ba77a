// Package agent owns what a trial has on one machine: its processes, ports, relays and files. A local run holds a
// [Local] in process; elsewhere [Serve] runs one, and a [Remote] drives it over a byte stream.
package agent

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/machine/control"
	"github.com/raftbench/raftbench/bench/internal/machine/crashfs"
	"github.com/raftbench/raftbench/bench/internal/machine/probe"
	"github.com/raftbench/raftbench/bench/internal/machine/relay"
	"github.com/raftbench/raftbench/results"
)

// Agent is one machine of a run. Its methods are safe for concurrent use. Once the machine is lost, each returns a
// *LostError, and so do calls to its children.
type Agent interface {
	// Name is the host as the user knows it.
	Name() string
	// Host measures the machine, and the disk of its data directory, in about a tenth of a second.
	Host(ctx context.Context) (results.Host, error)
	// Examine takes a closer look, in under two seconds.
	Examine(ctx context.Context) (probe.Checkup, error)
	// CheckMount returns nil if Mount works on this machine, or else what to do about it.
	CheckMount(ctx context.Context) error
	// FreeDisk returns the bytes left for the data directory.
	FreeDisk(ctx context.Context) (uint64, error)
	// Clock compares the machine's wall clock with the controller's.
	Clock(ctx context.Context) (Clock, error)
	// Echo opens a port that returns what it is sent, until the trial ends. RoundTrip times such a port.
	Echo(ctx context.Context) (address string, err error)
	RoundTrip(ctx context.Context, address string) (time.Duration, error)

	// Begin starts a trial, and returns the absolute path of its fresh scratch folder. It ends any earlier one.
	Begin(ctx context.Context) (dir string, err error)
	// End kills the trial's children, closes its ports and deletes its folder. With no trial it does nothing.
	End(ctx context.Context) error
	// Reserve returns n addresses for children to listen on. While none does, they refuse connections.
	Reserve(ctx context.Context, n int) ([]string, error)
	// Release closes ports that Reserve or Relay returned, before the trial ends.
	Release(ctx context.Context, addresses []string) error

	// Start runs `raftbench child ROLE` in the scratch folder, with env added to the agent's own, and appends its
	// output to NAME.log there. The name of a child that has ended starts it again.
	Start(ctx context.Context, name, role string, env []string) error
	// StartGroup is Start for a node that relays know by its sockets. As with Exec, a program that it starts counts as the node.
	StartGroup(ctx context.Context, name, role string, node backends.NodeID) error
	// Find returns the absolute path of a program, given its path or its name on this machine's PATH.
	Find(ctx context.Context, program string) (string, error)
	// Exec is Start for another program, which is a node's server and takes no calls. It gets a data folder with the
	// child's name. Signals reach the processes that it starts too, and they all end with it.
	Exec(ctx context.Context, name string, node backends.NodeID, command backends.Command) error
	// Terminate sends SIGTERM, and does not wait.
	Terminate(ctx context.Context, name string) error
	// Kill returns once the child is gone, which it may have been before.
	Kill(ctx context.Context, name string) error
	// PowerLoss is Kill for a child whose data folder has had Mount, and the folder loses what was not synced.
	PowerLoss(ctx context.Context, name string, cut crashfs.Cut) (crashfs.Loss, error)
	// Pause returns once the child is stopped. Like Resume, it returns control.ErrGone if the child has ended.
	Pause(ctx context.Context, name string) error
	Resume(ctx context.Context, name string) error
	// Wait returns once the child's current incarnation has ended, and describes that one's end.
	Wait(ctx context.Context, name string) (Process, error)
	// Child reaches whichever incarnation of the child runs at the time of each call.
	Child(name string) control.Caller
	// Usage reads the counters of the machine, and of every child of the trial.
	Usage(ctx context.Context) (Usage, error)
	// Traffic reads how much the children have sent. It costs more than Usage, in proportion to the sockets.
	Traffic(ctx context.Context) (Traffic, error)
	// Discard deletes the data folder of a child that has ended for good. The folder has the child's name.
	Discard(ctx context.Context, name string) error

	// Relay opens a port in front of a node on this machine, and returns its address.
	Relay(ctx context.Context, route Route) (string, error)
	// Ident opens a port that tells other machines' relays which node has dialled them, until the trial ends.
	Ident(ctx context.Context) (string, error)
	// Shape replaces the link rules. Every agent is given all of them.
	Shape(ctx context.Context, rules []relay.Rule) error
	// Links returns what this machine's relays have counted. A link's total is the sum over the agents.
	Links(ctx context.Context) ([]relay.Counters, error)

	// Put writes a file of the scratch folder, which only its owner can read.
	// Get reads one; its error for a missing one is fs.ErrNotExist.
	Put(ctx context.Context, name string, r io.Reader) error
	Get(ctx context.Context, name string, w io.Writer) error
}

// Process is one child, over all its incarnations.
type Process struct {
	PID     int
	Running bool   // true while it is paused, too
	Stopped bool   // as the operating system sees it
	Killed  bool   // it is not running because the agent killed it
	Exit    string // how it ended, such as "exit status 2" or "signal: killed"

	CPU          time.Duration // user and system, summed
	RSSBytes     uint64        // now
	RSSPeakBytes uint64        // the highest of any incarnation
	DiskBytes    uint64        // written, summed
}

// Usage is one reading of a machine's counters.
type Usage struct {
	Machine   probe.CPUTimes
	AgentCPU  time.Duration // of the agent's own process, which runs the relays
	Processes map[string]Process
}

// Traffic is one reading of the kernel's TCP counters.
type Traffic struct {
	SentBytes map[string]uint64 // by child, over all its incarnations; nil where the system does not tell
	Sockets   int               // how many were read
}

// Route says what a relay stands in front of. With none of Backend, Transport and ByOwner, its callers are the clients.
type Route struct {
	To           backends.NodeID
	Upstream     string
	Backend      string   // callers are named by the Factory.Caller of this backend
	Transport    bool     // callers are named by transport.Caller
	ByOwner      bool     // a caller is the node, started by Exec or StartGroup, that owns the dialling socket
	Idents       []string // for ByOwner, the Ident ports of the other machines
	Connections  int      // that clients will open through it
	ClientRegion int      // of those clients, as an index of regions.clients
}

// Clock places a machine's wall clock: when the controller's reads t, it reads t + Offset, give or take Bound.
type Clock struct {
	Offset, Bound time.Duration
}

// LostError means that a machine's agent has ended or can no longer be heard.
type LostError struct {
	Host   string
	Reason string
}

func (e *LostError) Error() string { return fmt.Sprintf("host %s was lost: %s", e.Host, e.Reason) }
