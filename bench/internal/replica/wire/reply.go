package wire

import "github.com/raftbench/raftbench/backends"

// Status says what became of one attempt at a request.
type Status uint8

// The statuses. All from NotLeader on mean that this attempt had no effect.
const (
	Done    Status = iota + 1
	Swapped        // Done, for a compare-and-swap that swapped
	Scanned        // Done, with items
	Welcome        // answers Hello
	// Leaders answers Ask. Body holds the Leadership of each group that has changed since the connection's last Ask.
	Leaders
	// Deposed is sent unasked when the node's term as a leader ends. Body holds the Leadership of that group.
	Deposed
	Lost      // the fate of the attempt is unknown: send it again
	NotLeader // Position is the group, and Seen its leader, if the node knows one
	Busy
	NoSession // for good: the group has no room for another session
	Refused   // for good: a write that its session has given up on, or a scan too large to answer
)

// Reply is a node's message.
type Reply struct {
	Status   Status
	ID       uint64
	Position uint64
	Seen     uint64
	Body     []byte // a value, or items
}

const replyHead = 1 + 8 + 8 + 8

// AppendReply appends r as a frame.
func AppendReply(b []byte, r *Reply) []byte {
	b = le.AppendUint32(b, uint32(replyHead+len(r.Body)))
	b = append(b, byte(r.Status))
	b = le.AppendUint64(b, r.ID)
	b = le.AppendUint64(b, r.Position)
	b = le.AppendUint64(b, r.Seen)
	return append(b, r.Body...)
}

// Decode reads a frame's body. Body points into it.
func (r *Reply) Decode(body []byte) error {
	if len(body) < replyHead {
		return ErrMalformed
	}
	r.Status, r.ID, r.Position, r.Seen = Status(body[0]), le.Uint64(body[1:]), le.Uint64(body[9:]), le.Uint64(body[17:])
	r.Body = body[replyHead:]
	return nil
}

const itemHead = 8 + 2 + 4

// AppendItem adds a record to the scan reply that starts at b[frame] and ends b. It returns false, and b as it was,
// if the reply would grow too large.
func AppendItem(b []byte, frame int, key string, id uint64, value []byte) ([]byte, bool) {
	size := len(b) - frame - 4 + itemHead + len(key) + len(value)
	if size > MaxReply {
		return b, false
	}
	le.PutUint32(b[frame:], uint32(size))
	b = le.AppendUint64(b, id)
	b = le.AppendUint16(b, uint16(len(key)))
	b = le.AppendUint32(b, uint32(len(value)))
	return append(append(b, key...), value...), true
}

// DecodeItems appends the items in the Body of a scan reply. They point into it.
func DecodeItems(items []backends.Item, body []byte) ([]backends.Item, error) {
	for len(body) > 0 {
		if len(body) < itemHead {
			return nil, ErrMalformed
		}
		keyEnd := itemHead + int(le.Uint16(body[8:]))
		end := keyEnd + int(le.Uint32(body[10:]))
		if end > len(body) {
			return nil, ErrMalformed
		}
		items = append(items, backends.Item{ID: le.Uint64(body), Key: body[itemHead:keyEnd], Value: body[keyEnd:end]})
		body = body[end:]
	}
	return items, nil
}

// Leadership is whom a node takes for the leader of a group; 0 is nobody.
type Leadership struct {
	Group  int
	Leader backends.NodeID
	Term   uint64
}

const leadershipSize = 2 + 8 + 8

// AppendLeadership adds l to the Body of a reply.
func AppendLeadership(body []byte, l Leadership) []byte {
	return le.AppendUint64(le.AppendUint64(le.AppendUint16(body, uint16(l.Group)), uint64(l.Leader)), l.Term)
}

// DecodeLeaderships reads the Body of a reply from a node with that many groups.
func DecodeLeaderships(body []byte, groups int) (all []Leadership, err error) {
	for ; len(body) > 0; body = body[leadershipSize:] {
		if len(body) < leadershipSize || int(le.Uint16(body)) >= groups {
			return nil, ErrMalformed
		}
		all = append(all, Leadership{int(le.Uint16(body)), backends.NodeID(le.Uint64(body[2:])), le.Uint64(body[10:])})
	}
	return all, nil
}
