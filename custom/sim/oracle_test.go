package sim

import (
	"testing"
	"time"

	"github.com/raftbench/raftbench/custom/internal/core"
	"github.com/raftbench/raftbench/internal/disk"
)

// settled returns three healthy servers that have acknowledged a write.
func settled() *simulation {
	w := newSimulation(1, Options{})
	w.initialMembers, w.servers, w.snapshotEvery, w.healed = 3, 3, 0, true
	w.addServers()
	for _, s := range w.cluster {
		s.start()
	}
	w.requireProgress()
	return w
}

// The planted bugs do not reach every check, so these do harm from outside.
func TestEachCheckHasAnInputThatItRejects(t *testing.T) {
	for check, harm := range map[string]func(*simulation){
		checkWrites: func(w *simulation) {
			for _, s := range w.cluster {
				s.process, s.disk = nil, disk.Mem{}
			}
			// The new leader must not fail on an old term first.
			clear(w.oracle.leaders)
			w.oracle.entries = map[[2]uint64]*entry{{}: w.oracle.committed[0]}
			clear(w.oracle.votes)
			for _, e := range w.oracle.committed {
				e.committedIn = 0
			}
			w.heal()
		},
		checkApplies: func(w *simulation) { w.cluster[0].process.machine.sum++ },
		checkLogMatching: func(w *simulation) {
			w.atLeaders(func(l *process) {
				l.propose()
				l.lastEntry.command = []byte("something else")
			})
		},
		checkProgress: func(w *simulation) {
			for _, s := range w.cluster[1:] {
				s.pausedUntil = time.Hour
			}
		},
		checkRunning: func(w *simulation) {
			w.atLeaders(func(l *process) {
				l.node.Step(l.localTime(), &core.Message{Type: core.MsgAppend, From: 9, To: l.id, Term: l.status.Term})
			})
		},
	} {
		w := settled()
		f := w.guard(func() {
			harm(w)
			w.requireProgress()
		})
		if f == nil || f.Check != check {
			t.Errorf("want a failure of %q, got %v", check, f)
		}
	}
}

func TestAPanicIsAFailure(t *testing.T) {
	if f := settled().guard(func() { panic("oops") }); f == nil || f.Check != checkRunning {
		t.Errorf("got %v", f)
	}
}
