package dragonboat

import (
	"testing"

	"github.com/raftbench/raftbench/backends"
)

// A linkname that names nothing still links, and gives a variable of our own that holds 0.
func TestTheQueueSettingsAreTheLibrarysOwn(t *testing.T) {
	libraryQueuesMu.Lock()
	defer libraryQueuesMu.Unlock()
	got := swapQueues(queues{})
	swapQueues(got)
	if want := (queues{proposals: 2048, reads: 4096, messages: 1024, proposalMaps: 16, connections: 4}); got != want {
		t.Errorf("found %+v, want the library's defaults %+v", got, want)
	}
}

func TestShardsFollowCoresAndGroups(t *testing.T) {
	for _, c := range []struct {
		option              string
		groups, cores, want int
	}{{"0", 1, 64, 1}, {"0", 256, 2, 1}, {"0", 256, 16, 4}, {"0", 3, 64, 3}, {"0", 4096, 256, 16}, {"8", 256, 2, 8}, {"8", 1, 2, 1}} {
		if got := sizesFor(backends.Options{"shards": c.option}, c.groups, c.cores).shards; got != c.want {
			t.Errorf("%+v: got %d shards", c, got)
		}
	}
}
