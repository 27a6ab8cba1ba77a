package driver

import (
	"bytes"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/internal/workloads"
	"github.com/raftbench/raftbench/results"
)

func inGroups(t *testing.T, l Load, groups int) Load {
	t.Helper()
	var err error
	if l.Ranges, err = l.Workload.Ranges(groups); err != nil {
		t.Fatal(err)
	}
	return l
}

// outage returns a server on which one group answers nothing for a time, counted from the window's start.
func outage(group int, from, until time.Duration) *server {
	s := after(ms)
	s.delay = func(r backends.Request) time.Duration {
		if r.Group == group && s.now >= start+from && s.now < start+until {
			return start + until - s.now
		}
		return 0
	}
	return s
}

func trialOn(t *testing.T, s *server, l Load) (trial results.Trial) {
	t.Helper()
	run(t, s, l).Fill(&trial)
	return trial
}

func TestOnlyTheDeadGroupIsDownThoughItHoldsEveryClient(t *testing.T) {
	for name, c := range map[string]struct {
		rate    float64
		clients int
		timeout time.Duration
	}{
		"closed loop":                 {0, 4, 5 * time.Second},
		"closed loop, with timeouts":  {0, 4, 700 * ms},
		"open loop":                   {2000, 4096, 5 * time.Second},
		"open loop, with a backlog":   {2000, 8, 5 * time.Second},
		"open loop, with some unsent": {2000, 8, 700 * ms},
	} {
		l := inGroups(t, load(workloads.Update, c.rate), 8)
		l.Clients, l.Timeout, l.Duration = c.clients, c.timeout, 5*time.Second
		got := trialOn(t, outage(5, time.Second, 4*time.Second), l)
		near(t, name+": downtime", *got.DowntimeMillis, 3000, 0.01)
		var sum float64
		for i, g := range got.PerGroup {
			if sum += g.Throughput; g.Group != i+1 || i == 5 && g.DowntimeMillis != *got.DowntimeMillis || i != 5 && g.DowntimeMillis > 1.01 {
				t.Errorf("%s: %+v", name, g)
			}
		}
		near(t, name+": the groups' throughput", sum, *got.Throughput, 1e-9)
		if len(got.PerGroup) != 8 || got.DeadGroups() != nil {
			t.Errorf("%s: %d groups, of which %v are dead", name, len(got.PerGroup), got.DeadGroups())
		}
	}
}

func TestAGroupThatNeverAnswersIsDeadAndOneThatIsNeverAskedIsNot(t *testing.T) {
	l := inGroups(t, load(workloads.Update, 100), 8)
	l.Workload.Choice = workloads.Distribution{Name: "hotspot", HotKeys: 0.5, HotOps: 1}
	got := trialOn(t, outage(2, -start, time.Hour), l)
	if !slices.Equal(got.DeadGroups(), []int{3}) || *got.DowntimeMillis < 10_000 || got.PerGroup[7] != (results.GroupStats{Group: 8}) {
		t.Errorf("dead %v, down for %v ms: %+v", got.DeadGroups(), *got.DowntimeMillis, got.PerGroup)
	}
}

func TestAColdGroupIsDownOnlyWhileItIsKnownToBe(t *testing.T) {
	type request struct {
		sent, ended time.Duration
		outcome     backends.Outcome
	}
	const ok, lost = backends.OK, backends.Unknown
	for name, c := range map[string]struct {
		requests []request
		want     time.Duration
	}{
		"idle between successes":       {[]request{{0, 2, ok}, {900, 901, ok}}, 2},
		"idle after a failure":         {[]request{{0, 50, lost}, {900, 901, ok}}, 51},
		"idle between failures":        {[]request{{0, 1, lost}, {900, 901, lost}, {2000, 2001, ok}}, 902},
		"a lost request is overtaken":  {[]request{{0, 500, lost}, {10, 11, ok}, {400, 401, ok}}, 11},
		"a slow request is overtaken":  {[]request{{0, 500, ok}, {10, 11, ok}}, 489},
		"dies with a request on board": {[]request{{0, 5, ok}, {3, 300, lost}, {100, 700, ok}}, 695},
		"down since the warm-up":       {[]request{{-500, -400, lost}, {-100, 30, ok}}, 30},
	} {
		r, p := newRecorder(0, time.Hour, time.Hour, 2), &phase{}
		ops := make([]operation, len(c.requests))
		for now := time.Duration(-500); now < 3000; now++ {
			for i, req := range c.requests {
				if req.sent == now {
					ops[i] = operation{phase: p, number: uint64(i + 1), began: now}
					r.sent(&ops[i])
				} else if req.ended == now {
					r.endedInGroup(&ops[i], req.outcome, now)
				}
			}
		}
		if got := r.groups[0].Downtime; got != c.want {
			t.Errorf("%s: down for %d, want %d", name, got, c.want)
		}
	}
}

func TestBothHalvesOfASwapGoToTheKeysGroup(t *testing.T) {
	l, s := inGroups(t, load(workloads.CAS, 100), 10), after(ms)
	run(t, s, l)
	for _, r := range s.sent {
		if want := int(r.Key[4] - '0'); r.Group != want { // k0000000 to k0009999
			t.Fatalf("%s went to group %d", r.Key, r.Group)
		}
	}
}

func TestEachRegionHasItsOwnLatency(t *testing.T) {
	var parts []Measurement
	for part, region := range []string{"near", "far", "near", "far"} {
		l := inGroups(t, load(workloads.Read, 400), 2)
		l.Share = Share{part, 4}
		m := measureOn(t, after(map[string]time.Duration{"near": ms, "far": 80 * ms}[region]), l)
		m.Region = region
		parts = append(parts, m)
	}
	m, err := Merge(parts)
	if err != nil {
		t.Fatal(err)
	}
	var got results.Trial
	m.Fill(&got)
	near(t, "near p99", got.ByRegion["near"].Latency.P99, 1000, 0.002)
	near(t, "far p50 of reads", got.ByRegion["far"].ByOp["read"].Latency.P50, 80_000, 0.002)
	near(t, "far throughput", got.ByRegion["far"].Throughput, 200, 0.002)
	if sent := got.PerGroup[0].Sent + got.PerGroup[1].Sent; sent != 4000 || got.ByRegion["far"].Ops.OK != 2000 {
		t.Errorf("%d sent to the groups, and %+v", sent, got.ByRegion["far"].Ops)
	}
}

// shelves is a Target that answers scans of each group's sorted keys.
type shelves struct {
	server
	keys    map[int][][]byte
	deliver func([]backends.Reply)
	read    [][]byte
}

func (s *shelves) Send(reqs []backends.Request) {
	for _, r := range reqs {
		reply := backends.Reply{ID: r.ID, Outcome: backends.OK}
		for _, key := range s.keys[r.Group] {
			if bytes.Compare(key, r.Key) >= 0 && len(reply.Items) < r.Limit {
				reply.Items, s.read = append(reply.Items, backends.Item{Key: key}), append(s.read, key)
			}
		}
		go s.deliver([]backends.Reply{reply})
	}
}

func TestTheReadBackCoversEveryKeyOfEveryGroupOnce(t *testing.T) {
	l := load(workloads.Update, 0)
	*l.Workload = l.Workload.WithRecords(3000).WithValueSize(32 << 10) // four to a page
	g, err := newGenerator(inGroups(t, l, 300), time.Now(), "")
	if err != nil {
		t.Fatal(err)
	}
	defer g.close()
	all := [][]byte{[]byte("below all")}
	for i := range 3010 {
		all = append(all, fmt.Appendf(nil, "k%07d", i))
	}
	s := &shelves{keys: map[int][][]byte{}, deliver: g.deliver}
	for _, key := range all {
		group := g.engine.router.Group(key)
		s.keys[group] = append(s.keys[group], key)
	}
	g.engine.target = s
	if err := g.readBack(t.Context()); err != nil {
		t.Fatal(err)
	}
	if slices.SortFunc(s.read, bytes.Compare); !slices.EqualFunc(s.read, all, bytes.Equal) {
		t.Errorf("read %d of %d keys", len(s.read), len(all))
	}
}
