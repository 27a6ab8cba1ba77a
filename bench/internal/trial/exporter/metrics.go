// Package exporter serves a run's live metrics to Prometheus. It reads what the sampler reports.
package exporter

import (
	"cmp"
	"strconv"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/raftbench/raftbench/bench/internal/generator/driver"
	"github.com/raftbench/raftbench/bench/internal/trial/fault"
	"github.com/raftbench/raftbench/bench/internal/trial/runner"
	"github.com/raftbench/raftbench/bench/internal/trial/sampler"
	"github.com/raftbench/raftbench/results"
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("raftbench_"+name, help, labels, nil)
}

var (
	operations = describe("operations_total", "Operations of the measured windows that have ended.", "outcome")
	latency    = describe("operation_duration_seconds", "Time from when an operation was due to its reply. One that failed is above every bound.")
	waiting    = describe("operations_waiting", "Operations in flight, or due and not yet sent.")
	trials     = describe("trials_total", "Trials that have ended.", "status")
	trialInfo  = describe("trial_info", "The trial that is running.", "trial", "backend", "label", "workload", "scenario", "stage", "groups", "reads", "tls")
	faults     = describe("faults_active", "Faults in force.", "kind")
	leader     = describe("leader", "The node that leads (most groups), or that led last; 0 if none is known.")
	nodeUp     = describe("node_up", "Whether the node's process exists and is not paused.", "node")
	nodeCPU    = describe("node_cpu_seconds_total", "CPU time of the node in this trial.", "node")
	nodeMemory = describe("node_resident_memory_bytes", "Resident memory of the node.", "node")
	nodeDisk   = describe("node_disk_written_bytes_total", "Bytes that the node has written to disk in this trial.", "node")
	nodeSyncs  = describe("node_disk_syncs_total", "Syncs of the node's log in this trial.", "node")
	nodeSent   = describe("node_network_sent_bytes_total", "Bytes that the node has sent over TCP in this trial.", "node")
)

// Metrics is the state of a run, as a Prometheus collector.
type Metrics struct {
	mu       sync.Mutex
	ended    driver.Progress // the sum of the trials that are over
	window   driver.Progress // of the trial that is running
	statuses map[results.Status]int
	now      *runner.Progress // nil between trials
}

// Update takes a trial's progress.
func (m *Metrics) Update(now runner.Progress) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.now = &now; now.Stage == runner.Measuring {
		m.window = now.Live.Load
	}
}

// Done ends the trial that is running.
func (m *Metrics) Done(t results.Trial) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.statuses == nil {
		m.statuses = map[results.Status]int{}
	}
	m.statuses[t.Status]++
	m.ended.Add(m.window)
	m.window, m.now = driver.Progress{}, nil
}

// Describe declares nothing ahead, since the nodes and the faults come and go.
func (*Metrics) Describe(chan<- *prometheus.Desc) {}

// sink sends the metrics of one scrape.
type sink chan<- prometheus.Metric

func (s sink) send(desc *prometheus.Desc, kind prometheus.ValueType, value float64, labels ...string) {
	metric, err := prometheus.NewConstMetric(desc, kind, value, labels...)
	if err != nil { // a name that is not UTF-8
		metric = prometheus.NewInvalidMetric(desc, err)
	}
	s <- metric
}

// Collect sends the counts of the whole run, and the state of the trial that is running.
func (m *Metrics) Collect(out chan<- prometheus.Metric) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s, total := sink(out), m.ended
	total.Add(m.window)
	s.load(total)
	for _, status := range []results.Status{results.OK, results.Failed, results.Undecided, results.Unsupported, results.Interrupted} {
		s.send(trials, prometheus.CounterValue, float64(m.statuses[status]), string(status))
	}
	if m.now == nil {
		return
	}
	t := m.now.Trial
	s.send(trialInfo, prometheus.GaugeValue, 1, t.Dir, t.Backend, t.Label, t.WorkloadName, t.Scenario, m.now.Stage,
		strconv.Itoa(max(t.Groups, 1)), cmp.Or(t.Work["reads"], "leader"), strconv.FormatBool(t.TLS))
	if m.now.Stage == runner.Measuring {
		s.cluster(m.now.Live)
	}
}

func (s sink) load(total driver.Progress) {
	for outcome, n := range map[string]int64{"ok": total.OK, "failed": total.Failed, "unknown": total.Unknown} {
		s.send(operations, prometheus.CounterValue, float64(n), outcome)
	}
	buckets := map[float64]uint64{}
	for i, bound := range driver.LatencyBounds {
		buckets[bound.Seconds()] = uint64(total.Buckets[i])
	}
	s <- prometheus.MustNewConstHistogram(latency, uint64(total.OK+total.Failed+total.Unknown), total.LatencySum.Seconds(), buckets)
}

func (s sink) cluster(now sampler.Live) {
	s.send(waiting, prometheus.GaugeValue, float64(now.Load.Waiting))
	s.send(leader, prometheus.GaugeValue, float64(now.Leader))
	active := map[fault.Kind]float64{}
	for _, kind := range now.Faults {
		active[kind]++
	}
	for _, kind := range fault.Kinds() {
		s.send(faults, prometheus.GaugeValue, active[kind], string(kind))
	}
	for _, c := range now.Nodes {
		p, read := now.Usage[c.Host].Processes[c.Name]
		if !read {
			continue
		}
		node, up := strconv.FormatUint(uint64(c.Node), 10), 0.0
		if p.Running && !p.Stopped {
			up = 1
		}
		s.send(nodeUp, prometheus.GaugeValue, up, node)
		s.send(nodeCPU, prometheus.CounterValue, p.CPU.Seconds(), node)
		s.send(nodeMemory, prometheus.GaugeValue, float64(p.RSSBytes), node)
		// A count that the system does not keep is left out, rather than shown as zero.
		for desc, n := range map[*prometheus.Desc]float64{nodeDisk: float64(p.DiskBytes), nodeSyncs: float64(now.Syncs[c.Node]), nodeSent: now.SentBytes[c]} {
			if n > 0 {
				s.send(desc, prometheus.CounterValue, n, node)
			}
		}
	}
}
