// Package dragonboat adapts github.com/lni/dragonboat/v3, with its own log store and transport.
// All of a node's Raft groups run on one NodeHost.
package dragonboat

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"time"

	"github.com/lni/dragonboat/v3/config"

	"github.com/raftbench/raftbench/backends"
)

const module = "github.com/lni/dragonboat/v3"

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
			{Name: "shards", Kind: backends.IntOption, Default: "0", Max: 64,
				Help: "Pebble databases and workers that the groups are spread over; 0 is one for every four cores, up to 16"},
			{Name: "tick_ms", Kind: backends.IntOption, Default: "0", Max: 60_000,
				Help: "longest tick of the library's clock; 0 is 10 with up to 8 groups, and the heartbeat with more"},
			{Name: "quiesce", Kind: backends.BoolOption, Default: "false",
				Help: "a group that is idle for 20 election timeouts stops its heartbeats, and is then slower to fail over"},
			{Name: "backlog", Kind: backends.IntOption, Default: "65536", Max: 1 << 24,
				Help: "writes of one group held while the library's queue is full; more are refused as busy"},
			{Name: "check_quorum", Kind: backends.BoolOption, Default: "true",
				Help: "a leader with no majority steps down, and a node with a leader ignores vote requests"},
			{Name: "auto_compaction", Kind: backends.BoolOption, Default: "true",
				Help: "with one group, have Pebble rewrite the log's files right after each snapshot"},
			{Name: "compress_entries", Kind: backends.BoolOption, Default: "false", Help: "compress each entry with Snappy"},
		},
		Capabilities: backends.Capabilities{
			Replicated: true, Membership: true, Transfer: true, Snapshots: true, DiskFaults: true, TLS: true, FollowerReads: true,
		},
		SyncHookCaveat: "Disk faults hook dragonboat's syncs, so its log is not preallocated and is synced with fsync, not fdatasync",
		LogFiles:       logFiles,
		Describe:       describe,
		Open:           open,
		OpenGroups:     openGroups,
		Caller:         caller,
	}
}

func describe(o backends.Options) backends.Description {
	shards := "a shard for every four cores"
	if n := o.Int("shards"); n > 0 {
		shards = fmt.Sprintf("shards=%d", n)
	}
	return backends.Description{
		Library:    module,
		Version:    backends.ModuleVersion(module),
		LogStore:   "dragonboat LogDB on Pebble, shared by all groups, with " + shards + " and at most one for each group",
		Transport:  "dragonboat TCP, shared by all groups of one NodeHost",
		ReadPath:   "ReadIndex",
		Compaction: "never held back for a lagging follower",
	}
}

// configure translates a replica's settings into the library's.
func configure(cfg backends.Config, s sizes) (config.NodeHostConfig, config.Config, error) {
	tick := tickOf(cfg, s)
	host := config.NodeHostConfig{
		NodeHostDir:    filepath.Join(cfg.Dir, "dragonboat"),
		RTTMillisecond: uint64(tick.Milliseconds()),
		RaftAddress:    cfg.Address,
		ListenAddress:  cfg.Listen,
	}
	if name, port, err := net.SplitHostPort(cfg.Listen); err == nil && (name == "" || name == "::") {
		host.ListenAddress = net.JoinHostPort("0.0.0.0", port) // the library knows only IPv4
	}
	shards := uint64(s.shards)
	host.Expert.Engine = config.EngineConfig{
		ExecShards: shards, ApplyShards: shards, SnapshotShards: uint64(s.snapshotWorkers), CommitShards: 1, CloseShards: 1,
	}
	host.Expert.LogDB = config.GetDefaultLogDBConfig()
	host.Expert.LogDB.Shards = shards
	host.Expert.LogDB.KVWriteBufferSize = uint64(cfg.Options.Int("memtable"))
	host.Expert.LogDB.KVMaxWriteBufferNumber = uint64(cfg.Options.Int("memtables"))
	files := uint64(cfg.Options.Int("level0_files"))
	host.Expert.LogDB.KVLevel0FileNumCompactionTrigger, host.Expert.LogDB.KVLevel0StopWritesTrigger = files, 3*files

	raft := config.Config{
		NodeID:                 uint64(cfg.ID),
		ElectionRTT:            uint64(cfg.ElectionTimeout / tick), // the library draws from this to twice this
		HeartbeatRTT:           uint64(cfg.Heartbeat / tick),
		CheckQuorum:            cfg.Options.Bool("check_quorum"),
		Quiesce:                cfg.Options.Bool("quiesce"),
		DisableAutoCompactions: !s.autoCompaction,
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

// tickOf returns the longest tick, up to s.tick, of which both timeouts are whole multiples.
func tickOf(cfg backends.Config, s sizes) time.Duration {
	ms := max(1, min(cmp.Or(s.tick, cfg.Heartbeat), cfg.Heartbeat).Milliseconds())
	for cfg.Heartbeat.Milliseconds()%ms != 0 || cfg.ElectionTimeout.Milliseconds()%ms != 0 {
		ms--
	}
	return time.Duration(ms) * time.Millisecond
}
