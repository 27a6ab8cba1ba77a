package fault

import (
	"context"

	"github.com/raftbench/raftbench/bench/internal/machine/relay"
	"github.com/raftbench/raftbench/bench/internal/units"
)

// Delay is the kind that makes links slow to cross.
const Delay Kind = "delay"

func init() {
	jitter := Param{Name: "jitter", Parse: func(f *Fault, text string, _ Setting) (err error) {
		f.Jitter, err = units.ParseDuration(text)
		return err
	}}
	define(Delay, Definition{
		Summary: "Each direction of the links is delayed by delay, give or take jitter, in order",
		Target:  "all", Params: []Param{delay.required(), jitter, links, length, count},
		Needs: needsLinks, Edges: allLinksOf,
		Play: func(ctx context.Context, a *Action) error {
			delayed := func(c relay.Counters) int64 { return c.Delayed }
			return a.shape(ctx, relay.Rule{Delay: a.Delay, Jitter: a.Jitter}, delayed, "bytes were delayed")
		},
	})
}
