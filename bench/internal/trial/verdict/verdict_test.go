package verdict

import (
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/raftbench/raftbench/bench/internal/suite"
	"github.com/raftbench/raftbench/bench/internal/trial/fault"
	"github.com/raftbench/raftbench/bench/internal/trial/sampler"
	"github.com/raftbench/raftbench/internal/workloads"
	"github.com/raftbench/raftbench/results"
)

// scene is a healthy trial, which each case alters.
type scene struct {
	suite.Trial
	Observations
	r *results.Trial
}

func judge(alter func(*scene)) results.Trial {
	s := &scene{
		Trial: suite.Trial{Workload: &workloads.Spec{}, Raft: suite.Raft{Fsync: true, ElectionTimeout: time.Second}},
		Observations: Observations{Voters: []uint64{1, 2, 3}, DiskHosts: []results.Host{{Name: "h", SyncMicros: 200}}, Result: results.Trial{
			Nodes: 3, Ops: &results.Ops{Intended: 1000, OK: 1000}, Latency: &results.Latency{P99: 8000}, Generator: &results.Generator{},
			Linearizable: "yes", LostWrites: new(int64(0)), Converged: new(true), Elections: new(0), DowntimeMillis: new(10.0),
			Members: &results.Members{End: []uint64{1, 2, 3}}, Snapshots: &results.Snapshots{}, BFT: &results.BFT{},
		}},
	}
	s.r = &s.Result
	alter(s)
	return Judge(s.Trial, s.Observations)
}

func (s *scene) limit(rule string) {
	threshold, err := suite.ParseThreshold(rule)
	if err != nil {
		panic(err)
	}
	s.Thresholds = append(s.Thresholds, threshold)
}

func (s *scene) happened(faults ...results.Fault) { s.r.Faults = faults }

// convict follows a corrupt on node 2, a late on node 3, and an equivocate of chaos's on node 1 that had no effect.
func (s *scene) convict(expect string, nodes ...uint64) {
	s.happened(results.Fault{Do: "corrupt", Targets: []uint64{2}, AtMillis: 100, TookEffect: true, Background: true},
		results.Fault{Do: "late", Targets: []uint64{3}, TookEffect: true}, results.Fault{Do: "equivocate", Targets: []uint64{1}, Background: true})
	s.Expect.Convicted = expect
	for _, id := range nodes {
		s.r.BFT.Convicted = append(s.r.BFT.Convicted, results.Conviction{Node: id, AtMillis: 350, Verdict: "diverged"})
	}
}

// damageGroup follows a corrupt on node 2 in group 5, after which that node was convicted in these groups.
func (s *scene) damageGroup(convicted ...int) {
	s.happened(results.Fault{Do: "corrupt", Targets: []uint64{2}, Group: 5, TookEffect: true})
	s.Expect = fault.Expect{Convicted: "targets", Converged: "any"}
	s.r.BFT.Convicted = []results.Conviction{{Node: 2, Verdict: "diverged", Groups: convicted}}
	*s.r.Converged, s.UnconvergedGroups = false, map[int]string{5: "damaged"}
}

func (s *scene) silenceSecondGroup(sent int64) {
	s.r.PerGroup = []results.GroupStats{{Group: 1, Sent: 900, OK: 900}, {Group: 2, Sent: sent}}
}

func TestStatus(t *testing.T) {
	const ok, failed, undecided = results.OK, results.Failed, results.Undecided
	for name, c := range map[string]struct {
		status results.Status
		reason string
		alter  func(*scene)
	}{
		"healthy":                {ok, "", func(s *scene) { s.limit("p99<50ms") }},
		"broken off":             {failed, "node-1 died", func(s *scene) { s.Err, s.r.Ops = errors.New("node-1 died"), nil }},
		"Ctrl-C":                 {results.Interrupted, "interrupted", func(s *scene) { s.Err, s.Interrupted = errors.New("canceled"), true }},
		"no success":             {failed, "none of the 200 operations", func(s *scene) { s.r.Ops = &results.Ops{Intended: 200, Unknown: 200} }},
		"some errors":            {ok, "", func(s *scene) { s.r.Ops = &results.Ops{Intended: 200, OK: 1, Failed: 199} }},
		"no operation":           {undecided, "no operation was due", func(s *scene) { s.r.Ops = &results.Ops{} }},
		"not linearizable":       {failed, "a stale read", func(s *scene) { s.r.Linearizable, s.Nonlinear = "no", "a stale read" }},
		"check gave up":          {undecided, "not decided", func(s *scene) { s.r.Linearizable = "unknown" }},
		"lost writes":            {failed, "3 acknowledged writes", func(s *scene) { *s.r.LostWrites = 3 }},
		"loss allowed":           {ok, "", func(s *scene) { *s.r.LostWrites, s.r.Linearizable, s.Expect.Linearizable = 3, "no", "any" }},
		"diverged":               {failed, "node 2 lags", func(s *scene) { *s.r.Converged, s.Unconverged = false, "node 2 lags" }},
		"allowed to":             {ok, "", func(s *scene) { *s.r.Converged, s.Expect.Converged = false, "any" }},
		"other voters":           {failed, "ended as [1 2 3], not [1 2]", func(s *scene) { s.Voters = s.Voters[:2] }},
		"over a limit":           {failed, "did not hold", func(s *scene) { s.limit("p99<5ms") }},
		"limit not measured":     {undecided, "not measured", func(s *scene) { s.r.DowntimeMillis = nil; s.limit("downtime<1s") }},
		"failure outranks doubt": {failed, "not decided", func(s *scene) { s.r.Linearizable = "unknown"; s.limit("p99<5ms") }},

		"a late fault": {undecided, "kill was 4 s behind", func(s *scene) {
			s.happened(results.Fault{Do: "kill", TookEffect: true, LateMillis: 4000})
			s.limit("downtime<300ms")
		}},
		"a late heal breaks a limit": {undecided, "downtime<300ms did not hold", func(s *scene) {
			s.happened(results.Fault{Do: "kill", TookEffect: true, LateMillis: 4000})
			*s.r.DowntimeMillis = 4200
			s.limit("downtime<300ms")
		}},
		"a late fault excuses no loss": {failed, "1 acknowledged", func(s *scene) {
			s.happened(results.Fault{Do: "kill", TookEffect: true, LateMillis: 4000})
			*s.r.LostWrites = 1
		}},
		"a slightly late fault":  {ok, "", func(s *scene) { s.happened(results.Fault{Do: "kill", TookEffect: true, LateMillis: 80}) }},
		"a fault with no effect": {undecided, "the load ended", func(s *scene) { s.happened(results.Fault{Do: "kill", Evidence: "the load ended"}) }},
		"chaos with some effect": {ok, "", func(s *scene) {
			s.happened(results.Fault{Background: true}, results.Fault{Background: true, TookEffect: true})
		}},
		"one of two repeating faults never acts": {undecided, "slow-disk", func(s *scene) {
			s.Faults = []fault.Fault{{Do: fault.Kill, Every: time.Second}, {Do: fault.SlowDisk, Every: time.Second}}
			s.happened(results.Fault{Do: "kill", Background: true, TookEffect: true}, results.Fault{Do: "slow-disk", Background: true})
		}},
		"chaos with none": {undecided, "no effect", func(s *scene) { s.happened(results.Fault{Background: true}) }},
		"no snapshot was sent": {undecided, "no node had to be sent one", func(s *scene) {
			s.happened(results.Fault{Do: "snapshot", TookEffect: true})
			s.Expect.Installs = true
		}},

		"nobody convicted":          {ok, "", func(s *scene) { s.convict("") }},
		"a conviction by default":   {failed, "node 2 was convicted", func(s *scene) { s.convict("", 2) }},
		"any may be convicted":      {ok, "", func(s *scene) { s.convict("any", 1, 3) }},
		"the target is convicted":   {ok, "", func(s *scene) { s.convict("targets", 2) }},
		"the target gets away":      {failed, "node 2 was made faulty", func(s *scene) { s.convict("targets") }},
		"a late node is convicted":  {failed, "node 3 was convicted", func(s *scene) { s.convict("targets", 2, 3) }},
		"a sound node is convicted": {failed, "node 1 was convicted", func(s *scene) { s.convict("targets", 1, 2) }},
		"unrecoverable":             {failed, "could not be recovered", func(s *scene) { s.convict("any"); s.r.BFT.Unrecoverable = true }},

		"a dead group":                    {failed, "no operation succeeded in group 2", func(s *scene) { s.silenceSecondGroup(100) }},
		"a cold group misses one":         {ok, "", func(s *scene) { s.silenceSecondGroup(1) }},
		"convicted in the damaged group":  {ok, "", func(s *scene) { s.damageGroup(5) }},
		"convicted in a sound group too":  {failed, "node 2 was convicted in group 9", func(s *scene) { s.damageGroup(5, 9) }},
		"convicted in a sound group only": {failed, "made faulty in group 5", func(s *scene) { s.damageGroup(9) }},
		"a sound group differs too": {failed, "group 9, which no fault touched, did not converge: behind", func(s *scene) {
			s.damageGroup(5)
			s.UnconvergedGroups[9] = "behind"
		}},
	} {
		if r := judge(c.alter); r.Status != c.status || !strings.Contains(r.Reason, c.reason) || (r.Reason == "") != (c.reason == "") {
			t.Errorf("%s: %s, %q; want %s, %q", name, r.Status, r.Reason, c.status, c.reason)
		}
	}
}

func TestWarnings(t *testing.T) {
	lag := func(s *scene) { s.r.Generator.Lag = &results.Latency{P99: 6000} }
	for name, c := range map[string]struct {
		want    []string
		limited bool
		alter   func(*scene)
	}{
		"healthy":                   {nil, false, func(s *scene) { s.Machines = []sampler.Machine{{Cores: 2, Ours: 1.8, Others: 0.1}} }},
		"a busy generator":          {[]string{"saturated"}, true, func(s *scene) { s.r.Generator.Cores = 0.95 }},
		"a client on several cores": {nil, false, func(s *scene) { s.r.Generator.Cores, s.GeneratorCores = 1.5, 8 }},
		"on all of them":            {[]string{"saturated"}, true, func(s *scene) { s.r.Generator.Cores, s.GeneratorCores = 7.5, 8 }},
		"a late generator":          {[]string{"The generator sent late"}, true, lag},
		"a shared machine": {[]string{"Other programs took 1.2 of the 2 cores of h", "The machine was too busy"}, false, func(s *scene) {
			lag(s)
			s.Machines = []sampler.Machine{{Name: "h", Cores: 2, Ours: 0.7, Others: 1.2}}
		}},
		"a large idle machine":  {nil, false, func(s *scene) { s.Machines = []sampler.Machine{{Cores: 64, Ours: 2, Others: 10}} }},
		"stolen time":           {[]string{"hypervisor took 25%"}, false, func(s *scene) { s.Machines = []sampler.Machine{{Cores: 2, Steal: 0.5}} }},
		"few operations":        {[]string{"too few for p99 and"}, false, func(s *scene) { s.r.Ops = &results.Ops{Intended: 9, OK: 9} }},
		"no durability":         {[]string{"raft.fsync is off", "in memory"}, false, func(s *scene) { s.Raft.Fsync, s.DiskHosts[0].InMemory = false, true }},
		"no log":                {nil, false, func(s *scene) { s.Raft.Fsync, s.DiskHosts = false, nil }},
		"far nodes":             {[]string{"broadcast time"}, false, func(s *scene) { s.RoundTrip = 200 * time.Millisecond }},
		"an election":           {[]string{"leader changed with no fault"}, false, func(s *scene) { *s.r.Elections = 1 }},
		"a cold group":          {[]string{"No operation succeeded in group 2"}, false, func(s *scene) { s.silenceSecondGroup(1) }},
		"a caveat":              {[]string{"keys were left", "weaker reads"}, false, func(s *scene) { s.r.Implementation.Caveat, s.Notes = "weaker reads", []string{"keys were left"} }},
		"idle faults":           {[]string{"1 of the 3 faults", "Chaos left out"}, false, func(s *scene) { s.convict(""); s.LeftOut = []fault.Kind{fault.Snapshot} }},
		"a pause with no reads": {[]string{"no reads"}, false, func(s *scene) { s.Faults = []fault.Fault{{Do: fault.Pause, Target: fault.Nodes{"leader"}}} }},
	} {
		r := judge(c.alter)
		right := len(r.Warnings) == len(c.want) && r.Generator.Limited == c.limited
		for i, want := range c.want {
			right = right && strings.Contains(r.Warnings[i], want)
		}
		if !right {
			t.Errorf("%s: %q, limited %t", name, r.Warnings, r.Generator.Limited)
		}
	}
}

func TestJudgingLeavesTheObservationsAsTheyWere(t *testing.T) {
	var kept *scene
	first := judge(func(s *scene) {
		s.convict("targets", 2)
		s.r.Generator.Cores, kept = 1, s
	})
	if *first.BFT.Convicted[0].DelayMillis != 250 || kept.r.BFT.Convicted[0].DelayMillis != nil || kept.r.Generator.Limited ||
		!reflect.DeepEqual(first, Judge(kept.Trial, kept.Observations)) {
		t.Errorf("%+v", first)
	}
}
