// Package dragonboat adapts github.com/lni/dragonboat/v3, with its own log store and transport, as one Raft group.
package dragonboat

import (
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"time"

	"github.com/lni/dragonboat/v3/config"

	"github.com/raftbench/raftbench/backends"
)

const (
	module = "github.com/lni/dragonboat/v3"
	group  = 1 // the id of the only Raft group
)

// Factory returns the backend named "dragonboat".
func Factory() backends.Factory {
	return backends.Factory{
		Name:    "dragonboat",
		Summary: "dragonboat v3 with its own Pebble log store and TCP transport",
		Options: []backends.Option{
			{Name: "memtable", Kind: backends.BytesOption, Default: "16777216", Min: 1 << 20, Max: 1 << 30, Help: "size of one Pebble memtable"},
			{Name: "memtables", Kind: backends.IntOption, Default: "4", Min: 2, Max: 1024, Help: "full memtables at which writes stall"},
			{Name: "level0_files", Kind: backends.IntOption, Default: "64", Min: 1, Max: 1 << 16,
				Help: "flushed memtables at which Pebble rewrites them; writes stall at three times as many"},
			{Name: "tick_ms", Kind: backends.IntOption, Default: "10", Min: 1, Max: 60_000, Help: "longest tick of the library's clock"},
			{Name: "backlog", Kind: backends.IntOption, Default: "65536", Max: 1 << 24,
				Help: "writes held while the library's queue of 2,048 is full; more are refused as busy"},
			{Name: "check_quorum", Kind: backends.BoolOption, Default: "true",
				Help: "a leader with no majority steps down, and a node with a leader ignores vote requests"},
			{Name: "auto_compaction", Kind: backends.BoolOption, Default: "false",
				Help: "have Pebble rewrite the log's files right after each snapshot"},
			{Name: "compress_entries", Kind: backends.BoolOption, Default: "false", Help: "compress each entry with Snappy"},
		},
		Capabilities: backends.Capabilities{
			Replicated: true, Membership: true, Transfer: true, Snapshots: true, DiskFaults: true,
		},
		SyncHookCaveat: "Disk faults hook dragonboat's syncs, so its log is not preallocated and is synced with fsync, not fdatasync",
		LogFiles:       logFiles,
		Describe:       describe,
		Open:           open,
		Caller:         caller,
	}
}

func describe(backends.Options) backends.Description {
	return backends.Description{
		Library:    module,
		Version:    backends.ModuleVersion(module),
		LogStore:   "dragonboat LogDB on Pebble, one shard",
		Transport:  "dragonboat TCP",
		ReadPath:   "ReadIndex",
		Compaction: "never held back for a lagging follower",
	}
}

// configure translates a replica's settings into the library's.
func configure(cfg backends.Config) (config.NodeHostConfig, config.Config, error) {
	tick := tickOf(cfg)
	host := config.NodeHostConfig{
		NodeHostDir:    filepath.Join(cfg.Dir, "dragonboat"),
		RTTMillisecond: uint64(tick.Milliseconds()),
		RaftAddress:    cfg.Address,
		ListenAddress:  cfg.Listen,
	}
	if name, port, err := net.SplitHostPort(cfg.Listen); err == nil && (name == "" || name == "::") {
		host.ListenAddress = net.JoinHostPort("0.0.0.0", port) // the library knows only IPv4
	}
	// The defaults are for thousands of groups. One group never uses more than one shard of anything.
	host.Expert.Engine = config.EngineConfig{ExecShards: 1, CommitShards: 1, ApplyShards: 1, SnapshotShards: 1, CloseShards: 1}
	host.Expert.LogDB = config.GetDefaultLogDBConfig()
	host.Expert.LogDB.Shards = 1
	host.Expert.LogDB.KVWriteBufferSize = uint64(cfg.Options.Int("memtable"))
	host.Expert.LogDB.KVMaxWriteBufferNumber = uint64(cfg.Options.Int("memtables"))
	files := uint64(cfg.Options.Int("level0_files"))
	host.Expert.LogDB.KVLevel0FileNumCompactionTrigger, host.Expert.LogDB.KVLevel0StopWritesTrigger = files, 3*files

	raft := config.Config{
		NodeID:                 uint64(cfg.ID),
		ClusterID:              group,
		ElectionRTT:            uint64(cfg.ElectionTimeout / tick), // the library draws from this to twice this
		HeartbeatRTT:           uint64(cfg.Heartbeat / tick),
		CheckQuorum:            cfg.Options.Bool("check_quorum"),
		DisableAutoCompactions: !cfg.Options.Bool("auto_compaction"),
		OrderedConfigChange:    true,
		// A node that joined always starts as an observer. Replaying its promotion makes it a voter again.
		IsObserver: len(cfg.Members) == 0,
	}
	if cfg.Options.Bool("compress_entries") {
		raft.EntryCompressionType = config.Snappy
	}
	return host, raft, validate(cfg)
}

func validate(cfg backends.Config) error {
	switch {
	case !cfg.Fsync:
		return fmt.Errorf("dragonboat always syncs: %w", errors.ErrUnsupported)
	case cfg.Heartbeat < time.Millisecond || cfg.ElectionTimeout.Milliseconds() <= 2*cfg.Heartbeat.Milliseconds():
		return errors.New("dragonboat needs a heartbeat of at least 1ms, and an election timeout of over two heartbeats")
	}
	// The library has already read these, and no result would show what they changed.
	if files, _ := filepath.Glob("dragonboat-*-settings.json"); len(files) > 0 {
		return fmt.Errorf("%s in the working directory would retune dragonboat unrecorded: move it away", files[0])
	}
	return nil
}

// tickOf returns the longest tick, up to the option, of which both timeouts are whole multiples.
func tickOf(cfg backends.Config) time.Duration {
	ms := max(1, min(int64(cfg.Options.Int("tick_ms")), cfg.Heartbeat.Milliseconds()))
	for cfg.Heartbeat.Milliseconds()%ms != 0 || cfg.ElectionTimeout.Milliseconds()%ms != 0 {
		ms--
	}
	return time.Duration(ms) * time.Millisecond
}
