// Package check records what clients saw, and decides whether that history is linearizable.
//
// The system names its own order through positions. Replaying that order on a model, and finding that it respects
// real time, is a proof (order.go, replay.go). Positions are never trusted for the opposite verdict: a key whose
// replay fails is judged again by values and times alone, first by direct rules (refute.go) and then by
// porcupine's search (search.go). Each Raft group owns a range of the keys, and has an order of its own.
package check

import (
	"hash/crc32"

	"github.com/raftbench/raftbench/backends"
)

// Op is one finished request. [backends.Reply] says what Position, Seen and Blind mean. Start and End must enclose every
// attempt, and all generators of a trial count them from one origin.
type Op struct {
	Kind       backends.Op
	Outcome    backends.Outcome
	ID         uint64
	Key        []byte
	Start, End int64 // nanoseconds
	Position   uint64
	Seen       uint64
	Expect     uint64
	Sum        uint32 // of the value that a Put or CAS sent, or that a Get returned
	Swapped    bool
	Blind      bool
	Limit      int
	Items      []Item // fewer than Limit says that its group has no later key
	ReadBack   bool   // part of reading the store back after the load has ended
}

// Item is one record of a scan.
type Item struct {
	Key []byte
	ID  uint64
	Sum uint32
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Sum stands for a value in the history.
func Sum(value []byte) uint32 { return crc32.Checksum(value, castagnoli) }
