package capacity

import (
	"fmt"
	"math"
	"time"

	"github.com/raftbench/raftbench/bench/internal/suite"
)

// Some work comes by the clock and not by the writes, as when a library deletes its old log files every 30 s. Probes
// that are shorter than that period mostly miss its stall, so they show only what the capacity cannot exceed.

const (
	// The chances that the capacity is below what short probes found: for a backend that names a period, and for any.
	doubtWithPeriod, doubtWithout = 0.5, 0.1
	// leastLongProbes look for the capacity after the short ones, however long they take.
	leastLongProbes = leastProbes / 2
)

// period is the time from one purge of the log's files to the next, or 0.
func (c *cluster) period() time.Duration {
	if c.cycleWrites() == 0 { // without snapshots there is nothing to purge
		return 0
	}
	return time.Duration(c.system.Describe().Implementation.PurgeMillis) * time.Millisecond
}

// onePeriod is for the probes that look for the capacity where short ones will not do.
func (c *cluster) onePeriod() span { return span{c.period(), c.period() * 4 / 3} }

// needsLongProbes reports a period that is too long for a short probe, but not for the search.
func (s *study) needsLongProbes(c *cluster, condition Condition) bool {
	return condition != Rebuilding && c.short().most < c.period() && c.period() <= s.long(c).most
}

// unseenPeriod warns of a period that even the longest run does not cover, or is "".
func (s *study) unseenPeriod(c *cluster) string {
	if c.period() <= s.long(c).most {
		return ""
	}
	return fmt.Sprintf("%s deletes old log files every %s, and no probe is that long; raise --duration", c.base.Label, c.period())
}

// wholePeriods starts the backend's clock anew, so that a purge deletes what this rate wrote and not what the last did.
func (s *study) wholePeriods(b *bench, rate float64, limits span) suite.Trial {
	t := b.offer(rate, b.wholeBursts(limits.whole(b.period())))
	// A real purge meets a burst now and then. Steps of the golden ratio spread the probes' purges evenly between two bursts.
	_, phase := math.Modf(float64(s.trials) * math.Phi)
	shift := time.Duration(phase * float64(min(b.base.Bursts.Length(), b.period()*3/4))).Round(time.Millisecond)
	t.StartsQuiet, t.Warmup = true, b.periodWarmup()+shift
	t.Settings["warmup"] = t.Warmup.String()
	return t
}

// periodWarmup shifts the window, so that it still holds the last purge and the backlog that this leaves.
func (c *cluster) periodWarmup() time.Duration { return max(c.base.Warmup, c.period()/12) }
