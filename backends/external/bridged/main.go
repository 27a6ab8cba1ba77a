// Command bridged runs raftbench's own Raft as an external program. Compared with the backend "custom", it shows what
// the bridge costs.
package main

import (
	"github.com/raftbench/raftbench/backends/customraft"
	"github.com/raftbench/raftbench/backends/external/internal/serve"
)

func main() {
	f := customraft.Factory()
	serve.Main(serve.Declare(f), f.Open)
}
