package detector

import (
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/replica/wire"
	"github.com/raftbench/raftbench/bft"
)

// marker is an audit as the log holds it: varints for the version, the part, the parts and the number of voters, and
// then the ids of the voters and of the learners.
type marker struct {
	bft.Marker
	members []uint64
}

const markerVersion = 1

func encodeMarker(part, parts uint32, members []backends.Member) []byte {
	var voters, learners []uint64
	for _, m := range members {
		if m.Learner {
			learners = append(learners, uint64(m.ID))
		} else {
			voters = append(voters, uint64(m.ID))
		}
	}
	var value []byte
	for _, n := range slices.Concat([]uint64{markerVersion, uint64(part), uint64(parts), uint64(len(voters))}, voters, learners) {
		value = binary.AppendUvarint(value, n)
	}
	return wire.AppendRequest(nil, &backends.Request{Op: wire.Mark, Value: value})[4:]
}

var errMarker = errors.New("malformed audit marker")

func decodeMarker(index uint64, value []byte) (marker, error) {
	var ns []uint64
	for len(value) > 0 {
		n, size := binary.Uvarint(value)
		if size <= 0 {
			return marker{}, errMarker
		}
		ns, value = append(ns, n), value[size:]
	}
	if len(ns) < 4 || ns[0] != markerVersion || ns[1] >= ns[2] || ns[2] >= 1<<31 || ns[3] == 0 || ns[3] > uint64(len(ns)-4) {
		return marker{}, errMarker
	}
	members := ns[4:]
	return marker{bft.Marker{Index: index, Part: uint32(ns[1]), Parts: uint32(ns[2]), Voters: members[:ns[3]]}, members}, nil
}

func (d *Detector) propose(part, parts uint32) error {
	members := d.backend.Status().Members
	if !d.replica.Leads() || !slices.ContainsFunc(members, func(m backends.Member) bool { return !m.Learner }) {
		return backends.ErrNotLeader
	}
	_, err := d.backend.Propose([][]byte{encodeMarker(part, parts, members)})
	return err
}

// MarkAll, on the leader, starts an audit of the whole state at once. It is for a cluster that carries no load.
func (d *Detector) MarkAll() error { return d.propose(0, 1) }

// markWhenDue proposes a marker every interval while the replica leads.
func (d *Detector) markWhenDue() {
	const retry = 5 * time.Millisecond
	var proposed time.Time
	for pause := time.Duration(0); d.wait(pause, d.elected); {
		if pause = untilWoken; !d.replica.Leads() {
			continue
		}
		d.replica.Lock()
		part, parts := d.replica.Store().NextPart()
		applied := d.markedAt
		d.replica.Unlock()
		interval := d.cfg.Interval
		// The second term keeps a new leader from marking right after the old one.
		if pause = max(time.Until(proposed.Add(interval)), time.Until(applied.Add(interval/2))); pause > 0 {
			continue
		}
		// Until the last marker is applied, a new one would name the same part, and the sweep would have to start again.
		if pause = retry; applied.Before(proposed) && parts > 1 && time.Since(proposed) < interval+8*Limit(interval) {
			continue
		}
		if now := time.Now(); d.propose(part, parts) == nil { // it may be applied before propose returns
			proposed, pause = now, time.Until(now.Add(interval))
		}
	}
}
