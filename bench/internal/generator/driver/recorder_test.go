package driver

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/internal/workloads"
	"github.com/raftbench/raftbench/results"
)

func filled(m *Merged) *results.Trial {
	var t results.Trial
	m.Fill(&t)
	return &t
}

// ending is how one operation of a made-up window ends.
type ending struct {
	after time.Duration
	reply backends.Reply
}

// recorded measures operations that are all due as the window opens, with a timeout of one second.
func recorded(t *testing.T, endings map[*ending]int) Measurement {
	t.Helper()
	r, p := newRecorder(0, 10*time.Second, time.Second, 1), &phase{measured: true, timeout: time.Second}
	for e, count := range endings {
		for range count {
			r.began(p, 0, true)
			r.ended(&operation{phase: p}, &e.reply, e.after)
		}
	}
	m, err := r.finish(Load{}, p)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func TestErrorsRankAboveSuccessesThatOutlastedTheTimeout(t *testing.T) {
	m, err := Merge([]Measurement{
		recorded(t, map[*ending]int{{ms, backends.Reply{Outcome: backends.OK}}: 900, {1900 * ms, backends.Reply{Outcome: backends.OK}}: 50}),
		recorded(t, map[*ending]int{{ms, backends.Reply{Outcome: backends.Failed}}: 50}),
	})
	if err != nil {
		t.Fatal(err)
	}
	trial := filled(m)
	near(t, "p95", *results.Percentile(95).Of(trial), 1900e3, 0.001)
	near(t, "p92.5", *results.Percentile(92.5).Of(trial), 1900e3, 0.001)
	around, _ := m.Steps(0, 1)
	for what, l := range map[string]results.Latency{"trial": *m.Latency, "kind": m.ByOp["read"].Latency, "step": *m.Series[0].Latency, "steps": *around} {
		if l.OverTimeoutFrom != "p99" || l.P99 < l.P95 {
			t.Errorf("%s: %+v", what, l)
		}
	}
}

func TestErrorsAreCountedByCause(t *testing.T) {
	endings := map[*ending]int{
		{time.Second, backends.Reply{Outcome: backends.Unknown}}:           1,
		{ms, backends.Reply{Outcome: backends.Failed}}:                     2,
		{ms, backends.Reply{Outcome: backends.Unknown}}:                    3,
		{ms, backends.Reply{Outcome: backends.Failed, Cause: "no leader"}}: 4,
		{ms, backends.Reply{Outcome: backends.OK, Cause: "ignored"}}:       5,
	}
	m, err := Merge([]Measurement{recorded(t, endings), recorded(t, endings)})
	if want := map[string]int64{"timeout": 2, "refused": 4, "no answer": 6, "no leader": 8}; err != nil || !maps.Equal(filled(m).ErrorCauses, want) {
		t.Errorf("got %v, %v", m.ErrorCauses, err)
	}

	clear(endings)
	for i := range 100 {
		endings[&ending{ms, backends.Reply{Outcome: backends.Failed, Cause: fmt.Sprint("key ", i)}}] = 1
	}
	if causes := recorded(t, endings).ErrorCauses; len(causes) != 33 || causes["other"] != 68 {
		t.Errorf("a hundred causes became %v", causes)
	}

	l := load(workloads.Update, 5000)
	l.Timeout, l.Clients, l.Duration = time.Second, 100, 2*time.Second
	if m := run(t, serving(1000), l); m.Ops.Failed == 0 || m.ErrorCauses["not sent"] != m.Ops.Failed {
		t.Errorf("%+v by %v", m.Ops, m.ErrorCauses)
	}
}

func TestThroughputIsNeverMoreThanWasOffered(t *testing.T) {
	for _, c := range []struct {
		operations int64
		duration   time.Duration
		poisson    bool
	}{{3, 0, false}, {1, 0, false}, {1, 0, true}, {3, time.Minute, false}, {0, 1200 * ms, false}, {0, 100 * ms, false}, {3, 1200 * ms, false}} {
		l := load(workloads.Update, 2)
		l.Operations, l.Duration, l.Pace.Poisson = c.operations, c.duration, c.poisson
		if got := *filled(run(t, after(ms), l)).Throughput; got > 2 || got < 1.999 {
			t.Errorf("%+v: %v a second, with 2 offered", c, got)
		}
	}
}

// watch runs a load, and returns its progress at every 100 ms of the window and after it.
func watch(t *testing.T, s *server, l Load) (seen []Progress, m *Merged) {
	s.watch = func(e *engine) {
		if s.now >= start+time.Duration(len(seen))*100*ms {
			seen = append(seen, e.meter.progress(new(sync.Mutex), e, l))
		}
		if e.idle() {
			seen = append(seen, e.meter.progress(new(sync.Mutex), e, l))
		}
	}
	m = run(t, s, l)
	return seen, m
}

func TestProgressCountsWhatIsWaiting(t *testing.T) {
	for _, clients := range []int{1, 4096} { // with one client, the rest have not even been drawn
		l := load(workloads.Update, 400)
		l.Clients = clients
		s := pausing()
		s.tick = 10 * ms
		seen, m := watch(t, s, l)
		if p := seen[39]; p.P99 > ms || p.Waiting > 1 {
			t.Errorf("before the outage: %+v", p)
		}
		near(t, "the p99 after 900 ms of outage", seen[49].P99.Seconds(), 0.89, 0.02)
		near(t, "the waiting operations", float64(seen[49].Waiting), 360, 0.02)
		if p := seen[70]; p.P99 > ms {
			t.Errorf("two seconds after the outage: %+v", p)
		}
		last := seen[len(seen)-1]
		if last.OK != m.Ops.OK || last.Waiting != 0 || last.Buckets[len(LatencyBounds)-1] != last.OK {
			t.Errorf("at the end: %+v", last)
		}
		near(t, "operations within 500 ms", float64(last.Buckets[12]), 3800, 0.005)
		near(t, "the mean", last.LatencySum.Seconds()*1e6/float64(last.OK), m.Latency.Mean, 0.002)
	}
}

func TestProgressShowsErrors(t *testing.T) {
	s := after(ms)
	s.outcome = backends.Failed
	seen, _ := watch(t, s, load(workloads.Update, 100))
	var sum Progress
	sum.Add(seen[len(seen)-1])
	if sum.Failed != 1000 || !results.IsOverTimeout(sum.P99Micros()) || sum.Buckets[len(LatencyBounds)-1] != 0 {
		t.Errorf("%+v", sum)
	}
}

func TestRetriesOfTheWarmUpAreNotCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var retries atomic.Int64
		inWindow, neverOpened := countFrom(time.Second, retries.Load), countFrom(time.Hour, retries.Load)
		retries.Add(40)
		time.Sleep(2 * time.Second)
		retries.Add(2)
		if got, none := inWindow(), neverOpened(); got != 2 || none != 0 {
			t.Errorf("got %d and %d, want 2 and 0", got, none)
		}
	})
}

func TestTheLogReadsBackHereAndInJava(t *testing.T) {
	l := load(workloads.Update, 400)
	l.Workload.Mix[workloads.Read] = 1
	m, dir := run(t, pausing(), l), t.TempDir()
	path := filepath.Join(dir, results.LatencyFile)
	var log strings.Builder
	if err := m.WriteLog(&log, time.Unix(1e9, 0)); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(log.String()), 0o644); err != nil {
		t.Fatal(err)
	}
	measured, stored := filled(m), filled(m)
	if err := stored.ReadHistograms(dir, "read"); err != nil {
		t.Fatal(err)
	}
	for _, metric := range []results.Metric{results.Percentile(97.5), results.Percentile(97.5).ForKind("read")} {
		if got, want := *metric.Of(stored), *metric.Of(measured); got != want || want < 700e3 || want > 800e3 {
			t.Errorf("%s is %v from the log, and was %v", metric.Name, got, want)
		}
	}

	const jar = "/usr/share/java/hdrhistogram.jar"
	if _, err := os.Stat(jar); err != nil {
		t.Skip("Debian's libhdrhistogram-java is not installed")
	}
	if _, err := exec.LookPath("java"); err != nil {
		t.Skip("no java on PATH")
	}
	out, err := exec.Command("java", "-cp", jar, "org.HdrHistogram.HistogramLogProcessor", "-i", path).CombinedOutput()
	if err != nil || !strings.Contains(strings.Join(strings.Fields(string(out)), " "), "Total count = 4000]") {
		t.Errorf("%v:\n%s", err, out)
	}
}
