// Package results is the format of a result folder: what a run writes, and all that reports and comparisons read.
//
// What was not measured is absent, never zero. Times named _ms count from the start of the measured window.
package results

import (
	"time"

	"github.com/raftbench/raftbench/backends"
)

// Format is the version of the result folder that this build writes. It reads every earlier one too.
const Format = 2

// Summary is summary.json.
type Summary struct {
	Format      int         `json:"format"`
	Name        string      `json:"name"`
	Seed        uint64      `json:"seed"`
	Started     time.Time   `json:"started"`
	Planned     int         `json:"planned_trials"` // more than len(Trials) if the run was cut short
	Environment Environment `json:"environment"`
	// Warnings hold for the whole run, so that no trial has to repeat them.
	Warnings []Warning `json:"warnings,omitempty"`
	Trials   []Trial   `json:"trials"`
}

// Environment is where a run was made.
type Environment struct {
	Version string `json:"raftbench"`
	// Commit is the one that raftbench was built from. It ends in "+changes" if the tree had any that were not committed.
	Commit    string `json:"commit,omitempty"`
	Go        string `json:"go"`
	Placement string `json:"placement"` // local, ssh or kubernetes
	Hosts     []Host `json:"hosts"`
}

// Host is one machine of a run.
type Host struct {
	Name        string   `json:"name"`
	Roles       []string `json:"roles,omitempty"`      // node, driver
	Machine     string   `json:"machine_id,omitempty"` // equal for hosts that share a kernel
	OS          string   `json:"os"`
	Arch        string   `json:"arch"`
	Kernel      string   `json:"kernel,omitempty"`
	CPU         string   `json:"cpu,omitempty"`
	Cores       int      `json:"cores"`
	MemoryBytes uint64   `json:"memory_bytes,omitempty"`
	FileSystem  string   `json:"file_system,omitempty"` // of the data directory
	InMemory    bool     `json:"data_in_memory,omitempty"`
	SyncMicros  float64  `json:"sync_us,omitempty"` // median of a 4 KiB append and sync
	// FreePageReporting marks a virtual machine that hands freed memory back to its hypervisor.
	FreePageReporting bool `json:"free_page_reporting,omitempty"`
	// RoundTripMicros is the median TCP round trip to each host by name, this one included.
	RoundTripMicros   map[string]float64 `json:"round_trip_us,omitempty"`
	ClockOffsetMicros *float64           `json:"clock_offset_us,omitempty"` // from the controller's clock
	ClockBoundMicros  *float64           `json:"clock_bound_us,omitempty"`  // how far that offset can be wrong
}

// Status is the verdict on a trial.
type Status string

// The verdicts on a trial.
const (
	OK          Status = "ok"
	Failed      Status = "failed"
	Undecided   Status = "undecided"
	Unsupported Status = "unsupported"
	Interrupted Status = "interrupted"
)

// Trial is one backend under one load and one schedule of faults, on a fresh cluster.
type Trial struct {
	Dir      string  `json:"dir"`
	Backend  string  `json:"backend"`
	Label    string  `json:"label"`
	Workload string  `json:"workload"`
	Scenario string  `json:"scenario"`
	Nodes    int     `json:"nodes"`
	Rate     float64 `json:"rate,omitempty"` // absent in a closed loop
	Clients  int     `json:"clients"`
	// Connections is how many connections the clients shared. Format 1 does not store it, and reads as 1.
	Connections int `json:"connections,omitempty"`
	// Groups is the number of Raft groups. Format 1 does not store it, and reads as 1.
	Groups int `json:"groups,omitempty"`
	// TLS means that every port of the nodes asked for a certificate of this trial. It is false for a system that was
	// running already, whose own options decide.
	TLS  bool  `json:"tls"`
	Keys int64 `json:"keys"`
	// ValueSize is the mean, where sizes vary.
	ValueSize   int    `json:"value_size"`
	RepeatIndex int    `json:"repeat_index"`
	Status      Status `json:"status"`
	Reason      string `json:"reason,omitempty"`

	Implementation backends.Description `json:"implementation"`
	WholeProduct   bool                 `json:"whole_product,omitempty"` // a running service, not a library in our node
	Servers        []Server             `json:"servers,omitempty"`       // of a product that raftbench started
	Options        map[string]string    `json:"options,omitempty"`
	// Work holds, by suite key, the settings beyond the fields above that decide what work was done: the
	// workload's definition, arrivals, length, faults, regions. Trials that differ in it cannot be gated.
	Work map[string]string `json:"work,omitempty"`
	// Settings holds the other effective settings by suite key, such as raft.election_timeout.
	Settings map[string]string `json:"settings,omitempty"`
	// Swept holds this trial's value, as typed, of each key that the suite sweeps.
	Swept map[string]string `json:"swept,omitempty"`

	WindowMillis float64 `json:"window_ms,omitempty"`
	Ops          *Ops    `json:"ops,omitempty"`
	// ErrorCauses counts the failed and unknown operations of Ops by cause, such as "timeout".
	ErrorCauses map[string]int64   `json:"error_causes,omitempty"`
	Throughput  *float64           `json:"throughput_per_s,omitempty"`
	Latency     *Latency           `json:"latency_us,omitempty"`
	ByOp        map[string]OpStats `json:"by_op,omitempty"`
	// Histograms holds the latencies by kind of operation, and those of all under "". They are not in the summary:
	// see [Trial.ReadHistograms].
	Histograms   map[string]Histogram `json:"-"`
	ByEndpoint   map[string]OpStats   `json:"by_endpoint,omitempty"` // of a product, by where the last request went
	CASConflicts *int64               `json:"cas_conflicts,omitempty"`
	Generator    *Generator           `json:"generator,omitempty"`

	ByRegion map[string]RegionStats `json:"by_region,omitempty"` // by where the clients were
	PerGroup []GroupStats           `json:"per_group,omitempty"`

	DowntimeMillis *float64 `json:"downtime_ms,omitempty"` // of the worst group
	Elections      *int     `json:"elections,omitempty"`   // leaders elected after the window opened
	LeaderAtStart  uint64   `json:"leader_at_start,omitempty"`
	CPUPerOp       *Split   `json:"cpu_us_per_op,omitempty"`
	RSSPeak        *Split   `json:"rss_peak_bytes,omitempty"`
	// OtherCores is the CPU that other programs took during the window, on the machine where they took most.
	OtherCores *float64    `json:"other_cores,omitempty"`
	PerNode    []NodeUsage `json:"per_node,omitempty"`

	Linearizable string      `json:"linearizable,omitempty"` // yes, no, unknown or skipped
	LostWrites   *int64      `json:"lost_writes,omitempty"`
	Converged    *bool       `json:"converged,omitempty"`
	Digest       string      `json:"digest,omitempty"` // of keys and values, where the replicas agree
	Faults       []Fault     `json:"faults,omitempty"`
	Snapshots    *Snapshots  `json:"snapshots,omitempty"`
	Members      *Members    `json:"members,omitempty"`
	BFT          *BFT        `json:"bft,omitempty"`
	Thresholds   []Threshold `json:"thresholds,omitempty"`
	Warnings     []Warning   `json:"warnings"`
}

// Ops accounts for every operation that was due in the window: Intended = OK + Failed + Unknown.
type Ops struct {
	Intended int64 `json:"intended"`
	OK       int64 `json:"ok"`
	Failed   int64 `json:"failed"`
	Unknown  int64 `json:"unknown"`
}

// Latency describes a distribution, in microseconds. Failed and unknown operations rank above all others, and count at
// no less than the timeout. Read it through a [Metric], which knows the values that are only lower bounds.
type Latency struct {
	Mean   float64 `json:"mean"`
	StdDev float64 `json:"stddev"`
	P50    float64 `json:"p50"`
	P90    float64 `json:"p90"`
	P95    float64 `json:"p95"`
	P99    float64 `json:"p99"`
	P999   float64 `json:"p999"`
	Max    float64 `json:"max"`
	// OverTimeoutFrom names the lowest of the percentiles above that falls on a failed or unknown operation. That one,
	// the higher ones, the mean and the deviation are then only lower bounds.
	OverTimeoutFrom string `json:"over_timeout_from,omitempty"`
}

// OpStats is the share of one kind of operation.
type OpStats struct {
	Ops     Ops     `json:"ops"`
	Latency Latency `json:"latency_us"`
}

// Generator says how well the load generators kept up.
type Generator struct {
	Count int `json:"count"`
	// Lag is how late the pacer woke for operations that had room to be sent. Absent in a closed loop.
	Lag *Latency `json:"lag_us,omitempty"`
	// Backlog counts the operations that were due in the window and still unanswered when it closed.
	Backlog int64   `json:"backlog"`
	Retries int64   `json:"retries"`
	Cores   float64 `json:"cores"` // of the busiest generator
	// Limited means that the generator, not the backend, may have limited the results.
	Limited bool `json:"limited"`
}

// Split is an amount for the load generators and for the nodes, each summed, killed nodes included.
type Split struct {
	Driver float64  `json:"driver"`
	Nodes  *float64 `json:"nodes,omitempty"`
}

// NodeUsage is what one node used during the window.
type NodeUsage struct {
	Node            uint64   `json:"node"`
	Host            string   `json:"host,omitempty"`
	Cores           float64  `json:"cores"`
	RSSPeakBytes    uint64   `json:"rss_peak_bytes"`
	DiskBytesPerSec *float64 `json:"disk_bytes_per_s,omitempty"`
	SyncsPerSec     *float64 `json:"syncs_per_s,omitempty"`
	SentBytesPerSec *float64 `json:"sent_bytes_per_s,omitempty"`
}

// Threshold is one condition of the suite, and whether it held.
type Threshold struct {
	Rule     string `json:"rule"`
	Observed string `json:"observed,omitempty"`
	Held     *bool  `json:"held,omitempty"` // absent if the metric was not measured
}

// Warning is a reason to doubt a trial's results, as a sentence.
type Warning = string
