// Package hashicorp adapts github.com/hashicorp/raft. One group runs on raft-wal and the library's own transport.
// Many groups are an instance each, on one Pebble database and one multiplexed transport.
package hashicorp

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"strconv"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftbench/raftbench/backends"
)

const (
	module       = "github.com/hashicorp/raft"
	readsBarrier = "barrier"
	readsVerify  = "verify_leader"
)

// Factory returns the backend named "hashicorp".
func Factory() backends.Factory {
	return backends.Factory{
		Name:    "hashicorp",
		Summary: "hashicorp/raft with raft-wal and its own TCP transport",
		Options: []backends.Option{
			{Name: "reads", Default: readsBarrier, Choices: []string{readsBarrier, readsVerify},
				Help: "barrier logs one entry for each batch of reads; verify_leader logs none, and is weaker"},
			{Name: "max_append_entries", Kind: backends.IntOption, Default: "0", Min: 1, Max: maxAppendEntries,
				Help: "entries in one write of the log and in one message; 0 is 1024, falling to 128 with many groups"},
			{Name: "max_inflight", Kind: backends.IntOption, Default: "2", Min: 1, Max: 1 << 16,
				Help: "messages in flight to one follower, beside four for each millisecond of the longest round trip"},
			{Name: "log_cache", Kind: backends.IntOption, Default: "16384", Min: 1, Max: 1 << 24,
				Help: "newest entries kept in memory, shared out among the groups, down to 512 each"},
			{Name: "segment", Kind: backends.BytesOption, Default: "67108864", Min: 1 << 16, Max: 1 << 30, Help: "size of one raft-wal segment, with one group"},
			{Name: "backlog", Kind: backends.IntOption, Default: "65536", Min: 1, Max: 1 << 24,
				Help: "writes of one group held while the library's queue is full; more are refused as busy"},
			{Name: "commit_timeout_ms", Kind: backends.IntOption, Default: "0", Max: 60_000,
				Help: "pause after which an idle leader sends a follower its commit index, or its next batch; 0 is 2 for each group, from 10 to 250"},
			{Name: "heartbeat_timeout_percent", Kind: backends.IntOption, Default: "67", Min: 1, Max: 100,
				Help: "the library's HeartbeatTimeout, as a share of the election timeout"},
			{Name: "pre_vote", Kind: backends.BoolOption, Default: "true", Help: "ask before starting an election"},
		},
		Capabilities: backends.Capabilities{
			Replicated: true, Membership: true, Transfer: true, Snapshots: true, DiskFaults: true, TLS: true,
		},
		CheckTimers: checkTimers,
		Describe:    describe,
		Open:        open,
		OpenGroups:  openGroups,
		Caller:      caller,
	}
}

func describe(o backends.Options) backends.Description {
	d := backends.Description{
		Library:    module,
		Version:    backends.ModuleVersion(module),
		LogStore:   "raft-wal",
		Transport:  "hashicorp/raft NetworkTransport; with several groups, raftbench's raft.Transport over shared connections",
		ReadPath:   "Barrier, one log entry for each batch of reads",
		Compaction: "never held back for a lagging follower",
	}
	if version := backends.ModuleVersion(module + "-wal"); version != "" {
		d.LogStore += " " + version
	}
	d.LogStore += "; with several groups, one Pebble database whose syncs they share"
	if o["reads"] == readsVerify {
		d.ReadPath = "VerifyLeader"
		d.Caveat = "reads=verify_leader is weaker than the other backends' reads: VerifyLeader counts non-voters, " +
			"and replies that were sent before the read arrived"
	}
	return d
}

// configure translates a replica's settings into the library's.
func configure(cfg backends.Config, s sizes) (*raft.Config, error) {
	if !cfg.Fsync {
		return nil, fmt.Errorf("hashicorp always syncs: %w", errors.ErrUnsupported)
	}
	c := raft.DefaultConfig()
	c.LocalID = serverID(cfg.ID)
	c.Logger = newLogger(cfg.Log)
	c.NoLegacyTelemetry = true
	c.ShutdownOnRemove = false
	c.PreVoteDisabled = !cfg.Options.Bool("pre_vote")

	// A follower gives up on its leader after one to three HeartbeatTimeouts, and refuses votes until it has. With
	// two thirds of T it waits at most 2T, and the second follower of three is ready after 1.37T on average, where
	// the first of two timers drawn from T to 2T fires after 1.33T.
	c.HeartbeatTimeout = cfg.ElectionTimeout * time.Duration(cfg.Options.Int("heartbeat_timeout_percent")) / 100
	c.LeaderLeaseTimeout = c.HeartbeatTimeout
	c.ElectionTimeout = cfg.ElectionTimeout
	c.CommitTimeout = s.commitTimeout

	c.MaxAppendEntries = s.appendEntries
	c.BatchApplyCh = true

	// Snapshot decides when, and what to keep.
	c.SnapshotInterval = 24 * time.Hour
	c.SnapshotThreshold, c.TrailingLogs = math.MaxUint64, math.MaxUint64
	if err := raft.ValidateConfig(c); err != nil {
		return nil, fmt.Errorf("hashicorp/raft refuses these timeouts: %w", err)
	}
	return c, nil
}

// checkTimers lets the library judge the timeouts, which it wants to be 5 ms or more.
func checkTimers(o backends.Options, _, electionTimeout time.Duration) error {
	cfg := backends.Config{ID: 1, Fsync: true, ElectionTimeout: electionTimeout, Options: o, Log: slog.Default()}
	_, err := configure(cfg, sizesFor(cfg, 1))
	return err
}

func serverID(id backends.NodeID) raft.ServerID {
	return raft.ServerID(strconv.FormatUint(uint64(id), 10))
}

// nodeID returns 0 for the empty id, by which the library means nobody.
func nodeID(id raft.ServerID) backends.NodeID {
	n, _ := strconv.ParseUint(string(id), 10, 64)
	return backends.NodeID(n)
}
