package results

import "path/filepath"

// CapacityFile holds a [CapacityStudy]. Its probes are the trials of the same folder's summary.
const CapacityFile = "capacity.json"

// CapacityStudy is what the capacity command found.
type CapacityStudy struct {
	Format     int        `json:"format"`
	Command    []string   `json:"command,omitempty"` // the arguments that repeat it, beside the folder's suite
	SLO        []string   `json:"slo"`
	Capacities []Capacity `json:"capacities"`
	Need       float64    `json:"need_per_s,omitempty"`
	// PeakNeed is the need at the top of the suite's ramp or steps, if it has either. The verdict is then on this rate.
	PeakNeed float64 `json:"peak_need_per_s,omitempty"`
	// Verdict is yes if any plan says yes, no if all say no, and otherwise undecided.
	Verdict string `json:"verdict,omitempty"`
	Plans   []Plan `json:"plans,omitempty"`
}

// Capacity is the highest rate at which one cluster met the SLO under one condition.
type Capacity struct {
	Backend   string `json:"backend"`
	Label     string `json:"label"`
	Nodes     int    `json:"nodes"`
	Condition string `json:"condition"` // healthy, one-down or rebuilding
	Status    Status `json:"status"`
	// Rate is the edge, where half of the probes miss. It is zero if no rate met the SLO, and absent unless Status is OK.
	Rate *float64 `json:"rate_per_s,omitempty"`
	// CILow and CIHigh are a 95% interval for Rate, and SafeRate is the rate to plan with. Format 1 has none of them.
	CILow    *float64 `json:"ci_low,omitempty"`
	CIHigh   *float64 `json:"ci_high,omitempty"`
	SafeRate *float64 `json:"safe_rate_per_s,omitempty"`
	Low      *float64 `json:"low,omitempty"`  // the highest rate, up to Rate, at which no probe missed
	High     *float64 `json:"high,omitempty"` // the lowest rate, from Rate up, at which one did
	// Speeds are the throughputs of the closed loops that were run during the search, to show a drift.
	Speeds    []float64 `json:"closed_loop_per_s,omitempty"`
	LimitedBy string    `json:"limited_by,omitempty"`
	Reason    string    `json:"reason,omitempty"`
	LostNode  uint64    `json:"lost_node,omitempty"` // with regions, the worst node to lose
	Probes    []Probe   `json:"probes,omitempty"`
}

// Probe is one rate that a search tried.
type Probe struct {
	Dir    string  `json:"dir"`
	Rate   float64 `json:"rate_per_s"`
	Met    bool    `json:"met"`
	Cause  string  `json:"cause,omitempty"` // of a miss: one of the values of Capacity.LimitedBy
	Reason string  `json:"reason,omitempty"`
	Cycles float64 `json:"cycles,omitempty"` // from one snapshot to the next, where that is known
	// Confirms marks the longer run that tests a safe rate.
	Confirms bool      `json:"confirms,omitempty"`
	Composed *Composed `json:"composed,omitempty"`
}

// Composed is a snapshot cycle that was too long to run. The probe's own trial holds its snapshots, and the trial in
// Dir, counted Weight times, stands for the time between them.
type Composed struct {
	Dir    string `json:"dir"`
	Weight int64  `json:"weight"`
	// LogShare is how much of a real cycle's log the snapshots had to delete, from 0 to 1.
	LogShare float64  `json:"log_share"`
	Latency  *Latency `json:"latency_us,omitempty"` // of the whole cycle
}

// Plan says whether one cluster carries the needed rate, and what it takes.
type Plan struct {
	Backend string `json:"backend"`
	Label   string `json:"label"`
	Nodes   int    `json:"nodes"`
	Verdict string `json:"verdict"` // yes, no or undecided
	Reason  string `json:"reason"`
	// Machine is given with the verdict yes, where the nodes can be seen.
	Machine       *Machine `json:"machine,omitempty"`
	Assumptions   []string `json:"assumptions,omitempty"` // sentences
	GivesOutFirst string   `json:"gives_out_first,omitempty"`
	Figures       []Figure `json:"figures,omitempty"`
	Scaling       *Scaling `json:"scaling,omitempty"`
}

// Machine is what each node needs, margins included. What was not measured is absent.
type Machine struct {
	Cores              float64 `json:"cores"`
	MemoryBytes        uint64  `json:"memory_bytes"`
	DiskBytes          uint64  `json:"disk_bytes"`
	DiskSyncsPerSec    float64 `json:"disk_syncs_per_s,omitempty"`
	DiskBytesPerSec    float64 `json:"disk_bytes_per_s,omitempty"`
	NetworkBytesPerSec float64 `json:"network_bytes_per_s,omitempty"` // sent
}

// Figure is one number of a plan.
type Figure struct {
	Name  string  `json:"name"`
	Value float64 `json:"value"`
	Unit  string  `json:"unit"`
	Basis string  `json:"basis"` // measured or modelled
	Note  string  `json:"note,omitempty"`
}

// Scaling is the Universal Scalability Law, X(N) = Lambda·N / (1 + Sigma·(N−1) + Kappa·N·(N−1)), fitted to
// closed loops of N clients.
type Scaling struct {
	Lambda float64 `json:"lambda_per_s"`
	Sigma  float64 `json:"sigma"`
	Kappa  float64 `json:"kappa"`
	// HeldOutError is the mean relative error at each point, when that point is left out of the fit.
	HeldOutError float64        `json:"held_out_error"`
	Points       []ScalingPoint `json:"points"`
}

// At returns the throughput that the law gives for n clients.
func (s *Scaling) At(n float64) float64 {
	return s.Lambda * n / (1 + s.Sigma*(n-1) + s.Kappa*n*(n-1))
}

// ScalingPoint is one measured closed loop.
type ScalingPoint struct {
	Clients    int     `json:"clients"`
	Throughput float64 `json:"throughput_per_s"`
}

// ReadCapacity returns the study in a result folder. The error is [io/fs.ErrNotExist] if the folder has none.
func ReadCapacity(dir string) (*CapacityStudy, error) {
	return readFile[CapacityStudy](filepath.Join(dir, CapacityFile))
}

// WriteCapacity replaces the study in dir atomically, in this build's format.
func WriteCapacity(dir string, c *CapacityStudy) error {
	stamped := *c
	stamped.Format = Format
	return writeFile(filepath.Join(dir, CapacityFile), &stamped, "  ")
}
