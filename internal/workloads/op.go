// Package workloads makes the operations that a benchmark sends: built-in and custom mixes, YCSB core workload files
// and recorded traces. The top-level package of the same name is its public front.
//
// A [Spec] is plain data. The same Spec and seed always give the same [Stream], which never depends on replies, and
// drawing from it allocates nothing. A [Pace] says when each operation is due.
package workloads

import "time"

// Limits on one record.
const (
	MaxKeySize   = 4 << 10
	MaxValueSize = 4 << 20
)

// Kind is a kind of operation.
type Kind uint8

// The kinds of operation.
const (
	Read   Kind = iota
	Update      // writes a whole value
	Insert      // writes a key that is meant to be new
	Scan
	RMW // reads, then puts
	Delete
	CAS // reads, then swaps against what it read

	NumKinds = 7
)

var kindNames = [NumKinds]string{"read", "update", "insert", "scan", "rmw", "delete", "cas"}

// String returns the name that suites, traces and results use.
func (k Kind) String() string {
	if k >= NumKinds {
		return "invalid"
	}
	return kindNames[k]
}

func (k Kind) writesValue() bool { return k == Update || k == Insert || k == RMW || k == CAS }

// Op is one operation.
type Op struct {
	Kind Kind
	Key  []byte        // valid until the next draw, and not to be changed
	Size int           // the bytes that a write stores, or the most records that a scan returns
	At   time.Duration // when it is due, only in a trace at its recorded pace
}

// Stream is a sequence of operations, for one goroutine.
type Stream interface {
	// Next fills in the next operation. It returns false at the end, or on an error.
	Next(*Op) bool
	// Err returns the error that ended the stream, if one did.
	Err() error
	Close() error
}
