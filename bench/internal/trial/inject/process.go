package inject

import (
	"context"
	"fmt"
	"time"

	"github.com/raftbench/raftbench/bench/internal/trial/cluster"
	"github.com/raftbench/raftbench/bench/internal/trial/fault"
)

func (s *shot) kill(ctx context.Context) error {
	switch s.Mode {
	case fault.Rolling:
		return s.roll(ctx)
	case fault.MidChange:
		return s.crashMidway(ctx)
	}
	s.begin()
	killed, err := s.each(func(n *cluster.Node) (bool, error) { return n.Kill(ctx) })
	if err != nil {
		return err
	}
	s.saw(len(killed) > 0, fmt.Sprintf("the processes of nodes %v ended on SIGKILL", killed))
	if len(killed) == 0 {
		s.saw(false, "it was down already")
	}
	s.last()
	_, err = s.each(func(n *cluster.Node) (bool, error) { return true, n.Revive(ctx) })
	return err
}

// arm tells the targets of a mid-change kill, before the change can begin.
func (s *shot) arm(ctx context.Context) {
	if s.Mode != fault.MidChange {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_, _ = s.each(func(n *cluster.Node) (bool, error) { // one that is not armed shows as a fault with no effect
		_, err := s.tell(ctx, n, true)
		return true, err
	})
}

// crashMidway waits for the armed node that leads the change to kill itself.
func (s *shot) crashMidway(ctx context.Context) error {
	s.saw(false, "no target led a change of voters")
	waiting, hit := context.WithCancel(s.run.load)
	defer hit()
	_, err := s.each(func(n *cluster.Node) (bool, error) {
		if process, err := n.Host.Wait(waiting, n.Name); err != nil || process.Killed {
			_, _ = s.tell(s.run.load, n, false) // only fails if there is nothing left to disarm
			return false, nil
		}
		hit()
		s.begin()
		s.record.Targets = []uint64{uint64(n.ID)}
		s.saw(true, fmt.Sprintf("node %d ended on SIGKILL while its library reported a change of voters under way", n.ID))
		return true, restart(ctx, n, s.last)
	})
	return err
}

// restart takes over a node that ended itself, and starts it again after wait.
func restart(ctx context.Context, n *cluster.Node, wait func()) error {
	if _, err := n.Kill(ctx); err != nil {
		return err
	}
	wait()
	return n.Revive(ctx)
}

// roll gives each target an equal turn, and keeps it down for the first half of that.
func (s *shot) roll(ctx context.Context) error {
	s.begin()
	turn, restarted := s.For/time.Duration(len(s.aim.Targets)), 0
	for i, id := range s.aim.Targets {
		from := s.began.Add(time.Duration(i) * turn)
		if !cluster.Sleep(s.run.load, time.Until(from)) {
			break
		}
		n := s.run.cluster.Node(id)
		killed, err := n.Kill(ctx)
		if err != nil {
			return err
		}
		cluster.Sleep(s.run.load, time.Until(from.Add(turn/2)))
		if err := n.Revive(ctx); err != nil {
			return err
		}
		if killed {
			restarted++
		}
	}
	s.healed()
	s.saw(restarted == len(s.aim.Targets), fmt.Sprintf("%d of %d nodes ended on SIGKILL and restarted", restarted, len(s.aim.Targets)))
	return nil
}

func (s *shot) pause(ctx context.Context) error {
	s.begin()
	stopped, err := s.each(func(n *cluster.Node) (bool, error) { return n.Pause(ctx) })
	if err != nil {
		return err
	}
	s.saw(len(stopped) > 0, fmt.Sprintf("the operating system showed nodes %v as stopped", stopped))
	if len(stopped) == 0 {
		s.saw(false, "it was down already")
	}
	s.last()
	_, err = s.each(func(n *cluster.Node) (bool, error) { return true, n.Resume(ctx) })
	return err
}
