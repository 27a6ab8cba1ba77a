package node

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/raftbench/raftbench/backends"
)

// duePoints returns the numbers of commands after which snapshots are due.
func duePoints(t *trigger, entries, perEntry, size int) (points []int) {
	for i := 1; i <= entries; i++ {
		if t.add(0, uint64(perEntry), uint64(perEntry*size)); len(t.due) > 0 {
			points = append(points, i*perEntry)
			t.dequeued(<-t.due)
		}
	}
	return points
}

func TestReplicasSnapshotInTurnAtTheSameInterval(t *testing.T) {
	const every, size = 1000, 10
	for _, policy := range []SnapshotPolicy{{Every: every, EveryBytes: 1 << 30}, {Every: 1 << 30, EveryBytes: every * size}} {
		for _, perEntry := range []int{1, 7} {
			var all []int
			for id := range backends.NodeID(5) {
				points := duePoints(newTrigger(policy, id+1, 1), 70*every/perEntry, perEntry, size)
				if mean := (points[len(points)-1] - points[0]) / (len(points) - 1); len(points) != 70 || mean < every-1 || mean > every {
					t.Errorf("%+v, %d an entry: node %d took %d snapshots, %d commands apart", policy, perEntry, id+1, len(points), mean)
				}
				all = append(all, points...)
			}
			slices.Sort(all)
			for i := range all[1:] {
				if all[i+1]-all[i] < every/8 {
					t.Fatalf("%+v, %d an entry: snapshots after %d and %d commands", policy, perEntry, all[i], all[i+1])
				}
			}
		}
	}
}

func TestANodeKeepsItsTurnAfterLoadingASnapshot(t *testing.T) {
	policy := SnapshotPolicy{Every: 1000}
	want := duePoints(newTrigger(policy, 2, 1), 5000, 1, 1)
	for origin := backends.NodeID(1); origin <= 3; origin++ {
		savedAt, restored := duePoints(newTrigger(policy, origin, 1), 1000, 1, 1)[0], newTrigger(policy, 2, 1)
		restored.restored(origin)
		next := savedAt + duePoints(restored, 1000, 1, 1)[0]
		if !slices.ContainsFunc(want, func(at int) bool { return max(at-next, next-at) <= 1 }) {
			t.Errorf("after a snapshot of node %d, the next is at %d; want one of %v", origin, next, want)
		}
	}
}

func TestTheLogThatIsKeptIsTheLesserOfBothLimits(t *testing.T) {
	for _, c := range []struct{ keep, perEntry, want uint64 }{{50, 1, 50}, {5000, 1, 1000}, {50, 10, 5}, {5000, 10, 100}} {
		var tail logTail
		policy := SnapshotPolicy{Keep: c.keep, KeepBytes: 1e6}
		for range 10 {
			tail.add(c.perEntry, 1000*c.perEntry, &policy)
		}
		if got := tail.keep(&policy); got != c.want {
			t.Errorf("%+v: keeps %d entries", c, got)
		}
	}
}

// slowSnapshots is a backend whose snapshots last until the test ends them.
type slowSnapshots struct {
	backends.Backend
	step chan struct{}
}

func (b slowSnapshots) Snapshot(context.Context, uint64) (uint64, error) {
	b.step <- struct{}{}
	<-b.step
	return 1, nil
}

func TestANodeIsSnapshottingFromWhenOneIsDueUntilTheBackendIsDone(t *testing.T) {
	backend := slowSnapshots{step: make(chan struct{})}
	n := newNode(Config{ID: 1, Snapshot: SnapshotPolicy{Every: 10}}, nil)
	defer n.stop()
	n.groups[0].backend = backend
	if n.trigger.snapshotting(0) {
		t.Error("snapshotting with nothing applied")
	}
	if n.trigger.add(0, 10, 10); !n.trigger.snapshotting(0) {
		t.Error("not snapshotting though one is due")
	}
	go n.snapshotWhenDue()
	<-backend.step
	expired, cancel := context.WithCancel(t.Context())
	cancel()
	if err := n.Quiesce(expired); !errors.Is(err, context.Canceled) {
		t.Errorf("Quiesce did not wait for the snapshot: %v", err)
	}
	backend.step <- struct{}{}
	if err := n.Quiesce(t.Context()); err != nil || n.trigger.snapshotting(0) {
		t.Errorf("still snapshotting: %v", err)
	}
}

// latePurger is a backend that deletes its log files only when it is told to.
type latePurger struct {
	backends.Backend
	calls []string
}

func (b *latePurger) Snapshot(context.Context, uint64) (uint64, error) {
	b.calls = append(b.calls, "snapshot")
	return 1, nil
}

func (b *latePurger) Purge(context.Context) error {
	b.calls = append(b.calls, "purge")
	return nil
}

func TestASnapshotThatIsAskedForPurgesOnlyIfThePolicySaysSo(t *testing.T) {
	for atOnce, want := range map[bool][]string{false: {"snapshot"}, true: {"snapshot", "purge"}} {
		backend, n := &latePurger{}, newNode(Config{ID: 1, Snapshot: SnapshotPolicy{PurgeAtOnce: atOnce}}, nil)
		n.groups[0].backend = backend
		if failed := n.Snapshot(t.Context(), []int{0}); len(failed) > 0 || !slices.Equal(backend.calls, want) {
			t.Errorf("got %q and %v, want %q", backend.calls, failed, want)
		}
		n.stop()
	}
}

// Group 0 takes half of the commands, the last group only the very first, and the others share the rest.
func TestManyGroupsKeepAboutTheLogOfOneAndAQuietOneIsSnapshottedInTheEnd(t *testing.T) {
	const every, intervals = 20_000, 12
	for _, groups := range []int{4, 64, 256, 1024} {
		trigger, quiet := newTrigger(SnapshotPolicy{Every: every}, 1, groups), groups-1
		taken, total, longest := make([]int, groups), 0, uint64(0)
		trigger.add(quiet, 1, 1)
		for i := range every * intervals {
			trigger.add(i%2*(1+i/2%(groups-2)), 1, 1)
			for len(trigger.due) > 0 {
				group := <-trigger.due
				trigger.dequeued(group)
				if share := trigger.begin(group); group == 0 && taken[0] > 0 && (share < 0.49 || share > 0.51) {
					t.Errorf("%d groups: the hot one keeps %.2f of the log", groups, share)
				}
				trigger.end(group, false)
				taken[group]++
				total++
			}
			if i%1000 == 0 {
				var log uint64
				for _, g := range trigger.groups {
					log += g.commands
				}
				longest = max(longest, log)
			}
		}
		if taken[0] != intervals || taken[quiet] != 1 || total > intervals*max(groupsPerInterval+1, groups/maxIntervals+1) || longest > 2*every {
			t.Errorf("%d groups: %d snapshots, %d of the hot group and %d of the quiet one; up to %d commands in the logs",
				groups, total, taken[0], taken[quiet], longest)
		}
	}
}

func TestANodeTakesOnlyAFewSnapshotsAtOnce(t *testing.T) {
	n, backend := newNode(Config{ID: 1, Groups: 20}, nil), countedSnapshots{running: new(atomic.Int64), t: t}
	defer n.stop()
	var all []int
	for _, g := range n.groups {
		g.backend, all = backend, append(all, g.number)
	}
	if failures := n.Snapshot(t.Context(), append(all, 20)); len(failures) != 1 || failures[0].Group != 20 {
		t.Errorf("failures %+v, want one for the group that does not exist", failures)
	}
}

type countedSnapshots struct {
	backends.Backend
	running *atomic.Int64
	t       *testing.T
}

func (b countedSnapshots) Snapshot(context.Context, uint64) (uint64, error) {
	defer b.running.Add(-1)
	if running := b.running.Add(1); running > maxSnapshots {
		b.t.Errorf("%d snapshots at once", running)
	}
	time.Sleep(time.Millisecond) // the others may start meanwhile
	return 1, nil
}
