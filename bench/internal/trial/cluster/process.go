package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/machine/control"
	"github.com/raftbench/raftbench/bench/internal/replica/node"
)

// Role is the argument of the child command that makes a process a node.
const Role = "node"

// Node is one replica, over all its restarts. Faults may overlap, so it counts those that hold it down or paused.
type Node struct {
	ID   backends.NodeID
	Name string
	Host *Host

	cluster       *Cluster
	seat          int // decides its machine and region
	config        node.Config
	clientAddress string

	answers atomic.Bool  // it runs, and is not paused
	retired atomic.Bool  // shut down for good
	leaving atomic.Bool  // its data is being deleted, so its end is no surprise
	told    atomic.Int64 // how often its log said that a fault would end it
	knows   atomic.Int64 // how many nodes of the roster

	life   sync.Mutex // held while it starts or stops
	downs  int
	pauses int

	mu     sync.Mutex
	starts int
	seen   uint64 // the last event of this incarnation
}

// Member returns the node as a voter.
func (n *Node) Member() backends.Member { return backends.Member{ID: n.ID, Address: n.config.Address} }

// Caller reaches the node's process.
func (n *Node) Caller() control.Caller { return n.Host.Child(n.Name) }

// Answers reports whether the node runs and is not paused.
func (n *Node) Answers() bool { return n.answers.Load() }

// Starts returns how many processes the node has had.
func (n *Node) Starts() int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.starts
}

// DiedError means that a process ended though nothing killed it.
type DiedError struct {
	Name, Exit string
	Log        string // its end
}

func (e *DiedError) Error() string {
	return fmt.Sprintf("%s died by itself (%s). Its log ends:\n%s", e.Name, e.Exit, e.Log)
}

// Died describes the end of a host's child.
func Died(ctx context.Context, h *Host, name, exit string) *DiedError {
	var log bytes.Buffer
	if err := h.Get(ctx, name+".log", &log); err != nil {
		return &DiedError{name, exit, err.Error()}
	}
	const shown = 20
	lines := strings.Split(strings.TrimSpace(log.String()), "\n")
	from := max(0, len(lines)-shown)
	// The cause of a panic comes before pages of stacks.
	for i, line := range lines[:from] {
		if strings.HasPrefix(line, "panic: ") || strings.HasPrefix(line, "fatal error: ") {
			from = i
		}
	}
	return &DiedError{name, exit, "  " + strings.Join(lines[from:min(from+shown, len(lines))], "\n  ")}
}

// openTimeout leaves time to load a large snapshot.
const openTimeout = 5 * time.Minute

func (n *Node) start(ctx context.Context) error {
	if err := n.Host.Start(ctx, n.Name, Role, nil); err != nil {
		return err
	}
	n.mu.Lock()
	n.starts++
	n.seen = 0
	n.mu.Unlock()
	if n.config.Detector != nil {
		n.config.Detector.Roster = n.cluster.Roster()
		n.knows.Store(int64(len(n.config.Detector.Roster.Addresses)))
	}
	opening, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	if _, err := node.CallStart.Call(opening, n.Caller(), n.config); opening.Err() != nil && ctx.Err() == nil {
		return fmt.Errorf("%s did not start within %s. Its log ends:\n%s", n.Name, openTimeout, Died(ctx, n.Host, n.Name, "").Log)
	} else if errors.Is(err, control.ErrGone) {
		process, _ := n.Host.Wait(ctx, n.Name) // without it, the message only lacks the status
		return Died(ctx, n.Host, n.Name, process.Exit)
	} else if err != nil {
		return fmt.Errorf("starting %s: %w", n.Name, err)
	}
	n.answers.Store(true)
	running, ended := context.WithCancel(n.cluster.ctx)
	n.cluster.watchers.Go(func() {
		defer ended()
		n.watch(running)
	})
	n.cluster.watchers.Go(func() {
		for Sleep(running, 100*time.Millisecond) {
			_, _ = n.Poll(running) // a node that is slow now is asked again
		}
	})
	return nil
}

func (n *Node) watch(ctx context.Context) {
	process, err := n.Host.Wait(ctx, n.Name)
	switch {
	case ctx.Err() != nil:
	case err != nil:
		n.cluster.Fail(err)
	case !process.Killed && !n.leaving.Load():
		synced, _ := n.Logged(ctx, node.SyncFailed) // without its log, nothing excuses it
		midway, _ := n.Logged(ctx, node.CrashedMidway)
		if told := int64(synced + midway); n.told.Swap(told) == told && ctx.Err() == nil {
			n.cluster.Fail(Died(ctx, n.Host, n.Name, process.Exit))
		}
	}
}

// Logged returns how often the node's processes have logged a message.
func (n *Node) Logged(ctx context.Context, message string) (int, error) {
	var log bytes.Buffer
	err := n.Host.Get(ctx, n.Name+".log", &log)
	return bytes.Count(log.Bytes(), []byte(message)), err
}

// Kill ends the node's process until Revive, and reports whether it was running.
func (n *Node) Kill(ctx context.Context) (bool, error) {
	n.life.Lock()
	defer n.life.Unlock()
	if n.downs++; n.downs > 1 || n.retired.Load() {
		return false, nil
	}
	n.answers.Store(false)
	return true, n.Host.Kill(ctx, n.Name)
}

// Revive undoes one Kill, and with the last starts the node from its data.
func (n *Node) Revive(ctx context.Context) error {
	n.life.Lock()
	defer n.life.Unlock()
	if n.downs--; n.downs > 0 || n.retired.Load() {
		return nil
	}
	return n.start(ctx)
}

// Pause stops the node's process until Resume, and reports whether the operating system then saw it stopped.
func (n *Node) Pause(ctx context.Context) (bool, error) {
	n.life.Lock()
	defer n.life.Unlock()
	if n.pauses++; n.downs > 0 || n.retired.Load() {
		return false, nil
	}
	n.answers.Store(false)
	err := n.Host.Pause(ctx, n.Name)
	return err == nil, ignoreGone(err)
}

// Resume undoes one Pause.
func (n *Node) Resume(ctx context.Context) error {
	n.life.Lock()
	defer n.life.Unlock()
	if n.pauses--; n.pauses > 0 || n.downs > 0 || n.retired.Load() {
		return nil
	}
	n.answers.Store(true)
	return ignoreGone(n.Host.Resume(ctx, n.Name))
}

// ignoreGone leaves a process that has ended to its watcher.
func ignoreGone(err error) error {
	if errors.Is(err, control.ErrGone) {
		return nil
	}
	return err
}

// Retire shuts down a node that is no member any more, and frees its disk.
func (n *Node) Retire(ctx context.Context) error {
	n.life.Lock()
	defer n.life.Unlock()
	n.leaving.Store(true)
	if _, err := n.Poll(ctx); err == nil {
		brief, cancel := context.WithTimeout(ctx, 5*time.Second)
		_, _ = node.CallDiscard.Call(brief, n.Caller(), struct{}{}) // what is left goes with the trial
		cancel()
	}
	n.retired.Store(true)
	n.answers.Store(false)
	if err := n.Host.Kill(ctx, n.Name); err != nil {
		return err
	}
	return n.cluster.Moved(ctx, n.cluster.Directory())
}
