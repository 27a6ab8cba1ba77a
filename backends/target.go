package backends

import (
	"context"
	"time"
)

// Target is a load generator's view of a key-value service. Send and Abandon are called by one goroutine at a time,
// possibly from inside the deliver function that the Target was made with.
type Target interface {
	// Send starts the requests. It never waits and never calls deliver itself. Ids go up by one from each request
	// to the next. The slice and its bytes are valid only during the call.
	Send(reqs []Request)
	// Abandon gives up on a request. It returns Failed only if no attempt can have taken effect, else Unknown.
	// A reply that is delivered later is ignored.
	Abandon(id uint64) Outcome
	Close() error
}

// System is a running service that raftbench does not start, prepared for one trial.
type System interface {
	// Dial returns a Target that passes its replies to deliver, from any goroutine, holding no lock that Send or
	// Abandon takes. deliver keeps neither the slice nor the bytes.
	Dial(deliver func([]Reply)) (Target, error)
	// Describe says what was found, such as the server's version and its members.
	Describe() (d Description, nodes int)
	// Halt yields the reason if the load must stop to keep the service from harm.
	Halt() <-chan error
	// Close removes what the trial wrote, and returns notes on what it had to leave behind.
	Close(ctx context.Context) (notes []string, err error)
}

// SpaceMeter is an optional interface of a System that limits how much space a whole run may take.
type SpaceMeter interface {
	// Spent is called after Close. It returns the bytes that the run has taken so far, and a name for the service
	// that is the same in every trial, for the Demand of later trials.
	Spent() (service string, bytes int64)
}

// LeaderWatcher is an optional interface of a System that can see who leads.
type LeaderWatcher interface {
	// Leaders returns the leader that was found at first, and then each change, in order.
	Leaders() []LeaderChange
}

// LeaderChange says that a member was first seen to lead in a term.
type LeaderChange struct {
	At     time.Time
	Leader NodeID // members are numbered from 1, in the order of the endpoints
	Name   string // its endpoint, or else what the service calls it
	Term   uint64
}

// Demand is what a trial asks of a System. Writes and Bytes are the least that it is going to write, loading
// included, so that the System can refuse it beforehand.
type Demand struct {
	Writes int64
	Bytes  int64 // keys and values

	Spent       *Spending // by earlier trials of this run; may be nil
	Connections int       // 0 leaves the number to the System
	Unchecked   bool      // no history is checked, so replies to writes need no Seen
}

// Spending holds, by service, what a SpaceMeter last returned.
type Spending map[string]int64

// Of returns what has been spent on a service.
func (s *Spending) Of(service string) int64 {
	if s == nil {
		return 0
	}
	return (*s)[service]
}

// Op is a kind of request.
type Op uint8

// The kinds of request.
const (
	Get Op = iota + 1
	Put
	Delete
	CAS
	Scan
)

// Request is one call to the service. The ID of a write is stored beside its value, and names it in later replies.
type Request struct {
	ID     uint64 // unique in a trial, never 0
	Op     Op
	Key    []byte // for Scan, the first key
	Value  []byte
	Expect uint64 // CAS swaps if the key holds the write with this id; 0 expects no value
	Limit  int    // Scan returns at most this many items
	// ExpectAt is the Position of the Get that returned Expect, for a service that compares revisions.
	ExpectAt uint64
	// Group is the Raft group that owns Key, counted from 0. A Scan stays within it.
	Group int
}

// Outcome is how a request ended.
type Outcome uint8

// The outcomes.
const (
	OK      Outcome = iota + 1
	Failed          // certainly not applied
	Unknown         // may take effect at any later time, or never
)

// Reply ends a request. Beyond ID, Outcome, Cause and Endpoint, its fields hold only for OK.
type Reply struct {
	ID      uint64
	Outcome Outcome
	// Position orders the history: for a request that changed the state, the log index or revision of that change;
	// for one that did not, any position at which the state was what it saw.
	Position uint64
	Seen     uint64 // the write that the key held before the request, or 0 if it had no value
	Value    []byte // for Get
	Swapped  bool   // for CAS
	Items    []Item // for Scan, in key order
	// Blind marks the reply to a Put or Delete that does not tell what the key held, so Seen means nothing. Position
	// is then the write's revision: no other write has the same, and a later write has a higher one.
	Blind bool
	// Endpoint may name the address that the request was last sent to. Results give metrics for each.
	Endpoint string
	// Cause may say why the outcome is Failed or Unknown. Results count errors by it, so it is a short fixed phrase
	// such as "no leader", with no key, address or number in it.
	Cause string
}

// Item is one record of a scan.
type Item struct {
	Key   []byte
	ID    uint64 // the write that stored it
	Value []byte
}
