package results

import (
	"fmt"
	"slices"
	"strings"

	"github.com/raftbench/raftbench/internal/suggest"
)

// Unit is what a metric's values count.
type Unit string

// The units of metrics.
const (
	PerSecond Unit = "per_s"
	Micros    Unit = "us"
	Millis    Unit = "ms"
	Bytes     Unit = "bytes"
	Share     Unit = "share" // of one
	Count     Unit = "count"
)

// Metric is one number that a trial may have.
type Metric struct {
	Name           string // in rules, flags and exports
	Title          string // in tables; it is accepted as a name too
	Aliases        []string
	Unit           Unit
	HigherIsBetter bool
	// Of returns the value, or nil if the trial did not measure it. A latency may be +Inf: see [OverTimeout].
	Of func(*Trial) *float64
	// Other is the same quantity as a share if this one is an amount, or the reverse. Few metrics have both.
	Other *Metric
	// Latency marks a statistic of the operations' latencies.
	Latency bool
	// NeedsHistogram marks a percentile that a summary does not store.
	NeedsHistogram bool
	// Kind is the kind of operation that the metric is limited to, or "".
	Kind string
}

// The metrics that other packages ask for by name.
var (
	Throughput = Metric{Name: "throughput", Title: "throughput", Unit: PerSecond, HigherIsBetter: true,
		Of:    func(t *Trial) *float64 { return t.Throughput },
		Other: &Metric{Name: "throughput", Title: "throughput", Unit: Share, HigherIsBetter: true, Of: shareOfOffered}}
	P50    = Percentile(50, "median", "med")
	P99    = Percentile(99)
	P999   = Percentile(99.9)
	Max    = Percentile(100)
	Errors = Metric{Name: "errors", Title: "errors", Unit: Share, Of: errorShare,
		Other: &Metric{Name: "errors", Title: "errors", Unit: Count, Of: errorCount}}
	Downtime  = Metric{Name: "downtime", Title: "downtime", Unit: Millis, Of: func(t *Trial) *float64 { return t.DowntimeMillis }}
	CPU       = Metric{Name: "cpu", Title: "CPU/op", Unit: Micros, Of: func(t *Trial) *float64 { return t.CPUPerOp.nodes() }}
	Elections = Metric{Name: "elections", Title: "elections", Unit: Count, Of: func(t *Trial) *float64 { return float(t.Elections) }}
)

// Metrics returns the registry. Thresholds, SLOs, gates, exports and reports all read it, so an entry here is all that
// a new metric needs. Exports keep this order: add to the end.
func Metrics() []Metric {
	return []Metric{
		Throughput,
		moment("mean", func(l *Latency) float64 { return l.Mean }, "avg"),
		P50, Percentile(90), Percentile(95), P99, P999, Max, Errors, Downtime, CPU,
		{Name: "memory", Title: "memory", Unit: Bytes, Of: func(t *Trial) *float64 { return t.RSSPeak.nodes() }},
		Elections,
		{Name: "lost_writes", Title: "lost writes", Unit: Count, Of: func(t *Trial) *float64 { return float(t.LostWrites) }},
		moment("stddev", func(l *Latency) float64 { return l.StdDev }),
	}
}

// operationKinds are the keys of [Trial.ByOp].
var operationKinds = []string{"read", "update", "insert", "scan", "rmw", "delete", "cas"}

// ParseMetric finds a metric by any of its names, in either case, or any percentile. A latency or the errors may be
// limited to one kind of operation, as in read.p99.
func ParseMetric(name string) (Metric, error) {
	name = strings.ToLower(strings.TrimSpace(name))
	if kind, rest, found := strings.Cut(name, "."); found && slices.Contains(operationKinds, kind) {
		m, err := ParseMetric(rest)
		if err == nil && (m.Kind != "" || !m.Latency && m.Name != Errors.Name) {
			err = fmt.Errorf("%s is not measured for each kind of operation", m.Name)
		}
		return m.ForKind(kind), err
	}
	if percent, ok := parsePercentile(name); ok && percent > 100 {
		return Metric{}, fmt.Errorf("%.40s is not a percentile: they run from p0 to p100, as in p99.99", name)
	} else if ok {
		return Percentile(percent), nil
	}
	var names []string
	for _, m := range Metrics() {
		if name == m.Name || strings.EqualFold(name, m.Title) || slices.Contains(m.Aliases, name) {
			return m, nil
		}
		names = append(names, m.Name)
	}
	return Metric{}, suggest.Unknown("metric", name, names)
}

// ForKind limits a metric to one kind of operation.
func (m Metric) ForKind(kind string) Metric {
	of := m.Of
	m.Name, m.Title, m.Aliases, m.Kind = kind+"."+m.Name, kind+"."+m.Title, nil, kind
	m.Of = func(t *Trial) *float64 {
		stats := t.ByOp[kind]
		part := &Trial{Ops: &stats.Ops, Latency: &stats.Latency}
		if h, ok := t.Histograms[kind]; ok {
			part.Histograms = map[string]Histogram{"": h}
		}
		return of(part)
	}
	if m.Other != nil {
		m.Other = new(m.Other.ForKind(kind))
	}
	return m
}

// OfLatency reads a latency metric from a part of a trial, such as a step of its timeline. It takes nil for no operations.
func (m Metric) OfLatency(l *Latency) *float64 { return m.Of(&Trial{Latency: l}) }

// Better reports whether a is better than b.
func (m Metric) Better(a, b float64) bool {
	if m.HigherIsBetter {
		return a > b
	}
	return a < b
}

func errorCount(t *Trial) *float64 {
	if t.Ops == nil || t.Ops.Intended == 0 {
		return nil
	}
	return new(float64(t.Ops.Errors()))
}

func errorShare(t *Trial) *float64 {
	if count := errorCount(t); count != nil {
		return new(*count / float64(t.Ops.Intended))
	}
	return nil
}

func shareOfOffered(t *Trial) *float64 {
	if t.Throughput == nil || t.Ops == nil || t.Ops.Intended == 0 || t.WindowMillis <= 0 {
		return nil
	}
	offered := float64(t.Ops.Intended) / (t.WindowMillis / 1000)
	if t.Rate > 0 && t.Work["arrival"] == "constant" && t.Work["rate_profile"] == "" {
		offered = min(offered, t.Rate) // a short window rounds the count of operations up
	}
	return new(*t.Throughput / offered)
}

func (s *Split) nodes() *float64 {
	if s == nil {
		return nil
	}
	return s.Nodes
}

func float[T int | int64](n *T) *float64 {
	if n == nil {
		return nil
	}
	return new(float64(*n))
}
