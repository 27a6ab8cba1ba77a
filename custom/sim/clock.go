package sim

import (
	"math/rand/v2"
	"time"
)

// clock is simulated time and chance: all that a run's course depends on.
type clock struct {
	rng    *rand.Rand
	now    time.Duration
	events events
	serial uint64
}

func newClock(seed, stream uint64) clock { return clock{rng: rand.New(rand.NewPCG(seed, stream))} }

type event struct {
	at     time.Duration
	serial uint64 // orders events of one instant
	actor  actor  // may be nil
	input  func()
}

// actor takes inputs at its own pace: not at all once it has crashed, and not while it is paused.
type actor interface{ do(input func()) }

func (c *clock) after(delay time.Duration, do func()) { c.schedule(delay, nil, do) }

func (c *clock) schedule(delay time.Duration, a actor, input func()) {
	c.serial++
	c.events.push(event{c.now + max(delay, 0), c.serial, a, input})
}

// step runs the next event. There must be one.
func (c *clock) step() {
	next := c.events.pop()
	if c.now = next.at; next.actor != nil {
		next.actor.do(next.input)
	} else {
		next.input()
	}
}

func (c *clock) chance(p float64) bool { return p > 0 && c.rng.Float64() < p }

// upTo draws a time uniformly from 0 to limit.
func (c *clock) upTo(limit time.Duration) time.Duration {
	return time.Duration(c.rng.Int64N(int64(limit) + 1))
}

func pick[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }

// events is a binary heap, earliest first. container/heap would allocate for every event.
type events []event

func (e *event) before(other *event) bool {
	return e.at < other.at || e.at == other.at && e.serial < other.serial
}

func (h *events) push(e event) {
	*h = append(*h, e)
	heap, i := *h, len(*h)-1
	for ; i > 0 && e.before(&heap[(i-1)/2]); i = (i - 1) / 2 {
		heap[i] = heap[(i-1)/2]
	}
	heap[i] = e
}

func (h *events) pop() event {
	heap, n := *h, len(*h)-1
	first, last, i := heap[0], heap[n], 0
	for child := 1; child < n; child = 2*i + 1 {
		if child+1 < n && heap[child+1].before(&heap[child]) {
			child++
		}
		if last.before(&heap[child]) {
			break
		}
		heap[i], i = heap[child], child
	}
	heap[i], *h = last, heap[:n]
	return first
}
