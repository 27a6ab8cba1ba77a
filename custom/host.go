package custom

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/raftbench/raftbench/custom/internal/core"
	"github.com/raftbench/raftbench/custom/internal/replica"
	"github.com/raftbench/raftbench/internal/transport"
)

// MaxGroup is the highest number that a group may have.
const MaxGroup = 1<<16 - 1

// decisionLevel is below that of a Node by itself. When a host fails, thousands of groups hold elections at once, and
// writing down their reasons would slow them enough to time out.
const decisionLevel = slog.LevelDebug

// ErrNoGroup means that a Host has no open group of that number.
var ErrNoGroup = errors.New("no such group is open on this host")

// GroupConfig is what each group of a Host has of its own. Members, Machine and LeaderChanged mean what they do in Config.
type GroupConfig struct {
	// Number names the group on every host, from 0 to MaxGroup. Small numbers cost least.
	Number int
	// Members are hosts, each under the same id and address in all groups. Groups need not have the same members.
	Members []Member
	// Machine's methods may run at the same time as those of other groups.
	Machine StateMachine
	// LeaderChanged should not block, since one goroutine calls it for all groups.
	LeaderChanged func(leader, term uint64)
}

// Host is one server's part in many Raft groups. Its methods are safe for concurrent use.
//
// The groups share one log, in which one write and one sync serve all that are waiting, and one connection to each peer.
// No group has a goroutine or a timer. An idle one holds no buffer and sends no message of its own: one heartbeat to
// each peer stands for all of them, and they fail over as quickly as busy ones.
type Host struct {
	cfg        Config
	coreConfig core.Config
	started    time.Time
	log        *replica.Shared
	transport  *transport.Transport
	ctx        context.Context // ends once every group has finished its work
	cancel     context.CancelFunc
	running    sync.WaitGroup
	close      func() error

	// A goroutine that holds a group's lock may take the locks of these, and never the other way round.
	outbox                            outbox
	timers                            timers
	writes, applies, fetches, reports queue
	wakeReclaimer                     chan struct{}
	streams                           streamLimit

	mu     sync.Mutex               // held to open or remove a group, and to stop
	err    error                    // why the Host stopped
	groups atomic.Pointer[[]*group] // by number; replaced, and never changed
}

// OpenHost starts a server with these groups, each from what it has stored in cfg.Dir. The Members, Machine and
// LeaderChanged of cfg must be unset, and its other fields hold for every group. A failure in any group stops them all.
//
// The folder of a Host cannot be opened by Open, nor the other way round, and a Host talks only to other Hosts.
func OpenHost(cfg Config, groups ...GroupConfig) (*Host, error) {
	h, err := openHost(cfg, groups)
	cfg.closeListenerIf(err)
	return h, err
}

func openHost(cfg Config, configs []GroupConfig) (*Host, error) {
	if cfg.Members != nil || cfg.Machine != nil || cfg.LeaderChanged != nil {
		return nil, errors.New("raft configuration: a Host takes Members, Machine and LeaderChanged for each group, in GroupConfig")
	}
	cfg, coreConfig, err := cfg.complete()
	if err != nil {
		return nil, err
	}
	coreConfig.Explain = cfg.Log.Enabled(context.Background(), decisionLevel)
	// A group among many is written less often, and a notice after each write would double its messages.
	coreConfig.NoticeDelay = 20 * time.Millisecond
	coreConfig.Heartbeats = core.NewHeartbeats(coreConfig.Heartbeat, coreConfig.ElectionMin)
	h := &Host{cfg: cfg, coreConfig: coreConfig, wakeReclaimer: make(chan struct{}, 1)}
	h.groups.Store(new([]*group))
	if h.log, err = replica.OpenShared(cfg.Dir, cfg.logstore()); err != nil {
		return nil, err
	}
	groups, err := h.recoverGroups(configs, 0)
	if err == nil {
		err = h.start()
	}
	if err != nil {
		return nil, errors.Join(err, h.log.Close())
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.startGroups(groups)
	return h, nil
}

func (h *Host) start() (err error) {
	h.ctx, h.cancel = context.WithCancel(context.Background())
	h.close = sync.OnceValue(h.shutDown)
	for _, q := range []*queue{&h.writes, &h.applies, &h.fetches, &h.reports} {
		q.wake = make(chan struct{}, 1)
	}
	h.outbox.wake = make(chan struct{}, 1)
	h.timers.timer = time.NewTimer(0)
	h.started = time.Now() // time spent on recovery is not silence from a leader

	listen := h.cfg.transport()
	listen.Receive, listen.AfterReceive, listen.Stream, listen.Unreachable = h.receive, h.applyQueued, h.receiveSnapshot, h.outbox.markLost
	if h.transport, err = transport.Listen(listen); err != nil {
		return err
	}
	for _, loop := range []func(){h.timerLoop, h.sendLoop, h.writeLoop, h.reclaimLoop, h.fetchLoop, h.reportLoop} {
		h.running.Go(loop)
	}
	for range runtime.GOMAXPROCS(0) {
		h.running.Go(func() { h.serve(h.applies.wake, h.applyQueued) })
	}
	return nil
}

func (h *Host) now() time.Duration { return time.Since(h.started) }

// OpenGroup starts another group, from what it has stored if it was open before. Closing its Node stops it again.
func (h *Host) OpenGroup(cfg GroupConfig) (*Node, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.err != nil {
		return nil, h.err
	}
	groups, err := h.recoverGroups([]GroupConfig{cfg}, h.now())
	if err != nil {
		return nil, err
	}
	h.startGroups(groups)
	return groups[0].Node, nil
}

// recoverGroups makes groups that are ready to start.
func (h *Host) recoverGroups(configs []GroupConfig, now time.Duration) ([]*group, error) {
	taken := map[int]bool{}
	for _, g := range *h.groups.Load() {
		if g != nil {
			taken[g.number] = true
		}
	}
	limits := shareLimits(h.coreConfig, len(taken)+len(configs))
	groups := make([]*group, len(configs))
	for i, cfg := range configs {
		var err error
		switch {
		case cfg.Number < 0 || cfg.Number > MaxGroup:
			return nil, fmt.Errorf("group %d: its number must be from 0 to %d", cfg.Number, MaxGroup)
		case taken[cfg.Number]:
			return nil, fmt.Errorf("group %d is open already", cfg.Number)
		}
		if groups[i], err = h.recoverGroup(cfg, limits, now); err != nil {
			return nil, err
		}
		taken[cfg.Number] = true
	}
	return groups, nil
}

// shareLimits lowers the limits on a group's memory as the groups grow in number. The floors keep a hot group fast.
func shareLimits(cfg core.Config, groups int) core.Config {
	share := func(total, least, most int) int { return min(max(total/max(groups, 1), least), most) }
	cfg.MaxAppendBytes = share(8<<20, 32<<10, 512<<10)
	cfg.MaxInflightBytes = share(32<<20, 1<<20, 8<<20)
	cfg.CacheBytes = share(128<<20, 256<<10, 8<<20)
	return cfg
}

// startGroups lets groups send and receive. The caller holds the Host's lock.
func (h *Host) startGroups(groups []*group) {
	table := append([]*group(nil), *h.groups.Load()...)
	for _, g := range groups {
		g.started, g.network.transport = h.started, h.transport
		for len(table) <= g.number {
			table = append(table, nil)
		}
		table[g.number] = g
	}
	h.groups.Store(&table)
	now := h.now()
	for _, g := range groups {
		g.mu.Lock()
		g.collect(now)
		g.mu.Unlock()
	}
	h.startWork()
}

func (h *Host) remove(g *group) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.err == nil {
		table := append([]*group(nil), *h.groups.Load()...)
		table[g.number] = nil
		h.groups.Store(&table)
	}
}

func (h *Host) group(number int) *group {
	if table := *h.groups.Load(); number >= 0 && number < len(table) {
		return table[number]
	}
	return nil
}

// eachGroup calls f for every open group, under that group's lock.
func (h *Host) eachGroup(f func(*group)) {
	for _, g := range *h.groups.Load() {
		if g != nil {
			g.mu.Lock()
			f(g)
			g.mu.Unlock()
		}
	}
}

// Group returns the Node of a group, or nil if that group is not open. Its Status counts the syncs of the whole Host.
func (h *Host) Group(number int) *Node {
	if g := h.group(number); g != nil {
		return g.Node
	}
	return nil
}

// Proposal is commands for one group, and what became of them.
type Proposal struct {
	Group    int
	Commands [][]byte

	Accepted int
	Err      error
}

// Propose does what Node.Propose does for each proposal, and fills in Accepted and Err. They all go out in one write
// to each peer, and share a sync.
func (h *Host) Propose(proposals []Proposal) {
	now := h.now()
	for i := range proposals {
		p := &proposals[i]
		p.Accepted, p.Err = 0, ErrNoGroup
		if g := h.group(p.Group); g != nil {
			p.Accepted, p.Err = g.propose(now, p.Commands)
		}
	}
	h.writes.signal()
	h.sendQueued()
}

// startWork wakes the goroutine of each kind of work that is waiting.
func (h *Host) startWork() {
	h.writes.signal()
	h.applies.signal()
	h.outbox.signal()
}

// serve calls work after each signal, until the Host has stopped.
func (h *Host) serve(signals <-chan struct{}, work func()) {
	for {
		select {
		case <-signals:
			work()
		case <-h.ctx.Done():
			return
		}
	}
}

// Close stops every group, and releases the folder and the port. It waits for the state machines and for
// LeaderChanged, and so must not be called from them.
func (h *Host) Close() error { return h.close() }

func (h *Host) shutDown() error {
	h.stop(ErrStopped)
	err := h.transport.Close()
	for _, g := range *h.groups.Load() {
		if g != nil {
			err = errors.Join(err, g.Close())
		}
	}
	h.cancel()
	h.running.Wait()
	return errors.Join(err, h.log.Close())
}

// stop makes every group ignore its inputs, and reports whether they were running.
func (h *Host) stop(cause error) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.err != nil {
		return false
	}
	h.err = cause
	h.eachGroup(func(g *group) { g.stop(cause) })
	return true
}

// fail stops the Host for good: after a failed sync, nobody knows what the disk holds.
func (h *Host) fail(err error) {
	if !h.stop(fmt.Errorf("%w: %w", ErrStopped, err)) {
		return
	}
	h.cfg.Log.Error("raft host stopped", "error", err)
	if h.cfg.Failed != nil {
		go h.cfg.Failed(err) // not waited for, so that it may call Close
	}
}
