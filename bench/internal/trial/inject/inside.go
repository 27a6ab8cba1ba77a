package inject

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/raftbench/raftbench/bench/internal/machine/control"
	"github.com/raftbench/raftbench/bench/internal/replica/node"
	"github.com/raftbench/raftbench/bench/internal/trial/cluster"
	"github.com/raftbench/raftbench/bench/internal/trial/fault"
)

// counted says what a node counts for each fault that runs inside it.
var counted = map[fault.Kind]string{
	fault.SlowDisk:   "syncs were delayed",
	fault.StaleReads: "reads were answered from an old state",
	fault.LoseWrites: "writes were acknowledged and dropped",
	fault.Corrupt:    "values were damaged",
	fault.Equivocate: "false statements were signed",
	fault.Late:       "statements were held back",
}

// inside runs a fault that the node carries out itself.
func (s *shot) inside(ctx context.Context) error {
	var total atomic.Int64
	lasting, over := s.span(ctx)
	defer over()
	_, err := s.each(func(n *cluster.Node) (bool, error) {
		count, err := s.hold(ctx, lasting, n)
		total.Add(count)
		return true, err
	})
	s.saw(total.Load() > 0, fmt.Sprintf("%d %s", total.Load(), counted[s.Do]))
	return err
}

// span begins the fault, and returns a context that ends when it heals, and a function that waits for that.
func (s *shot) span(ctx context.Context) (context.Context, func()) {
	s.begin()
	lasting, heal := context.WithCancel(ctx)
	var timer sync.WaitGroup
	timer.Go(func() {
		s.last()
		heal()
	})
	return lasting, timer.Wait
}

// hold keeps a fault on in a node while it lasts, through restarts, and returns how often it acted. It asks all
// along, since a process that is killed or replaced takes its count with it.
func (s *shot) hold(ctx, lasting context.Context, n *cluster.Node) (acted int64, err error) {
	var last int64
	starts := 0 // the process in which it is on
	note := func(count int64, err error) error {
		if err == nil && count > last {
			acted, last = acted+count-last, count
		}
		if errors.Is(err, control.ErrGone) || errors.Is(err, context.Canceled) {
			return nil
		}
		return err
	}
	once := s.Do == fault.Corrupt && s.For == 0 && !s.Forever
	for pause := time.Duration(0); err == nil && (pause == 0 || cluster.Sleep(lasting, pause)); pause = 100 * time.Millisecond {
		if now := n.Starts(); now == starts {
			err = note(node.CallInject.Call(lasting, n.Caller(), node.Injection{Do: s.Do, Ask: true}))
		} else if starts == 0 || !once {
			if count, err := s.tell(lasting, n, true); err == nil {
				starts, last = now, count
			}
		}
	}
	if count, offErr := s.tell(ctx, n, false); err == nil && n.Starts() == starts {
		err = note(count, offErr)
	}
	return acted, err
}

// tell waits for a node that is paused or starting.
func (s *shot) tell(ctx context.Context, n *cluster.Node, on bool) (int64, error) {
	in := node.Injection{Do: s.Do, On: on, Mode: s.Mode, Delay: s.Delay, Lasting: s.For > 0 || s.Forever, Seed: s.run.cluster.Trial.Seed + uint64(s.index)}
	return node.CallInject.Call(ctx, n.Caller(), in)
}

// diskError fails the trial if a node goes on after a sync has failed.
func (s *shot) diskError(ctx context.Context) error {
	lasting, over := s.span(ctx)
	defer over()
	stopped, err := s.each(func(n *cluster.Node) (bool, error) {
		before, err := n.Logged(ctx, node.SyncFailed)
		if err != nil {
			return false, err
		}
		if _, err := s.hold(ctx, lasting, n); err != nil {
			return false, err
		}
		if after, err := n.Logged(ctx, node.SyncFailed); err != nil || after == before {
			return false, err
		}
		const grace = 10 * time.Second
		waiting, cancel := context.WithTimeout(ctx, grace)
		defer cancel()
		if _, err := n.Host.Wait(waiting, n.Name); err != nil {
			return true, fmt.Errorf("%s did not stop within %s of a failed sync: %w", n.Name, grace, err)
		}
		return true, restart(ctx, n, func() {})
	})
	s.saw(len(stopped) > 0, fmt.Sprintf("nodes %v had a sync fail, and stopped", stopped))
	if len(stopped) == 0 {
		s.record.Evidence = "no sync was made"
	}
	return err
}

func (s *shot) transfer(ctx context.Context) {
	c, to := s.run.cluster, s.aim.Targets[0]
	s.begin()
	defer s.healed()
	leader, err := c.Leader(ctx)
	if err == nil && leader == to {
		err = fmt.Errorf("node %d leads already", to)
	}
	if err == nil {
		err = c.Transfer(ctx, leader, to)
	}
	if err != nil {
		s.saw(false, err.Error())
		return
	}
	s.saw(true, fmt.Sprintf("node %d took over from node %d", to, leader))
}

func (s *shot) snapshot(ctx context.Context) {
	s.begin()
	defer s.healed()
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	took, err := s.each(func(n *cluster.Node) (bool, error) {
		if !n.Answers() {
			return false, nil
		}
		_, err := node.CallSnapshot.Call(ctx, n.Caller(), struct{}{})
		return err == nil, err
	})
	s.saw(len(took) > 0, fmt.Sprintf("nodes %v made a snapshot durable", took))
	if err != nil {
		s.record.Evidence += "; another said: " + err.Error()
	}
}
