package embedded

import (
	"context"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/backends/customraft"
	"github.com/raftbench/raftbench/backends/noop"
	"github.com/raftbench/raftbench/bench/internal/generator/driver"
	"github.com/raftbench/raftbench/bench/internal/machine/agent"
	"github.com/raftbench/raftbench/bench/internal/replica/detector"
	"github.com/raftbench/raftbench/bench/internal/replica/node"
	"github.com/raftbench/raftbench/bench/internal/trial/system"
	"github.com/raftbench/raftbench/bench/internal/trial/system/systemtest"
	"github.com/raftbench/raftbench/results"
)

func TestMain(m *testing.M) { systemtest.Main(m, customraft.Factory(), memberless()) }

// memberless leads, and never says who the members are.
func memberless() backends.Factory {
	f := noop.Factory()
	f.Name, f.Open = "memberless", func(cfg backends.Config) (backends.Backend, error) {
		cfg.Members = nil
		return noop.Factory().Open(cfg)
	}
	return f
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func unstarted(t *testing.T, flags string) *System {
	factory := customraft.Factory()
	return New(systemtest.Suite(t, "--backend custom "+flags, factory).Trials[0], factory)
}

// launch returns real nodes that hold nothing yet.
func launch(t *testing.T, factory backends.Factory, flags string) (*System, *agent.Local) {
	local, err := agent.NewLocal("here", netip.MustParseAddr("127.0.0.1"), t.TempDir(), []backends.Factory{factory})
	must(t, err)
	dir, err := local.Begin(t.Context())
	must(t, err)
	s, host := New(systemtest.Suite(t, "--backend "+factory.Name+" "+flags, factory).Trials[0], factory), &system.Host{Agent: local, Dir: dir}
	t.Cleanup(func() {
		s.Stop()
		must(t, local.Close())
	})
	must(t, s.Start(t.Context(), system.Environment{Hosts: []*system.Host{host}, Fail: func(err error) { t.Error(err) },
		Moved: func(context.Context, map[backends.NodeID]string) error { return nil }}))
	return s, local
}

// start returns three real nodes that have been loaded with records.
func start(t *testing.T, flags string) *System {
	s, local := launch(t, customraft.Factory(), flags)
	must(t, local.Start(t.Context(), "generator", driver.Role, nil))
	_, err := driver.CallOpen.Call(t.Context(), local.Child("generator"), driver.Config{Origin: time.Now(), RetryAfter: time.Second,
		Nodes: s.Clients().Addresses, Token: s.Clients().Token,
		Load: driver.Load{Workload: s.Trial.Workload, Share: driver.Share{Of: 1}, Clients: 1, Connections: 1, Timeout: time.Minute}})
	must(t, err)
	_, err = driver.CallLoad.Call(t.Context(), local.Child("generator"), struct{}{})
	must(t, err)
	must(t, s.Quiesce(t.Context()))
	return s
}

func (s *System) impose(t *testing.T, id backends.NodeID, c system.Condition) {
	must(t, s.SetCondition(t.Context(), id, c))
	must(t, s.Await(t.Context(), id))
}

func (s *System) count(kind string) (n int) {
	for _, e := range s.Events() {
		if e.Kind == kind {
			n++
		}
	}
	return n
}

func TestTheLoadingsSnapshotsAreOverOnceItHasQuiesced(t *testing.T) {
	t.Parallel()
	s := start(t, "--keys 2000 --set snapshot.every=500 --leader 2")
	reports := s.survey(t.Context(), node.Poll{})
	for id, groups := range reports {
		if r := groups[0]; r.Snapshotting || r.Applied != reports[1][0].Applied {
			t.Errorf("node %d: %+v", id, r)
		}
	}
	if s.count(results.SnapshotEvent) == 0 {
		t.Errorf("no snapshot is among %+v", s.Events())
	}
	must(t, s.Snapshot(t.Context(), 1))
	id, err := s.Join(t.Context(), 2)
	must(t, err)
	method, _, err := s.Reconfigure(t.Context(), []backends.NodeID{id}, []backends.NodeID{2})
	must(t, err)
	must(t, s.Retire(t.Context(), 2))
	if c := system.Converge(t.Context(), s, time.Minute); method != "joint" || c.Digest == "" || !slices.Equal(c.Voters, []backends.NodeID{1, 3, 4}) {
		t.Errorf("%s: %+v", method, c)
	}
}

func TestDamageIsFoundAndIsNotDoneAgainAfterARestart(t *testing.T) {
	t.Parallel()
	s := start(t, "--set bft.interval=1h")
	damaged := system.Condition{Bugs: []system.Bug{{Name: "corrupt", Mode: "value", Once: true}}}
	s.impose(t, 3, damaged)
	if c := system.Converge(t.Context(), s, time.Minute); !c.Differ || !strings.Contains(c.Reason, "different data") {
		t.Errorf("%+v", c)
	}
	for len(s.Convictions()) == 0 && t.Context().Err() == nil && !s.AuditAll(t.Context()) {
	}
	if b := s.Findings(time.Time{}); len(b.Convicted) != 1 || b.Convicted[0].Node != 3 || b.Keyring == nil || b.Cycles == 0 || s.count(results.ConvictionEvent) != 1 {
		t.Errorf("%+v", b)
	}
	s.impose(t, 3, damaged.And(system.Condition{Down: true}))
	s.impose(t, 3, damaged)
	if c := system.Converge(t.Context(), s, time.Minute); c.Digest == "" || s.State(3).Counts["corrupt"] != 1 {
		t.Errorf("%+v after %v", c, s.State(3).Counts)
	}
}

func TestSupportFollowsTheLibrary(t *testing.T) {
	mute := customraft.Factory()
	mute.Caller, mute.OpenGroups, mute.Capabilities.Transfer, mute.Capabilities.FollowerReads = nil, nil, false, false
	trial := systemtest.Suite(t, "--backend custom", mute).Trials[0]
	for feature, want := range map[system.Feature]string{system.LinkFaults: "who is calling", system.Transfers: "leader transfers",
		system.Groups: "OpenGroups", system.FollowerReads: "only its leader"} {
		if err := New(trial, mute).Supports(feature); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", feature, err)
		}
	}
	lone := New(trial, noop.Factory())
	if d := lone.Describe(); d.Nodes != 1 || d.DiskBytes != 0 || lone.Supports(system.Restarts) == nil || lone.Supports(system.Pauses) != nil {
		t.Errorf("%+v", d)
	}
}

func TestOnlyAVoterWhoseLastRecoveryFailedIsUnrecoverable(t *testing.T) {
	s := unstarted(t, "--groups 2")
	attempt := func(by backends.NodeID, group int, failure string) {
		s.note(by, node.Event{Kind: node.Recovered, Group: group, Recovery: &detector.Recovery{Error: failure}})
	}
	attempt(1, 0, "no donor")
	attempt(1, 0, "")
	attempt(2, 0, "no donor")
	attempt(2, 1, "") // which does not help the other group
	s.SetMembers([]backends.Member{{ID: 1}, {ID: 3}})
	if b := s.Findings(time.Time{}); b.Recoveries != 2 || b.Unrecoverable {
		t.Errorf("%+v", b)
	}
	s.SetMembers([]backends.Member{{ID: 1}, {ID: 2}})
	if !s.Findings(time.Time{}).Unrecoverable {
		t.Error("node 2 is stuck")
	}
}

func TestALeaderWithNoVotersHasNotConverged(t *testing.T) {
	t.Parallel()
	s, _ := launch(t, memberless(), "")
	c := s.Compare(t.Context())
	for c.Reason == system.ErrNoLeader.Error() { // a busy node missed the poll
		c = s.Compare(t.Context())
	}
	if c.Digest != "" || c.Reason != system.NoVoters {
		t.Errorf("%+v", c)
	}
}

func TestALeaderThatDoesNotExistFailsTheTrial(t *testing.T) {
	s := unstarted(t, "")
	var failure error
	s.Fail = func(err error) { failure = err }
	s.note(2, node.Event{Kind: node.Elected, Node: 99, Term: 7})
	if failure == nil || !strings.Contains(failure.Error(), "node 2 named node 99") || len(s.Leads()) > 0 {
		t.Errorf("%v, and %v are taken to lead", failure, s.Leads())
	}
}
