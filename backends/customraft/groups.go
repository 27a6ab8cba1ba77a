package customraft

import (
	"sync"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/custom"
)

// host numbers the library's groups from 1, so that its logs and files name them as the results do.
type host struct {
	host    *custom.Host
	scratch sync.Pool // of *[]custom.Proposal
}

func openGroups(cfg backends.HostConfig) (backends.Host, error) {
	config, err := sharedConfig(cfg.Config)
	if err != nil {
		return nil, err
	}
	initial := members(cfg.Members)
	groups := make([]custom.GroupConfig, len(cfg.Groups))
	for i, g := range cfg.Groups {
		groups[i] = custom.GroupConfig{Number: i + 1, Members: initial, Machine: machine{g.Machine}, LeaderChanged: leaderChanged(g.LeaderChanged)}
	}
	opened, err := custom.OpenHost(config, groups...)
	if err != nil {
		return nil, err
	}
	return &host{host: opened, scratch: sync.Pool{New: func() any { return new([]custom.Proposal) }}}, nil
}

func (h *host) Group(group int) backends.Backend { return backend{h.host.Group(group + 1)} }

func (h *host) Propose(proposals []backends.Proposal) {
	scratch := h.scratch.Get().(*[]custom.Proposal)
	defer h.scratch.Put(scratch)
	converted := (*scratch)[:0]
	for _, p := range proposals {
		converted = append(converted, custom.Proposal{Group: p.Group + 1, Commands: p.Commands})
	}
	h.host.Propose(converted)
	for i, p := range converted {
		proposals[i].Accepted, proposals[i].Err = p.Accepted, translate(p.Err)
	}
	clear(converted)
	*scratch = converted
}

func (h *host) Close() error { return h.host.Close() }
