// Package workloads makes the operations that raftbench sends, for use in other programs: its built-in mixes, YCSB
// core workload files, and recorded traces. The same workload and seed always give the same operations.
package workloads

import (
	"iter"
	"time"

	engine "github.com/raftbench/raftbench/internal/workloads"
)

// Kind is a kind of operation, by the name that suites, traces and results use.
type Kind string

// The kinds of operation.
const (
	Read   Kind = "read"
	Update Kind = "update" // writes a whole value
	Insert Kind = "insert" // writes a key that is meant to be new
	Scan   Kind = "scan"
	RMW    Kind = "rmw" // reads, then writes
	Delete Kind = "delete"
	CAS    Kind = "cas" // reads, then swaps against what it read
)

// Op is one operation.
type Op struct {
	Kind Kind
	Key  string
	Size int           // the bytes that a write stores, or the most records that a scan returns
	At   time.Duration // when it is due, in a trace that has times
}

// Workload is a set of keys to load, and the operations to send after that.
type Workload struct{ spec engine.Spec }

// Open returns the built-in workload of that name, such as "mixed" or "ycsb-a", or else reads the YCSB file or trace at
// that path. Properties are YCSB's key=value overrides, and change only YCSB workloads.
func Open(nameOrPath string, properties ...string) (*Workload, error) {
	spec, err := engine.Open(nameOrPath, properties...)
	if err != nil {
		return nil, err
	}
	if spec.Trace != nil && spec.Trace.Timed {
		spec.Trace.Speed = 1
	}
	return &Workload{spec}, nil
}

// Warnings says which parts of the workload's file have no effect.
func (w *Workload) Warnings() []string { return w.spec.Warnings }

// Load yields the inserts that fill the store before a run. An error, from reading a trace, is the last thing yielded.
func (w *Workload) Load(seed uint64) iter.Seq2[Op, error] { return sequence(w.spec.Load, seed) }

// Run yields the operations to measure, with errors as in Load. Only a trace ends; the caller stops any other.
func (w *Workload) Run(seed uint64) iter.Seq2[Op, error] { return sequence(w.spec.Run, seed) }

func sequence(open func(seed uint64) (engine.Stream, error), seed uint64) iter.Seq2[Op, error] {
	return func(yield func(Op, error) bool) {
		stream, err := open(seed)
		if err != nil {
			yield(Op{}, err)
			return
		}
		defer stream.Close()
		for op := new(engine.Op); stream.Next(op); {
			if !yield(Op{Kind(op.Kind.String()), string(op.Key), op.Size, op.At}, nil) {
				return
			}
		}
		if err := stream.Err(); err != nil {
			yield(Op{}, err)
		}
	}
}
