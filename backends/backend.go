// Package backends is the contract between raftbench and a Raft implementation.
//
// An adapter fills in a [Factory]. Every replica is a process of its own that opens one [Backend]; everything around
// it (server, state machine, sessions, snapshot trigger, faults) is the same for all. Package backendtest checks an
// adapter against this contract.
//
// No interface here will gain a method. New abilities come as optional interfaces or new struct fields.
package backends

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"time"
)

// NodeID names a replica. Ids start at 1 and are never reused; 0 means nobody.
type NodeID uint64

// Member is one replica of a configuration.
type Member struct {
	ID      NodeID
	Address string // host:port, as its peers dial it
	Learner bool   // receives the log but has no vote
}

// Backend is one replica of a Raft library. All methods are safe for concurrent use.
type Backend interface {
	// Propose hands commands to the log, one entry each, and does not wait for them: they come back through
	// StateMachine.Apply or Config.Dropped. It takes the first `accepted` of them. If that is not all, err says
	// why (ErrBusy, ErrNotLeader), and the rest were certainly not applied. cmds and its bytes are valid only
	// during the call, and no command is empty.
	Propose(cmds [][]byte) (accepted int, err error)

	// ReadBarrier calls done(nil) once a local read is linearizable: a majority confirmed this node's leadership
	// after the call, and everything committed before the call has been applied. It does not wait. done is called
	// exactly once, with an error if leadership is lost or the backend closes, and may use the state machine.
	// With Config.FollowerReads, a replica that does not lead asks the leader for its read index after the call, and
	// waits until it has applied that far. It gives an error if it gets no answer within two election timeouts.
	ReadBarrier(done func(error))

	// Reconfigure, on the leader, makes `to` the configuration and returns once that is committed and final.
	// Asking for the current configuration succeeds, so a caller may retry on the next leader. Without
	// Capabilities.JointConsensus, `to` differs by one node: added as a learner, promoted or removed.
	// The caller moves leadership away before it removes the leader with such a single step.
	Reconfigure(ctx context.Context, to []Member) error

	// TransferLeader, on the leader, returns once this node has learned that `to` leads.
	TransferLeader(ctx context.Context, to NodeID) error

	// Snapshot freezes the state machine, makes the view durable while applies go on, and then deletes older
	// snapshots and the log before it, less `keep` entries. An adapter never snapshots on a schedule of its own.
	Snapshot(ctx context.Context, keep uint64) (index uint64, err error)

	// Status does not wait for other nodes.
	Status() Status

	// Close stops the replica and releases its files and its port.
	Close() error
}

// Status is a replica's own view of the cluster.
type Status struct {
	Leader   NodeID
	Term     uint64
	Members  []Member // by id; in a joint configuration, both sets
	Changing bool     // a membership change is under way
	Syncs    uint64   // syncs of the log since Open; 0 where the library hides them
}

// StateMachine is what a backend replicates. A backend never runs two of its methods at once.
type StateMachine interface {
	// Apply takes committed commands in log order, without the library's own entries. It keeps neither the slice
	// nor the bytes. After Open, every command beyond the restored snapshot is applied again.
	Apply(entries []Entry)
	// Freeze returns the state as of the last Apply, in constant time.
	Freeze() View
	// Restore replaces the state with what a View wrote.
	Restore(r io.Reader) error
}

// Entry is one committed command.
type Entry struct {
	Index uint64
	Data  []byte
}

// View is a frozen state, which may be written out while applies go on.
type View interface {
	io.WriterTo
	// Release must be called once the view is no longer needed.
	Release()
}

// Config is all that a replica is opened with. A restart gets the same Config, and finds its state in Dir.
type Config struct {
	ID      NodeID
	Dir     string // exists, and belongs to this replica
	Listen  string // host:port to listen on
	Address string // host:port that peers dial, which may be a relay in front of Listen
	// Members are the initial voters. A node that joins later has none, and waits to be added.
	Members []Member

	Heartbeat       time.Duration
	ElectionTimeout time.Duration // T: a follower campaigns after T to 2T of silence
	// RoundTrip is the longest that the trial gives a link between nodes, for sizing a pipeline. 0 on a local network.
	RoundTrip time.Duration
	Fsync     bool // false only with Capabilities.FsyncOff
	// TLS, set only with Capabilities.TLS, must guard every connection between nodes.
	TLS *Credentials
	// FollowerReads, set only with Capabilities.FollowerReads, lets ReadBarrier succeed on a follower or a learner.
	FollowerReads bool
	Options       Options
	// Description is what the results say of this replica. An adapter that finds another library on its machine refuses.
	Description Description
	Machine     StateMachine
	Log         *slog.Logger

	// LeaderChanged reports every change of the known leader (0 for none), in order. It does not block.
	LeaderChanged func(leader NodeID, term uint64)
	// Dropped reports an accepted command that the backend gave up on. `certain` means that it will never be
	// applied; otherwise its fate is unknown. Commands in flight when LeaderChanged reports that this node no
	// longer leads need no call: they all count as unknown.
	Dropped func(cmd []byte, certain bool)
	// Failed reports an error that the replica cannot go on from, such as a failed sync.
	Failed func(error)
	// BeforeSync is nil unless the trial injects disk faults. The adapter calls it before each sync of the log,
	// on the syncing goroutine. It may block, and its error counts as that sync's.
	BeforeSync func() error
}

var (
	// ErrNotLeader means that the request was refused, and had no effect, because this node does not lead.
	ErrNotLeader = errors.New("not the leader")
	// ErrBusy means that the request was refused, and had no effect, because a queue is full or a change is under way.
	ErrBusy = errors.New("busy")
	// ErrClosed means that the backend has stopped.
	ErrClosed = errors.New("backend closed")
)

// Admitter is an optional interface of a Backend that limits the rate of all requests, reads and writes alike.
type Admitter interface {
	// Admit waits until at least one of n requests may go ahead, and returns how many.
	Admit(n int) int
}

// Purger is an optional interface of a Backend that deletes compacted log files some time after Snapshot returns.
type Purger interface {
	// Purge deletes them now, and starts its interval anew. It is called before the warm-up, so that what was written
	// earlier costs the trial nothing.
	Purge(ctx context.Context) error
}

// Spawner is an optional interface of a Backend whose replica runs in another process. See Factory.Spawns.
type Spawner interface {
	// PID returns the id of that process.
	PID() int
}
