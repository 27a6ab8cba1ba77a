// Command raftbench benchmarks Raft implementations under load and faults.
package main

import (
	"github.com/raftbench/raftbench/backends/customraft"
	"github.com/raftbench/raftbench/backends/dragonboat"
	"github.com/raftbench/raftbench/backends/etcd"
	"github.com/raftbench/raftbench/backends/etcdraft"
	"github.com/raftbench/raftbench/backends/external"
	"github.com/raftbench/raftbench/backends/hashicorp"
	"github.com/raftbench/raftbench/backends/nats"
	"github.com/raftbench/raftbench/backends/noop"
	"github.com/raftbench/raftbench/bench/cli"
)

func main() {
	cli.Main(customraft.Factory(), etcdraft.Factory(), dragonboat.Factory(), hashicorp.Factory(), etcd.Factory(), nats.Factory(), external.Factory(), noop.Factory())
}
