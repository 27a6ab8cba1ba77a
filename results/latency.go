package results

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	hdr "github.com/HdrHistogram/hdrhistogram-go"
)

// OverTimeout is how a latency is shown that falls on an operation with no answer. Such an operation has no latency,
// only a lower bound, so a [Metric] gives it as +Inf, which is worse than any measured value.
const OverTimeout = "over the timeout"

// IsOverTimeout reports whether a metric's value fell on an operation with no answer.
func IsOverTimeout(v float64) bool { return math.IsInf(v, 1) }

// Errors counts the operations that did not succeed.
func (o Ops) Errors() int64 { return o.Failed + o.Unknown }

// fallsOnError reports whether a percentile of count operations is one of the errors, which rank above all others.
// It rounds the rank up, so that a p99 never hides more than one error in a hundred.
func fallsOnError(percentile float64, count, errors int64) bool {
	const floatError = 1e-6
	rank := max(math.Ceil(percentile*float64(count)/100-floatError), 1)
	return errors > 0 && int64(rank) > count-errors
}

// storedPercentile is one that a Latency has a field for.
type storedPercentile struct {
	name    string
	percent float64
	field   func(*Latency) *float64
}

var storedPercentiles = []storedPercentile{
	{"p50", 50, func(l *Latency) *float64 { return &l.P50 }},
	{"p90", 90, func(l *Latency) *float64 { return &l.P90 }},
	{"p95", 95, func(l *Latency) *float64 { return &l.P95 }},
	{"p99", 99, func(l *Latency) *float64 { return &l.P99 }},
	{"p999", 99.9, func(l *Latency) *float64 { return &l.P999 }},
	{"max", 100, func(l *Latency) *float64 { return &l.Max }},
}

// overTimeout reports whether the trial's latency at a percentile is only a lower bound.
func (t *Trial) overTimeout(percent float64) bool {
	marked := func(p storedPercentile) bool { return p.name == t.Latency.OverTimeoutFrom && p.percent <= percent }
	return slices.ContainsFunc(storedPercentiles, marked) || t.Ops != nil && fallsOnError(percent, t.Ops.Intended, t.Ops.Errors())
}

// latencyMetric makes a metric of a statistic that depends on the operations up to a percentile.
func latencyMetric(name, title string, percent float64, value func(*Trial) *float64) Metric {
	return Metric{Name: name, Title: title, Unit: Micros, Latency: true, Of: func(t *Trial) *float64 {
		switch {
		case t.Latency == nil || t.Ops != nil && t.Ops.Intended == 0:
			return nil
		case t.overTimeout(percent):
			return new(math.Inf(1))
		}
		return value(t)
	}}
}

// moment is a statistic of all operations, so a single error makes it a lower bound.
func moment(name string, field func(*Latency) float64, aliases ...string) Metric {
	m := latencyMetric(name, name, 100, func(t *Trial) *float64 { return new(field(t.Latency)) })
	m.Aliases = aliases
	return m
}

// Percentile returns the metric of any percentile from 0 to 100. One that [Latency] has no field for is read from
// [Trial.Histograms].
func Percentile(percent float64, aliases ...string) Metric {
	title := "p" + strconv.FormatFloat(percent, 'f', -1, 64)
	m := latencyMetric(title, title, percent, func(t *Trial) *float64 {
		if h, ok := t.Histograms[""]; ok {
			return new(h.At(percent))
		}
		return nil
	})
	m.NeedsHistogram = true
	for _, p := range storedPercentiles {
		if p.percent == percent {
			m = latencyMetric(p.name, strings.Replace(title, "p100", p.name, 1), percent, func(t *Trial) *float64 { return new(*p.field(t.Latency)) })
		}
	}
	m.Aliases = aliases
	return m
}

// percentileForm takes p99.99, k6's p(99.99), and a run of nines such as p9999.
var percentileForm = regexp.MustCompile(`^p(?:99(9+)|(\d+(?:\.\d+)?)|\((\d+(?:\.\d+)?)\))$`)

func parsePercentile(name string) (percent float64, ok bool) {
	parts := percentileForm.FindStringSubmatch(name)
	if parts == nil {
		return 0, false
	}
	digits := parts[2] + parts[3]
	if parts[1] != "" {
		digits = "99." + parts[1]
	}
	percent, _ = strconv.ParseFloat(digits, 64) // too many digits give +Inf, which the caller refuses
	return percent, true
}

// Histogram holds latencies in nanoseconds. Its Unanswered highest values are lower bounds.
type Histogram struct {
	*hdr.PackedHistogram
	Unanswered int64
}

// LongestLatency is 19 hours. A latency beyond it is recorded as that, never dropped.
const LongestLatency time.Duration = 1 << 46

// NewHistogram returns an empty histogram, to three significant digits.
func NewHistogram() Histogram {
	return Histogram{PackedHistogram: hdr.NewPacked(32, int64(LongestLatency), 3)}
}

// Add merges another histogram into this one.
func (h *Histogram) Add(other Histogram) {
	h.Merge(other.PackedHistogram)
	h.Unanswered += other.Unanswered
}

// At returns a percentile in microseconds, or +Inf if it falls on an unanswered operation.
func (h Histogram) At(percent float64) float64 {
	if fallsOnError(percent, h.TotalCount(), h.Unanswered) {
		return math.Inf(1)
	}
	return micros(float64(h.ValueAtPercentile(percent)))
}

// Latency summarises the histogram. It returns nil for an empty one.
func (h Histogram) Latency() *Latency {
	if h.TotalCount() == 0 {
		return nil
	}
	l := &Latency{Mean: micros(h.Mean()), StdDev: micros(h.StdDev())}
	for _, p := range slices.Backward(storedPercentiles) {
		v := h.At(p.percent)
		if IsOverTimeout(v) {
			v, l.OverTimeoutFrom = micros(float64(h.Max())), p.name
		}
		*p.field(l) = v
	}
	return l
}

func micros(ns float64) float64 { return math.Trunc(ns) / 1000 }

// markOverTimeout sets OverTimeoutFrom, which format 1 lacks. That format recorded an error at about the timeout, and
// so below any slower success. Every value from the timeout up is therefore only a lower bound.
func (l *Latency) markOverTimeout(ops Ops, timeout time.Duration) {
	for _, p := range slices.Backward(storedPercentiles) {
		if l != nil && (fallsOnError(p.percent, ops.Intended, ops.Errors()) || timeout > 0 && *p.field(l) >= micros(float64(timeout))) {
			l.OverTimeoutFrom = p.name
		}
	}
}

// errorTimeout returns the timeout if any of the operations is an error, and otherwise 0.
func (t *Trial) errorTimeout(ops *Ops) time.Duration {
	if ops == nil || ops.Errors() == 0 {
		return 0
	}
	timeout, _ := time.ParseDuration(t.Settings["timeout"]) // without it, the counts alone decide
	return timeout
}

// upgrade fills in what a trial of format 1 did not store.
func (t *Trial) upgrade() {
	if t.Ops == nil {
		return
	}
	t.Latency.markOverTimeout(*t.Ops, t.errorTimeout(t.Ops))
	for kind, stats := range t.ByOp {
		stats.Latency.markOverTimeout(stats.Ops, t.errorTimeout(&stats.Ops))
		t.ByOp[kind] = stats
	}
	for _, f := range t.Faults {
		for _, l := range []*Latency{f.Before, f.During, f.After} {
			l.markOverTimeout(Ops{}, t.errorTimeout(t.Ops))
		}
	}
}
