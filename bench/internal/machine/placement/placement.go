// Package placement puts one agent on each machine of a run: in this process, over SSH, or in Kubernetes pods.
package placement

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"sync"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/machine/agent"
	"github.com/raftbench/raftbench/internal/authority"
	"github.com/raftbench/raftbench/results"
)

// Cluster is the machines of one run. An agent may be in both lists.
type Cluster struct {
	Nodes   []agent.Agent
	Drivers []agent.Agent

	agentTLS *backends.Credentials // for the ports between remote agents, which outlast any trial's authority
	kind     string
	hosts    []results.Host // in the order of Agents

	checkedMount sync.Once
	mountErr     error

	mu       sync.Mutex
	closers  []func() error // run together
	finalize func() error   // run after them
}

// Open starts the agents, and measures the machines and the links between them.
func Open(ctx context.Context, config Config, factories []backends.Factory) (*Cluster, error) {
	ca, err := authority.New()
	if err != nil {
		return nil, err
	}
	c := new(Cluster)
	if c.agentTLS, err = ca.Issue(agent.CertificateName); err != nil {
		return nil, err
	}
	switch {
	case len(config.SSH.Hosts) > 0:
		err = c.openSSH(ctx, config, factories)
	case config.Kube.Image != "":
		err = c.openKube(ctx, config, factories)
	default:
		err = c.openLocal(config, factories)
	}
	if err == nil {
		err = c.survey(ctx)
	}
	if err != nil {
		if ctx.Err() != nil {
			err = ctx.Err()
		}
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

var loopback = netip.MustParseAddr("127.0.0.1")

func (c *Cluster) openLocal(config Config, factories []backends.Factory) error {
	name, err := os.Hostname()
	if err != nil {
		return fmt.Errorf("reading this machine's name: %w", err)
	}
	local, err := agent.NewLocal(name, loopback, config.DataDir, factories)
	if err != nil {
		return err
	}
	c.kind, c.Nodes, c.Drivers = "local", []agent.Agent{local}, []agent.Agent{local}
	c.onClose(local.Close)
	return nil
}

// Agents returns each agent once, those with nodes first.
func (c *Cluster) Agents() []agent.Agent {
	var all []agent.Agent
	for _, a := range slices.Concat(c.Nodes, c.Drivers) {
		if !slices.Contains(all, a) {
			all = append(all, a)
		}
	}
	return all
}

// CheckMount returns nil if every machine with nodes can mount the file system that loses power. It asks them once.
func (c *Cluster) CheckMount(ctx context.Context) error {
	c.checkedMount.Do(func() {
		for _, a := range c.Nodes {
			if err := a.CheckMount(ctx); err != nil {
				c.mountErr = fmt.Errorf("host %s cannot mount a FUSE file system: %w", a.Name(), err)
				return
			}
		}
	})
	return c.mountErr
}

func (c *Cluster) onClose(f func() error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closers = append(c.closers, f)
}

// Close ends every agent with all that it started, and removes what Open made. A second call does nothing.
func (c *Cluster) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	errs := make([]error, len(c.closers))
	var closing sync.WaitGroup
	for i, f := range c.closers {
		closing.Go(func() { errs[i] = f() })
	}
	closing.Wait()
	if c.finalize != nil {
		errs = append(errs, c.finalize())
	}
	c.closers, c.finalize = nil, nil
	return errors.Join(errs...)
}
