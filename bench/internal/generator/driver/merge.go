package driver

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	hdr "github.com/HdrHistogram/hdrhistogram-go"

	"github.com/raftbench/raftbench/internal/workloads"
	"github.com/raftbench/raftbench/results"
)

// Merged is the window as all generators saw it. Its percentiles come from merged histograms.
type Merged struct {
	Measurement
	Ops      results.Ops
	Latency  *results.Latency
	ByOp     map[string]results.OpStats
	Lateness *results.Latency // the pacer's
	Series   []results.Point
}

// Merge joins the generators' measurements. Downtime is the longest that any of them saw.
func Merge(parts []Measurement) (*Merged, error) {
	m := &Merged{ByOp: map[string]results.OpStats{}}
	lag := NewHistogram()
	for _, p := range parts {
		m.Step, m.Window, m.Downtime = p.Step, max(m.Window, p.Window), max(m.Downtime, p.Downtime)
		m.Backlog, m.Conflicts, m.Retries = m.Backlog+p.Backlog, m.Conflicts+p.Conflicts, m.Retries+p.Retries
		m.Intervals = append(m.Intervals, p.Intervals...)
		if p.Lag != nil {
			if err := mergeInto(p.Lag, lag); err != nil {
				return nil, err
			}
		}
	}
	m.Lateness = describe(lag)
	slices.SortStableFunc(m.Intervals, func(a, b Interval) int {
		return (a.Step-b.Step)*int(workloads.NumKinds) + int(a.Kind) - int(b.Kind)
	})
	m.Series = make([]results.Point, m.Window/m.Step+1)
	for i := range m.Series {
		m.Series[i].AtMillis = Millis(time.Duration(i) * m.Step)
	}
	for _, p := range parts {
		for i, n := range p.Arrived {
			m.Series[min(i, len(m.Series)-1)].Arrived += n
		}
	}
	err := m.sumUp()
	if last := len(m.Series) - 1; m.Window%m.Step == 0 && m.Series[last].Arrived+m.Series[last].Ops.Intended == 0 {
		m.Series = m.Series[:last]
	}
	return m, err
}

func (m *Merged) sumUp() error {
	all, step := NewHistogram(), NewHistogram()
	kinds, ops := map[workloads.Kind]*hdr.Histogram{}, map[workloads.Kind]results.Ops{}
	for i, in := range m.Intervals {
		if kinds[in.Kind] == nil {
			kinds[in.Kind] = NewHistogram()
		}
		if err := mergeInto(in.Histogram, all, step, kinds[in.Kind]); err != nil {
			return err
		}
		point := &m.Series[in.Step]
		m.Ops, point.Ops, ops[in.Kind] = add(m.Ops, in.Ops), add(point.Ops, in.Ops), add(ops[in.Kind], in.Ops)
		if i+1 == len(m.Intervals) || m.Intervals[i+1].Step != in.Step {
			point.Latency = describe(step)
			step.Reset()
		}
	}
	if o := m.Ops; o.Intended != o.OK+o.Failed+o.Unknown || o.Intended != all.TotalCount() {
		return fmt.Errorf("operations went uncounted: %+v, with %d latencies", o, all.TotalCount())
	}
	m.Latency = describe(all)
	for kind, h := range kinds {
		m.ByOp[kind.String()] = results.OpStats{Ops: ops[kind], Latency: *describe(h)}
	}
	return nil
}

func add(a, b results.Ops) results.Ops {
	return results.Ops{Intended: a.Intended + b.Intended, OK: a.OK + b.OK, Failed: a.Failed + b.Failed, Unknown: a.Unknown + b.Unknown}
}

func mergeInto(encoded []byte, sums ...*hdr.Histogram) error {
	h, err := hdr.Decode(encoded)
	if err != nil {
		return fmt.Errorf("decoding a histogram: %w", err)
	}
	for _, sum := range sums {
		if dropped := sum.Merge(h); dropped > 0 {
			return fmt.Errorf("merging histograms dropped %d values", dropped)
		}
	}
	return nil
}

// Millis is a duration as results state it.
func Millis(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

// describe returns nil for an empty histogram.
func describe(h *hdr.Histogram) *results.Latency {
	if h.TotalCount() == 0 {
		return nil
	}
	us := func(ns float64) float64 { return float64(int64(ns)) / 1000 }
	at := func(percentile float64) float64 { return us(float64(h.ValueAtPercentile(percentile))) }
	return &results.Latency{Mean: us(h.Mean()), StdDev: us(h.StdDev()),
		P50: at(50), P90: at(90), P95: at(95), P99: at(99), P999: at(99.9), Max: us(float64(h.Max()))}
}

// Replies returns the ok replies that arrived inside the window.
func (m *Merged) Replies() (sum int64) {
	for _, p := range m.Series {
		sum += p.Arrived
	}
	return sum
}

// Steps describes the operations that were due in the steps from one number up to, but not including, another.
func (m *Merged) Steps(from, until int) (*results.Latency, error) {
	sum := NewHistogram()
	for _, in := range m.Intervals {
		if in.Step >= from && in.Step < until {
			if err := mergeInto(in.Histogram, sum); err != nil {
				return nil, err
			}
		}
	}
	return describe(sum), nil
}

// WriteLog writes an HdrHistogram interval log of the window that opened at start.
func (m *Merged) WriteLog(to io.Writer, start time.Time) error {
	w := bufio.NewWriter(to)
	log := hdr.NewHistogramLogWriter(w)
	base := start.Unix() * 1000 // the header holds whole seconds
	log.SetBaseTime(base)
	err := errors.Join(log.OutputLogFormatVersion(), log.OutputStartTime(base), log.OutputBaseTime(base), log.OutputLegend())
	h := NewHistogram()
	for i, in := range m.Intervals {
		err = errors.Join(err, mergeInto(in.Histogram, h))
		if i+1 < len(m.Intervals) && m.Intervals[i+1].Step == in.Step && m.Intervals[i+1].Kind == in.Kind {
			continue // another generator's part of the same interval
		}
		from := time.Duration(in.Step) * m.Step
		h.SetTag(in.Kind.String())
		h.SetStartTimeMs(start.Add(from).UnixMilli())
		h.SetEndTimeMs(start.Add(min(from+m.Step, m.Window)).UnixMilli())
		err = errors.Join(err, log.OutputIntervalHistogram(h))
		h.Reset()
	}
	return errors.Join(err, w.Flush())
}
