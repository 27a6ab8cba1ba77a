package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/raftbench/raftbench/bench/internal/analysis/compare"
	"github.com/raftbench/raftbench/bench/internal/analysis/report"
	"github.com/raftbench/raftbench/bench/internal/exit"
	"github.com/raftbench/raftbench/bench/internal/trial/exporter"
	"github.com/raftbench/raftbench/bench/internal/trial/runner"
	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/results"
)

// addRunnerFlags adds all the flags that say what to run, where, and into which folder.
func (a *app) addRunnerFlags(cmd *cobra.Command) func(args []string) (runner.Config, error) {
	load := a.addSuiteFlags(cmd)
	out := cmd.Flags().String("out", "", "result folder, new or empty (default runs/TIME-NAME)")
	profile := cmd.Flags().Bool("profile", false, "write CPU and heap profiles of the window into each trial's folder")
	resume := cmd.Flags().String("resume", "", "finish the interrupted run in this result `folder`, without repeating its finished trials")
	return func(args []string) (cfg runner.Config, err error) {
		loaded, where, err := load(args) // first, as it also sets these flags from the environment
		if err != nil {
			return cfg, err
		}
		if *resume == "" && cmd.Flags().Changed("resume") || *resume != "" && *out != "" && filepath.Clean(*out) != filepath.Clean(*resume) {
			return cfg, exit.With(exit.BadInput, errors.New("--resume names the folder to finish, and takes no other --out"))
		}
		cfg = runner.Config{Suite: loaded, Dir: cmp.Or(*resume, *out), Factories: a.backends, Placement: where, Profile: *profile,
			Resume: *resume != "", Command: []string{cmd.Name()}}
		return cfg, nil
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
	address := cmd.Flags().String("metrics", "", "serve Prometheus metrics at /metrics on this `address`; a bare :PORT is on loopback")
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
		if *address == "" {
			return a.run(cmd.Context(), cfg, new(exporter.Metrics), cmd.OutOrStdout(), cmd.ErrOrStderr())
		}
		return a.runWithMetrics(cmd.Context(), cfg, *address, cmd.OutOrStdout(), cmd.ErrOrStderr())
	}
	return cmd
}

func (a *app) runWithMetrics(ctx context.Context, cfg runner.Config, address string, stdout, stderr io.Writer) error {
	server, err := exporter.Listen(address)
	if err != nil {
		return exit.With(exit.BadInput, fmt.Errorf("--metrics: %w", err))
	}
	defer server.Close()
	fmt.Fprintln(stderr, "Metrics are at", server.URL)
	err = a.run(ctx, cfg, &server.Metrics, stdout, stderr)
	server.AwaitScrape(ctx, func(atMost time.Duration) {
		fmt.Fprintf(stderr, "Waiting up to %s for a last scrape of the metrics\n", roughly(atMost))
	})
	return err
}

func (a *app) run(ctx context.Context, cfg runner.Config, metrics *exporter.Metrics, stdout, stderr io.Writer) error {
	progress := newProgress(stderr, len(cfg.Suite.Trials))
	cfg.Progress = func(now runner.Progress) {
		progress.update(now)
		metrics.Update(now)
	}
	r, err := runner.Open(ctx, cfg)
	if err != nil {
		return err
	}
	fmt.Fprintf(stderr, "%s: %s\n", cfg.Suite.Name, extent(cfg.Suite))
	if progress.finished = r.Replaying(); cfg.Resume {
		fmt.Fprintf(stderr, "Resuming with %s finished\n", units.Count(progress.finished, "trial"))
	}
	page := livePage{dir: r.Dir}
	for _, t := range cfg.Suite.Trials {
		stored := r.Replaying() > 0
		if !stored {
			page.refresh()
		}
		var result results.Trial
		if result, err = r.Run(ctx, t); !stored {
			metrics.Done(result)
		}
		if err != nil {
			break
		} else if !stored {
			progress.done(result)
		}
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
		return exit.With(exit.Interrupted, fmt.Errorf("interrupted; the finished trials are kept, and --resume %s runs the rest", r.Dir))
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
