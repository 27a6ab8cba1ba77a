package custom_test

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/raftbench/raftbench/custom"
	"github.com/raftbench/raftbench/internal/transport"
)

// testHost is a Host with a server for each group.
type testHost struct {
	*custom.Host
	cfg     custom.Config
	members []custom.Member
	groups  []*server
}

func (h *testHost) groupConfig(number int) custom.GroupConfig {
	h.groups[number] = &server{}
	return custom.GroupConfig{Number: number, Members: h.members, Machine: h.groups[number]}
}

func (h *testHost) open(t testing.TB) {
	t.Helper()
	var configs []custom.GroupConfig
	for number := range h.groups {
		configs = append(configs, h.groupConfig(number))
	}
	host, err := custom.OpenHost(h.cfg, configs...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { host.Close() })
	h.Host = host
	for number, g := range h.groups {
		g.Node = host.Group(number)
	}
}

// startHosts opens a cluster in which only the first host is quick to campaign, and returns once that leads every group.
func startHosts(t testing.TB, size, groups int, tune func(*custom.Config)) []*testHost {
	t.Helper()
	hosts := make([]*testHost, size)
	members := make([]custom.Member, size)
	for i := range hosts {
		port := reserve(t)
		members[i] = custom.Member{ID: uint64(i + 1), Address: port.Addr().String()}
		hosts[i] = &testHost{members: members, groups: make([]*server, groups), cfg: custom.Config{
			ID: uint64(i + 1), Dir: t.TempDir(), Listen: members[i].Address, Listener: port, NoCheckQuorum: true,
			Heartbeat: 20 * time.Millisecond, ElectionTimeout: time.Hour,
		}}
	}
	hosts[0].cfg.ElectionTimeout = 150 * time.Millisecond
	for _, h := range hosts {
		if tune != nil {
			tune(&h.cfg)
		}
		h.open(t)
		h.cfg.Listener = nil
	}
	for _, g := range hosts[0].groups {
		eventually(t, "host 1 leads", func() bool { return g.Status().Commit > 0 })
	}
	return hosts
}

// proposeToAll gives each group its own number as a command, in one call.
func (h *testHost) proposeToAll(t testing.TB) {
	t.Helper()
	proposals := make([]custom.Proposal, len(h.groups))
	for i := range proposals {
		proposals[i] = custom.Proposal{Group: i, Commands: [][]byte{fmt.Append(nil, i)}}
	}
	h.Propose(proposals)
	for _, p := range proposals {
		if p.Accepted != 1 || p.Err != nil {
			t.Fatalf("%+v", p)
		}
	}
}

func (h *testHost) awaitAll(t testing.TB, times int) {
	t.Helper()
	for i, g := range h.groups {
		g.await(t, strings.Repeat(fmt.Sprint(i), times))
	}
}

func TestOpenHostNamesWhatIsWrong(t *testing.T) {
	good := custom.GroupConfig{Number: 1, Machine: &notebook{}}
	for want, groups := range map[string][]custom.GroupConfig{
		"group 1 is open already":  {good, good},
		"must be from 0 to 65535":  {{Number: -1, Machine: &notebook{}}},
		"group 2: the Machine":     {good, {Number: 2}},
		"is not among its Members": {{Machine: &notebook{}, Members: []custom.Member{{ID: 2, Address: "a:1"}}}},
	} {
		if _, err := custom.OpenHost(custom.Config{ID: 1, Dir: t.TempDir(), Listen: "127.0.0.1:0"}, groups...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if _, err := custom.OpenHost(custom.Config{ID: 1, Dir: t.TempDir(), Listen: "127.0.0.1:0", Machine: &notebook{}}); err == nil || !strings.Contains(err.Error(), "GroupConfig") {
		t.Errorf("a Machine for the whole host gave %v", err)
	}
}

func TestAHostAndANodeRefuseEachOthersFolders(t *testing.T) {
	node, host := start(t, 1, nil)[0], startHosts(t, 1, 2, nil)[0]
	if err := errors.Join(node.Close(), host.Close()); err != nil {
		t.Fatal(err)
	}
	node.cfg.Dir, host.cfg.Dir = host.cfg.Dir, node.cfg.Dir
	if _, err := custom.Open(node.cfg); err == nil || !strings.Contains(err.Error(), "many Raft groups") {
		t.Errorf("Open gave %v", err)
	}
	if _, err := custom.OpenHost(host.cfg); err == nil || !strings.Contains(err.Error(), "a single Raft group") {
		t.Errorf("OpenHost gave %v", err)
	}
}

func TestIdleGroupsHaveNoGoroutineAndSendNothing(t *testing.T) {
	const groups = 300
	before := runtime.NumGoroutine()
	hosts := startHosts(t, 3, groups, nil)
	hosts[0].proposeToAll(t)
	for _, h := range hosts {
		h.awaitAll(t, 1)
	}
	// A starved machine can wake a group at any time, so each is watched only until it has been silent once.
	sent, silent := map[*server]uint64{}, map[*server]bool{}
	eventually(t, "every group has been silent for ten heartbeats", func() bool {
		time.Sleep(10 * hosts[0].cfg.Heartbeat)
		for _, h := range hosts {
			for _, g := range h.groups {
				now := g.Counters().MessagesSent
				if now == sent[g] {
					silent[g] = true
				}
				sent[g] = now
			}
		}
		return len(silent) == len(hosts)*groups
	})
	if n, most := runtime.NumGoroutine()-before, 100+3*runtime.GOMAXPROCS(0); n > most {
		t.Errorf("%d goroutines", n)
	}
	hosts[0].proposeToAll(t)
	hosts[2].awaitAll(t, 2)
}

func TestGroupsThatWaitTogetherShareOneSync(t *testing.T) {
	var hook atomic.Pointer[func()]
	var syncs atomic.Int64
	h := startHosts(t, 1, 50, func(c *custom.Config) {
		c.NoSync = true // so that no segment is preallocated, and the hook runs only for batches
		c.BeforeSync = func() error { syncs.Add(1); call(&hook); return nil }
	})[0]
	stall, reached, release := gate(t)
	hook.Store(stall)
	h.groups[0].propose(t, nil)
	<-reached
	before := syncs.Load()
	h.proposeToAll(t)
	release()
	h.awaitAll(t, 1)
	if n := syncs.Load() - before; n != 1 {
		t.Errorf("%d syncs", n)
	}
}

func TestStateMachinesThatBlockHoldUpNoOtherGroup(t *testing.T) {
	stuck := runtime.GOMAXPROCS(0) + 2
	h := startHosts(t, 1, stuck+1, nil)[0]
	block, _, release := gate(t)
	for _, g := range h.groups[:stuck] {
		g.onApply.Store(block)
	}
	h.proposeToAll(t)
	h.groups[stuck].await(t, fmt.Sprint(stuck))
	release()
	h.awaitAll(t, 1)
}

func TestOneGroupClosesAndOpensAgainWhileTheOthersGoOn(t *testing.T) {
	// With a third host, the leader could apply an entry that it has not synced, lose it in Close, and never win again.
	hosts := startHosts(t, 2, 2, nil)
	h := hosts[0]
	h.proposeToAll(t)
	h.awaitAll(t, 1)
	closed := h.groups[1]
	if err := closed.Close(); err != nil || h.Group(1) != nil {
		t.Fatal(err, h.Group(1))
	}
	proposals := []custom.Proposal{{Group: 0, Commands: [][]byte{[]byte("0")}}, {Group: 1, Commands: [][]byte{[]byte("lost")}}, {Group: -1}}
	h.Propose(proposals)
	if _, err := closed.Propose(nil); !errors.Is(err, custom.ErrStopped) || proposals[0].Err != nil ||
		!errors.Is(proposals[1].Err, custom.ErrNoGroup) || !errors.Is(proposals[2].Err, custom.ErrNoGroup) {
		t.Fatal(err, proposals)
	}
	hosts[1].groups[0].await(t, "00") // this also shows that no message of the closed group is still on its way

	// The follower would wait an hour for the old leader, so it starts again too.
	for _, h := range []*testHost{hosts[1], h} {
		h.groups[1].Close()
		node, err := h.OpenGroup(h.groupConfig(1))
		if err != nil {
			t.Fatal(err)
		}
		h.groups[1].Node = node
	}
	h.groups[1].await(t, "1")
	h.groups[1].propose(t, []byte("1"))
	hosts[1].awaitAll(t, 2)
	if _, err := h.OpenGroup(custom.GroupConfig{Number: 1, Machine: &notebook{}}); err == nil {
		t.Error("a group was opened twice")
	}
	h.Close()
	if _, err := h.OpenGroup(custom.GroupConfig{Number: 5, Machine: &notebook{}}); !errors.Is(err, custom.ErrStopped) {
		t.Errorf("a closed host gave %v", err)
	}
}

func TestAHostCatchesUpFromTheLeadersDiskAndSnapshots(t *testing.T) {
	hosts := startHosts(t, 3, 24, nil)
	leader, late := hosts[0], hosts[2]
	late.Close()
	for round := 1; round <= 5; round++ {
		leader.proposeToAll(t)
		leader.awaitAll(t, round)
	}
	for _, g := range leader.groups[:12] { // more than may be sent at a time
		eventually(t, "the late host holds back no compaction", func() bool { return g.Status().Followers[1].Silence > 3*leader.cfg.ElectionTimeout })
		if _, err := g.Snapshot(t.Context(), 0); err != nil {
			t.Fatal(err)
		}
	}
	leader.proposeToAll(t) // these writes follow the compactions
	leader.awaitAll(t, 6)
	late.open(t)
	late.awaitAll(t, 6)
	if first, last := late.groups[0].restores.Load(), late.groups[23].restores.Load(); first == 0 || last != 0 {
		t.Errorf("%d and %d restores", first, last)
	}
	late.Close()
	late.open(t)
	late.awaitAll(t, 6)
}

// forgetful is a state machine whose snapshots are empty.
type forgetful struct{ notebook }

func (*forgetful) Apply([]custom.Entry) {}

func TestAQuietGroupDoesNotKeepTheLogOfAHostFromShrinking(t *testing.T) {
	h := startHosts(t, 1, 1, func(c *custom.Config) { c.NoSync, c.SnapshotBytes = true, 8<<20 })[0]
	h.proposeToAll(t)
	h.awaitAll(t, 1)
	node, err := h.OpenGroup(custom.GroupConfig{Number: 9, Members: h.members, Machine: &forgetful{}})
	if err != nil {
		t.Fatal(err)
	}
	busy, command := &server{Node: node}, bytes.Repeat([]byte{1}, 1<<20)
	eventually(t, "the new group is led", func() bool { return busy.Status().Commit > 0 })
	for range 120 {
		busy.propose(t, command)
	}
	eventually(t, "the first segment has gone", func() bool {
		_, err := os.Stat(filepath.Join(h.cfg.Dir, "0000000000000001.log"))
		return errors.Is(err, os.ErrNotExist)
	})
	h.Close()
	h.open(t)
	h.awaitAll(t, 1)
}

func TestAFailureInOneGroupStopsTheHost(t *testing.T) {
	failed := make(chan error, 2)
	h := startHosts(t, 1, 2, func(c *custom.Config) { c.Failed = func(err error) { failed <- err } })[0]
	if err := os.Mkdir(filepath.Join(h.cfg.Dir, "0000000000000001-0000000000000001.snap-tmp"), 0o700); err != nil {
		t.Fatal(err)
	}
	h.proposeToAll(t)
	h.awaitAll(t, 1)
	if _, err := h.groups[1].Snapshot(t.Context(), 0); err == nil {
		t.Fatal("a snapshot was saved over a folder")
	}
	if err := <-failed; !strings.Contains(err.Error(), "group 1") {
		t.Errorf("Failed got %v", err)
	}
	if _, err := h.groups[0].Propose(nil); !errors.Is(err, custom.ErrStopped) {
		t.Errorf("the other group gave %v", err)
	}
}

// lineCounter counts the lines of a log that tell of a dropped message.
type lineCounter struct{ atomic.Int64 }

func (c *lineCounter) Write(line []byte) (int, error) {
	c.Add(int64(bytes.Count(line, []byte("dropped a"))))
	return len(line), nil
}

func TestAHostExplainsItsElectionsOnlyAtLevelDebug(t *testing.T) {
	for level, want := range map[slog.Level]bool{slog.LevelInfo: false, slog.LevelDebug: true} {
		var log bytes.Buffer
		h := startHosts(t, 1, 2, func(c *custom.Config) {
			c.Log = slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: level}))
		})[0]
		h.Close()
		if strings.Contains(log.String(), `msg="became leader" group=1`) != want {
			t.Errorf("at level %v the log is %q", level, &log)
		}
	}
}

func TestAHostDropsMalformedFrames(t *testing.T) {
	dropped := &lineCounter{}
	h := startHosts(t, 1, 1, func(c *custom.Config) { c.Log = slog.New(slog.NewTextHandler(dropped, nil)) })[0]
	peer, err := transport.Listen(transport.Config{ID: 2, Listen: "127.0.0.1:0", Receive: func(uint64, [][]byte) {}})
	if err != nil {
		t.Fatal(err)
	}
	defer peer.Close()
	peer.SetPeer(1, h.cfg.Listen)
	frames := []string{"", "\x01\x05", "G\x01", "G\x01\x09short", "G\x01\x03bad", "G\x00\x01?", "G\xff\xff\xff\x7f\x00"}
	for _, frame := range frames {
		peer.Send(1, []byte(frame))
	}
	eventually(t, "every frame is dropped", func() bool { return dropped.Load() == int64(len(frames)) })
	h.proposeToAll(t)
	h.awaitAll(t, 1)
}
