package exporter

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/raftbench/raftbench/bench/internal/generator/driver"
	"github.com/raftbench/raftbench/bench/internal/machine/agent"
	"github.com/raftbench/raftbench/bench/internal/suite"
	"github.com/raftbench/raftbench/bench/internal/trial/fault"
	"github.com/raftbench/raftbench/bench/internal/trial/runner"
	"github.com/raftbench/raftbench/bench/internal/trial/sampler"
	"github.com/raftbench/raftbench/bench/internal/trial/system"
	"github.com/raftbench/raftbench/results"
)

func listen(t *testing.T) *Server {
	s, err := Listen(":0")
	if err != nil || !strings.HasPrefix(s.URL, "http://127.0.0.1:") {
		t.Fatalf("%+v, %v", s, err)
	}
	t.Cleanup(s.Close)
	return s
}

// scrape checks that each of the lines is served, or with a ! in front that it is not.
func scrape(t *testing.T, s *Server, lines ...string) {
	t.Helper()
	reply, err := http.Get(s.URL)
	if err != nil {
		t.Fatal(err)
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	if problems, bad := promlint.New(strings.NewReader(string(body))).Lint(); err != nil || bad != nil || len(problems) > 0 {
		t.Errorf("%v, %v, %v", err, bad, problems)
	}
	for _, line := range lines {
		if line, absent := strings.CutPrefix(line, "!"); strings.Contains(string(body), "\nraftbench_"+line) == absent {
			t.Errorf("%s: want absent %t in\n%s", line, absent, body)
		}
	}
}

func TestCountsGoOnAcrossTrialsAndTheRestIsOfOne(t *testing.T) {
	s, host := listen(t), new(system.Host)
	node := system.Child{Node: 2, Host: host, Name: "node-2"}
	load := driver.Progress{OK: 10, Unknown: 1, Waiting: 4, LatencySum: time.Second}
	load.Buckets[len(load.Buckets)-1] = 10
	now := runner.Progress{Trial: suite.Trial{Dir: "001", Label: `a"b`}, Stage: runner.Measuring, Live: sampler.Live{
		Sample: sampler.Sample{Leader: 2, Usage: map[*system.Host]agent.Usage{host: {Processes: map[string]agent.Process{
			"node-2": {Running: true, CPU: 1500 * time.Millisecond, RSSBytes: 4096}}}}},
		Nodes: []system.Child{node}, Load: load, Faults: []fault.Kind{fault.Kill}, SentBytes: map[system.Child]float64{node: 7},
	}}
	scrape(t, s, `operations_total{outcome="ok"} 0`, "!trial_info")
	s.Update(now)
	scrape(t, s, `operations_total{outcome="unknown"} 1`, `operation_duration_seconds_bucket{le="+Inf"} 11`, "operations_waiting 4", "leader 2",
		`faults_active{kind="kill"} 1`, `faults_active{kind="pause"} 0`, `node_up{node="2"} 1`, `node_cpu_seconds_total{node="2"} 1.5`,
		`node_resident_memory_bytes{node="2"} 4096`, `node_network_sent_bytes_total{node="2"} 7`, "!node_disk", `trial_info{backend="",groups="1",label="a\"b"`)
	s.Update(runner.Progress{Stage: "checking"})
	scrape(t, s, `operations_total{outcome="ok"} 10`, "!node_up", "!faults_active")
	s.Done(results.Trial{Status: results.Failed})
	s.Update(now)
	scrape(t, s, `operations_total{outcome="ok"} 20`, "operation_duration_seconds_sum 2", `trials_total{status="failed"} 1`)
}

func TestOnlyARunThatIsScrapedWaitsForALastScrape(t *testing.T) {
	s, waits := listen(t), 0
	announce := func(time.Duration) { waits++; scrape(t, s) }
	s.AwaitScrape(t.Context(), announce)
	scrape(t, s)
	if s.AwaitScrape(t.Context(), announce); waits != 1 {
		t.Errorf("it waited %d times", waits)
	}
}

func TestBadAddresses(t *testing.T) {
	taken := strings.TrimSuffix(strings.TrimPrefix(listen(t).URL, "http://"), "/metrics")
	for _, address := range []string{"9464", "127.0.0.1:", ":99999", taken} {
		if _, err := Listen(address); err == nil {
			t.Errorf("%s is accepted", address)
		}
	}
}
