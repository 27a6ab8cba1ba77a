package relay

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/raftbench/raftbench/backends"
)

// Rule says what happens to the bytes that flow from one node to another, whichever of them dialled.
type Rule struct {
	From, To backends.NodeID
	// Hold keeps bytes back, and the end of a connection too, until the rule is lifted: a dead link.
	Hold bool
	// Reset aborts the connections that From dialled, and any other as soon as From sends on it.
	Reset bool
	// Delay is one way. Each read is delayed by Delay plus or minus up to Jitter, but never overtakes another.
	Delay, Jitter time.Duration
	// Bandwidth is in bytes a second, shared by the pair's connections; 0 is no cap.
	Bandwidth int64
}

// and combines two rules for one pair, such as a region's distance and a fault.
func (r Rule) and(other Rule) Rule {
	other.Hold = other.Hold || r.Hold
	other.Reset = other.Reset || r.Reset
	other.Delay += r.Delay
	other.Jitter += r.Jitter
	if r.Bandwidth > 0 && (other.Bandwidth == 0 || r.Bandwidth < other.Bandwidth) {
		other.Bandwidth = r.Bandwidth
	}
	return other
}

func (r Rule) plain() bool { return r == Rule{From: r.From, To: r.To} }

// Counters is what has happened on one directed link since the network was made.
type Counters struct {
	From, To  backends.NodeID
	Delivered int64 // bytes passed on
	Held      int64 // bytes that met a Hold
	Resets    int64 // connections aborted or refused
	Delayed   int64 // bytes given a delay
	Throttled int64 // bytes paced by a Bandwidth
}

type pair struct{ from, to backends.NodeID }

// setting is a link's rule until `replaced` is closed.
type setting struct {
	Rule
	replaced chan struct{}
}

// link is the state that all connections share for one direction between two nodes.
type link struct {
	setting atomic.Pointer[setting]

	delivered, held, resets, delayed, throttled atomic.Int64

	mu     sync.Mutex
	freeAt time.Time // when the bytes paced so far will have left
}

// Shape replaces all rules, on open connections too. Rules for one pair add up: delays are summed, and the lowest
// bandwidth holds.
func (n *Network) Shape(rules []Rule) {
	wanted := map[pair]Rule{}
	for _, r := range rules {
		p := pair{r.From, r.To}
		wanted[p] = wanted[p].and(r)
		n.link(p)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	for p, l := range n.links {
		if rule := wanted[p]; rule != l.setting.Load().Rule {
			close(l.setting.Swap(&setting{rule, make(chan struct{})}).replaced)
		}
	}
}

// Counters returns the counters of every link that has had a rule or a connection, ordered by From and To.
func (n *Network) Counters() []Counters {
	n.mu.Lock()
	defer n.mu.Unlock()
	all := make([]Counters, 0, len(n.links))
	for p, l := range n.links {
		all = append(all, Counters{
			From: p.from, To: p.to,
			Delivered: l.delivered.Load(), Held: l.held.Load(), Resets: l.resets.Load(),
			Delayed: l.delayed.Load(), Throttled: l.throttled.Load(),
		})
	}
	slices.SortFunc(all, func(a, b Counters) int { return cmp.Or(cmp.Compare(a.From, b.From), cmp.Compare(a.To, b.To)) })
	return all
}

func (n *Network) link(p pair) *link {
	n.mu.Lock()
	defer n.mu.Unlock()
	l := n.links[p]
	if l == nil {
		l = new(link)
		l.setting.Store(&setting{replaced: make(chan struct{})})
		n.links[p] = l
	}
	return l
}

// flight draws the time that one read spends on the link.
func (r Rule) flight(random *rand.Rand) time.Duration {
	if r.Jitter <= 0 {
		return r.Delay
	}
	return max(0, r.Delay-r.Jitter+time.Duration(random.Int64N(2*int64(r.Jitter)+1)))
}

// paceStep is how much of a capped link's time is given out at once, and so how fast a new rule takes over.
const paceStep = 5 * time.Millisecond

// pace books the link for up to size bytes that have been ready since `ready`. It returns how many, and when they
// will have passed.
func (l *link) pace(size int, bandwidth int64, ready, now time.Time) (int, time.Time) {
	size = min(size, max(1, int(float64(bandwidth)*paceStep.Seconds())))
	l.mu.Lock()
	defer l.mu.Unlock()
	// Starting up to a step in the past makes up for a late wake-up, which would otherwise lower the rate.
	start := latest(l.freeAt, latest(ready, now.Add(-paceStep)))
	l.freeAt = start.Add(time.Duration(float64(size) / float64(bandwidth) * float64(time.Second)))
	return size, l.freeAt
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
