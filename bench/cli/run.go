package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/raftbench/raftbench/bench/internal/analysis/compare"
	"github.com/raftbench/raftbench/bench/internal/analysis/report"
	"github.com/raftbench/raftbench/bench/internal/exit"
	"github.com/raftbench/raftbench/bench/internal/trial/runner"
	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/results"
)

// addRunnerFlags adds all the flags that say what to run, where, and into which folder.
func (a *app) addRunnerFlags(cmd *cobra.Command) func(args []string) (runner.Config, error) {
	load, place := a.addSuiteFlags(cmd), addPlacementFlags(cmd)
	out := cmd.Flags().String("out", "", "result folder, new or empty (default runs/TIME-NAME)")
	profile := cmd.Flags().Bool("profile", false, "write CPU and heap profiles of the window into each trial's folder")
	return func(args []string) (cfg runner.Config, err error) {
		cfg = runner.Config{Factories: a.backends, Profile: *profile}
		if cfg.Suite, err = load(args); err == nil {
			cfg.Placement, err = place()
		}
		cfg.Dir = *out // which load may have set from the environment
		return cfg, err
	}
}

func newRunCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run [SUITE]",
		Short: "Run a suite file, a built-in suite, or the trials that flags describe",
		Long: "Run starts a fresh cluster for each trial, measures it, checks every operation, and writes a result folder.\n" +
			"With no suite and no flag that describes a load, it runs the suite quick.",
		Example: "  raftbench run\n" +
			"  raftbench run --workload ycsb-a --rate 2000 --scenario leader-crash\n" +
			"  raftbench run my-suite.yaml --backend custom,etcdraft --repeat 6",
		Args: cobra.MaximumNArgs(1),
	}
	configure := a.addRunnerFlags(cmd)
	dry := cmd.Flags().Bool("dry-run", false, "print the trials, their settings and the time that they take, and run nothing")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		cfg, err := configure(args)
		if err != nil {
			return err
		}
		if !cfg.Placement.Remote() { // before a folder is made, and for a dry run too
			if err := runner.CheckLocal(cfg.Suite); err != nil {
				return err
			}
		}
		if *dry {
			return a.printPlan(cmd.OutOrStdout(), cfg.Suite)
		}
		return a.run(cmd.Context(), cfg, cmd.OutOrStdout(), cmd.ErrOrStderr())
	}
	return cmd
}

func (a *app) run(ctx context.Context, cfg runner.Config, stdout, stderr io.Writer) error {
	progress := newProgress(stderr, len(cfg.Suite.Trials))
	cfg.Progress = progress.update
	r, err := runner.Open(ctx, cfg)
	if err != nil {
		return err
	}
	fmt.Fprintf(stderr, "%s: %s\n", cfg.Suite.Name, extent(cfg.Suite))
	for _, t := range cfg.Suite.Trials {
		var result results.Trial
		if result, err = r.Run(ctx, t); err != nil {
			break
		}
		progress.done(result)
	}
	progress.clear()
	err = errors.Join(err, r.Close(), report.WriteHTML(r.Dir))
	for _, warning := range compare.Warnings(r.Summary) {
		fmt.Fprintln(stderr, "warning:", warning)
	}
	if a.json {
		err = errors.Join(err, printJSON(stdout, r.Summary))
	} else {
		err = errors.Join(err, report.Table(stdout, r.Summary))
	}
	fmt.Fprintf(stderr, "Results are in %s; open %s\n", r.Dir, filepath.Join(r.Dir, results.ReportFile))
	if ctx.Err() != nil {
		return exit.With(exit.Interrupted, errors.New("interrupted; the finished trials are kept"))
	}
	if err != nil {
		return err
	}
	return verdictOf(r.Summary.Trials)
}

// verdictOf never lets a trial that could not be decided pass.
func verdictOf(trials []results.Trial) error {
	count := map[results.Status]int{}
	for _, t := range trials {
		count[t.Status]++
	}
	switch {
	case count[results.Failed] > 0:
		return exit.With(exit.Failed, fmt.Errorf("%d of %s failed", count[results.Failed], units.Count(len(trials), "trial")))
	case count[results.Undecided] > 0:
		return exit.With(exit.Undecided, fmt.Errorf("%d of %s could not be decided", count[results.Undecided], units.Count(len(trials), "trial")))
	case count[results.OK] == 0:
		return exit.With(exit.CouldNotRun, errors.New("no trial is supported"))
	}
	return nil
}
