package fault_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/raftbench/raftbench/bench/internal/trial/fault"
	"github.com/raftbench/raftbench/bench/internal/trial/nemesis"
	"github.com/raftbench/raftbench/bench/internal/trial/system"
	"github.com/raftbench/raftbench/bench/internal/trial/system/systemtest"
	"github.com/raftbench/raftbench/results"
)

const window = 10 * time.Second

func schedule(t *testing.T, nodes int, specs []fault.Spec, texts ...string) []fault.Fault {
	t.Helper()
	for _, text := range texts {
		spec, err := fault.Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		specs = append(specs, spec)
	}
	faults, err := fault.Schedule(specs, fault.Setting{Nodes: nodes, Window: window, Seed: 1, Reads: true, Writes: true, Audit: true})
	if err != nil {
		t.Fatal(err)
	}
	return faults
}

// play runs a window in virtual time, and calls look half-way through it.
func play(t *testing.T, fake *systemtest.Fake, faults []fault.Fault, look func()) (records []results.Fault) {
	synctest.Test(t, func(t *testing.T) {
		n := nemesis.Start(t.Context(), nemesis.Config{System: fake, Faults: faults, Seed: 1, Start: time.Now(), Window: window,
			ElectionTimeout: 100 * time.Millisecond, Fail: func(err error) { t.Error(err) }})
		time.Sleep(window / 2)
		look()
		time.Sleep(window / 2)
		records = n.Finish()
	})
	if !fake.Healed() {
		t.Error("a fault is still in force")
	}
	return records
}

func TestEveryKindDoesWhatItSays(t *testing.T) {
	// What is in force on node 1, or on the links, and who leads and votes, half-way through.
	want := map[string]string{
		"do=kill":                           "Down:true",
		"do=kill,mode=rolling,target=1+2":   "Down:false",
		"do=power-loss,mode=torn":           "PowerCuts:[{ID:0 Torn:true Seed:1}]",
		"do=pause":                          "Paused:true",
		"do=slow-disk,delay=7ms":            "SyncDelay:7ms",
		"do=disk-error":                     "SyncFails:true",
		"do=corrupt,target=1,mode=misapply": "Name:corrupt Mode:misapply",
		"do=equivocate,target=1":            "Name:equivocate",
		"do=late,target=1,delay=3s":         "Name:late Mode: Delay:3s",
		"do=stale-reads":                    "Name:stale-reads",
		"do=lose-writes":                    "Name:lose-writes",
		"do=isolate,mode=reset":             "{From:3 To:1 Hold:false Reset:true",
		"do=partition,groups=1+2/3":         "{From:2 To:3 Hold:true",
		"do=cut,links=2>1":                  "links [{From:2 To:1 Hold:true Reset:false Delay:0s Jitter:0s Bandwidth:0}]",
		"do=delay,delay=5ms,jitter=1ms":     "Delay:5ms Jitter:1ms",
		"do=throttle,bandwidth=8Mbit":       "Bandwidth:1000000",
		"do=transfer,target=3":              "leader 3",
		"do=snapshot":                       "leader 1",
		"do=add,count=2":                    "voters [1 2 3 4 5]",
		"do=remove,target=2":                "voters [1 3]",
		"do=replace,target=leader":          "voters [2 3 4]",
		"do=defragment,mode=kill,target=1":  "Down:false",
		"do=upgrade,binary=newer":           "Down:false",
		"do=command,run=true,heal=true":     "Down:false",
		"do=chaos":                          "",
	}
	for _, kind := range fault.Kinds() {
		played := false
		for text, state := range want {
			if spec, _ := fault.Parse(text); spec["do"] != string(kind) {
				continue
			}
			if played, text = true, text+",at=4s"; slices.ContainsFunc(kind.Definition().Params, func(p fault.Param) bool { return p.Name == "for" }) {
				text += ",for=2500ms"
			}
			fake := systemtest.NewFake(3)
			records := play(t, fake, schedule(t, 3, nil, text), func() {
				leader, _ := fake.Leader(t.Context())
				got := fmt.Sprintf("%+v links %+v leader %d voters %v", fake.Condition(1), fake.Rules(), leader, system.Voters(fake.Members()))
				if !strings.Contains(got, state) {
					t.Errorf("%s: got %s, want %s", text, got, state)
				}
			})
			if r := records[0]; !r.TookEffect || r.AtMillis != 4000 || r.HealedMillis == nil || r.LateMillis != 0 || r.Evidence == "" {
				t.Errorf("%s: %+v", text, r)
			}
		}
		if !played {
			t.Errorf("the kind %s is not played: add it to this test", kind)
		}
	}
}

func TestEveryScenarioPlaysAndHeals(t *testing.T) {
	for _, sc := range fault.Scenarios() {
		nodes := max(sc.Nodes, 1)
		faults := schedule(t, nodes, sc.Faults)
		records := play(t, systemtest.NewFake(nodes), faults, func() {})
		if len(records) < len(faults) {
			t.Errorf("%s: %d records of %d faults", sc.Name, len(records), len(faults))
		}
		for _, r := range records {
			if !r.TookEffect && !r.Background || r.LateMillis > 0 {
				t.Errorf("%s: %+v", sc.Name, r)
			}
		}
	}
}

func TestWhatTheSystemRefusesIsAFaultWithNoEffect(t *testing.T) {
	fake := systemtest.NewFake(3)
	fake.Refuse = errors.New("not now")
	for _, r := range play(t, fake, schedule(t, 3, nil, "do=transfer,at=1s", "do=snapshot,at=2s", "do=add,at=3s"), func() {}) {
		if r.TookEffect || !strings.Contains(r.Evidence, "not now") {
			t.Errorf("%+v", r)
		}
	}
	if !fake.State(4).Removed {
		t.Error("a node that could not be added runs on")
	}
}

func TestOnlyChaosDoesWithoutWhatASystemLacks(t *testing.T) {
	fake := systemtest.NewFake(3)
	fake.Lacks = []system.Feature{system.Snapshots, system.Transfers, system.Changes}
	if _, _, err := fault.Supported(schedule(t, 3, nil, "do=snapshot,at=1s"), fake); err == nil || !strings.Contains(err.Error(), "lacks forced snapshots") {
		t.Errorf("a snapshot: %v", err)
	}
	chaos := append(schedule(t, 3, nil, "do=chaos,at=0s"), fault.Fault{Do: fault.Snapshot, Drawn: true})
	kept, leftOut, err := fault.Supported(chaos, fake)
	if err != nil || len(kept) == 0 || len(kept) == len(chaos) || !slices.Contains(leftOut, fault.Snapshot) {
		t.Errorf("kept %d of %d, left out %v: %v", len(kept), len(chaos), leftOut, err)
	}
	lone := systemtest.NewFake(1)
	lone.Lacks = fake.Lacks
	if _, _, err := fault.Supported(schedule(t, 3, nil, "do=pause,target=follower,at=1s"), lone); err == nil {
		t.Error("a system of one node has a follower")
	}
}

func TestPausingTheLeaderWithNoReadsIsACaveatOnce(t *testing.T) {
	faults := schedule(t, 3, nil, "do=pause,at=1s", "do=pause,at=2s")
	if got := fault.Caveats(faults, fault.Setting{Nodes: 3}); len(got) != 1 || fault.Caveats(faults, fault.Setting{Nodes: 3, Reads: true}) != nil {
		t.Errorf("%q", got)
	}
}
