package cli

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/raftbench/raftbench/bench/internal/machine/agent"
)

func newAgentCommand(a *app) *cobra.Command {
	var keepPod, joinPod string
	cmd := &cobra.Command{
		Use:    "agent",
		Short:  "Own the nodes of this machine for a controller on standard input and output",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			if keepPod != "" {
				return agent.KeepPod(ctx, keepPod)
			}
			if joinPod != "" {
				pod, err := agent.JoinPod(joinPod)
				if err != nil {
					return err
				}
				defer pod.Close()
			}
			return agent.Serve(ctx, os.Stdin, os.Stdout, a.backends)
		},
	}
	cmd.Flags().StringVar(&keepPod, "keep-pod", "", "be a pod's main process, for as long as an agent holds this `socket`")
	cmd.Flags().StringVar(&joinPod, "join-pod", "", "hold this `socket` of the pod's main process")
	return cmd
}
