package sim

import "github.com/raftbench/raftbench/custom/internal/core"

type fault int

const (
	crash        fault = iota
	quickRestart       // a crash with a restart before anybody notices
	crashAll           // a crash of every server
	failDisk           // a crash at one of the next few disk operations
	pause
	isolate
	split       // into two sides
	oneWay      // the server cannot send, or cannot hear
	randomLinks // each direction of each link is cut or not
	numFaults
)

// faultPoint is a point at which a server has just made a promise or learnt something
// that the others have not. A fault at a random time seldom lands on one.
type faultPoint int

const (
	voted faultPoint = iota
	elected
	accepted
	committedFirst // as leader of its term
	acknowledged
	writing // entries, which are not on its disk yet
	reconfigured
	received // a snapshot, which the core has yet to hear of
	askedForReadIndex
	writingGroups // several, with one sync
	reclaiming    // the shared log is about to free a segment
	rewritten     // it has rewritten a quiet group to do so
	numFaultPoints
)

// maxFaultChance is the highest chance of a fault at each fault point: lower at those that come often.
var maxFaultChance = [numFaultPoints]float64{
	voted: 0.6, elected: 0.5, accepted: 0.05, committedFirst: 0.8, acknowledged: 0.1,
	writing: 0.05, reconfigured: 0.4, received: 0.5, askedForReadIndex: 0.1,
	writingGroups: 0.15, reclaiming: 0.03, rewritten: 0.4,
}

// faultPoint may inject a fault on the server as soon as its present step is over.
func (s *server) faultPoint(m faultPoint) {
	if s.chance(s.faultChance[m]) {
		s.after(s.upTo(pick(s.rng, 0, 0, s.latency)), func() { s.injectFault(s) })
	}
}

// injectFault injects one of this run's kinds of fault.
func (w *simulation) injectFault(s *server) {
	if w.healed {
		return
	}
	lasts := w.upTo(w.outage)
	switch f := pick(w.rng, w.faults...); f {
	case crash:
		s.crash(lasts)
	case quickRestart:
		s.crash(w.upTo(w.latency / 4))
	case crashAll:
		for _, s := range w.cluster {
			s.crash(w.upTo(lasts))
		}
	case failDisk:
		s.disk.FailAfter(w.rng.IntN(12))
	case pause:
		w.trace("%d is paused for %v", s.id, lasts)
		s.pausedUntil = w.now + lasts
	default:
		w.partition(w.cuts(f, s.id))
	}
}

// cuts draws the shape of a partition around a server.
func (w *simulation) cuts(f fault, id core.ID) func(from, to core.ID) bool {
	bits := w.rng.Uint64()
	switch f {
	case isolate:
		return func(from, to core.ID) bool { return from == id || to == id }
	case split:
		return func(from, to core.ID) bool { return bits>>from&1 != bits>>to&1 }
	case oneWay:
		return func(from, to core.ID) bool { return bits&1 == 0 && from == id || bits&1 == 1 && to == id }
	default:
		return func(from, to core.ID) bool { return bits>>(from*maxServers+to)&1 == 1 }
	}
}

// partition replaces the one before, so that servers with rival logs take turns.
// It outlasts an election, or it would only be a burst of loss.
func (w *simulation) partition(cut func(from, to core.ID) bool) {
	until := w.now + 2*timeout + w.upTo(w.outage)
	var links [][2]core.ID
	for _, from := range w.cluster {
		for _, to := range w.cluster {
			if w.cutUntil[from.id][to.id] = 0; from != to && cut(from.id, to.id) {
				w.cutUntil[from.id][to.id] = until
				links = append(links, [2]core.ID{from.id, to.id})
			}
		}
	}
	w.trace("links cut until %.6f: %v", until.Seconds(), links)
}

// heal ends every fault. Half the runs first cut all power once more, so that
// nothing survives by being in some server's memory alone.
func (w *simulation) heal() {
	w.trace("healing")
	w.healed = true
	clear(w.cutUntil[:])
	crashFirst := w.chance(0.5)
	for _, s := range w.cluster {
		if crashFirst {
			s.crash(0)
		}
		s.disk.Repair()
		s.pausedUntil = 0
		s.start()
	}
}
