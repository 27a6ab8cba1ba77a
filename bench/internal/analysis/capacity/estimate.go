package capacity

import (
	"fmt"
	"time"
)

// Estimate names the searches, and says about how many trials they take and for how long. A search probes for a set
// time, so only a server that is steady enough to settle early makes it much shorter.
func Estimate(cfg Config) (searches []string, trials int, length time.Duration) {
	s := newStudy(cfg, Runner{})
	for _, cand := range s.candidates {
		c, open := &cand.cluster, 0
		// add counts trials, and the clusters that are started for them.
		add := func(count int, window time.Duration, starts int) {
			if !c.reusable() {
				starts = count
			}
			trials += count
			length += time.Duration(count)*(c.base.Warmup+window+betweenTrials) + time.Duration(starts)*c.startTime()
		}
		long := c.wholeBursts(s.long(c).least * 11 / 10) // it is rounded up to whole cycles
		if period := c.period(); period > 0 && period <= s.long(c).most {
			long = c.wholeBursts(s.long(c).whole(period)) + c.periodWarmup() - c.base.Warmup
		}
		var ageing time.Duration
		if c.reusable() {
			ageing = c.ageingTime()
		}
		for _, sr := range cand.searches {
			if sr.done {
				continue
			}
			searches, open = append(searches, fmt.Sprintf("%s, %s", cand.name(), sr.condition)), open+1
			probe := c.base.Warmup + c.wholeBursts((c.short().least+c.short().most)*2/5)
			switch {
			case sr.condition == Rebuilding:
				probe = c.base.Warmup + c.rebuildTime() + c.startTime()
				add(3, c.referenceTime(), 3)
				add(1, c.rebuildTime(), 1)
			case len(s.candidates) > 1: // each turn starts a cluster
				add(3, c.referenceTime()+ageing, 3)
				add(1, long, 0)
			default:
				add(1, c.referenceTime()+ageing, 1)
				add(2, c.referenceTime(), 0)
				add(1, long, 0)
			}
			probing := max(s.budget(c)+probe/2, leastProbes*probe)
			if s.needsLongProbes(c, sr.condition) {
				until, probes := s.firstBudget(c, sr.condition)
				probing = max(until+probe/2, time.Duration(probes)*probe)
				each := c.wholeBursts(c.period()) + c.periodWarmup() + betweenTrials
				add(max(int(roundUp(s.budget(c)-probing, each)/each), leastLongProbes), each-c.base.Warmup-betweenTrials, 0)
			}
			trials, length = trials+int(probing/probe), length+probing
			if sr.condition == OneDown && c.base.Regions != nil {
				add(cand.nodes, c.base.Duration, cand.nodes)
			}
		}
		if cfg.Need > 0 && open > 0 {
			counts := len(clientCounts(c.base.Clients))
			add(2, long, 1)
			add(counts, c.scalingTime(), counts)
			if cand.survives() {
				add(cfg.Repeats, c.failover(1).Duration, cfg.Repeats)
			}
		}
	}
	return searches, trials, length
}
