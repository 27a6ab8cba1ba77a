package detector

import (
	"errors"
	"slices"
	"time"

	"github.com/raftbench/raftbench/bft"
)

const (
	maxOpen  = 16 // rounds; opening one more closes the oldest
	maxEarly = 16 // statements of one signer on markers that have not been applied here
)

// exchange gathers and relays statements, and says when a round is over. It reads no clock.
type exchange struct {
	ring    bft.Keyring
	auditor *bft.Auditor
	relay   func(to []uint64, s bft.Statement)

	begun uint64   // the last marker
	open  []*round // in log order
	early []heard
}

type round struct {
	cycle
	*bft.Round
	held   map[string]bool // spares checking a signature again for every relay
	closes time.Time
}

type heard struct {
	bft.Statement
	signed string
	at     time.Time
}

// begin opens the round of a marker, with the replica's own statement.
func (x *exchange) begin(c cycle, own bft.Statement, now time.Time) {
	if c.Index <= x.begun {
		return
	}
	x.begun = c.Index
	// The round stays open past the limit, so that a late node can be told from an absent one.
	r := &round{c, bft.NewRound(c.Marker), map[string]bool{string(own.Bytes()): true}, now.Add(x.auditor.Limit() * 9 / 5)}
	x.open = append(x.open, r)
	_, _ = r.Add(own, now.Sub(c.applied)) // it cannot fail: the statement is on this marker
	x.early = slices.DeleteFunc(x.early, func(h heard) bool {
		index := h.Claim().Index
		if index == c.Index {
			_ = x.add(r, h) // a statement on a different marker is dropped
		}
		return index <= c.Index
	})
	x.shorten(r, now)
}

var errOver = errors.New("its round is over")

// receive takes a statement from any source. An error says why it was dropped, which counts against nobody.
func (x *exchange) receive(signed []byte, now time.Time) error {
	if slices.ContainsFunc(x.open, func(r *round) bool { return r.held[string(signed)] }) ||
		slices.ContainsFunc(x.early, func(h heard) bool { return h.signed == string(signed) }) {
		return nil
	}
	s, err := x.ring.Open(signed)
	if err != nil {
		return err
	}
	h, index := heard{s, string(signed), now}, s.Claim().Index
	if index > x.begun {
		x.keep(h)
		return nil
	}
	i := slices.IndexFunc(x.open, func(r *round) bool { return r.Index == index })
	if i < 0 {
		return errOver
	}
	defer x.shorten(x.open[i], now)
	return x.add(x.open[i], h)
}

// keep stores a statement that came before its marker. The bound is for each signer, so none can crowd out the others.
func (x *exchange) keep(h heard) {
	var same []int
	for i, e := range x.early {
		if e.Node() == h.Node() {
			same = append(same, i)
		}
	}
	if len(same) == maxEarly {
		x.early = slices.Delete(x.early, same[0], same[0]+1)
	}
	x.early = append(x.early, h)
}

func (x *exchange) add(r *round, h heard) error {
	news, err := r.Add(h.Statement, max(0, h.at.Sub(r.applied)))
	if news {
		r.held[h.signed] = true
		x.relay(r.members, h.Statement)
	}
	return err
}

// shorten closes a round sooner once all voters have answered. It leaves time for relays, which expose an equivocator.
func (x *exchange) shorten(r *round, now time.Time) {
	if soon := now.Add(x.auditor.Limit() / 2); r.Complete() && soon.Before(r.closes) {
		r.closes = soon
	}
}

// judge closes the oldest round if its time is up. If not, it returns nil and how long to wait.
func (x *exchange) judge(now time.Time) (*round, bft.Outcome, time.Duration) {
	if len(x.open) == 0 {
		return nil, bft.Outcome{}, untilWoken
	}
	r := x.open[0]
	if now.Before(r.closes) && len(x.open) <= maxOpen {
		return nil, bft.Outcome{}, r.closes.Sub(now)
	}
	x.open = slices.Delete(x.open, 0, 1)
	return r, x.auditor.Judge(r.Round), 0
}
