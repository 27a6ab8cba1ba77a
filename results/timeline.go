package results

// Files of a result folder, and of each trial's folder in it.
const (
	SummaryFile  = "summary.json"
	SuiteFile    = "suite.yaml"
	ReportFile   = "report.html"
	LatencyFile  = "latency.hlog"  // HdrHistogram interval log in nanoseconds, one tag for each kind of operation
	TimelineFile = "timeline.json" // a Timeline
)

// Timeline is a trial over time.
type Timeline struct {
	Format     int     `json:"format"`
	StepMillis float64 `json:"step_ms"`
	Series     []Point `json:"series"`
	// Nodes holds, for each step of Series, what the nodes used. It is absent where they cannot be seen.
	Nodes  [][]NodeStep `json:"nodes,omitempty"`
	Events []Event      `json:"events"`
}

// Point is one step of the measured window.
type Point struct {
	AtMillis float64 `json:"at_ms"`
	// Arrived counts the ok replies that came in this step, whenever they were due.
	Arrived int64 `json:"arrived"`
	// Ops and Latency describe the operations that were due in this step, whenever they ended.
	Ops     Ops      `json:"ops"`
	Latency *Latency `json:"latency_us,omitempty"`
}

// NodeStep is what one node used in one step. A node that had no process throughout has none.
type NodeStep struct {
	Node            uint64   `json:"node"`
	Cores           float64  `json:"cores"`
	RSSBytes        uint64   `json:"rss_bytes"` // at the step's end
	DiskBytesPerSec *float64 `json:"disk_bytes_per_s,omitempty"`
	SentBytesPerSec *float64 `json:"sent_bytes_per_s,omitempty"`
}

// The kinds of Event.
const (
	FaultEvent      = "fault"
	HealEvent       = "heal"
	RestartEvent    = "restart"
	ElectionEvent   = "election"
	SnapshotEvent   = "snapshot" // a node wrote one
	InstallEvent    = "install"  // a node loaded one that a peer sent
	MembershipEvent = "membership"
	ConvictionEvent = "conviction"
	RecoveryEvent   = "recovery" // of a replica that the detector found damaged
)

// Event is something that happened to the cluster.
type Event struct {
	AtMillis float64 `json:"at_ms"`
	Kind     string  `json:"kind"`
	Node     uint64  `json:"node,omitempty"`
	Text     string  `json:"text"`
}
