// Package cli is the raftbench command line. A program that calls [Main] with backends of its own gets every
// command, fault, check and report for them.
package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/exit"
	"github.com/raftbench/raftbench/bench/internal/version"
	"github.com/raftbench/raftbench/internal/suggest"
)

// app is what the commands share.
type app struct {
	backends []backends.Factory
	json     bool // --json
}

var commands = []func(*app) *cobra.Command{
	newRunCommand, newCompareCommand, newCapacityCommand, newReportCommand, newCheckCommand, newWorkloadCommand,
	newConformCommand, newBFTCommand, newSimCommand, newListCommand, newInitCommand, newDoctorCommand, newVersionCommand,
	newAgentCommand, newChildCommand,
}

// Main runs the command in os.Args with the given backends, and exits. It must be all that main does: nodes and
// load generators are started as copies of the same program.
func Main(factories ...backends.Factory) {
	ctx, interrupt := interruptible()
	err := (&app{backends: factories}).execute(ctx, os.Args[1:], watchPipe(os.Stdout, interrupt), watchPipe(os.Stderr, interrupt))
	if errors.Is(err, syscall.EPIPE) && ctx.Err() != nil {
		os.Exit(int(exit.Interrupted)) // the reader has seen enough, as with | head
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "raftbench:", err)
	}
	os.Exit(int(exit.Of(err)))
}

func (a *app) execute(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	root := &cobra.Command{
		Use:           "raftbench",
		Short:         "Benchmark Raft implementations under load and faults",
		Version:       version.String(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print one JSON document on standard output")
	// Cobra checks commands, flags and arguments before this hook, so an error without it is a usage error.
	started := false
	root.PersistentPreRun = func(*cobra.Command, []string) { started = true }
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	root.SetFlagErrorFunc(suggestFlag)
	for _, build := range commands {
		root.AddCommand(build(a))
	}
	err := root.ExecuteContext(ctx)
	if !started {
		return exit.With(exit.BadInput, err)
	}
	return err
}

func suggestFlag(cmd *cobra.Command, err error) error {
	var unknown *pflag.NotExistError
	if !errors.As(err, &unknown) || unknown.GetSpecifiedShortnames() != "" {
		return err
	}
	var names []string
	cmd.Flags().VisitAll(func(f *pflag.Flag) { names = append(names, "--"+f.Name) })
	return suggest.Unknown("flag", "--"+unknown.GetSpecifiedName(), names)
}

// printJSON writes the one document that --json promises.
func printJSON[T any](w io.Writer, document T) error {
	enc := json.NewEncoder(w)
	enc.SetIndent("", "  ")
	enc.SetEscapeHTML(false)
	return enc.Encode(document)
}
