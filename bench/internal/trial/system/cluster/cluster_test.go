package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/machine/agent"
	"github.com/raftbench/raftbench/bench/internal/machine/relay"
	"github.com/raftbench/raftbench/bench/internal/suite"
	"github.com/raftbench/raftbench/bench/internal/trial/system"
)

const openTime = time.Second

// bed is a cluster on an agent and a program that exist only in memory.
type bed struct {
	agent.Agent
	*testing.T
	cluster *Cluster

	mu       sync.Mutex
	children map[string]*fakeChild
	ports    map[string]bool
	lastPort int
	rules    []relay.Rule
	failure  error
}

type fakeChild struct {
	bed       *bed
	ended     chan struct{}
	stopped   bool
	condition system.Condition
	counts    system.Counts
}

func (b *bed) locked(f func()) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	f()
	return nil
}

func (b *bed) child(name string) (c *fakeChild) {
	_ = b.locked(func() { c = b.children[name] })
	return c
}

func (b *bed) Name() string                                 { return "host" }
func (b *bed) Get(context.Context, string, io.Writer) error { return nil }
func (b *bed) Discard(context.Context, string) error        { return nil }
func (b *bed) Kill(_ context.Context, name string) error {
	close(b.child(name).ended)
	return nil
}
func (b *bed) Pause(_ context.Context, name string) error {
	return b.locked(func() { b.children[name].stopped = true })
}
func (b *bed) Resume(_ context.Context, name string) error {
	return b.locked(func() { b.children[name].stopped = false })
}
func (b *bed) Shape(_ context.Context, rules []relay.Rule) error {
	return b.locked(func() { b.rules = rules })
}
func (b *bed) Links(context.Context) ([]relay.Counters, error) {
	return []relay.Counters{{Held: 1}}, nil
}

func (b *bed) Wait(ctx context.Context, name string) (agent.Process, error) {
	select {
	case <-b.child(name).ended:
		return agent.Process{Exit: "exit status 1"}, nil
	case <-ctx.Done():
		return agent.Process{}, ctx.Err()
	}
}

func (b *bed) Relay(context.Context, agent.Route) (port string, _ error) {
	_ = b.locked(func() {
		b.lastPort++
		port = fmt.Sprint("port-", b.lastPort)
		b.ports[port] = true
	})
	return port, nil
}

func (b *bed) Reserve(ctx context.Context, _ int) ([]string, error) {
	port, err := b.Relay(ctx, agent.Route{})
	return []string{port}, err
}

func (b *bed) Release(_ context.Context, ports []string) error {
	return b.locked(func() {
		for _, port := range ports {
			delete(b.ports, port)
		}
	})
}

func (b *bed) Place(ctx context.Context, n *Node) (err error) {
	if _, n.Address, err = n.PeerPort(ctx, agent.Route{}); err == nil {
		_, n.ClientAddress, err = n.ClientPort(ctx)
	}
	return err
}

func (b *bed) Launch(_ context.Context, n *Node) (Server, error) {
	c := &fakeChild{bed: b, ended: make(chan struct{})}
	return c, b.locked(func() { b.children[n.Name] = c })
}

func (c *fakeChild) Open(ctx context.Context) error {
	system.Sleep(ctx, openTime)
	return ctx.Err()
}

func (c *fakeChild) Refresh(_ context.Context, condition system.Condition) error {
	return c.bed.locked(func() { c.condition = condition })
}

func (c *fakeChild) Counts() (counts system.Counts) {
	_ = c.bed.locked(func() { counts = c.counts })
	return counts
}

func (b *bed) must(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

// set gives node 1 a condition, and waits for it.
func (b *bed) set(c system.Condition) system.NodeState {
	b.Helper()
	b.must(b.cluster.SetCondition(b.Context(), 1, c))
	b.must(b.cluster.Await(b.Context(), 1))
	synctest.Wait()
	return b.cluster.State(1)
}

// onBed runs a test in virtual time, and returns the error that failed the trial, if any.
func onBed(t *testing.T, trial suite.Trial, test func(*bed)) (failure error) {
	synctest.Test(t, func(t *testing.T) {
		b := &bed{T: t, children: map[string]*fakeChild{}, ports: map[string]bool{}}
		host := &system.Host{Agent: b}
		b.cluster = New(trial, b)
		b.must(b.cluster.Bootstrap(t.Context(), system.Environment{
			Hosts: []*system.Host{host, host}, Needs: []system.Feature{system.LinkFaults},
			Fail:  func(err error) { _ = b.locked(func() { b.failure = errors.Join(b.failure, err) }) },
			Moved: func(context.Context, map[backends.NodeID]string) error { return nil },
		}, 3))
		test(b)
		synctest.Wait()
		b.cluster.Stop()
		failure = b.failure
	})
	return failure
}

func onSoundBed(t *testing.T, test func(*bed)) {
	if err := onBed(t, suite.Trial{}, test); err != nil {
		t.Error(err)
	}
}

func TestAConditionHoldsThroughARestart(t *testing.T) {
	onSoundBed(t, func(b *bed) {
		b.child("node-1").counts = system.Counts{system.Syncs: 5}
		b.set(system.Condition{Down: true, Paused: true, SyncDelay: 7})
		if s := b.set(system.Condition{Paused: true, SyncDelay: 7}); !s.Running || !s.Stopped || !b.child("node-1").stopped {
			t.Errorf("the restart ended the pause: %+v", s)
		}
		if b.cluster.Node(1).Ask(b.Context(), nil) == nil {
			t.Error("a paused node was asked")
		}
		s := b.set(system.Condition{SyncDelay: 7})
		if c := b.child("node-1"); s.Stopped || c.stopped || c.condition.SyncDelay != 7 || s.Counts[system.Kills] != 1 || s.Counts[system.Syncs] != 5 {
			t.Errorf("%+v; the process has %+v", s, c.condition)
		}
		if e := b.cluster.Events(); len(e) != 1 || e[0].Text != "node 1 restarted" {
			t.Errorf("%+v", e)
		}
	})
}

func TestAKillDoesNotWaitForAStart(t *testing.T) {
	onSoundBed(t, func(b *bed) {
		b.set(system.Condition{Down: true})
		b.must(b.cluster.SetCondition(b.Context(), 1, system.Condition{}))
		began := time.Now()
		if s := b.set(system.Condition{Down: true}); s.Running || s.Counts[system.Kills] != 2 || time.Since(began) > 0 {
			t.Errorf("%+v after %s", s, time.Since(began))
		}
	})
}

func TestAPauseEndsTheCallsThatWaitForTheNode(t *testing.T) {
	onSoundBed(t, func(b *bed) {
		ended := make(chan error, 1)
		go func() {
			ended <- b.cluster.Node(1).Ask(b.Context(), func(ctx context.Context, _ Server) error { <-ctx.Done(); return ctx.Err() })
		}()
		synctest.Wait()
		if b.set(system.Condition{Paused: true}); len(ended) == 0 {
			t.Error("the call still waits")
		}
	})
}

func TestANodeThatStopsInAFatalConditionStaysDownUntilThatHeals(t *testing.T) {
	onSoundBed(t, func(b *bed) {
		b.set(system.Condition{SyncFails: true})
		close(b.child("node-1").ended)
		synctest.Wait()
		if s := b.set(system.Condition{SyncFails: true, SyncDelay: 1}); s.Running || s.Counts[system.Exits] != 1 {
			t.Errorf("%+v", s)
		}
		if s := b.set(system.Condition{}); !s.Running {
			t.Errorf("%+v", s)
		}
	})
}

func TestASyncThatFailsJustBeforeTheHealStillEndsInARestart(t *testing.T) {
	onSoundBed(t, func(b *bed) {
		b.set(system.Condition{SyncFails: true})
		first := b.child("node-1")
		_ = b.locked(func() { first.counts = system.Counts{system.FailedSyncs: 1} })
		time.AfterFunc(time.Second, func() { close(first.ended) })
		if s := b.set(system.Condition{}); !s.Running || s.Counts[system.Exits] != 1 || b.child("node-1") == first {
			t.Errorf("%+v", s)
		}
	})
}

func TestWhatNoFaultExplainsFailsTheTrial(t *testing.T) {
	for want, test := range map[string]func(*bed){
		"node-1 died by itself (exit status 1)": func(b *bed) {
			b.set(system.Condition{SyncFails: true})
			b.set(system.Condition{}) // it came through, so nothing excuses it any more
			close(b.child("node-1").ended)
		},
		"node-1 did not stop within 10s of a failed sync": func(b *bed) {
			b.set(system.Condition{SyncFails: true})
			_ = b.locked(func() { b.children["node-1"].counts = system.Counts{system.FailedSyncs: 1} })
			time.Sleep(2 * stopTimeout)
		},
	} {
		if err := onBed(t, suite.Trial{}, test); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestPortsStayLevelHoweverManyNodesAreReplaced(t *testing.T) {
	onSoundBed(t, func(b *bed) {
		each := len(b.ports) / 3
		for old := backends.NodeID(1); old <= 20; old++ {
			_, err := b.cluster.Join(b.Context(), old)
			b.must(errors.Join(err, b.cluster.Retire(b.Context(), old)))
		}
		if len(b.ports) != each*(3+keptPorts) || len(b.cluster.Addresses()) != 3 || len(b.cluster.Children()) != 23 {
			t.Errorf("%d ports are held, for %v", len(b.ports), b.cluster.Addresses())
		}
	})
}

func TestAReplacementIsInTheRegionOfTheNodeThatItReplaces(t *testing.T) {
	regions := &suite.Regions{Nodes: []string{"near", "far", "near"}, Clients: []string{"near", "far"},
		RoundTrip: map[string]map[string]time.Duration{"near": {"far": 80}, "far": {"near": 80}}}
	err := onBed(t, suite.Trial{Regions: regions}, func(b *bed) {
		cut := relay.Rule{From: 1, To: 2, Hold: true}
		b.must(b.cluster.Shape(b.Context(), []relay.Rule{cut}))
		_, err := b.cluster.Join(b.Context(), 2)
		if b.must(err); !slices.Contains(b.rules, relay.Rule{From: 4, To: 1, Delay: 40}) || !slices.Contains(b.rules, cut) {
			t.Errorf("%+v", b.rules)
		}
		for region, want := range []time.Duration{80, 0} {
			_, roundTrip := b.cluster.FromRegion(region, 4)
			if roundTrip != want || !slices.Contains(b.rules, relay.Rule{From: relay.ClientsIn(region), To: 4, Delay: want / 2}) {
				t.Errorf("clients in %s are %d from it: %+v", regions.Clients[region], roundTrip, b.rules)
			}
		}
		if counters, err := b.cluster.Traffic(b.Context()); err != nil || len(counters) != 1 {
			t.Errorf("a host that is listed twice was counted %d times: %v", len(counters), err)
		}
	})
	if err != nil {
		t.Error(err)
	}
}

func TestAnElectionIsOneEventAtItsEarliestReport(t *testing.T) {
	c, at := New(suite.Trial{}, nil), time.Unix(100, 0)
	c.Elected(2, 7, at.Add(time.Second))
	c.Elected(2, 7, at)
	c.Elected(1, 6, at.Add(-time.Second))
	if e := c.Events(); len(e) != 2 || !e[1].At.Equal(at) || e[1].Node != 2 || c.LastLeader() != 2 {
		t.Errorf("%+v, led by %d", e, c.LastLeader())
	}
}
