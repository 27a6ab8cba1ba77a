package compare

import (
	"strings"

	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/results"
)

// Metric is one figure that every trial may have.
type Metric struct {
	Name           string // in flags and JSON
	Title          string
	Unit           string
	HigherIsBetter bool
	// Of returns the figure, or nil if the trial did not measure it.
	Of     func(*results.Trial) *float64
	Format func(float64) string
}

// The metrics that tables show.
var (
	Throughput = Metric{"throughput", "throughput", "per_s", true, func(t *results.Trial) *float64 { return t.Throughput }, units.Rate}
	P50        = latency("p50", "p50", func(l *results.Latency) *float64 { return &l.P50 })
	P99        = latency("p99", "p99", func(l *results.Latency) *float64 { return &l.P99 })
	P999       = latency("p999", "p99.9", func(l *results.Latency) *float64 { return &l.P999 })
	Max        = latency("max", "max", func(l *results.Latency) *float64 { return &l.Max })
	Errors     = Metric{"errors", "errors", "share", false, errorShare, units.Percent}
	Downtime   = Metric{"downtime", "downtime", "ms", false, func(t *results.Trial) *float64 { return t.DowntimeMillis }, units.Millis}
	CPU        = Metric{"cpu", "CPU/op", "us", false, func(t *results.Trial) *float64 { return nodes(t.CPUPerOp) }, units.Micros}
	Memory     = Metric{"memory", "memory", "bytes", false, func(t *results.Trial) *float64 { return nodes(t.RSSPeak) }, units.Bytes}
)

// Metrics are all that can be compared and gated.
var Metrics = []Metric{
	Throughput,
	latency("mean", "mean", func(l *results.Latency) *float64 { return &l.Mean }),
	P50,
	latency("p90", "p90", func(l *results.Latency) *float64 { return &l.P90 }),
	latency("p95", "p95", func(l *results.Latency) *float64 { return &l.P95 }),
	P99,
	P999,
	Max,
	Errors, Downtime, CPU, Memory,
}

// MetricNamed finds a metric by its name or its title, in either case.
func MetricNamed(name string) (Metric, bool) {
	for _, m := range Metrics {
		if strings.EqualFold(name, m.Name) || strings.EqualFold(name, m.Title) {
			return m, true
		}
	}
	return Metric{}, false
}

// Better reports whether a is better than b.
func (m Metric) Better(a, b float64) bool {
	if m.HigherIsBetter {
		return a > b
	}
	return a < b
}

func latency(name, title string, field func(*results.Latency) *float64) Metric {
	return Metric{name, title, "us", false, func(t *results.Trial) *float64 {
		if t.Latency == nil {
			return nil
		}
		return field(t.Latency)
	}, units.Micros}
}

func errorShare(t *results.Trial) *float64 {
	if t.Ops == nil || t.Ops.Intended == 0 {
		return nil
	}
	return new(float64(t.Ops.Failed+t.Ops.Unknown) / float64(t.Ops.Intended))
}

func nodes(s *results.Split) *float64 {
	if s == nil {
		return nil
	}
	return s.Nodes
}
