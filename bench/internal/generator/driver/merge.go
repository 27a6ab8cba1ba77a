package driver

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	hdr "github.com/HdrHistogram/hdrhistogram-go"

	"github.com/raftbench/raftbench/bench/internal/units"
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

	generators int
	byEndpoint map[string]results.OpStats
	byRegion   map[string]*Merged
	steps      []map[string]results.Histogram // for each point of Series: by kind of operation, and "" for all
	totals     map[string]results.Histogram
}

// Merge joins the generators' measurements. Downtime is the longest that any of them saw.
func Merge(parts []Measurement) (*Merged, error) {
	m, err := merge(parts)
	if err != nil || len(parts) == 0 || parts[0].Region == "" {
		return m, err
	}
	regions := map[string][]Measurement{}
	for _, p := range parts {
		regions[p.Region] = append(regions[p.Region], p)
	}
	m.byRegion = map[string]*Merged{}
	for region, own := range regions {
		if len(own) == len(parts) {
			m.byRegion[region] = m
		} else if m.byRegion[region], err = merge(own); err != nil {
			return nil, err
		}
	}
	return m, nil
}

func merge(parts []Measurement) (*Merged, error) {
	m := &Merged{ByOp: map[string]results.OpStats{}, generators: len(parts)}
	m.ErrorCauses = map[string]int64{}
	lag := results.NewHistogram()
	for _, p := range parts {
		m.Step, m.Window, m.Downtime = p.Step, max(m.Window, p.Window), max(m.Downtime, p.Downtime)
		m.Backlog, m.Conflicts, m.Retries = m.Backlog+p.Backlog, m.Conflicts+p.Conflicts, m.Retries+p.Retries
		m.Slowest, m.Offered = max(m.Slowest, p.Slowest), p.Offered
		m.Intervals = append(m.Intervals, p.Intervals...)
		m.addGroups(p.Groups)
		for cause, n := range p.ErrorCauses {
			m.ErrorCauses[cause] += n
		}
		if err := decodeInto(lag, p.Lag); err != nil {
			return nil, err
		}
	}
	m.Lateness = lag.Latency()
	m.Series = make([]results.Point, m.Window/m.Step+1)
	for i := range m.Series {
		m.Series[i].AtMillis = units.InMillis(time.Duration(i) * m.Step)
	}
	for _, p := range parts {
		for i, n := range p.Arrived {
			m.Series[min(i, len(m.Series)-1)].Arrived += n
		}
	}
	var err error
	if m.byEndpoint, err = mergeEndpoints(parts, m.Slowest); err == nil {
		err = m.sumUp()
	}
	if last := len(m.Series) - 1; m.Window%m.Step == 0 && m.Series[last].Arrived+m.Series[last].Ops.Intended == 0 {
		m.Series = m.Series[:last]
	}
	return m, err
}

func (m *Merged) sumUp() error {
	m.steps, m.totals = make([]map[string]results.Histogram, len(m.Series)), map[string]results.Histogram{}
	for _, in := range m.Intervals {
		h, err := withErrors(in.Histogram, in.Ops, m.Slowest)
		if err != nil {
			return err
		}
		if m.steps[in.Step] == nil {
			m.steps[in.Step] = map[string]results.Histogram{}
		}
		kind, point := in.Kind.String(), &m.Series[in.Step]
		addTo(m.steps[in.Step], h, "", kind)
		addTo(m.totals, h, "", kind)
		m.Ops, point.Ops, m.ByOp[kind] = add(m.Ops, in.Ops), add(point.Ops, in.Ops), results.OpStats{Ops: add(m.ByOp[kind].Ops, in.Ops)}
	}
	if len(m.Intervals) == 0 {
		return nil
	}
	if o, all := m.Ops, m.totals[""]; o.Intended != o.OK+o.Errors() || o.Intended != all.TotalCount() {
		return fmt.Errorf("operations went uncounted: %+v, with %d latencies", o, all.TotalCount())
	}
	m.Latency = m.totals[""].Latency()
	for kind, stats := range m.ByOp {
		m.ByOp[kind] = results.OpStats{Ops: stats.Ops, Latency: *m.totals[kind].Latency()}
	}
	for i, step := range m.steps {
		if step != nil {
			m.Series[i].Latency = step[""].Latency()
		}
	}
	return nil
}

// withErrors decodes a histogram of successes, and adds the errors. A success can take longer than the timeout, so
// errors go in at the longest wait of all, to rank above it.
func withErrors(successes []byte, ops results.Ops, slowest time.Duration) (results.Histogram, error) {
	h := results.NewHistogram()
	if err := decodeInto(h, successes); err != nil {
		return h, err
	}
	h.Unanswered = ops.Errors()
	return h, h.RecordValues(int64(min(slowest, results.LongestLatency)), h.Unanswered)
}

func add(a, b results.Ops) results.Ops {
	return results.Ops{Intended: a.Intended + b.Intended, OK: a.OK + b.OK, Failed: a.Failed + b.Failed, Unknown: a.Unknown + b.Unknown}
}

func addTo(sums map[string]results.Histogram, h results.Histogram, keys ...string) {
	for _, key := range keys {
		sum, found := sums[key]
		if !found {
			sum = results.NewHistogram()
		}
		sum.Add(h)
		sums[key] = sum
	}
}

// decodeInto takes nil for an empty histogram.
func decodeInto(sum results.Histogram, encoded []byte) error {
	if encoded == nil {
		return nil
	}
	h, err := hdr.DecodePacked(encoded)
	if err != nil {
		return fmt.Errorf("decoding a histogram: %w", err)
	}
	if dropped := sum.Merge(h); dropped > 0 {
		return fmt.Errorf("merging histograms dropped %d values", dropped)
	}
	return nil
}

// Replies returns the ok replies that arrived inside the window.
func (m *Merged) Replies() (sum int64) {
	for _, p := range m.Series {
		sum += p.Arrived
	}
	return sum
}

// Fill sets every field of a trial that describes the load. It leaves the generator's cores and Limited to the caller.
func (m *Merged) Fill(t *results.Trial) {
	t.WindowMillis, t.Ops, t.Latency, t.ByOp = units.InMillis(m.Window), new(m.Ops), m.Latency, m.ByOp
	t.Histograms, t.DowntimeMillis = m.totals, new(units.InMillis(m.Downtime))
	if len(m.byEndpoint) > 0 {
		t.ByEndpoint = m.byEndpoint
	}
	if len(m.ErrorCauses) > 0 {
		t.ErrorCauses = m.ErrorCauses
	}
	if m.Window > 0 {
		t.Throughput, t.PerGroup = new(m.throughput(m.Replies())), m.perGroup()
	}
	if m.Window > 0 && m.byRegion != nil {
		t.ByRegion = map[string]results.RegionStats{}
		for region, own := range m.byRegion {
			t.ByRegion[region] = results.RegionStats{Ops: own.Ops, Throughput: m.throughput(own.Replies()), Latency: own.Latency, ByOp: own.ByOp}
		}
	}
	if _, ok := m.ByOp[workloads.CAS.String()]; ok {
		t.CASConflicts = new(m.Conflicts)
	}
	t.Generator = &results.Generator{Count: m.generators, Lag: m.Lateness, Backlog: m.Backlog, Retries: m.Retries}
}

// throughput is the rate of some of the window's replies.
func (m *Merged) throughput(replies int64) float64 {
	// Operations are whole: 2 a second for 1.2 s makes 3 of them. That rounding is no throughput.
	if m.Offered > 0 && m.Offered < float64(m.Ops.Intended)-1e-6 {
		return m.Offered / m.Window.Seconds() * (float64(replies) / float64(m.Ops.Intended))
	}
	return float64(replies) / m.Window.Seconds()
}

// Steps describes the operations that were due in the steps from one number up to, but not including, another.
func (m *Merged) Steps(from, until int) (*results.Latency, error) {
	sum := results.NewHistogram()
	for i := max(from, 0); i < min(until, len(m.steps)); i++ {
		if m.steps[i] != nil {
			sum.Add(m.steps[i][""])
		}
	}
	return sum.Latency(), nil
}

// WriteLog writes an HdrHistogram interval log of the window that opened at start. Each step has an untagged line for
// all operations, which is what HdrHistogram's tools read by default, and then a tagged line for each kind.
func (m *Merged) WriteLog(to io.Writer, start time.Time) error {
	w := bufio.NewWriter(to)
	log := hdr.NewHistogramLogWriter(w)
	base := start.Unix() * 1000 // the header holds whole seconds
	log.SetBaseTime(base)
	err := errors.Join(log.OutputLogFormatVersion(), log.OutputStartTime(base), log.OutputBaseTime(base), log.OutputLegend())
	for i, step := range m.steps {
		from := time.Duration(i) * m.Step
		for _, kind := range slices.Sorted(maps.Keys(step)) {
			h := step[kind]
			h.SetTag(kind)
			h.SetStartTimeMs(start.Add(from).UnixMilli())
			h.SetEndTimeMs(start.Add(min(from+m.Step, m.Window)).UnixMilli())
			err = errors.Join(err, log.OutputIntervalPackedHistogram(h.PackedHistogram))
		}
	}
	return errors.Join(err, w.Flush())
}
