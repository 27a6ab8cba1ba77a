package custom

import (
	"container/heap"
	"sync"
	"time"
)

// timers has one timer stand for the deadlines of all groups, and for the Host's merged heartbeats.
type timers struct {
	mu     sync.Mutex
	timer  *time.Timer
	firing time.Duration // when it is set for
	groups alarmHeap
}

// alarm is a group's place among the timers.
type alarm struct {
	at    time.Duration
	place int // in the heap, from 1; 0 if the group is not there
}

type alarmHeap []*group

func (a alarmHeap) Len() int           { return len(a) }
func (a alarmHeap) Less(i, j int) bool { return a[i].alarm.at < a[j].alarm.at }

func (a alarmHeap) Swap(i, j int) {
	a[i], a[j] = a[j], a[i]
	a[i].alarm.place, a[j].alarm.place = i+1, j+1
}

func (a *alarmHeap) Push(x any) {
	g := x.(*group)
	*a = append(*a, g)
	g.alarm.place = len(*a)
}

func (a *alarmHeap) Pop() any {
	last := len(*a) - 1
	g := (*a)[last]
	(*a)[last], *a = nil, (*a)[:last]
	g.alarm.place = 0
	return g
}

// set replaces a group's deadline.
func (t *timers) set(g *group, deadline, now time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if g.alarm.at = deadline; g.alarm.place == 0 {
		heap.Push(&t.groups, g)
	} else {
		heap.Fix(&t.groups, g.alarm.place-1)
	}
	if deadline < t.firing {
		t.firing = deadline
		t.timer.Reset(deadline - now)
	}
}

// takeDue appends the groups whose deadline has come.
func (t *timers) takeDue(due []*group, now time.Duration) []*group {
	t.mu.Lock()
	defer t.mu.Unlock()
	for len(t.groups) > 0 && t.groups[0].alarm.at <= now {
		due = append(due, heap.Pop(&t.groups).(*group))
	}
	return due
}

// restart sets the timer for the first deadline of any group, or for latest if that is sooner.
func (t *timers) restart(latest, now time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.firing = latest; len(t.groups) > 0 {
		t.firing = min(latest, t.groups[0].alarm.at)
	}
	t.timer.Reset(t.firing - now)
}

func (h *Host) timerLoop() {
	defer h.timers.timer.Stop()
	heartbeats := h.coreConfig.Heartbeats
	var due []*group
	var applyTurns uint64
	for {
		select {
		case <-h.timers.timer.C:
		case <-h.ctx.Done():
			return
		}
		now := h.now()
		// State machines that block must not keep the other groups from theirs.
		if now >= heartbeats.Deadline() && h.applies.stuckSince(&applyTurns) {
			h.running.Go(h.applyQueued)
		}
		beats, idle := heartbeats.Tick(now)
		for _, b := range beats {
			h.outbox.addHeartbeat(b)
		}
		due = h.timers.takeDue(due[:0], now)
		for _, number := range idle {
			if g := h.group(number); g != nil {
				due = append(due, g)
			}
		}
		for _, g := range due {
			g.mu.Lock()
			g.tick(g.advance(now))
			g.collect(now)
			g.mu.Unlock()
		}
		h.sendQueued()
		h.startWork()
		h.timers.restart(heartbeats.Deadline(), h.now())
	}
}
