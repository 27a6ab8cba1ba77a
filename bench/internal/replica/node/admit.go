package node

import (
	"cmp"
	"slices"
)

// waiting is a request that a backend with a limit on its rate has yet to let in.
type waiting struct {
	conn *conn
	body []byte
	turn int // its place among those that its connection sent in this round
}

// admit adds a connection's requests to the round.
func (h *handler) admit(c *conn, bodies [][]byte) error {
	if h.node.admitter == nil {
		return h.gather(c, bodies)
	}
	for turn, body := range bodies {
		h.waiting = append(h.waiting, waiting{c, body, turn})
	}
	return nil
}

// inTurn takes one request from each connection in turn, which is about the order in which they came. A connection at a
// time would make a few wait much longer and the others less, and so change every percentile.
func inTurn(requests []waiting) []waiting {
	slices.SortStableFunc(requests, func(a, b waiting) int { return cmp.Compare(a.turn, b.turn) })
	return requests
}

// endRound lets the waiting requests in as fast as the backend allows.
func (h *handler) endRound() {
	for left := inTurn(h.waiting); len(left) > 0; h.loop.Flush() {
		n := h.node.admitter.Admit(len(left))
		for _, w := range left[:n] {
			if w.conn.closed {
				continue
			}
			if err := h.gather(w.conn, [][]byte{w.body}); err != nil {
				w.conn.socket.Close(err)
			}
		}
		left = left[n:]
		h.submit()
	}
	h.waiting = h.waiting[:0]
	h.submit()
}
