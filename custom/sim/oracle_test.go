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
	w.initialMembers, w.servers, w.snapshotEvery, w.healed, w.groups = 3, 3, 0, true, 1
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
			clear(w.oracles[0].leaders)
			w.oracles[0].entries = []*entry{w.oracles[0].committed[0]}
			clear(w.oracles[0].votes)
			clear(w.oracles[0].lastVote[:])
			for _, e := range w.oracles[0].committed {
				e.committedIn = 0
			}
			w.heal()
		},
		checkApplies: func(w *simulation) { w.cluster[0].process.instances[0].machine.sum++ },
		checkLogMatching: func(w *simulation) {
			w.atLeaders(0, func(in *instance) {
				in.propose()
				in.lastEntry.command = []byte("something else")
			})
		},
		checkProgress: func(w *simulation) {
			for _, s := range w.cluster[1:] {
				s.pausedUntil = time.Hour
			}
		},
		checkRunning: func(w *simulation) {
			w.atLeaders(0, func(in *instance) {
				in.node.Step(in.localTime(), &core.Message{Type: core.MsgAppend, From: 9, To: in.id, Term: in.status.Term})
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
