package noop

import "github.com/raftbench/raftbench/backends"

// host is many groups behind one gate, so max_rate is the whole node's.
type host []*backend

func openGroups(cfg backends.HostConfig) (backends.Host, error) {
	h, g := make(host, len(cfg.Groups)), newGate(cfg.Options)
	for group := range h {
		h[group] = newBackend(cfg.Group(group), g)
	}
	if g == nil {
		return h, nil
	}
	return struct {
		host
		backends.Admitter
	}{h, g}, nil
}

func (h host) Group(group int) backends.Backend { return h[group] }

func (h host) Propose(proposals []backends.Proposal) {
	for i := range proposals {
		p := &proposals[i]
		p.Accepted, p.Err = h[p.Group].Propose(p.Commands)
	}
}

func (host) Close() error { return nil }
