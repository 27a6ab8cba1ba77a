// Package customraft is the backend for raftbench's own Raft, package custom.
package customraft

import (
	"context"
	"errors"
	"fmt"
	"unsafe"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/custom"
	"github.com/raftbench/raftbench/internal/transport"
)

const module = "github.com/raftbench/raftbench"

// Factory returns the backend named "custom".
func Factory() backends.Factory {
	return backends.Factory{
		Name:    "custom",
		Summary: "raftbench's own Raft, with joint consensus",
		Options: []backends.Option{
			{Name: "pre_vote", Kind: backends.BoolOption, Default: "true", Help: "campaign only after a majority says that it would vote"},
			{Name: "check_quorum", Kind: backends.BoolOption, Default: "true", Help: "a leader steps down when a majority falls silent"},
		},
		Capabilities: backends.Capabilities{
			Replicated: true, Membership: true, JointConsensus: true, Transfer: true, Snapshots: true, DiskFaults: true, FsyncOff: true,
			TLS: true, FollowerReads: true,
		},
		Describe: func(backends.Options) backends.Description {
			return backends.Description{
				Library: module + "/custom", Version: backends.ModuleVersion(module),
				LogStore: "raftbench segmented log", Transport: "raftbench TCP", ReadPath: "ReadIndex, with shared rounds",
				Compaction: "held back for a lagging follower that answers, by up to 1 GiB; segments are reused",
			}
		},
		Open: open, OpenGroups: openGroups,
		Caller: func(head []byte) (backends.NodeID, bool) {
			id, ok := transport.Caller(head)
			return backends.NodeID(id), ok
		},
	}
}

// backend never calls Config.Dropped: the library gives up on an accepted command only by losing leadership.
type backend struct{ node *custom.Node }

func open(cfg backends.Config) (backends.Backend, error) {
	config, err := sharedConfig(cfg)
	if err != nil {
		return nil, err
	}
	config.Members, config.Machine, config.LeaderChanged = members(cfg.Members), machine{cfg.Machine}, leaderChanged(cfg.LeaderChanged)
	node, err := custom.Open(config)
	if err != nil {
		return nil, err
	}
	return backend{node}, nil
}

// sharedConfig returns all but what each group has of its own.
func sharedConfig(cfg backends.Config) (config custom.Config, err error) {
	config = custom.Config{
		ID: uint64(cfg.ID), Dir: cfg.Dir, Listen: cfg.Listen, Address: cfg.Address, FollowerReads: cfg.FollowerReads,
		Heartbeat: cfg.Heartbeat, ElectionTimeout: cfg.ElectionTimeout,
		NoPreVote: !cfg.Options.Bool("pre_vote"), NoCheckQuorum: !cfg.Options.Bool("check_quorum"), NoSync: !cfg.Fsync,
		Failed: cfg.Failed, BeforeSync: cfg.BeforeSync, Log: cfg.Log,
	}
	if cfg.TLS != nil {
		config.TLS, err = cfg.TLS.TLSConfig()
	}
	return config, err
}

func leaderChanged(report func(backends.NodeID, uint64)) func(leader, term uint64) {
	return func(leader, term uint64) { report(backends.NodeID(leader), term) }
}

func (b backend) Propose(cmds [][]byte) (int, error) {
	accepted, err := b.node.Propose(cmds...)
	return accepted, translate(err)
}

func (b backend) ReadBarrier(done func(error)) {
	b.node.ReadBarrier(func(err error) { done(translate(err)) })
}

func (b backend) Reconfigure(ctx context.Context, to []backends.Member) error {
	return translate(b.node.Reconfigure(ctx, members(to)))
}

func (b backend) TransferLeader(ctx context.Context, to backends.NodeID) error {
	return translate(b.node.TransferLeader(ctx, uint64(to)))
}

func (b backend) Snapshot(ctx context.Context, keep uint64) (uint64, error) {
	index, err := b.node.Snapshot(ctx, keep)
	return index, translate(err)
}

func (b backend) Status() backends.Status {
	s := b.node.Status()
	status := backends.Status{Leader: backends.NodeID(s.Leader), Term: s.Term, Changing: s.Changing, Syncs: s.Syncs}
	for _, m := range s.Members {
		status.Members = append(status.Members, backends.Member{ID: backends.NodeID(m.ID), Address: m.Address, Learner: m.Learner})
	}
	return status
}

func (b backend) Close() error { return b.node.Close() }

func members(from []backends.Member) []custom.Member {
	to := make([]custom.Member, len(from))
	for i, m := range from {
		to[i] = custom.Member{ID: uint64(m.ID), Address: m.Address, Learner: m.Learner}
	}
	return to
}

func translate(err error) error {
	switch {
	case err == nil:
	case errors.Is(err, custom.ErrNotLeader):
		return backends.ErrNotLeader
	case errors.Is(err, custom.ErrBusy):
		return backends.ErrBusy
	case errors.Is(err, custom.ErrStopped):
		return fmt.Errorf("%w: %w", backends.ErrClosed, err)
	}
	return err
}

// machine gives the library's calls the contract's types.
type machine struct{ backends.StateMachine }

// Apply copies nothing. The conversion of the pointer compiles only while the two types of entry are alike.
func (m machine) Apply(entries []custom.Entry) {
	m.StateMachine.Apply(unsafe.Slice((*backends.Entry)(unsafe.SliceData(entries)), len(entries)))
}

func (m machine) Freeze() custom.View { return m.StateMachine.Freeze() }
