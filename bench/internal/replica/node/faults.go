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

func (b Bug) actsIn(g *group) bool { return b.Group == 0 || b.Group == g.number+1 }

func actIn(bugs []Bug, g *group) bool {
	return slices.ContainsFunc(bugs, func(b Bug) bool { return b.actsIn(g) })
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

	crashMidChange atomic.Pointer[[]Bug]
	syncFails      atomic.Bool
	syncDelay      atomic.Int64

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
	f.crashMidChange.Store(new(bugs[crashMidChange]))
	for _, g := range n.groups {
		g.losing.Store(actIn(bugs[loseWrites], g))
		g.serveStale(actIn(bugs[staleReads], g))
	}
	n.setCorruptions(bugs[corrupt])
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
	counts := map[string]int64{staleReads: f.staleReads.Load(), loseWrites: f.lostWrites.Load(), corrupt: n.corruption.count.Load()}
	if n.detector != nil {
		counts[equivocate], counts[late] = n.detector.Faults.Contradicted.Load(), n.detector.Faults.Delayed.Load()
	}
	return Evidence{SlowSyncs: f.slowSyncs.Load(), FailedSyncs: f.failedSyncs.Load(), BugCounts: counts}
}

func (g *group) serveStale(on bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case on && g.stale == nil:
		g.stale = g.store.Freeze()
	case !on && g.stale != nil:
		g.stale.Release()
		g.stale = nil
	}
}

// reconfigure crashes the process, if a fault asked for that, once the library has begun to change the voters. No
// signal from outside could hit that millisecond.
func (g *group) reconfigure(ctx context.Context, to []backends.Member) error {
	voters := func(members []backends.Member) []backends.Member {
		return slices.DeleteFunc(slices.Clone(members), func(m backends.Member) bool { return m.Learner })
	}
	crashes := g.node.faults.crashMidChange.Load()
	if now := g.backend.Status(); crashes == nil || !actIn(*crashes, g) || now.Changing || slices.Equal(voters(now.Members), voters(to)) {
		return g.backend.Reconfigure(ctx, to)
	}
	done := make(chan error, 1)
	go func() { done <- g.backend.Reconfigure(ctx, to) }()
	for ; len(done) == 0; runtime.Gosched() {
		if g.backend.Status().Changing {
			g.log().Warn("crashing in the middle of a membership change, as a fault asked")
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

// loseWrite acknowledges a write as if it were applied, if the replica leads, and reports whether it did.
func (g *group) loseWrite(c *conn, req *wire.Request) bool {
	if !g.leads.Load() {
		return false
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	reply := wire.Reply{Status: wire.Done, ID: req.ID, Position: g.store.Revision(), Seen: g.store.Holds(req.Key)}
	if req.Op == backends.CAS && req.Expect == reply.Seen {
		reply.Status = wire.Swapped
	}
	g.node.faults.lostWrites.Add(1)
	c.reply(reply)
	return true
}
