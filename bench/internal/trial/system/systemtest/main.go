package systemtest

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"syscall"
	"testing"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/generator/driver"
	"github.com/raftbench/raftbench/bench/internal/machine/agent"
	"github.com/raftbench/raftbench/bench/internal/machine/crashfs"
	"github.com/raftbench/raftbench/bench/internal/machine/observer"
	"github.com/raftbench/raftbench/bench/internal/replica/node"
)

// Main is the TestMain of a package whose tests start real nodes or generators, which are copies of the test binary.
func Main(m *testing.M, factories ...backends.Factory) {
	if len(os.Args) < 3 || os.Args[1] != "child" {
		m.Run()
		return
	}
	var err error
	switch os.Args[2] {
	case node.Role:
		err = node.Serve(context.Background(), factories, slog.Default())
	case observer.Role:
		err = observer.Serve(context.Background(), factories)
	case driver.Role:
		err = driver.Serve(context.Background(), factories)
	case crashfs.Role:
		err = crashfs.Serve(context.Background())
	case agent.JanitorRole:
		err = agent.RunJanitor()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		syscall.Exit(1) // os.Exit would wait a second under the race detector
	}
	syscall.Exit(0)
}
