package custom

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"time"

	"github.com/raftbench/raftbench/custom/internal/core"
)

// Config is what a Node is opened with. ID, Dir, Listen and Machine are required.
type Config struct {
	ID      uint64 // not 0, and never given to another server
	Dir     string // holds the log and the snapshots; made if need be
	Listen  string // host:port to listen on
	Address string // host:port that peers dial; by default the one listened on
	// Members are the initial members, the same on each of them. They count until the log holds a configuration.
	// A server that joins later has none, and waits to be added by Reconfigure.
	Members []Member
	Machine StateMachine

	// A follower campaigns after a silence of random length, from ElectionTimeout (by default 1s) to
	// MaxElectionTimeout (by default twice that). Heartbeat defaults to a tenth of ElectionTimeout.
	Heartbeat, ElectionTimeout, MaxElectionTimeout time.Duration

	NoPreVote     bool // campaign without first asking whether it could succeed
	NoCheckQuorum bool // go on leading when a majority has fallen silent
	NoSync        bool // never sync: committed commands can be lost when machines lose power

	// LeaderChanged, if set, is told of every change of the known leader (0 for none), in order.
	LeaderChanged func(leader, term uint64)
	// Failed, if set, is told of the error that stopped the Node, such as a failed sync. Close is still needed.
	Failed func(error)
	// BeforeSync, if set, runs before each sync of the log. It may block, and its error counts as that sync's.
	// Segments are preallocated in the background, so two calls can overlap.
	BeforeSync func() error
	// Log, if set, is told at level Info why the server votes, refuses, steps down or sends a snapshot.
	Log *slog.Logger
}

// Member is one server of a configuration.
type Member struct {
	ID      uint64
	Address string // host:port, as its peers dial it
	Learner bool   // receives the log but has no vote
}

// StateMachine is what a Node replicates. A Node never runs two of its methods at once. They may call Propose,
// ReadBarrier and Status, but no method that waits.
type StateMachine interface {
	// Apply takes committed commands in log order, and keeps neither the slice nor the bytes. After Open, every
	// command beyond the restored snapshot is applied again.
	Apply(entries []Entry)
	// Freeze returns the state as of the last Apply. Nothing is applied until it returns, so it should be quick.
	Freeze() View
	// Restore replaces the state with what a View wrote.
	Restore(r io.Reader) error
}

// Entry is one committed command. Indexes have gaps where the log holds Raft's own entries.
type Entry struct {
	Index uint64
	Data  []byte
}

// View is a frozen state, which is written out while applies go on.
type View interface {
	io.WriterTo
	// Release is called once the view is no longer needed.
	Release()
}

var (
	// ErrNotLeader means that a request had no effect, because this server does not lead.
	ErrNotLeader = core.ErrNotLeader
	// ErrBusy means that a request had no effect, because 32 MiB of commands or 65,536 read barriers are waiting,
	// or a transfer or another change of membership is under way.
	ErrBusy = core.ErrBusy
	// ErrTooLarge means that a command was refused for being larger than 16 MiB.
	ErrTooLarge = core.ErrTooLarge
	// ErrLeadershipLost means that a change of membership was begun, and the next leader may or may not finish it.
	ErrLeadershipLost = errors.New("leadership was lost before the change was committed")
	// ErrStopped means that the Node was closed or has failed.
	ErrStopped = errors.New("raft node has stopped")
)

func (c Config) core() (core.Config, error) {
	timeout := cmp.Or(c.ElectionTimeout, time.Second)
	cfg := core.Config{
		ID: c.ID, Seed: rand.Uint64(), Explain: c.Log != nil, PreVote: !c.NoPreVote, CheckQuorum: !c.NoCheckQuorum,
		Heartbeat: cmp.Or(c.Heartbeat, timeout/10), ElectionMin: timeout, ElectionMax: cmp.Or(c.MaxElectionTimeout, 2*timeout),
	}
	if c.Dir == "" || c.Listen == "" || c.Machine == nil {
		return cfg, errors.New("the Dir, Listen and Machine fields are required")
	}
	if err := cfg.Check(); err != nil || len(c.Members) == 0 {
		return cfg, err
	}
	var err error
	if cfg.InitialMembers, err = membership(c.Members); err != nil {
		return cfg, err
	}
	if _, ok := cfg.InitialMembers.Find(c.ID); !ok {
		return cfg, fmt.Errorf("server %d is not among its Members; one that joins later has none", c.ID)
	}
	return cfg, nil
}

func membership(members []Member) (core.Membership, error) {
	converted := make([]core.Member, len(members))
	for i, m := range members {
		if _, _, err := net.SplitHostPort(m.Address); err != nil {
			return nil, fmt.Errorf("member %d: %w", m.ID, err)
		}
		converted[i] = core.Member{ID: m.ID, Address: m.Address, Voter: !m.Learner}
	}
	return core.NewMembership(converted)
}
