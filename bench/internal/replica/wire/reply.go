package wire

import "github.com/raftbench/raftbench/backends"

// Status says what became of one attempt at a request.
type Status uint8

// The statuses. All from NotLeader on mean that this attempt had no effect.
const (
	Done    Status = iota + 1
	Swapped        // Done, for a compare-and-swap that swapped
	Scanned        // Done, with items
	// Leader answers Ask, and is sent again when the node's term as leader ends: Seen is the leader, Position the term.
	Leader
	Lost      // the fate of the attempt is unknown: send it again
	NotLeader // Seen is the leader, if the node knows one
	Busy
	NoSession
	Refused // for good: a write that its session has given up on, or a scan too large to answer
)

// Reply is a node's message. For Open, Seen is the new session.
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
