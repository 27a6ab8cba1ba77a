package workloads

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"time"
)

// maxRecords keeps key numbers exact in floating point, and far from overflow.
const maxRecords = 1 << 40

// Spec defines a workload. It survives a round trip through JSON.
type Spec struct {
	Name string `json:"name"`
	// Records keys are loaded first, numbered from FirstRecord.
	Records     int64 `json:"records"`
	FirstRecord int64 `json:"first_record,omitempty"`
	// Unloaded numbers lie between the loaded keys and the first inserted one, as when YCSB loads part of a table.
	Unloaded int64        `json:"unloaded,omitempty"`
	Mix      Mix          `json:"mix"`
	Keys     Keys         `json:"keys,omitzero"`
	Choice   Distribution `json:"choice,omitzero"`
	Values   Sizes        `json:"values,omitzero"`
	Scans    Sizes        `json:"scans,omitzero"`
	// Trace, if set, supplies the operations. Records and Mix then only say what it holds.
	Trace *Trace `json:"trace,omitempty"`

	// YCSB says that the workload was made from YCSB properties.
	YCSB bool `json:"ycsb,omitempty"`
	// PartialUpdates says that YCSB itself would update one field of a record. Here an update always writes all of it.
	PartialUpdates bool `json:"partial_updates,omitempty"`
	// Requested is what the workload's file says about the run. Streams ignore it.
	Requested Requested `json:"requested,omitzero"`
	// Ignored lists the keys or columns of the file that have no effect. Warnings tell users of these and the like.
	Ignored  []string `json:"ignored,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
}

// Requested holds the length and load that a workload's file asks for. A field is zero where the file asks for nothing.
type Requested struct {
	Operations int64         `json:"operations,omitempty"`
	Duration   time.Duration `json:"duration_ns,omitempty"`
	Clients    int           `json:"clients,omitempty"`
	Rate       float64       `json:"rate,omitempty"`
}

// Mix holds a weight for each Kind.
type Mix [NumKinds]float64

func (m Mix) shares() Mix {
	total := 0.0
	for _, w := range m {
		total += w
	}
	for k := range m {
		m[k] /= total
	}
	return m
}

func (m Mix) validate() error {
	for k, w := range m {
		if !(w >= 0 && w <= 1e18) {
			return fmt.Errorf("the weight of %s is %v: it must be a number that is not negative", Kind(k), w)
		}
	}
	if m == (Mix{}) {
		return errors.New("the mix is empty: give some kind of operation a weight above 0")
	}
	return nil
}

// Keys says how a key's number becomes its name: Prefix, then the number in decimal.
type Keys struct {
	Prefix string `json:"prefix"`
	Digits int    `json:"digits"`           // zeros pad the number to at least this many
	Hashed bool   `json:"hashed,omitempty"` // the number is scrambled first, as YCSB does
}

// Validate reports what would keep the Spec from giving a stream, or put it past a limit.
func (s *Spec) Validate() error {
	if err := s.Mix.validate(); err != nil {
		return err
	}
	if err := s.Values.validate("a value", "bytes (4 MiB)", 0, MaxValueSize); err != nil {
		return err
	}
	if s.Trace != nil {
		return s.Trace.validate()
	}
	for _, n := range []int64{s.Records, s.FirstRecord, s.Unloaded} {
		if n < 0 || n > maxRecords {
			return fmt.Errorf("%d keys: the number must be from 0 to %d", n, int64(maxRecords))
		}
	}
	if s.Records == 0 && s.Mix.shares()[Insert] < 1 {
		return errors.New("there are no keys to choose from: only a mix of nothing but inserts can start with none")
	}
	if s.Keys.Digits > MaxKeySize || s.maxKeySize() > MaxKeySize {
		return errors.New("its keys are longer than the limit of 4 KiB")
	}
	if strings.ContainsAny(s.Keys.Prefix, "\x00\r\n") {
		return fmt.Errorf("the key prefix %q is not one line of text", s.Keys.Prefix)
	}
	if s.Mix[Scan] > 0 {
		if err := s.Scans.validate("a scan", "records", 1, math.MaxInt32); err != nil {
			return err
		}
	}
	return s.Choice.validate()
}

// WithRecords returns a copy that loads n keys. A trace keeps its own keys.
func (s Spec) WithRecords(n int64) Spec {
	if s.Trace != nil {
		return s
	}
	if s.Records > 0 {
		s.Choice.Spare = int64(min(float64(s.Choice.Spare)*float64(n)/float64(s.Records), maxRecords))
	}
	s.Records, s.FirstRecord, s.Unloaded = n, 0, 0
	return s
}

// WithValueSize returns a copy in which every value has n bytes.
func (s Spec) WithValueSize(n int) Spec {
	s.Values = fixed(n)
	return s
}

// Load returns the inserts that fill the store before a run.
func (s *Spec) Load(seed uint64) (Stream, error) { return s.open(seed, loading) }

// Run returns the operations to measure. Only a trace ends.
func (s *Spec) Run(seed uint64) (Stream, error) { return s.open(seed, running) }

// Warmup returns endless load of the same kind as Run that leaves the set of keys as loaded: updates take the place
// of inserts and deletes. It is empty if nothing is loaded.
func (s *Spec) Warmup(seed uint64) (Stream, error) { return s.open(seed, warming) }

// phase also numbers the random sequences that one seed gives, so that none repeats another.
type phase uint64

const (
	loading phase = iota + 1
	warming
	running
	arriving
)

func (s *Spec) open(seed uint64, p phase) (Stream, error) {
	if err := s.Validate(); err != nil {
		return nil, fmt.Errorf("workload %s: %w", s.Name, err)
	}
	switch {
	case p == warming && s.Records == 0:
		return &loader{}, nil
	case s.Trace != nil:
		return s.openTrace(seed, p)
	case p == loading:
		return newLoader(s, seed), nil
	}
	return newMixer(s, seed, p), nil
}
