package nemesis

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/machine/relay"
	"github.com/raftbench/raftbench/bench/internal/trial/fault"
	"github.com/raftbench/raftbench/bench/internal/trial/system"
	"github.com/raftbench/raftbench/bench/internal/trial/system/systemtest"
	"github.com/raftbench/raftbench/results"
)

const window = 5 * time.Second

func config(t *testing.T, fake *systemtest.Fake, texts ...string) Config {
	t.Helper()
	var specs []fault.Spec
	for _, text := range texts {
		spec, err := fault.Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		specs = append(specs, spec)
	}
	faults, err := fault.Schedule(specs, fault.Setting{Nodes: len(fake.Members()), Window: window, Reads: true, Writes: true, Audit: true})
	if err != nil {
		t.Fatal(err)
	}
	return Config{System: fake, Faults: faults, Seed: 1, Start: time.Now(), Window: window,
		ElectionTimeout: 100 * time.Millisecond, Fail: func(err error) { t.Error(err) }}
}

func randomSchedule(random *rand.Rand) (texts []string) {
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	for range 2 + random.IntN(8) {
		text := fmt.Sprintf("do=%s,target=%s,at=%d00ms",
			pick("kill", "pause", "slow-disk,delay=1ms", "disk-error", "lose-writes", "isolate", "delay,delay=1ms"),
			pick("1", "2", "1+3", "all", "leader", "random"), random.IntN(50))
		if random.IntN(8) > 0 {
			text += fmt.Sprintf(",for=%d00ms", 1+random.IntN(30))
		}
		if random.IntN(5) == 0 {
			text += fmt.Sprintf(",every=%d00ms", 3+random.IntN(10))
		}
		texts = append(texts, text)
	}
	return texts
}

// describe puts a node's condition, and the rule on its link to the next node, into words.
func describe(c system.Condition, held bool, delay time.Duration) string {
	return fmt.Sprintf("down %t, paused %t, syncs +%s, syncs fail %t, %d bugs, link held %t, link +%s",
		c.Down, c.Paused, c.SyncDelay, c.SyncFails, len(c.Bugs), held, delay)
}

func observed(fake *systemtest.Fake, id backends.NodeID) string {
	var link relay.Rule
	for _, r := range fake.Rules() {
		if r.From == id && r.To == id%3+1 {
			link.Hold, link.Delay = link.Hold || r.Hold, link.Delay+r.Delay
		}
	}
	return describe(fake.Condition(id), link.Hold, link.Delay)
}

func recorded(records []results.Fault, id backends.NodeID, at float64) string {
	onNode, onLink := map[string]int{}, map[string]int{}
	for _, r := range records {
		if r.AtMillis > at || r.HealedMillis != nil && *r.HealedMillis < at {
			continue
		}
		if slices.Contains(r.Targets, uint64(id)) {
			onNode[r.Do]++
		}
		if slices.Contains(r.Targets, uint64(id)) || slices.Contains(r.Targets, uint64(id%3+1)) {
			onLink[r.Do]++
		}
	}
	c := system.Condition{Down: onNode["kill"] > 0, Paused: onNode["pause"] > 0, SyncFails: onNode["disk-error"] > 0,
		SyncDelay: time.Duration(onNode["slow-disk"]) * time.Millisecond, Bugs: make([]system.Bug, onNode["lose-writes"])}
	return describe(c, onLink["isolate"] > 0, time.Duration(onLink["delay"])*time.Millisecond)
}

func TestWhatIsInForceIsWhatTheRecordSays(t *testing.T) {
	for seed := range uint64(300) {
		synctest.Test(t, func(t *testing.T) {
			fake, texts := systemtest.NewFake(3), randomSchedule(rand.New(rand.NewPCG(seed, 0)))
			n := Start(t.Context(), config(t, fake, texts...))
			var seen [50][3]string
			for step := range seen { // faults begin and end on whole steps, so look in the middle of each
				time.Sleep(50 * time.Millisecond)
				for i := range seen[step] {
					seen[step][i] = observed(fake, backends.NodeID(i+1))
				}
				time.Sleep(50 * time.Millisecond)
			}
			records := n.Finish()
			for step := range seen {
				for i, got := range seen[step] {
					if want := recorded(records, backends.NodeID(i+1), float64(100*step+50)); got != want {
						t.Fatalf("seed %d, node %d, step %d of %q:\nin force: %s\nrecorded: %s", seed, i+1, step, texts, got, want)
					}
				}
			}
			if !fake.Healed() || n.InForce() != nil {
				t.Fatalf("seed %d: %q is not healed", seed, texts)
			}
		})
	}
}

func TestEveryResolvesItsTargetAnewUntilTheWindowEnds(t *testing.T) {
	for _, knownEnd := range []time.Duration{window, 0} {
		synctest.Test(t, func(t *testing.T) {
			cfg := config(t, systemtest.NewFake(3), "do=transfer,at=500ms,every=1s")
			cfg.Window = knownEnd
			n := Start(t.Context(), cfg)
			time.Sleep(window)
			records := n.Finish()
			for i, r := range records {
				if r.AtMillis != float64(500+1000*i) || !r.TookEffect || !r.Background || i > 0 && r.Targets[0] == records[i-1].Targets[0] {
					t.Errorf("firing %d: %+v", i, r)
				}
			}
			if len(records) != 5 {
				t.Errorf("%d firings", len(records))
			}
		})
	}
}

// A window that opened in the past is what a controller sees when it wakes from Ctrl-Z.
func TestAFaultThatMissedItsTimeIsOnRecordAsLate(t *testing.T) {
	for suspended, fires := range map[time.Duration]bool{3 * time.Second: true, 6 * time.Second: false} {
		synctest.Test(t, func(t *testing.T) {
			fake := systemtest.NewFake(3)
			cfg := config(t, fake, "do=kill,at=1s,for=1s")
			cfg.Start = cfg.Start.Add(-suspended)
			n := Start(t.Context(), cfg)
			synctest.Wait()
			down := fake.Condition(1).Down
			if r := n.Finish()[0]; down != fires || r.TookEffect != fires || r.LateMillis != float64(suspended.Milliseconds()-1000) {
				t.Errorf("suspended for %s: down %t, %+v", suspended, down, r)
			}
		})
	}
}

func TestAFaultAfterTheLoadNeverFires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := Start(t.Context(), config(t, systemtest.NewFake(3), "do=pause,at=0s", "do=kill,at=4s"))
		time.Sleep(time.Second)
		inForce := n.InForce()
		if r := n.Finish(); !slices.Equal(inForce, []fault.Kind{fault.Pause}) || r[0].HealedMillis != nil || r[1].TookEffect || !strings.Contains(r[1].Evidence, "load ended") {
			t.Errorf("%v in force; %+v", inForce, r)
		}
	})
}

func TestChangesTakeTurnsAndARemovedNodeRunsOnWhileItIsCutOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fake := systemtest.NewFake(3)
		n := Start(t.Context(), config(t, fake, "do=isolate,target=3,at=0s,for=3s", "do=remove,target=same,at=1s", "do=add,at=1s"))
		time.Sleep(2900 * time.Millisecond)
		early := fake.State(3).Removed
		time.Sleep(time.Second)
		if early || !fake.State(3).Removed {
			t.Errorf("shut down while cut off: %t; afterwards: %t", early, fake.State(3).Removed)
		}
		n.Finish()
		if c := n.Changes(); len(c) != 2 || c[1].AtMillis != c[0].AtMillis+c[0].TookMillis {
			t.Errorf("%+v", c)
		}
	})
}

func TestAConvictedNodeIsReplacedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fake := systemtest.NewFake(3)
		fake.Convicted = []system.Conviction{{Node: 2, Replace: true}, {Node: 3}}
		cfg := config(t, fake)
		cfg.ReplaceConvicted = true
		n := Start(t.Context(), cfg)
		time.Sleep(window)
		n.Finish()
		if end := n.Converge(t.Context()); !slices.Equal(end.Voters, []backends.NodeID{1, 3, 4}) || len(n.Changes()) != 1 {
			t.Errorf("%+v after %+v", end, n.Changes())
		}
	})
}
