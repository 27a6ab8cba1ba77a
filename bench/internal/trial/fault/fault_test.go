package fault

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/raftbench/raftbench/backends"
)

var three = Setting{Nodes: 3, Window: 10 * time.Second, Seed: 1, Reads: true, Writes: true, Audit: true}

func schedule(s Setting, texts string) ([]Fault, error) {
	var specs []Spec
	for text := range strings.SplitSeq(texts, ";") {
		spec, err := Parse(text)
		if err != nil {
			return nil, err
		}
		specs = append(specs, spec)
	}
	return Schedule(specs, s)
}

func TestEveryScenarioFitsItsOwnSizeAndALargerOne(t *testing.T) {
	for _, sc := range Scenarios() {
		for _, nodes := range []int{max(sc.Nodes, 1), 7} {
			s := three
			s.Nodes = nodes
			if faults, err := Schedule(sc.Faults, s); err != nil || len(faults) < len(sc.Faults) {
				t.Errorf("%s on %d nodes: %d faults, %v", sc.Name, nodes, len(faults), err)
			}
		}
	}
}

func TestAFaultIsReadAsPeopleTypeIt(t *testing.T) {
	got, err := schedule(three, "Do=Throttle, target=1+Follower, at=30 %, for=2 s, bandwidth=8Mbit,")
	want := []Fault{{Do: Throttle, Target: Nodes{"1", "follower"}, At: 3 * time.Second, For: 2 * time.Second, Bandwidth: 1e6, Count: 1}}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%+v, %v", got, err)
	}
}

func TestAFaultThatCannotApplyIsRefusedWithItsCause(t *testing.T) {
	for text, cause := range map[string]string{
		"do=kil,at=1s":                                    "kill",
		"do=lose-writes,at=1s,group=2":                    "no group 2 in a trial of 1",
		"do=lose-writes,at=1s,group=0":                    "count from 1",
		"do=partition,at=1s,group=1":                      "takes no group",
		"do=kill,at=1s,taget=1":                           "target",
		"do=kill,at=1s,every=1ms":                         "under the limit",
		"do=add,at=1s,every=500ms":                        "leave 21 nodes",
		"do=remove,at=1s,every=5s,target=2":               "by role",
		"do=chaos,at=1s,every=2s":                         "takes no every",
		"do=kill,at=1s,mode=rolling":                      "needs for",
		"do=kill,at=1s,target=all,count=2":                "count goes with",
		"do=delay,at=1s,delay=1ms,target=1,links=1-2":     "not both",
		"do=throttle,at=1s,bandwidth=fast":                "not a bandwidth",
		"do=kill,at=1s,mode=gently":                       "unknown mode",
		"do=kill":                                         "needs at",
		"do=kill,at=3":                                    "needs a unit",
		"do=kill,at=10s":                                  "not before the end",
		"do=kill,at=1s,for=0s":                            "above zero",
		"do=kill,at=1s,target=4":                          "no node 4",
		"do=kill,at=1s,target=follower3":                  "too few nodes",
		"do=kill,at=1s,delay=1s":                          "takes no delay",
		"do=kill,at=1s,target=1,2":                        "join a list with +",
		"do=kill,at=1s,target=same":                       "earlier fault",
		"do=kill,at=1s,mode=mid-change":                   "needs an add",
		"do=cut,at=1s,links=1-1":                          "no link",
		"do=cut,at=1s,links=1:2":                          "not a link",
		"do=partition,at=1s,groups=1+2/2":                 "two groups",
		"do=transfer,at=1s,target=leader":                 "shall lead next",
		"do=remove,at=1s,target=all":                      "leave 0 nodes",
		"do=add,at=1s,count=13":                           "leave 16 nodes",
		"do=remove,at=1s,target=2;do=kill,at=2s,target=2": "no node 2",
	} {
		if _, err := schedule(three, text); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %v, want %q", text, err, cause)
		}
	}
	if _, err := schedule(Setting{Nodes: 3}, "do=kill,at=30%"); err == nil {
		t.Error("a share of no duration was accepted")
	}
	if _, err := schedule(Setting{Nodes: 3, Writes: true}, "do=stale-reads,at=1s"); err == nil {
		t.Error("stale reads were accepted with no reads")
	}
	if _, err := schedule(three, "do=add,at=1s;do=kill,at=2s,target=4"); err != nil {
		t.Errorf("a node that was added is refused: %v", err)
	}
}

func TestLinkFaultsCutTheLinksThatTheyName(t *testing.T) {
	c := Cluster{Leader: 2, Voters: []backends.NodeID{1, 2, 3}, Seed: 1}
	for text, want := range map[string]string{
		"do=isolate,at=1s":                  "1>2 2>1 2>3 3>2",
		"do=cut,at=1s,links=rest>leader":    "1>2 3>2",
		"do=cut,at=1s,links=1-3+2->1":       "1>3 2>1 3>1",
		"do=partition,at=1s,groups=1+2":     "1>3 2>3 3>1 3>2",
		"do=partition,at=1s,groups=1/2/3":   "1>2 1>3 2>1 2>3 3>1 3>2",
		"do=delay,at=1s,delay=1ms,target=1": "1>2 1>3 2>1 3>1",
	} {
		faults, err := schedule(three, text)
		if err != nil {
			t.Fatal(err)
		}
		aim, err := faults[0].Resolve(c)
		var edges []string
		for _, e := range aim.Edges {
			edges = append(edges, fmt.Sprintf("%d>%d", e.From, e.To))
		}
		if slices.Sort(edges); err != nil || strings.Join(edges, " ") != want {
			t.Errorf("%s: %v, %v; want %s", text, edges, err, want)
		}
	}
}

func TestChaosFollowsTheSeed(t *testing.T) {
	draw := func(seed uint64) []Fault {
		s := three
		s.Seed = seed
		faults, err := schedule(s, "do=chaos,at=1s")
		if err != nil || len(faults) < 5 {
			t.Fatalf("seed %d: %d faults, %v", seed, len(faults), err)
		}
		return faults
	}
	for seed := range uint64(100) {
		if first := draw(seed); !reflect.DeepEqual(first, draw(seed)) || reflect.DeepEqual(first, draw(seed+1)) {
			t.Fatalf("seed %d", seed)
		}
	}
}

func TestUsageComesFromTheDefinition(t *testing.T) {
	want := "Needs: at, delay\nTakes: every, target, for, count\nDefault target: leader\n"
	if got := SlowDisk.Definition().Usage(); !strings.HasSuffix(got, want) || !strings.Contains(Kill.Definition().Usage(), "together, rolling") {
		t.Error(got)
	}
}

func TestAFaultActsOnTheGroupThatItNamesAndCorruptAlwaysOnOne(t *testing.T) {
	many := three
	many.Groups = 64
	f, err := schedule(many, "do=lose-writes,at=1s,group=64;do=stale-reads,at=2s;do=corrupt,at=3s;do=corrupt,at=4s,mode=misapply")
	if err != nil || f[0].Group != 64 || f[1].Group != 0 || f[2].Group < 1 || f[2].Group > 64 || f[3].Group != f[2].Group {
		t.Errorf("%+v, %v", f, err)
	}
	if f, err := schedule(three, "do=corrupt,at=1s,group=1"); err != nil || f[0].Group != 0 {
		t.Errorf("the only group: %+v, %v", f, err)
	}
}

func TestWhereEveryNodeLeadsTheFollowerLeadsFewest(t *testing.T) {
	for seed := range uint64(8) {
		c := Cluster{Leader: 2, Voters: []NodeID{1, 2, 3, 4, 5}, Seed: seed}
		first, _ := c.pick("follower1", 1)
		c.Leads = map[NodeID]int{1: 12, 2: 30, 3: 2, 5: 20}
		for name, want := range map[string][]NodeID{"follower": {4}, "minority": {4, 3}, "follower1": first} {
			if got, err := c.pick(name, 1); err != nil || !slices.Equal(got, want) {
				t.Errorf("seed %d: %s is %v, not %v (%v)", seed, name, got, want, err)
			}
		}
	}
}
