package workloads

import (
	"fmt"
	"math"
	"strconv"
)

// Description is what a workload amounts to.
type Description struct {
	Name         string             `json:"name"`
	Records      int64              `json:"records"`              // keys loaded before the run
	Operations   int64              `json:"operations,omitempty"` // absent if the workload sets no limit
	Distribution string             `json:"distribution"`
	Mix          map[string]float64 `json:"mix"` // the share of every Kind, by name

	MeanKeySize    float64 `json:"mean_key_size"`
	MaxKeySize     int     `json:"max_key_size"`
	MeanValueSize  float64 `json:"mean_value_size"`
	MaxValueSize   int     `json:"max_value_size"`
	MeanScanLength float64 `json:"mean_scan_length,omitempty"`
	MaxScanLength  int     `json:"max_scan_length,omitempty"`
	// LoadBytes is the size of the loaded keys and values.
	LoadBytes int64 `json:"load_bytes"`

	Ignored []string `json:"ignored"`
	// Differences says where the operations are not those that the workload's own tool would send.
	Differences []string `json:"differences,omitempty"`

	// The rest describes a trace.
	Format       string           `json:"format,omitempty"`
	Rows         int64            `json:"rows,omitempty"`
	DistinctKeys int64            `json:"distinct_keys,omitempty"`
	SpanSeconds  *float64         `json:"span_s,omitempty"`  // from the first time to the last, if it has times
	Skipped      *int64           `json:"skipped,omitempty"` // requests with no counterpart, not among Operations
	SkippedByOp  map[string]int64 `json:"skipped_by_op,omitempty"`
}

// Describe sums up a valid Spec without drawing from it.
func (s *Spec) Describe() Description {
	d := Description{
		Name: s.Name, Records: s.Records, Operations: s.Requested.Operations, Distribution: s.Choice.Name,
		Mix: make(map[string]float64, NumKinds), Ignored: append([]string{}, s.Ignored...),
		MeanValueSize: s.Values.mean(), MaxValueSize: s.Values.most(),
	}
	for k, share := range s.Mix.shares() {
		d.Mix[Kind(k).String()] = share
	}
	if s.Trace != nil {
		s.describeTrace(&d)
		return d
	}
	d.MeanKeySize, d.MaxKeySize = s.meanKeySize(), s.maxKeySize()
	if s.Mix[Scan] > 0 {
		d.MeanScanLength, d.MaxScanLength = s.Scans.mean(), s.Scans.most()
	}
	if fields := s.Values.fields(); s.PartialUpdates && fields > 1 && s.Mix[Update]+s.Mix[RMW] > 0 {
		d.Differences = append(d.Differences, fmt.Sprintf("an update writes all %d fields of a record, %.0f bytes; YCSB's sends one, %.0f bytes, "+
			"and go-ycsb's etcd binding stores only that", fields, d.MeanValueSize, d.MeanValueSize/float64(fields)))
	}
	d.LoadBytes = int64(math.Round(float64(s.Records) * (d.MeanKeySize + d.MeanValueSize)))
	return d
}

func (s *Spec) maxKeySize() int {
	digits := maxDigits
	if !s.Keys.Hashed && s.Mix[Insert] == 0 {
		digits = len(strconv.FormatInt(s.firstInsert()-1, 10))
	}
	return len(s.Keys.Prefix) + max(s.Keys.Digits, digits)
}

// meanKeySize measures keys spread evenly over the loaded ones, or the first inserts if there are none.
func (s *Spec) meanKeySize() float64 {
	const most = 1000
	span := s.Records
	if span == 0 {
		span = most
	}
	names, samples, sum := newNamer(s.Keys), min(span, most), 0
	for i := range samples {
		sum += len(names.key(s.FirstRecord + i*span/samples))
	}
	return float64(sum) / float64(samples)
}
