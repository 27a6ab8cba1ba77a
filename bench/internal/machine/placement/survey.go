package placement

import (
	"context"
	"fmt"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/raftbench/raftbench/bench/internal/machine/agent"
	"github.com/raftbench/raftbench/bench/internal/machine/probe"
	"github.com/raftbench/raftbench/bench/internal/version"
	"github.com/raftbench/raftbench/results"
)

// Environment describes the machines as Open found them. Its hosts are in the order of Agents.
func (c *Cluster) Environment() results.Environment {
	return results.Environment{Version: version.String(), Go: runtime.Version(), Placement: c.kind, Hosts: c.hosts}
}

// Host describes the machine of one of the cluster's agents.
func (c *Cluster) Host(a agent.Agent) results.Host { return c.hosts[slices.Index(c.Agents(), a)] }

// survey takes the machines one at a time, since they may share a disk or cores.
func (c *Cluster) survey(ctx context.Context) error {
	for _, a := range c.Agents() {
		host, err := c.describe(ctx, a)
		if err != nil {
			return fmt.Errorf("measuring host %s: %w", a.Name(), err)
		}
		c.hosts = append(c.hosts, host)
	}
	return c.timeLinks(ctx)
}

func (c *Cluster) describe(ctx context.Context, a agent.Agent) (results.Host, error) {
	host, err := a.Host(ctx)
	if err != nil {
		return host, err
	}
	if slices.Contains(c.Nodes, a) {
		host.Roles = append(host.Roles, "node")
	}
	if slices.Contains(c.Drivers, a) {
		host.Roles = append(host.Roles, "driver")
	}
	if _, local := a.(*agent.Local); local {
		return host, nil
	}
	clock, err := a.Clock(ctx)
	host.ClockOffsetMicros, host.ClockBoundMicros = new(probe.Micros(clock.Offset)), new(probe.Micros(clock.Bound))
	return host, err
}

// timeLinks measures the round trip from each host to each, which also finds a firewall before any trial does.
func (c *Cluster) timeLinks(ctx context.Context) error {
	agents := c.Agents()
	echoes := make([]string, len(agents))
	err := each(ctx, agents, func(ctx context.Context, i int, a agent.Agent) (err error) {
		if _, err = a.Begin(ctx); err == nil {
			echoes[i], err = a.Echo(ctx)
		}
		return err
	})
	if err != nil {
		return err
	}
	err = each(ctx, agents, func(ctx context.Context, i int, a agent.Agent) error {
		c.hosts[i].RoundTripMicros = map[string]float64{}
		for step := range agents {
			j := (i + step) % len(agents) // so that no host is timed by all at once
			took, err := a.RoundTrip(ctx, echoes[j])
			if err != nil {
				return fmt.Errorf("host %s cannot reach host %s, and a run needs every TCP port open between them: %w",
					a.Name(), agents[j].Name(), err)
			}
			c.hosts[i].RoundTripMicros[agents[j].Name()] = probe.Micros(took)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return each(ctx, agents, func(ctx context.Context, _ int, a agent.Agent) error { return a.End(ctx) })
}

// each runs f on all items at once, and returns the first error.
func each[T any](ctx context.Context, items []T, f func(context.Context, int, T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for i, item := range items {
		group.Go(func() error { return f(ctx, i, item) })
	}
	return group.Wait()
}
