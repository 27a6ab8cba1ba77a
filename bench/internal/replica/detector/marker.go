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

func (g *Group) propose(part, parts uint32) error {
	members := g.backend.Status().Members
	if !g.replica.Leads() || !slices.ContainsFunc(members, func(m backends.Member) bool { return !m.Learner }) {
		return backends.ErrNotLeader
	}
	_, err := g.backend.Propose([][]byte{encodeMarker(part, parts, members)})
	return err
}

// MarkAll starts an audit of the whole state of each of these groups that the node leads. It is for a cluster that
// carries no load. It waits only for the first marker, and spaces out the others so that no statement is late.
func (d *Detector) MarkAll(groups []int) error {
	led := slices.DeleteFunc(slices.Clone(groups), func(number int) bool { return !d.groups[number].replica.Leads() })
	if len(led) == 0 {
		return backends.ErrNotLeader
	}
	d.spawn(func() {
		for i := 1; i < len(led) && d.sleep(MarkAllGap); i++ {
			_ = d.groups[led[i]].propose(0, 1) // a group that misses its audit is left to the comparison of its replicas
		}
	})
	return d.groups[led[0]].propose(0, 1)
}

// MarkAllGap is the time between the markers of [Detector.MarkAll].
const MarkAllGap = 4 * time.Millisecond

// markIfDue proposes a marker once in each period while the replica leads.
func (g *Group) markIfDue() time.Duration {
	const retry = 5 * time.Millisecond
	if !g.replica.Leads() {
		return untilWoken
	}
	groups, interval := len(g.node.groups), g.node.cfg.Interval
	period := Period(interval, groups)
	g.replica.Lock()
	store := g.replica.Store()
	part, parts := store.NextPart(min(groups, auditsPerInterval))
	// Among many groups, one with no new write since a sweep that matched is left idle, as it would be in production.
	applied, idle := g.markedAt, groups > 1 && store.Index() == g.sweptFrom && (g.settled || store.Position() == 0)
	g.replica.Unlock()
	// The groups take turns, and a new leader does not mark right after the old one.
	turn := g.node.startedAt.Add(period * time.Duration(g.number) / time.Duration(groups))
	if pause := max(time.Until(turn), time.Until(g.proposed.Add(period)), time.Until(applied.Add(period/2))); pause > 0 {
		return pause
	}
	if idle {
		return period
	}
	// Until the last marker is applied, a new one would name the same part, and the sweep would have to start again.
	if applied.Before(g.proposed) && parts > 1 && time.Since(g.proposed) < period+8*Limit(interval) {
		return retry
	}
	now := time.Now() // the marker may be applied before propose returns
	if g.propose(part, parts) != nil {
		return retry
	}
	g.proposed = now
	return max(0, time.Until(now.Add(period)))
}
