// Package etcdraft runs go.etcd.io/raft, the library inside etcd and CockroachDB, on etcd's own write-ahead log.
//
// The library is a state machine with no I/O. A worker's loop owns it (worker.go) and takes whatever has piled up since
// its last turn, so batches grow with the load and no timer holds a request back. With many groups, a few workers share
// them out, over one log (sharedlog.go) and one transport.
package etcdraft

import (
	"fmt"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/internal/transport"
)

const (
	optPreVote          = "pre_vote"
	optCheckQuorum      = "check_quorum"
	optAsyncStorage     = "async_storage"
	optLog              = "log"
	optMaxMessageBytes  = "max_message_bytes"
	optMaxInflight      = "max_inflight"
	optMaxInflightBytes = "max_inflight_bytes"
	optWorkers          = "workers"

	logEtcd      = "etcd"
	logRaftbench = "raftbench"
)

// Factory returns the backend "etcdraft".
func Factory() backends.Factory {
	return backends.Factory{
		Name:    "etcdraft",
		Summary: "go.etcd.io/raft with etcd's write-ahead log",
		Options: []backends.Option{
			{Name: optPreVote, Kind: backends.BoolOption, Default: "true",
				Help: "ask whether an election can be won before starting it"},
			{Name: optCheckQuorum, Kind: backends.BoolOption, Default: "true",
				Help: "a leader without a majority steps down, and a node with a live leader ignores candidates"},
			{Name: optAsyncStorage, Kind: backends.BoolOption, Default: "true",
				Help: "go on with Raft while the log is being synced (AsyncStorageWrites)"},
			{Name: optLog, Default: logEtcd, Choices: []string{logEtcd, logRaftbench},
				Help: "the log store: etcd's WAL, or that of the custom Raft"},
			{Name: optMaxMessageBytes, Kind: backends.BytesOption, Default: "1048576", Max: maxMessageBytes,
				Help: "entries in one append message (MaxSizePerMsg)"},
			{Name: optMaxInflight, Kind: backends.IntOption, Default: "512", Min: 1, Max: 1 << 20,
				Help: "unanswered append messages for each follower (MaxInflightMsgs)"},
			{Name: optMaxInflightBytes, Kind: backends.BytesOption, Default: "33554432", Max: 1 << 40,
				Help: "unanswered bytes for each follower (MaxInflightBytes)"},
			{Name: optWorkers, Kind: backends.IntOption, Default: "0", Max: 256,
				Help: "loops that share out the groups; 0 is one for every two processors"},
		},
		Capabilities: backends.Capabilities{
			Replicated: true, Membership: true, JointConsensus: true, Transfer: true,
			Snapshots: true, DiskFaults: true, FsyncOff: true, TLS: true, FollowerReads: true,
		},
		Check:      checkOptions,
		Describe:   describe,
		Open:       open,
		OpenGroups: openGroups,
		Caller: func(head []byte) (backends.NodeID, bool) {
			id, ok := transport.Caller(head)
			return backends.NodeID(id), ok
		},
	}
}

func describe(o backends.Options) backends.Description {
	const library = "go.etcd.io/raft/v3"
	d := backends.Description{
		Library:    library,
		Version:    backends.ModuleVersion(library),
		LogStore:   "etcd WAL " + backends.ModuleVersion("go.etcd.io/etcd/server/v3"),
		Transport:  "raftbench TCP",
		ReadPath:   "ReadIndex, batched",
		Compaction: fmt.Sprintf("held back for a live follower that lags, for up to %d snapshots", maxHolds),
	}
	if o[optLog] == logRaftbench {
		d.LogStore = "raftbench log store"
	} else {
		d.Compaction += fmt.Sprintf("; WAL files are deleted every %v, keeping %d", purgeInterval, keptWALFiles)
		d.PurgeMillis = purgeInterval.Milliseconds()
	}
	d.LogStore += "; many groups share it, as tagged records"
	return d
}
