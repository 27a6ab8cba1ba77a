package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/replica/detector"
	"github.com/raftbench/raftbench/bench/internal/replica/kv"
	"github.com/raftbench/raftbench/bench/internal/replica/wire"
	"github.com/raftbench/raftbench/bench/internal/trial/fault"
)

// Injection turns a fault inside the node on or off.
type Injection struct {
	Do      fault.Kind
	On      bool
	Mode    string
	Delay   time.Duration
	Lasting bool // it has a for, so it acts until it is turned off
	Seed    uint64
	Ask     bool // only return the count
}

// What a node logs before an end that a fault brought about.
const (
	SyncFailed    = "failing a sync, as a fault asked"
	CrashedMidway = "crashing in the middle of a membership change, as a fault asked"
)

type faults struct {
	crashMidway atomic.Bool
	syncDelay   atomic.Int64
	syncFails   atomic.Bool
	losing      atomic.Bool
	stale       *kv.View // guarded by the machine's lock
	slowSyncs   atomic.Int64
	staleReads  atomic.Int64
	lostWrites  atomic.Int64
}

// Inject returns how often the fault has acted in this process, as evidence that it took effect.
func (n *Node) Inject(in Injection) (int64, error) {
	f := &n.faults
	switch in.Do {
	case fault.Kill:
		f.crashMidway.Store(in.On)
		return 0, nil
	case fault.SlowDisk:
		if in.On {
			f.syncDelay.Store(int64(in.Delay))
		} else if !in.Ask {
			f.syncDelay.Store(0)
		}
		return f.slowSyncs.Load(), nil
	case fault.DiskError:
		if !in.Ask {
			f.syncFails.Store(in.On)
		}
		return 0, nil // its log and its end are the evidence
	case fault.LoseWrites:
		if !in.Ask {
			f.losing.Store(in.On)
		}
		return f.lostWrites.Load(), nil
	case fault.StaleReads:
		if !in.Ask {
			n.serveStale(in.On)
		}
		return f.staleReads.Load(), nil
	case fault.Corrupt:
		return n.corrupt(in), nil
	case fault.Equivocate, fault.Late:
		return n.misbehave(in), nil
	}
	return 0, fmt.Errorf("a node cannot inject %q", in.Do)
}

func (n *Node) serveStale(on bool) {
	n.machine.mu.Lock()
	defer n.machine.mu.Unlock()
	f := &n.faults
	if f.stale != nil {
		f.stale.Release()
	}
	if f.stale = nil; on {
		f.stale = n.machine.store.Freeze()
	}
}

// reconfigure crashes the process, if a fault asked for that, once the library has begun to change the voters. No
// signal from outside could hit that millisecond.
func (n *Node) reconfigure(ctx context.Context, to []backends.Member) error {
	voters := func(members []backends.Member) []backends.Member {
		return slices.DeleteFunc(slices.Clone(members), func(m backends.Member) bool { return m.Learner })
	}
	if now := n.backend.Status(); !n.faults.crashMidway.Load() || now.Changing || slices.Equal(voters(now.Members), voters(to)) {
		return n.backend.Reconfigure(ctx, to)
	}
	done := make(chan error, 1)
	go func() { done <- n.backend.Reconfigure(ctx, to) }()
	for ; len(done) == 0; runtime.Gosched() {
		if n.backend.Status().Changing {
			n.log.Warn(CrashedMidway)
			return syscall.Kill(os.Getpid(), syscall.SIGKILL)
		}
	}
	return <-done
}

// misbehave has no effect on a node that runs no detector.
func (n *Node) misbehave(in Injection) int64 {
	if n.detector == nil {
		return 0
	}
	f := &n.detector.Faults
	if in.Do == fault.Equivocate {
		before := f.Contradicted.Load()
		if !in.Ask {
			f.Equivocate.Store(in.On)
		}
		return before
	}
	before := f.Delayed.Load()
	if in.On { // by default past the limit, but before the round closes
		f.Delay.Store(int64(cmp.Or(in.Delay, detector.Limit(n.cfg.Detector.Interval)*7/5)))
	} else if !in.Ask {
		f.Delay.Store(0)
	}
	return before
}

func (f *faults) beforeSync(ctx context.Context, log *slog.Logger) func() error {
	return func() error {
		if f.syncFails.Load() {
			log.Warn(SyncFailed)
			return errors.New("injected disk error")
		}
		if delay := time.Duration(f.syncDelay.Load()); delay > 0 {
			f.slowSyncs.Add(1)
			select {
			case <-time.After(delay):
			case <-ctx.Done():
			}
		}
		return nil
	}
}

// loseWrites returns the commands to propose. Under the fault, it acknowledges the others as if they were applied.
func (n *Node) loseWrites(c *conn, cmds [][]byte) [][]byte {
	if !n.faults.losing.Load() || !n.leads.Load() {
		return cmds
	}
	n.machine.mu.Lock()
	defer n.machine.mu.Unlock()
	var kept [][]byte
	var out []byte
	for _, cmd := range cmds {
		var req wire.Request
		if req.Decode(cmd) != nil || req.Op == wire.Open {
			kept = append(kept, cmd)
			continue
		}
		store := n.machine.store
		reply := wire.Reply{Status: wire.Done, ID: req.ID, Position: store.Revision(), Seen: store.Holds(req.Key)}
		if req.Op == backends.CAS && req.Expect == reply.Seen {
			reply.Status = wire.Swapped
		}
		out = wire.AppendReply(out, &reply)
		n.faults.lostWrites.Add(1)
	}
	c.send(out)
	return kept
}
