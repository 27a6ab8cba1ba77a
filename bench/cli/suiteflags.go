package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/raftbench/raftbench/bench/internal/exit"
	"github.com/raftbench/raftbench/bench/internal/machine/placement"
	"github.com/raftbench/raftbench/bench/internal/suite"
	"github.com/raftbench/raftbench/bench/internal/trial/runner"
	"github.com/raftbench/raftbench/results"
)

// addSuiteFlags adds the flags that set a suite's keys and say where it runs. Call its result with the command's
// arguments, once the flags are parsed. Add a command's own flags first: they win over a backend's flag of the same name.
func (a *app) addSuiteFlags(cmd *cobra.Command) func(args []string) (*suite.Suite, placement.Config, error) {
	flags := suite.AddFlags(cmd.Flags(), a.backends)
	allow := cmd.Flags().Bool("allow-commands", false, "let a suite file name programs to run, such as a server's binary or a fault's command")
	place := addPlacementFlags(cmd)
	return func(args []string) (_ *suite.Suite, where placement.Config, err error) {
		if err := readVariables(cmd.Flags(), flags); err != nil {
			return nil, where, exit.With(exit.BadInput, err)
		}
		if where, err = place(); err != nil {
			return nil, where, err
		}
		input := suite.Input{DefaultName: cmd.Name(), Environ: os.Environ(), AllowCommands: *allow, BeyondLoopback: where.Remote()}
		if cmd.Name() == "capacity" { // its search replaces the rate, which is there to make the loop open
			input.Defaults = map[string]string{"rate": "1000", "duration": "4s", "warmup": "1s"}
		}
		if len(args) > 0 {
			input.Source = args[0]
		} else if dir, _ := cmd.Flags().GetString("resume"); dir != "" {
			if _, err := runner.ReadManifest(dir); err != nil { // which says more than a missing suite file would
				return nil, where, err
			}
			input.Source = filepath.Join(dir, results.SuiteFile)
		} else if cmd.Name() == "run" && !flags.ChooseLoad() {
			input.Source = "quick"
		}
		s, err := flags.Load(input)
		if err == nil && cmd.Name() == "capacity" && slices.ContainsFunc(s.Trials, func(t suite.Trial) bool { return t.Swept != nil }) {
			err = errors.New("a capacity is for one setting of each backend, so it takes no sweep: to compare options, give the backend several labels")
		}
		if err != nil {
			return nil, where, exit.With(exit.BadInput, err)
		}
		warnOfInput(cmd, s.Warnings)
		return s, where, nil
	}
}

// readVariables sets the command's own flags from RAFTBENCH_* variables. The suite and the placement read theirs.
func readVariables(all *pflag.FlagSet, ofSuite *suite.Flags) (err error) {
	ofPlacement := sshFlags(new(placement.SSH))
	ofPlacement.AddFlagSet(kubeFlags(new(placement.Kube)))
	all.VisitAll(func(f *pflag.Flag) {
		variable := suite.Variable(f.Name)
		if text := os.Getenv(variable); text != "" && !f.Changed && !ofSuite.Owns(f.Name) && ofPlacement.Lookup(f.Name) == nil {
			if bad := all.Set(f.Name, text); bad != nil {
				err = errors.Join(err, fmt.Errorf("%s: %w", variable, bad))
			}
		}
	})
	return err
}

func warnOfInput(cmd *cobra.Command, warnings []string) {
	for _, warning := range warnings {
		fmt.Fprintln(cmd.ErrOrStderr(), "warning:", warning)
	}
}
