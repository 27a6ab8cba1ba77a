package capacity

import (
	"context"
	"math"
	"time"

	"github.com/raftbench/raftbench/bench/internal/trial/fault"
)

// Much of a snapshot's stall can be the deleting of the log before it, and that depends on the bytes and not on how
// long they took to write. So where a probe's own writes are less than a cycle's, the rest are written first, at full speed.

// fullEnough is the share of a cycle's log that needs no filling.
const fullEnough = 0.9

// fillLog returns the share of a cycle's log that the next snapshot has to delete.
func (s *study) fillLog(ctx context.Context, on setUp, limits span, purpose string) (share float64, err error) {
	whole := on.cycleWrites()
	if whole == 0 || on.system.Describe().DiskBytes == 0 { // there is no log
		return 1, nil
	}
	if !s.reuses(on) {
		s.logged = on.loggedAtStart()
	}
	operations := math.Ceil((whole - s.logged) / on.writeShare())
	// On a slow cluster, or with few writes among many reads, filling would leave time for too few probes.
	if s.logged < fullEnough*whole && on.keepsCluster() && operations < on.peak*limits.most.Seconds()*2/3 {
		t := on.closed(on.base.Clients, 2*limits.most)
		t.Operations, t.Warmup, t.Settings["warmup"] = int64(operations), 0, time.Duration(0).String()
		if on.lost != 0 {
			spare(&t, on.lost)
			if on.withoutSnapshots { // it is down whenever the others take theirs, and its log would grow without end
				inject(&t, fault.Snapshot, node(on.lost), 0)
			}
		}
		if _, err := s.runOn(ctx, on, t, purpose+"-fill"); err != nil {
			return 0, err
		}
	}
	return min(max(math.Round(100*s.logged/whole)/100, 0), 1), nil
}

// loggedAtStart is what the first snapshot could delete of the loading. It is below 0 until there is more than is kept.
func (c *cluster) loggedAtStart() float64 {
	kept := c.entries(c.base.Snapshot.Keep, c.base.Snapshot.KeepBytes)
	if c.period() > 0 { // a purge spares the newest files too: etcd's five hold about two cycles
		kept += 2 * c.cycleWrites()
	}
	return float64(c.work.Records) - kept
}
