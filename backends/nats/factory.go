// Package nats starts a cluster of NATS servers, and drives a JetStream key-value bucket on it through the official
// client. docs/products.md is the manual.
package nats

import (
	"fmt"
	"regexp"

	"github.com/raftbench/raftbench/backends"
)

const (
	optBinary = "binary"
	optConfig = "config"
	optReads  = "reads"

	readsLeader = "leader"
	readsDirect = "direct"
)

// Factory returns the backend "nats".
func Factory() backends.Factory {
	return backends.Factory{
		Name:    "nats",
		Summary: "NATS JetStream's key-value store, as a whole product (needs nats-server)",
		Options: []backends.Option{
			{Name: optBinary, Default: "nats-server", Command: true, Path: true, Help: "the server to start: a path, or a name on PATH"},
			{Name: optConfig, Command: true, Help: "further lines of each server's configuration, such as 'sync_interval: always'"},
			{Name: optReads, Default: readsLeader, Choices: []string{readsLeader, readsDirect},
				Help: "who answers a read: the leader, or any replica, as for the usual client's Get"},
		},
		Capabilities: backends.Capabilities{Replicated: true, Membership: true, TLS: true},
		Check:        func(o backends.Options) error { return checkConfig(o[optConfig]) },
		// NATS has no setting for its Raft's timers or snapshots, and syncs as nats.config says.
		Settings: func(backends.Options) []string { return []string{"nodes", "leader"} },
		Describe: describe,
		Product:  func(o backends.Options) backends.Product { return newProduct(o) },
	}
}

var (
	syncsAlways = regexp.MustCompile(`(?im)^[^#/\n]*\bsync(_interval)?["']?\s*[:= ]\s*["']?always`)
	ownBlock    = regexp.MustCompile(`(?im)(?:^|[,;])\s*(cluster|accounts|listen|port|tls|server_name)\s*[:={ ]`)
)

func describe(o backends.Options) backends.Description {
	d := backends.Description{
		Library: "NATS JetStream key-value", LogStore: "JetStream file store", Transport: "NATS routes",
		ReadPath: "the stream leader's copy (STREAM.MSG.GET)",
	}
	if o[optReads] == readsDirect {
		d.ReadPath = "any replica's copy (DIRECT.GET)"
	}
	if !syncsAlways.MatchString(o[optConfig]) {
		d.Caveat = "NATS acknowledges a write before it is synced, unless nats.config has 'sync_interval: always'"
	}
	return d
}

func checkConfig(config string) error {
	if m := ownBlock.FindStringSubmatch(config); m != nil {
		return fmt.Errorf("nats.config sets %s, which raftbench sets itself for each server", m[1])
	}
	return nil
}
