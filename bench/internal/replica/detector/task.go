package detector

import (
	"sync"
	"time"
)

// untilWoken is a pause that only a wake-up ends.
const untilWoken = time.Duration(-1)

// task runs a step whenever it is woken or its pause is over, one step at a time. It has no goroutine in between, since
// a node may have thousands of groups.
type task struct {
	detector *Detector
	step     func() (pause time.Duration)

	mu             sync.Mutex
	timer          *time.Timer
	running, again bool
}

// wake does not block.
func (t *task) wake() {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.running:
		t.again = true
	case t.timer == nil:
		t.timer = time.AfterFunc(0, func() { t.detector.spawn(t.run) })
	default:
		t.timer.Reset(0)
	}
}

func (t *task) run() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.again = true; t.running {
		return
	}
	t.running = true
	var pause time.Duration
	for t.again && t.detector.ctx.Err() == nil {
		t.again = false
		t.mu.Unlock()
		pause = t.step()
		t.mu.Lock()
	}
	if t.running = false; pause != untilWoken {
		t.timer.Reset(pause)
	}
}
