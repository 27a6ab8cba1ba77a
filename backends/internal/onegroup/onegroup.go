// Package onegroup lets an adapter that is written for many groups run a single one.
package onegroup

import "github.com/raftbench/raftbench/backends"

// Open starts a host of one group and returns that group. The host must close with it.
func Open(cfg backends.Config, openHost func(backends.HostConfig) (backends.Host, error)) (backends.Backend, error) {
	only := backends.GroupConfig{Machine: cfg.Machine, LeaderChanged: cfg.LeaderChanged, Dropped: cfg.Dropped}
	h, err := openHost(backends.HostConfig{Config: cfg, Groups: []backends.GroupConfig{only}})
	if err != nil {
		return nil, err
	}
	return h.Group(0), nil
}
