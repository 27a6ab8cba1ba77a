package system

import (
	"context"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/machine/agent"
)

// catchingUp applies one more entry at each look, until it is stuck or done.
type catchingUp struct{ applied, stuckAt, doneAt uint64 }

func (c *catchingUp) Compare(context.Context) Convergence {
	c.applied = min(c.applied+1, c.stuckAt)
	return Convergence{Slowest: c.applied, Final: c.applied == c.doneAt}
}

func TestConvergeWaitsOnlyWhileThereIsProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if c := Converge(t.Context(), &catchingUp{stuckAt: 200, doneAt: 200}, time.Second); !c.Final {
			t.Errorf("a member that takes four timeouts to catch up was given up: %+v", c)
		}
		if c := Converge(t.Context(), &catchingUp{stuckAt: 3, doneAt: 200}, ProgressTimeout(0)); c.Final || c.Slowest != 3 {
			t.Errorf("%+v", c)
		}
	})
}

func TestConditionsAddUp(t *testing.T) {
	sum := Condition{Paused: true, SyncDelay: 1, Bugs: []Bug{{ID: 1}}}.And(Condition{SyncDelay: 2, Bugs: []Bug{{ID: 2, Fatal: true}}})
	if !sum.Paused || sum.Down || sum.SyncDelay != 3 || len(sum.Bugs) != 2 || !sum.Fatal() || (Condition{Down: true}).Fatal() {
		t.Errorf("%+v", sum)
	}
}

func TestLearnersAreNotVoters(t *testing.T) {
	if got := Numbers(Voters([]backends.Member{{ID: 1}, {ID: 2, Learner: true}, {ID: 3}})); !slices.Equal(got, []uint64{1, 3}) {
		t.Error(got)
	}
}

type logged struct {
	agent.Agent
	log string
}

func (l logged) Get(_ context.Context, _ string, w io.Writer) error {
	_, err := io.WriteString(w, l.log)
	return err
}

func TestADeathShowsThePanicAndNotItsStacks(t *testing.T) {
	c := Child{Name: "node-2", Host: &Host{Agent: logged{log: "early\npanic: the cause\n" + strings.Repeat("stack\n", 100) + "last"}}}
	got := c.Died(t.Context(), "exit status 2").Error()
	if !strings.Contains(got, "node-2 died by itself (exit status 2)") || !strings.Contains(got, "the cause") || strings.Contains(got, "last") {
		t.Error(got)
	}
}
