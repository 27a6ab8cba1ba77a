package driver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/analysis/check"
	"github.com/raftbench/raftbench/bench/internal/generator/inflight"
	"github.com/raftbench/raftbench/bench/internal/replica/wire"
	"github.com/raftbench/raftbench/internal/alarm"
)

// generator runs an engine on the real clock. Replies are handled on the goroutine that read them, which then sends
// what follows from them, so a closed loop has no hand-off.
type generator struct {
	load  Load
	alarm *alarm.Alarm

	mu     sync.Mutex
	engine engine
	wakeAt time.Duration
	window *recorder // kept after the window, for its last progress
}

func (g *generator) deliver(replies []backends.Reply) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if next := g.engine.deliver(replies); g.engine.idle() {
		g.alarm.Set(0)
	} else if next < g.wakeAt {
		g.setAlarm(next)
	}
}

// setAlarm never sleeps past a timeout that a request sent meanwhile could have.
func (g *generator) setAlarm(at time.Duration) {
	now := g.engine.clock()
	g.wakeAt = min(at, now+min(g.load.Timeout, time.Second))
	g.alarm.Set(g.wakeAt - now)
}

// run returns when the phases are drawn and answered, or ctx ends.
func (g *generator) run(ctx context.Context, meter *recorder, phases ...*phase) error {
	defer context.AfterFunc(ctx, func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.alarm.Set(0)
	})()
	g.mu.Lock()
	defer g.mu.Unlock()
	g.engine.phases, g.engine.meter = phases, meter
	var err error
	for err == nil && ctx.Err() == nil {
		next := g.engine.wake()
		if g.engine.idle() {
			break
		}
		g.setAlarm(next)
		g.mu.Unlock()
		err = g.alarm.Wait()
		g.mu.Lock()
	}
	g.engine.abandon()
	for _, p := range phases {
		err = errors.Join(err, p.stream.Err(), p.stream.Close())
	}
	return errors.Join(err, context.Cause(ctx))
}

// abandon stops drawing, and gives up on whatever is in flight.
func (e *engine) abandon() {
	now := e.clock()
	for id, op := range e.inFlight.All() {
		e.ended(op, e.abandoned(id), now)
	}
	e.phases, e.meter = nil, nil
}

// setupTimeout is for loading and reading back, which are not measured and must not fail on a slow machine.
const setupTimeout = 30 * time.Second

// preload writes the workload's records.
func (g *generator) preload(ctx context.Context) error {
	stream, err := g.load.Workload.Load(g.load.Seed)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	size := g.load.Workload.Describe().MaxValueSize
	return g.run(ctx, nil, &phase{
		stream: stream, share: g.load.Share, end: never, salt: saltLoad, timeout: setupTimeout,
		resend:  true, // an election loses writes, and a product's client does not send them again
		clients: min(1024, max(2, 4<<20/max(size, 1))),
		ended: func(op *operation, r *backends.Reply) {
			if r.Outcome != backends.OK {
				stop(fmt.Errorf("a write of the records failed twice%s: %s", g.load.inGroup(op),
					cmp.Or(r.Cause, "refused, or not answered within "+setupTimeout.String())))
			}
		},
	})
}

// renew sets up a further window on the same data and connections.
func (g *generator) renew(next Load) {
	g.mu.Lock()
	defer g.mu.Unlock()
	l := &g.load
	l.Seed, l.Pace, l.Speed, l.Duration, l.Operations, l.Warmup = next.Seed, next.Pace, next.Speed, next.Duration, next.Operations, next.Warmup
	g.window = nil
}

// measure warms up, and runs the window that opens at start.
func (g *generator) measure(ctx context.Context, start time.Duration) (Measurement, error) {
	warmup, window, err := g.load.phases(start)
	if err != nil {
		return Measurement{}, err
	}
	meter := newRecorder(window.start, window.end, g.load.StepLength(), g.load.Ranges.Groups())
	g.mu.Lock()
	g.window = meter
	g.mu.Unlock()
	if err := g.run(ctx, meter, warmup, window); err != nil {
		return Measurement{}, err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	return meter.finish(g.load, window)
}

// newGenerator returns one that has no target yet. Its clock counts from origin.
func newGenerator(load Load, origin time.Time, history string) (*generator, error) {
	// origin came from another process, so it has no monotonic reading: tie it to one now.
	base := time.Now()
	ahead := base.Sub(origin)
	g := &generator{load: load, engine: engine{
		clock:    func() time.Duration { return ahead + time.Since(base) },
		values:   newValues(load.Seed, load.Workload.Describe().MaxValueSize),
		router:   load.Ranges.Router(),
		inFlight: inflight.New[operation](wire.FirstID(load.Share.client())),
	}}
	var err error
	if history != "" {
		if g.engine.history, err = check.Create(history, load.Ranges...); err != nil {
			return nil, err
		}
	}
	g.alarm, err = alarm.New()
	return g, err
}

func (s Share) client() uint16 { return uint16(s.Part + 1) }

func (g *generator) close() error {
	var err error
	if g.engine.target != nil {
		err = g.engine.target.Close()
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.engine.history != nil {
		err = errors.Join(err, g.engine.history.Close())
		g.engine.history = nil
	}
	g.alarm.Close()
	return err
}
