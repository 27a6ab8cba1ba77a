package sim

import (
	"errors"
	"time"

	"github.com/raftbench/raftbench/custom/internal/core"
	"github.com/raftbench/raftbench/custom/internal/replica"
	"github.com/raftbench/raftbench/internal/disk"
	"github.com/raftbench/raftbench/internal/logstore"
)

// server is a machine: what outlasts a crash.
type server struct {
	*simulation
	id          core.ID
	disk        disk.Mem
	speed       float64 // of its clock
	pausedUntil time.Duration
	process     *process // nil while it is down
}

// process is a server's process, from a start to a crash. It drives a replica as
// the library's goroutines do, with events in their place.
type process struct {
	*server
	node      *replica.Replica
	machine   machine
	status    core.Status // as the oracle last saw it
	lastEntry *entry      // its last entry, likewise

	tickAt       time.Duration // on its own clock; 0 if no tick is due
	writing      *core.Write   // taken from the core and not yet on disk
	snapshotting bool
	proposed     map[*entry]bool
	reads        []pendingRead
}

func (s *server) localTime() time.Duration { return time.Duration(float64(s.now) * s.speed) }

func (s *server) start() {
	if s.process != nil {
		return
	}
	cfg := s.raft
	cfg.ID, cfg.Seed = s.id, s.rng.Uint64()
	if int(s.id) > s.initialMembers {
		cfg.InitialMembers = nil
	}
	if !s.healed && s.now > 0 && s.chance(0.05) {
		s.disk.FailAfter(s.rng.IntN(4))
	}
	node, err := replica.Open("data", cfg, logstore.Options{FS: &s.disk, SegmentBytes: s.segmentBytes, Inline: true}, s.localTime())
	if s.failed(err) {
		s.reached[recoveryCrash] = true
		return
	}
	s.trace("%d starts: %+v", s.id, node.Status())
	s.reached[tornTail] = s.reached[tornTail] || node.Torn
	s.reached[snapshotRestart] = s.reached[snapshotRestart] || node.Snapshot().Index > 0
	node.DeferReads = s.chance(0.8)
	s.process = &process{server: s, node: node, proposed: map[*entry]bool{}}
	s.process.do(func() {})
}

// failed crashes the server if its disk has failed. Nothing else may go wrong.
func (s *server) failed(err error) bool {
	if err != nil && !errors.Is(err, disk.ErrFailed) {
		violated(checkRunning, "server %d stopped: %v", s.id, err)
	}
	if err != nil {
		s.stop(s.upTo(s.outage))
	}
	return err != nil
}

// crash stops the server, in the middle of its write if it has one.
func (s *server) crash(downtime time.Duration) {
	if s.process == nil {
		return
	}
	if w := s.process.writing; w != nil {
		s.disk.FailAfter(pick(s.rng, 0, 1, 1, 1, 2, 4)) // 1 is mostly between the write and its sync
		if err := s.process.node.Persist(w); !errors.Is(err, disk.ErrFailed) {
			s.failed(err)
		}
	}
	s.stop(downtime)
}

func (s *server) stop(downtime time.Duration) {
	if s.chance(0.2) {
		s.trace("%d is killed", s.id)
		s.disk.Kill()
	} else {
		s.trace("%d loses power", s.id)
		s.reached[garbledBlock] = s.disk.PowerLoss(s.rng) || s.reached[garbledBlock]
	}
	s.process, s.pausedUntil = nil, 0
	s.after(downtime, s.start)
}

func (l *process) alive() bool { return l.process == l }

// later is do after a delay.
func (l *process) later(delay time.Duration, input func()) { l.after(delay, func() { l.do(input) }) }

// do gives the process an input, unless it has crashed, and once it is not paused.
// Then the oracle looks at it, and its outputs are taken.
func (l *process) do(input func()) {
	if !l.alive() {
		return
	}
	if l.now < l.pausedUntil {
		l.later(l.pausedUntil-l.now+l.upTo(l.latency), input)
		return
	}
	if input(); !l.alive() {
		return
	}
	for _, d := range l.node.Decisions() {
		l.trace("%d %s in term %d: %s", l.id, d.Action, d.Term, d.Reason)
	}
	l.oracle.observe(l)
	if !l.healed && l.chance(l.deferOutput) {
		l.later(l.upTo(l.latency), func() {})
		return
	}
	messages := l.node.Messages(l.localTime())
	for i := range messages {
		l.send(&messages[i])
	}
	l.startWrite()
	l.startApply()
	l.startFetch()
	l.serveReads()
	l.setTimer()
	l.failed(l.node.Err())
}

func (l *process) setTimer() {
	due := max(l.node.Deadline(), 1)
	if l.tickAt != 0 && l.tickAt <= due {
		return
	}
	l.tickAt = due
	l.later(time.Duration(float64(due-l.localTime())/l.speed)+2, func() { // 2 ns make up for rounding
		if l.tickAt == due {
			l.tickAt = 0
			l.node.Tick(l.localTime())
		}
	})
}

// workTime is how long a write or an apply takes.
func (l *process) workTime(usual time.Duration) time.Duration {
	if !l.healed && l.chance(l.stall) {
		return l.upTo(4 * timeout)
	}
	return l.upTo(usual)
}

// startWrite reads the Write's bytes only later, and reports it later still, as a
// disk's goroutine would. A core that reuses them too soon is found out.
func (l *process) startWrite() {
	w := l.node.NextWrite()
	if w == nil {
		return
	}
	if l.writing = w; len(w.Entries) > 0 {
		l.faultPoint(writing)
	}
	l.later(l.workTime(l.syncTime), func() {
		l.oracle.checkEntries(l.id, w.Entries)
		if l.writing = nil; l.failed(l.node.Persist(w)) {
			return
		}
		l.later(l.upTo(l.syncTime/8), func() { l.node.Saved(l.localTime()) })
	})
}

// startFetch reads evicted entries back later, and hands them over later still.
func (l *process) startFetch() {
	f := l.node.NextFetch()
	if f == nil {
		return
	}
	l.later(l.workTime(l.syncTime/8), func() {
		l.node.Load(f)
		l.later(l.upTo(l.syncTime/8), func() {
			if l.chance(0.1) {
				l.node.ForgetFetched()
			}
			l.failed(l.node.Fetched(f))
		})
	})
}
