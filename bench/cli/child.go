package cli

import (
	"fmt"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/raftbench/raftbench/bench/internal/exit"
	"github.com/raftbench/raftbench/bench/internal/generator/driver"
	"github.com/raftbench/raftbench/bench/internal/machine/agent"
	"github.com/raftbench/raftbench/bench/internal/machine/crashfs"
	"github.com/raftbench/raftbench/bench/internal/machine/observer"
	"github.com/raftbench/raftbench/bench/internal/replica/node"
)

// newChildCommand is how an agent makes a copy of this program into a node, a load generator, or a helper of theirs.
func newChildCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:    "child ROLE",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch args[0] {
			case node.Role:
				return node.Serve(cmd.Context(), a.backends, slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil)))
			case agent.JanitorRole:
				return agent.RunJanitor()
			case observer.Role:
				return observer.Serve(cmd.Context(), a.backends)
			case crashfs.Role:
				return crashfs.Serve(cmd.Context())
			case driver.Role:
				return driver.Serve(cmd.Context(), a.backends)
			}
			return exit.With(exit.BadInput, fmt.Errorf("unknown role %q", args[0]))
		},
	}
}
