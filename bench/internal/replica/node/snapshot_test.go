package node

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/raftbench/raftbench/backends"
)

// duePoints returns the numbers of commands after which snapshots are due.
func duePoints(t *trigger, entries, perEntry, size int) (points []int) {
	for i := 1; i <= entries; i++ {
		if t.add(perEntry, perEntry*size); t.due {
			points, t.due = append(points, i*perEntry), false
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
				points := duePoints(newTrigger(policy, id+1), 70*every/perEntry, perEntry, size)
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
	want := duePoints(newTrigger(policy, 2), 5000, 1, 1)
	for origin := backends.NodeID(1); origin <= 3; origin++ {
		savedAt, restored := duePoints(newTrigger(policy, origin), 1000, 1, 1)[0], newTrigger(policy, 2)
		restored.restart(origin)
		next := savedAt + duePoints(restored, 1000, 1, 1)[0]
		if !slices.ContainsFunc(want, func(at int) bool { return max(at-next, next-at) <= 1 }) {
			t.Errorf("after a snapshot of node %d, the next is at %d; want one of %v", origin, next, want)
		}
	}
}

func TestTheLogThatIsKeptIsTheLesserOfBothLimits(t *testing.T) {
	for _, c := range []struct{ keep, perEntry, want uint64 }{{50, 1, 50}, {5000, 1, 1000}, {50, 10, 5}, {5000, 10, 100}} {
		trigger := newTrigger(SnapshotPolicy{Keep: c.keep, KeepBytes: 1e6}, 1)
		if duePoints(trigger, 10, int(c.perEntry), 1000); trigger.keep() != c.want {
			t.Errorf("%+v: keeps %d entries", c, trigger.keep())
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
	n := &Node{cfg: Config{ID: 1, Snapshot: SnapshotPolicy{Every: 10}}, backend: backend, ctx: t.Context()}
	n.machine = newMachine(n)
	if n.snapshotting() {
		t.Error("snapshotting with nothing applied")
	}
	if n.machine.trigger.add(10, 10); !n.snapshotting() {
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
	if err := n.Quiesce(t.Context()); err != nil || n.snapshotting() {
		t.Errorf("still snapshotting: %v", err)
	}
}
