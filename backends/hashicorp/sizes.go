package hashicorp

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/raftbench/raftbench/backends"
)

const maxAppendEntries = 1024 // the most that the library allows

// sizes are each group's settings that depend on the number of groups.
type sizes struct {
	appendEntries int
	commitTimeout time.Duration
	logCache      int
	inFlight      int // messages to one follower
	submissions   int // how far the feeder runs ahead of commits; past it, the backlog fills
}

func sizesFor(cfg backends.Config, groups int) sizes {
	o := cfg.Options
	cache := o.Int("log_cache")
	return sizes{
		// The library allocates room for this many entries for every message, however few it has to send.
		appendEntries: cmp.Or(o.Int("max_append_entries"), min(max(16384/groups, 128), maxAppendEntries)),
		// An idle leader sends every follower a message this often.
		commitTimeout: time.Duration(cmp.Or(o.Int("commit_timeout_ms"), min(max(2*groups, 10), 250))) * time.Millisecond,
		logCache:      max(cache/groups, min(cache, 512)),
		inFlight:      o.Int("max_inflight") + 4*int(cfg.RoundTrip/time.Millisecond),
		submissions:   max(1024/groups, 128),
	}
}

// checkGroups refuses more groups than the cores can send heartbeats for. The library can neither merge them nor slow
// them down, except by a longer election timeout. 1,024 groups take about half a core of each node at 500 ms. Past the
// limit, nodes that share a machine spend it on heartbeats, and the trial does not get started.
func checkGroups(groups, cores int, electionTimeout time.Duration) error {
	const perCoreSecond = 1024
	limit := int(float64(max(cores, 2)*perCoreSecond) * electionTimeout.Seconds())
	if groups > limit {
		return fmt.Errorf("hashicorp/raft sends heartbeats for each group, and %d cores carry those of %d groups, not %d, "+
			"at an election timeout of %v: raise raft.election_timeout: %w", cores, limit, groups, electionTimeout, errors.ErrUnsupported)
	}
	return nil
}
