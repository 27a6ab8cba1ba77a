package cluster

import (
	"context"
	"errors"
	"time"

	"github.com/raftbench/raftbench/bench/internal/machine/control"
)

// shutdownTimeout is how long a process may take over SIGTERM before it is killed, as a service manager would.
const shutdownTimeout = 30 * time.Second

// Leave notes that the node is being removed from the cluster. Its process may then exit, and is not started again.
func (n *Node) Leave() { n.change(func() { n.leaving = true }) }

// Restart shuts the node's process down in an orderly way, and returns once the next one serves. A node that a fault
// holds down or paused is left to that fault.
func (n *Node) Restart(ctx context.Context) error {
	p, err := n.signalToRestart(nil, func() error { return n.Host.Terminate(ctx, n.Name) })
	if p != nil && err == nil {
		select {
		case <-p.ctx.Done(): // its watcher has started the next
		case <-time.After(shutdownTimeout):
			_, err = n.signalToRestart(p, func() error { return n.Host.Kill(ctx, n.Name) })
			<-p.ctx.Done()
		}
	}
	if err != nil {
		return err
	}
	return n.cluster.Await(ctx, n.ID)
}

// signalToRestart signals the node's process, and returns it. It returns nil if none runs, or if only is set and
// another does.
func (n *Node) signalToRestart(only *process, signal func() error) (p *process, err error) {
	n.signals.Lock()
	defer n.signals.Unlock()
	n.change(func() {
		if n.process.live() && (only == nil || only == n.process) {
			p, n.process.restarting = n.process, true
		}
	})
	if p == nil {
		return nil, nil
	}
	if err = signal(); errors.Is(err, control.ErrGone) {
		err = nil
	}
	return p, err
}
