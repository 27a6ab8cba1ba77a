package inject

import (
	"context"
	"fmt"

	"github.com/raftbench/raftbench/bench/internal/machine/relay"
	"github.com/raftbench/raftbench/bench/internal/trial/fault"
)

func (s *shot) shape(ctx context.Context) error {
	c := s.run.cluster
	var rules []relay.Rule
	for _, e := range s.aim.Edges {
		rules = append(rules, relay.Rule{From: e.From, To: e.To, Hold: s.Mode == fault.Hold, Reset: s.Mode == fault.Reset,
			Delay: s.Delay, Jitter: s.Jitter, Bandwidth: s.Bandwidth})
	}
	before, err := c.Traffic(ctx, s.aim.Edges)
	if err != nil {
		return err
	}
	s.begin()
	if err := c.SetRules(ctx, s.index, rules); err != nil {
		return err
	}
	s.last()
	if err := c.SetRules(ctx, s.index, nil); err != nil {
		return err
	}
	after, err := c.Traffic(ctx, s.aim.Edges)
	count, what := after.Held-before.Held, "bytes were held back"
	switch {
	case s.Mode == fault.Reset:
		count, what = after.Resets-before.Resets, "connections were reset"
	case s.Do == fault.Delay:
		count, what = after.Delayed-before.Delayed, "bytes were delayed"
	case s.Do == fault.Throttle:
		count, what = after.Throttled-before.Throttled, "bytes were paced"
	}
	s.saw(count > 0, fmt.Sprintf("%d %s on its links", count, what))
	return err
}
