package noop

import (
	"sync"
	"time"

	"github.com/raftbench/raftbench/backends"
)

// gate serves one operation each 1/rate seconds, first come first served, and none during a stall. It makes the caller
// wait its turn, so the queue is the client's connection.
type gate struct {
	rate  float64 // 0 is no limit
	stall time.Duration
	start time.Time

	turn sync.Mutex
	used float64 // slots since start, served or gone by
}

// newGate returns nil if the options hold nothing back.
func newGate(o backends.Options) *gate {
	rate, stall := o.Int("max_rate"), o.Int("snapshot_stall_ms")
	if rate == 0 && stall == 0 {
		return nil
	}
	return &gate{rate: float64(rate), stall: time.Duration(stall) * time.Millisecond, start: time.Now()}
}

// slack is how much unused capacity is kept, to make up for sleeps that overrun.
const slack = 10 * time.Millisecond

func (g *gate) slots() float64 { return time.Since(g.start).Seconds() * g.rate }

// Admit waits until at least one of n operations may be served, and returns how many.
func (g *gate) Admit(n int) int {
	g.turn.Lock()
	defer g.turn.Unlock()
	if g.rate == 0 {
		return n
	}
	g.used = max(g.used, g.slots()-max(1, slack.Seconds()*g.rate))
	time.Sleep(time.Duration((g.used + 1 - g.slots()) / g.rate * float64(time.Second)))
	n = min(n, max(1, int(g.slots()-g.used)))
	g.used += float64(n)
	return n
}

// shut begins a stall. The function that it returns waits for the rest of it.
func (g *gate) shut() (open func()) {
	g.turn.Lock()
	until := time.Now().Add(g.stall)
	return func() {
		defer g.turn.Unlock()
		time.Sleep(time.Until(until))
		g.used = until.Sub(g.start).Seconds() * g.rate // the slots of the stall are lost, slack and all
	}
}
