package fault

import (
	"context"
	"fmt"
	"slices"

	"github.com/raftbench/raftbench/bench/internal/machine/relay"
	"github.com/raftbench/raftbench/bench/internal/trial/system"
)

// The modes of the kinds that cut links.
const (
	Hold  = "hold"  // bytes wait, as on a dead link
	Reset = "reset" // connections are aborted and refused
)

var (
	cutModes   = []string{Hold, Reset}
	needsLinks = []system.Feature{system.LinkFaults}
)

// allLinksOf is the Edges of a kind that acts on every link of its targets.
func allLinksOf(groups [][]NodeID, all []NodeID) ([]Edge, error) {
	return between(groups[0], all, false), nil
}

// shape holds a rule on each of the fault's links. Its evidence is one of the relays' counters, and what says what
// that counts. Faults that overlap on a link share its count.
func (a *Action) shape(ctx context.Context, rule relay.Rule, counter func(relay.Counters) int64, what string) error {
	read := func() (sum int64, err error) {
		links, err := a.System.(system.Links).Traffic(ctx)
		for _, l := range links {
			if slices.Contains(a.Edges, Edge{l.From, l.To}) {
				sum += counter(l)
			}
		}
		return sum, err
	}
	var e Effect
	for _, edge := range a.Edges {
		rule.From, rule.To = edge.From, edge.To
		e.Rules = append(e.Rules, rule)
	}
	before, err := read()
	if err == nil {
		err = a.hold(ctx, e)
	}
	if err != nil {
		return err
	}
	after, err := read()
	a.saw(after > before, fmt.Sprintf("%d %s on its links", after-before, what))
	return err
}

func cutLinks(ctx context.Context, a *Action) error {
	if a.Mode == Reset {
		return a.shape(ctx, relay.Rule{Reset: true}, func(c relay.Counters) int64 { return c.Resets }, "connections were reset")
	}
	return a.shape(ctx, relay.Rule{Hold: true}, func(c relay.Counters) int64 { return c.Held }, "bytes were held back")
}
