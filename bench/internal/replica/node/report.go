package node

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/replica/detector"
)

// GroupReport is the state of a node's replica of one group.
type GroupReport struct {
	Leader   backends.NodeID
	Term     uint64
	Members  []backends.Member // may be shared with other groups' reports, so it must not be changed
	Changing bool              // a membership change is under way
	Applied  uint64            // the position of the last command; the detector's markers do not move it
	// Snapshotting is set from when a snapshot is due until it is durable and the log compacted.
	Snapshotting bool
	Detector     detector.State
}

// GroupReports has a report for each group. It travels as varints, since JSON for thousands of groups would cost a node
// milliseconds at every poll.
type GroupReports []GroupReport

// flags lists what travels as one bit.
func (g *GroupReport) flags() [5]*bool {
	return [...]*bool{&g.Changing, &g.Snapshotting, &g.Detector.Heard, &g.Detector.Clean, &g.Detector.Recovering}
}

// numbers lists what travels as a varint.
func (g *GroupReport) numbers() [5]*uint64 {
	return [...]*uint64{(*uint64)(&g.Leader), &g.Term, &g.Applied, &g.Detector.Marked, &g.Detector.Whole}
}

// newMembers is the flag of a report whose members differ from those of the report before, and follow it.
const newMembers = 1 << 7

// MarshalText implements encoding.TextMarshaler.
func (reports GroupReports) MarshalText() ([]byte, error) {
	var b []byte
	var members []backends.Member
	for i := range reports {
		g, flags := &reports[i], byte(0)
		for bit, set := range g.flags() {
			if *set {
				flags |= 1 << bit
			}
		}
		if !slices.Equal(members, g.Members) {
			members, flags = g.Members, flags|newMembers
		}
		b = append(b, flags)
		for _, n := range g.numbers() {
			b = binary.AppendUvarint(b, *n)
		}
		if flags&newMembers != 0 {
			b = appendMembers(b, members)
		}
	}
	return base64.StdEncoding.AppendEncode(nil, b), nil
}

func appendMembers(b []byte, members []backends.Member) []byte {
	b = binary.AppendUvarint(b, uint64(len(members)))
	for _, m := range members {
		learner := byte(0)
		if m.Learner {
			learner = 1
		}
		b = append(binary.AppendUvarint(b, uint64(m.ID)), learner)
		b = append(binary.AppendUvarint(b, uint64(len(m.Address))), m.Address...)
	}
	return b
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (reports *GroupReports) UnmarshalText(text []byte) error {
	var r reportReader
	var members []backends.Member
	r.rest, r.err = base64.StdEncoding.AppendDecode(nil, text)
	for *reports = nil; len(r.rest) > 0 && r.err == nil; {
		var g GroupReport
		flags := r.rest[0]
		r.bytes(1)
		for bit, set := range g.flags() {
			*set = flags&(1<<bit) != 0
		}
		for _, n := range g.numbers() {
			*n = r.number()
		}
		if flags&newMembers != 0 {
			members = r.members()
		}
		g.Members = members
		*reports = append(*reports, g)
	}
	return r.err
}

// reportReader notes an error, and returns zeros from then on.
type reportReader struct {
	rest []byte
	err  error
}

var errReport = errors.New("malformed report of groups")

func (r *reportReader) number() uint64 {
	n, size := binary.Uvarint(r.rest)
	if size <= 0 {
		r.rest, r.err = nil, errReport
		return 0
	}
	r.rest = r.rest[size:]
	return n
}

func (r *reportReader) bytes(n uint64) (b []byte) {
	if n > uint64(len(r.rest)) {
		r.rest, r.err = nil, errReport
		return nil
	}
	b, r.rest = r.rest[:n], r.rest[n:]
	return b
}

func (r *reportReader) members() (members []backends.Member) {
	for left := r.number(); left > 0 && r.err == nil; left-- {
		members = append(members, backends.Member{ID: backends.NodeID(r.number()), Learner: r.number() == 1, Address: string(r.bytes(r.number()))})
	}
	return members
}
