package node

import (
	"slices"
	"sync"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/replica/detector"
	"github.com/raftbench/raftbench/bft"
)

// EventKind says what an Event reports.
type EventKind string

// The kinds of event.
const (
	Elected   EventKind = "elected"   // Node leads Term
	Saved     EventKind = "saved"     // a snapshot was written
	Installed EventKind = "installed" // a snapshot that Node took was loaded; again after a restart
	Judged    EventKind = "judged"    // the detector's round at Index ended in Findings
	Recovered EventKind = "recovered" // or tried to: see Recovery
)

// Event is something that a node saw.
type Event struct {
	Seq   uint64 // from 1 in each process
	At    time.Time
	Kind  EventKind
	Group int             `json:",omitempty"`
	Node  backends.NodeID `json:",omitempty"`
	Term  uint64          `json:",omitempty"`
	Index uint64          `json:",omitempty"`
	Bytes int64           `json:",omitempty"`
	Took  time.Duration   `json:",omitempty"`

	Findings []bft.Finding      `json:",omitempty"`
	Recovery *detector.Recovery `json:",omitempty"`
}

// journal keeps events until the controller shows that it has them, so a reply that is lost loses none.
type journal struct {
	mu     sync.Mutex
	last   uint64
	events []Event
}

func (j *journal) add(e Event) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.last++
	e.Seq, e.At = j.last, time.Now()
	j.events = append(j.events, e)
}

func (j *journal) after(seq uint64) []Event {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.events = slices.DeleteFunc(j.events, func(e Event) bool { return e.Seq <= seq })
	return slices.Clone(j.events)
}
