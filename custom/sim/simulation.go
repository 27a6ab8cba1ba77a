package sim

import (
	"fmt"
	"io"
	"runtime/debug"
	"slices"
	"strconv"
	"time"

	"github.com/raftbench/raftbench/custom/internal/core"
)

// maxSteps is some hundred times a usual run. It ends one that is stuck at one simulated time.
const maxSteps = 2_000_000

// simulation is one run: a cluster, its network and clients, and the oracle that judges them.
type simulation struct {
	clock
	outcome
	profile
	opts Options

	cluster  []*server // the server with id i is at i-1
	cutUntil [maxServers + 1][maxServers + 1]time.Duration
	oracles  []*oracle // by group
	current  *instance // the last to take a step
	commands uint64
	healed   bool

	encoder         core.Encoder
	incoming        core.Message
	spareDeliveries []*delivery
}

func simulate(seed uint64, opts Options) outcome {
	w := newSimulation(seed, opts)
	if w.failure = w.guard(w.run); w.failure != nil {
		w.failure.Seed = seed
		w.trace("FAILED: %s", w.failure)
	}
	return w.outcome
}

func newSimulation(seed uint64, opts Options) *simulation {
	w := &simulation{clock: newClock(seed, 0), opts: opts}
	w.profile = newProfile(w.rng)
	w.raft.Bug, w.raft.Explain = opts.bug, w.tracing()
	w.trace("seed %d: %+v", seed, w.profile)
	return w
}

// addServers makes the profile's servers, all of them down.
func (w *simulation) addServers() {
	for id := range core.ID(w.initialMembers) {
		w.raft.InitialMembers = append(w.raft.InitialMembers, member(id+1, true))
	}
	for id := range core.ID(w.servers) {
		// The conversion forbids a fused multiply-add, which rounds differently on arm64.
		speed := 1 + float64(w.clockSkew*w.rng.Float64())
		w.cluster = append(w.cluster, &server{simulation: w, id: id + 1, speed: speed})
	}
	for range w.groups {
		w.oracles = append(w.oracles, newOracle(w))
	}
}

func member(id core.ID, voter bool) core.Member {
	return core.Member{ID: id, Address: strconv.FormatUint(id, 10), Voter: voter}
}

// violated ends the run. It unwinds to guard, from however deep in an event.
func violated(check, format string, args ...any) {
	panic(&Failure{Check: check, Detail: fmt.Sprintf(format, args...)})
}

// guard turns a violation, or a panic of the code under test, into a failure.
func (w *simulation) guard(run func()) (failure *Failure) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
			return
		case *Failure:
			failure = cause
		default:
			failure = &Failure{Check: checkRunning, Detail: fmt.Sprintf("panic: %v\n%s", cause, debug.Stack())}
		}
		if failure.At = w.now; w.groups > 1 && w.current != nil && failure.Check != checkRunning {
			failure.Detail = fmt.Sprintf("in group %d, %s", w.current.group+1, failure.Detail)
		}
	}()
	run()
	return nil
}

func (w *simulation) run() {
	w.addServers()
	for _, s := range w.cluster {
		s.start()
	}
	w.every(w.writeEvery, w.write)
	w.every(w.readEvery, w.read)
	w.every(w.readAnywhereEvery, w.readAnywhere)
	w.every(w.changeEvery, w.changeMembers)
	w.every(w.transferEvery, w.transferLeader)
	w.every(w.faultEvery, func() { w.injectFault(pick(w.rng, w.cluster...)) })
	w.runFor(faultTime)
	w.heal()
	w.requireProgress()
}

func (w *simulation) runFor(d time.Duration) {
	over := false
	for w.after(d, func() { over = true }); !over; w.step() {
		if w.steps++; w.steps > maxSteps {
			violated(checkProgress, "the run took more than %d steps", maxSteps)
		}
	}
}

// every does something at random times, mean apart, until the faults are healed.
func (w *simulation) every(mean time.Duration, do func()) {
	if mean == 0 {
		return
	}
	var again func()
	again = func() {
		if !w.healed {
			do()
			w.after(w.upTo(2*mean), again)
		}
	}
	w.after(w.upTo(2*mean), again)
}

// requireProgress waits until, in each group, a new write is acknowledged, a new read is served,
// no change is half done, and every member has applied all that.
func (w *simulation) requireProgress() {
	var committed [maxGroups]uint64
	for group, o := range w.oracles {
		committed[group] = o.lastCommitted().index
	}
	var recovered [maxGroups]bool
	stuck := 0
	for end := w.now + recoveryTime; w.now < end; w.runFor(timeout / 2) {
		for group, o := range w.oracles {
			switch {
			case recovered[group]:
			case o.acknowledged <= committed[group]:
				w.atLeaders(group, (*instance).propose)
			case o.lastRead <= committed[group]:
				w.atLeaders(group, (*instance).startRead)
			default:
				recovered[group] = w.converged(group)
			}
		}
		if stuck = slices.Index(recovered[:w.groups], false); stuck < 0 {
			return
		}
	}
	detail := ""
	for _, s := range w.cluster {
		w.current = s.process.instances[stuck]
		detail += fmt.Sprintf("\n  server %d: %+v", s.id, w.current.status)
	}
	violated(checkProgress, "the cluster did not recover within %v of being healed:%s", recoveryTime, detail)
}

func (w *simulation) converged(group int) bool {
	last := w.oracles[group].lastCommitted()
	for _, m := range last.members {
		in := w.cluster[m.ID-1].process.instances[group]
		if in.machine.index < last.index || in.status.Changing() {
			return false
		}
	}
	return true
}

func (w *simulation) tracing() bool { return w.opts.Trace != nil }

func (w *simulation) trace(format string, args ...any) {
	if w.tracing() {
		_, _ = io.WriteString(w.opts.Trace, fmt.Sprintf("%10.6f %s\n", w.now.Seconds(), fmt.Sprintf(format, args...)))
	}
}
