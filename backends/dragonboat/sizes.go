package dragonboat

import (
	"cmp"
	"runtime"
	"sync"
	"time"
	_ "unsafe" // for go:linkname

	"github.com/raftbench/raftbench/backends"
)

const (
	maxShards      = 16 // the library's default, which is for a large machine
	coresPerShard  = 4
	shortTick      = 10 * time.Millisecond
	shortTickUpTo  = 8  // groups
	fullQueuesUpTo = 32 // groups
)

// sizes are the settings that depend on the number of groups and of cores.
type sizes struct {
	shards          int           // Pebble databases. Each has a worker that steps its groups, and one that applies
	snapshotWorkers int           // they mostly wait for syncs, so there are more of them than shards
	tick            time.Duration // 0 is one tick for each heartbeat
	autoCompaction  bool
	queues          queues
}

// queues are settings that the library has for the whole process.
type queues struct {
	proposals, reads, messages uint64 // of each group, which allocates them whole
	proposalMaps               uint64 // over which a group spreads its proposals in flight; every tick visits each
	connections                uint64 // to each peer
}

func cores() int { return runtime.GOMAXPROCS(0) }

func sizesFor(o backends.Options, groups, cores int) sizes {
	// A shard writes all of its groups with one sync, so shards beyond what the cores can keep busy only add syncs.
	shards := min(groups, cmp.Or(o.Int("shards"), min(max(cores/coresPerShard, 1), maxShards)))
	// At the library's lengths a group's queues take about 1 MiB, which the garbage collector scans.
	shrink := uint64(min(max(groups/fullQueuesUpTo, 1), 8))
	s := sizes{
		shards:          shards,
		snapshotWorkers: min(groups, 4*shards),
		tick:            time.Duration(o.Int("tick_ms")) * time.Millisecond,
		// Groups share their files, so each group's snapshot would rewrite the entries of all.
		autoCompaction: o.Bool("auto_compaction") && groups == 1,
		queues: queues{
			proposals: 2048 / shrink, reads: 4096 / shrink, messages: 1024 / shrink,
			proposalMaps: uint64(max(16/groups, 1)), // many groups spread the contention by themselves
			// Fewer connections carry larger batches. But each queues 2,048 messages, and a step can send a few for each group.
			connections: uint64(max(min(shards, 4), (groups+255)/256)),
		},
	}
	if s.tick == 0 && groups <= shortTickUpTo { // every tick steps every group, even an idle one
		s.tick = shortTick
	}
	return s
}

// The library's users set these in dragonboat-soft-settings.json, which it reads from the working directory before
// main starts. A node learns its number of groups later than that, so the adapter sets the same variables directly.
var (
	//go:linkname libraryProposals github.com/lni/dragonboat/v3.incomingProposalsMaxLen
	libraryProposals uint64
	//go:linkname libraryReads github.com/lni/dragonboat/v3.incomingReadIndexMaxLen
	libraryReads uint64
	//go:linkname libraryMessages github.com/lni/dragonboat/v3.receiveQueueLen
	libraryMessages uint64
	//go:linkname libraryProposalMaps github.com/lni/dragonboat/v3.pendingProposalShards
	libraryProposalMaps uint64
	//go:linkname libraryConnections github.com/lni/dragonboat/v3.streamConnections
	libraryConnections uint64

	libraryQueuesMu sync.Mutex
)

// withQueues runs start under these settings. The library reads them only as it starts a NodeHost or a group.
func withQueues(q queues, start func() error) error {
	libraryQueuesMu.Lock()
	defer libraryQueuesMu.Unlock()
	defer swapQueues(swapQueues(q))
	return start()
}

func swapQueues(q queues) (old queues) {
	old = queues{libraryProposals, libraryReads, libraryMessages, libraryProposalMaps, libraryConnections}
	libraryProposals, libraryReads, libraryMessages = q.proposals, q.reads, q.messages
	libraryProposalMaps, libraryConnections = q.proposalMaps, q.connections
	return old
}
