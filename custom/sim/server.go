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
	heldUntil   time.Duration // the simulator itself has held its inputs or outputs back until then
	rewrote     bool          // its shared log has rewritten a quiet group
	process     *process      // nil while it is down
}

// process is a server's process, from a start to a crash: a replica of each group, and what those share.
type process struct {
	*server
	instances []*instance // by group

	// These are nil in a run of one group.
	shared     *replica.Shared
	heartbeats *core.Heartbeats

	writing    []write // taken from the cores and not yet on disk
	pending    []replica.Pending
	reclaiming bool
}

func (s *server) localTime() time.Duration { return time.Duration(float64(s.now) * s.speed) }

func (s *server) start() {
	if s.process != nil {
		return
	}
	if !s.healed && s.now > 0 && s.chance(0.05) {
		s.disk.FailAfter(s.rng.IntN(4))
	}
	p := &process{server: s}
	if s.failed(p.open()) {
		s.reached[recoveryCrash] = true
		return
	}
	s.process = p
	s.reached[rewriteRestart] = s.reached[rewriteRestart] || s.rewrote
	for _, in := range p.instances {
		if s.tracing() {
			s.trace("%v starts: %+v", in, in.node.Status())
		}
		s.reached[tornTail] = s.reached[tornTail] || in.node.Torn
		s.reached[snapshotRestart] = s.reached[snapshotRestart] || in.node.Snapshot().Index > 0
		in.oracle.checkRecoveredVote(in)
		in.do(func() {})
	}
	if p.heartbeats != nil {
		p.sendHeartbeats()
	}
}

// open recovers every group from the disk.
func (p *process) open() (err error) {
	opts := logstore.Options{FS: &p.disk, SegmentBytes: p.segmentBytes, Inline: true, Bug: p.opts.logBug}
	if p.groups > 1 {
		p.heartbeats = core.NewHeartbeats(p.raft.Heartbeat, p.raft.ElectionMin)
		if p.shared, err = replica.OpenShared("data", opts); err != nil {
			return err
		}
	}
	for group := range p.groups {
		cfg := p.raft
		cfg.ID, cfg.Seed, cfg.Heartbeats, cfg.Group = p.id, p.rng.Uint64(), p.heartbeats, group
		if int(p.id) > p.initialMembers {
			cfg.InitialMembers = nil
		}
		var node *replica.Replica
		if p.shared != nil {
			node, err = p.shared.Open(uint64(group), cfg, p.localTime())
		} else {
			node, err = replica.Open("data", cfg, opts, p.localTime())
		}
		if err != nil {
			return err
		}
		p.instances = append(p.instances, newInstance(p, group, node))
	}
	return nil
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

// crash stops the server, in the middle of its write or rewrite if it has one.
func (s *server) crash(downtime time.Duration) {
	p := s.process
	if p == nil {
		return
	}
	var err error
	switch {
	case p.reclaiming && (len(p.writing) == 0 || s.chance(0.5)):
		s.disk.FailAfter(s.rng.IntN(6))
		err = p.reclaim()
	case len(p.writing) > 0:
		s.reached[sharedWriteCrash] = s.reached[sharedWriteCrash] || len(p.writing) > 1
		s.disk.FailAfter(pick(s.rng, 0, 1, 1, 1, 2, 4)) // 1 is mostly between the write and its sync
		err = p.persist()
	}
	if !errors.Is(err, disk.ErrFailed) {
		s.failed(err)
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

func (p *process) alive() bool { return p.process == p }

// admit reports whether an input can be taken now. While the process is paused, the input is kept for later.
func (p *process) admit(a actor, input func()) bool {
	if !p.alive() {
		return false
	}
	if p.now < p.pausedUntil {
		p.heldUntil = max(p.heldUntil, p.pausedUntil+p.latency)
		p.schedule(p.pausedUntil-p.now+p.upTo(p.latency), a, input)
		return false
	}
	return true
}

func (p *process) do(input func()) {
	if p.admit(p, input) {
		input()
	}
}

// untilLocal returns how long it is until the server's own clock shows a time. 2 ns make up for rounding.
func (s *server) untilLocal(at time.Duration) time.Duration {
	return time.Duration(float64(at-s.localTime())/s.speed) + 2
}

// workTime is how long a write or an apply takes.
func (s *server) workTime(usual time.Duration) time.Duration {
	if !s.healed && s.chance(s.stall) {
		return s.upTo(4 * timeout)
	}
	return s.upTo(usual)
}

// sendHeartbeats sends the merged heartbeats of the idle groups, and goes on doing so.
func (p *process) sendHeartbeats() {
	beats, due := p.heartbeats.Tick(p.localTime())
	for _, beat := range beats {
		p.transmit(packet{kind: mergedHeartbeat, to: beat.To, leads: p.termsLed()}, beat.Data)
	}
	for _, group := range due {
		in := p.instances[group]
		in.do(func() { in.node.Tick(in.localTime()) })
	}
	for _, in := range p.instances {
		in.checkTimers()
	}
	p.schedule(p.untilLocal(p.heartbeats.Deadline()), p, p.sendHeartbeats)
}

// termsLed returns for each group the term that this server leads, or 0.
func (p *process) termsLed() (terms [maxGroups]uint64) {
	for group, in := range p.instances {
		if in.status.Role == core.Leader {
			terms[group] = in.status.Term
		}
	}
	return terms
}
