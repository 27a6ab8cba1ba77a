package node

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/replica/detector"
	"github.com/raftbench/raftbench/bench/internal/replica/kv"
	"github.com/raftbench/raftbench/bench/internal/replica/wire"
)

// Faults is all that the faults in force do inside a node. Each one replaces the one before.
type Faults struct {
	Version   uint64 // calls that waited for a paused node may run in any order
	SyncDelay time.Duration
	SyncFails bool
	Bugs      []Bug
}

// Bug is a misbehaviour that the node carries out itself. It mirrors the controller's type.
type Bug struct {
	ID    int
	Name  string
	Mode  string
	Delay time.Duration
	Seed  uint64
	Once  bool
	Fatal bool
	Group int // from 1: the only group that it acts in; 0 is all
}

// The names of the bugs, which are those of the faults that plant them.
const (
	crashMidChange = "kill"
	staleReads     = "stale-reads"
	loseWrites     = "lose-writes"
	corrupt        = "corrupt"
	equivocate     = "equivocate"
	late           = "late"
)

// Evidence counts how often faults have acted in this process.
type Evidence struct {
	SlowSyncs, FailedSyncs int64
	BugCounts              map[string]int64
}

type faults struct {
	setting sync.Mutex
	version uint64

	crashMidChange, syncFails, losing atomic.Bool
	syncDelay                         atomic.Int64
	stale                             *kv.View // guarded by the machine's lock

	slowSyncs, failedSyncs, staleReads, lostWrites atomic.Int64
}

func (n *Node) setFaults(to Faults) {
	f := &n.faults
	f.setting.Lock()
	defer f.setting.Unlock()
	if to.Version <= f.version {
		return
	}
	f.version = to.Version
	bugs := map[string][]Bug{}
	for _, b := range to.Bugs {
		bugs[b.Name] = append(bugs[b.Name], b)
	}
	f.syncDelay.Store(int64(to.SyncDelay))
	f.syncFails.Store(to.SyncFails)
	f.crashMidChange.Store(bugs[crashMidChange] != nil)
	f.losing.Store(bugs[loseWrites] != nil)
	n.serveStale(bugs[staleReads] != nil)
	n.machine.setCorruptions(bugs[corrupt])
	if n.detector != nil {
		var delay time.Duration
		for _, b := range bugs[late] { // by default past the limit, but before the round closes
			delay += cmp.Or(b.Delay, detector.Limit(n.cfg.Detector.Interval)*7/5)
		}
		n.detector.Faults.Delay.Store(int64(delay))
		n.detector.Faults.Equivocate.Store(bugs[equivocate] != nil)
	}
}

func (n *Node) evidence() Evidence {
	f := &n.faults
	counts := map[string]int64{staleReads: f.staleReads.Load(), loseWrites: f.lostWrites.Load(), corrupt: n.machine.corruption.count.Load()}
	if n.detector != nil {
		counts[equivocate], counts[late] = n.detector.Faults.Contradicted.Load(), n.detector.Faults.Delayed.Load()
	}
	return Evidence{SlowSyncs: f.slowSyncs.Load(), FailedSyncs: f.failedSyncs.Load(), BugCounts: counts}
}

func (n *Node) serveStale(on bool) {
	n.machine.mu.Lock()
	defer n.machine.mu.Unlock()
	switch f := &n.faults; {
	case on && f.stale == nil:
		f.stale = n.machine.store.Freeze()
	case !on && f.stale != nil:
		f.stale.Release()
		f.stale = nil
	}
}

// reconfigure crashes the process, if a fault asked for that, once the library has begun to change the voters. No
// signal from outside could hit that millisecond.
func (n *Node) reconfigure(ctx context.Context, to []backends.Member) error {
	voters := func(members []backends.Member) []backends.Member {
		return slices.DeleteFunc(slices.Clone(members), func(m backends.Member) bool { return m.Learner })
	}
	if now := n.backend.Status(); !n.faults.crashMidChange.Load() || now.Changing || slices.Equal(voters(now.Members), voters(to)) {
		return n.backend.Reconfigure(ctx, to)
	}
	done := make(chan error, 1)
	go func() { done <- n.backend.Reconfigure(ctx, to) }()
	for ; len(done) == 0; runtime.Gosched() {
		if n.backend.Status().Changing {
			n.log.Warn("crashing in the middle of a membership change, as a fault asked")
			return syscall.Kill(os.Getpid(), syscall.SIGKILL)
		}
	}
	return <-done
}

func (f *faults) beforeSync(ctx context.Context, log *slog.Logger) func() error {
	return func() error {
		if f.syncFails.Load() {
			f.failedSyncs.Add(1)
			log.Warn("failing a sync, as a fault asked")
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
