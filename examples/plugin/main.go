// Command plugin is raftbench with two more backends, a library and a product, which live in this module and not in raftbench's.
package main

import (
	"github.com/raftbench/raftbench/backends/customraft"
	"github.com/raftbench/raftbench/backends/dragonboat"
	"github.com/raftbench/raftbench/backends/etcd"
	"github.com/raftbench/raftbench/backends/etcdraft"
	"github.com/raftbench/raftbench/backends/hashicorp"
	"github.com/raftbench/raftbench/backends/noop"
	"github.com/raftbench/raftbench/bench/cli"

	"example.com/plugin/jot"
	"example.com/plugin/tiny"
)

func main() {
	cli.Main(
		customraft.Factory(), etcdraft.Factory(), dragonboat.Factory(), hashicorp.Factory(), etcd.Factory(), noop.Factory(),
		tiny.Factory(), jot.Factory(),
	)
}
