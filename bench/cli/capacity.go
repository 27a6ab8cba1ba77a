package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/raftbench/raftbench/bench/internal/analysis/capacity"
	"github.com/raftbench/raftbench/bench/internal/analysis/report"
	"github.com/raftbench/raftbench/bench/internal/exit"
	"github.com/raftbench/raftbench/bench/internal/suite"
	"github.com/raftbench/raftbench/bench/internal/trial/runner"
	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/results"
)

func newCapacityCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "capacity [SUITE]",
		Short: "Find the highest rate that meets an SLO, and plan for the rate that you need",
		Long: "Capacity searches for the highest open-loop rate at which each backend meets the SLO in steady state, and for a\n" +
			"rate that is safe to plan with: healthy, with one node down, and while a replacement catches up. It takes the\n" +
			"flags of run. --duration is the least length of a probe. More --repeat (3 or more) narrows the interval.",
		Example: "  raftbench capacity --slo 'p99<50ms'\n" +
			"  raftbench capacity --slo 'p99<50ms' --backend custom --nodes 3,5 --need 20000",
		Args: cobra.MaximumNArgs(1),
	}
	var typed capacity.Flags
	flags := cmd.Flags()
	own := searchFlags(&typed)
	flags.AddFlagSet(own)
	dry := flags.Bool("dry-run", false, "print what would be searched and how long it would take, and run nothing")
	configure := a.addRunnerFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if flags.Changed("rate") || flags.Changed("operations") {
			fmt.Fprintln(cmd.ErrOrStderr(), "warning: capacity chooses the rates and times its probes, so --rate and --operations have no effect")
		}
		where, err := configure(args)
		if err == nil && where.Resume {
			err = inheritSearch(own, where.Dir)
		}
		if err != nil {
			return err
		}
		cfg, err := typed.Config(where.Suite, a.systemOf)
		if err != nil {
			return exit.With(exit.BadInput, err)
		}
		where.Command = append(where.Command, cfg.Command...)
		if *dry {
			return a.printSearches(cmd.OutOrStdout(), cfg)
		}
		return a.capacity(cmd.Context(), cfg, where, cmd.OutOrStdout(), cmd.ErrOrStderr())
	}
	return cmd
}

func searchFlags(typed *capacity.Flags) *pflag.FlagSet {
	flags := pflag.NewFlagSet("search", pflag.ContinueOnError)
	flags.StringSliceVar(&typed.SLO, "slo", nil, "the `rules` to meet, such as 'p99<50ms,errors<0.01%' (default: the suite's thresholds)")
	flags.StringSliceVar(&typed.Conditions, "condition", nil, "the `conditions` to search under: healthy, one-down, rebuilding (default: all)")
	flags.StringVar(&typed.Need, "need", "", "plan for this `rate`, in operations a second")
	flags.StringVar(&typed.MTBF, "mtbf", "1y", "for the plan: the mean `time` between failures of one node")
	flags.StringVar(&typed.MTTR, "mttr", "1h", "for the plan: the `time` to have a replacement for a failed node started")
	return flags
}

// inheritSearch gives a resumed search the flags that it was begun with, unless the user has given any of them again.
func inheritSearch(own *pflag.FlagSet, dir string) error {
	given := false
	own.VisitAll(func(f *pflag.Flag) { given = given || f.Changed })
	m, err := runner.ReadManifest(dir)
	switch {
	case err != nil:
		return err
	case m.Command[0] != "capacity":
		return exit.With(exit.BadInput, fmt.Errorf("--resume %s: it was begun by %q", dir, m.Command[0]))
	case given:
		return nil
	}
	return exit.With(exit.BadInput, own.Parse(m.Command[1:]))
}

func (a *app) printSearches(w io.Writer, cfg capacity.Config) error {
	searches, trials, length := capacity.Estimate(cfg)
	if a.json {
		return printJSON(w, struct {
			Searches []string `json:"searches"`
			Trials   int      `json:"trials"`
			Seconds  float64  `json:"estimate_s"`
		}{searches, trials, length.Seconds()})
	}
	_, err := fmt.Fprintf(w, "%s\nAbout %s, in about %s.\n", strings.Join(searches, "\n"), units.Count(trials, "trial"), roughly(length))
	return err
}

func (a *app) capacity(ctx context.Context, cfg capacity.Config, where runner.Config, stdout, stderr io.Writer) error {
	progress := newProgress(stderr, 0)
	where.Progress = progress.update
	r, err := runner.Open(ctx, where)
	if err != nil {
		return err
	}
	r.Summary.Planned = 0 // a search does not know
	_, trials, length := capacity.Estimate(cfg)
	fmt.Fprintf(stderr, "%s: about %s, in about %s\n", where.Suite.Name, units.Count(trials, "trial"), roughly(length))
	if where.Resume {
		fmt.Fprintf(stderr, "Resuming with %s finished\n", units.Count(r.Replaying(), "probe"))
	}
	page := livePage{dir: r.Dir}
	study, err := capacity.Run(ctx, cfg, capacity.Runner{
		Environment: r.Summary.Environment, Release: r.Release,
		Timeline: func(dir string) (*results.Timeline, error) { return results.ReadTimeline(filepath.Join(r.Dir, dir)) },
		Run: func(ctx context.Context, t suite.Trial) (results.Trial, error) {
			if r.Replaying() > 0 {
				return storedProbe(ctx, r, t, cfg.SLO)
			}
			page.refresh()
			result, err := r.Run(ctx, t)
			if progress.clear(); err == nil && (t.Pace == nil || result.Status != results.OK) {
				progress.done(result)
			}
			return result, err
		},
		Save: func(study *results.CapacityStudy) error {
			if r.Replaying() > 0 { // the stored study is further on
				return nil
			}
			return results.WriteCapacity(r.Dir, study)
		},
		Note: func(line string) { fmt.Fprintln(stderr, line); progress.printed = time.Now() },
	})
	err = errors.Join(err, r.Close(), report.WriteHTML(r.Dir), a.printCapacity(study, r.Dir, stdout, stderr))
	fmt.Fprintf(stderr, "Results are in %s; open %s\n", r.Dir, filepath.Join(r.Dir, results.ReportFile))
	if ctx.Err() != nil {
		return exit.With(exit.Interrupted, fmt.Errorf("interrupted; the finished probes are kept, and --resume %s runs the rest", r.Dir))
	}
	if err != nil {
		return err
	}
	return verdictOfStudy(study, r.Summary.Trials)
}

// storedProbe returns a finished probe with its histograms, which a rule on a percentile such as p99.99 reads.
func storedProbe(ctx context.Context, r *runner.Runner, t suite.Trial, rules []suite.Threshold) (results.Trial, error) {
	result, err := r.Run(ctx, t)
	if err != nil {
		return result, err
	}
	var kinds []string
	for _, rule := range rules {
		kinds = append(kinds, rule.Op)
	}
	if err := result.ReadHistograms(filepath.Join(r.Dir, result.Dir), kinds...); err != nil {
		return result, exit.With(exit.BadInput, fmt.Errorf("reading %s: %w", results.LatencyFile, err))
	}
	return result, nil
}

func (a *app) printCapacity(study *results.CapacityStudy, dir string, stdout, stderr io.Writer) error {
	r, err := report.Load(dir)
	if err != nil {
		return err
	}
	for _, warning := range r.Warnings() {
		fmt.Fprintln(stderr, "warning:", warning)
	}
	if a.json {
		return printJSON(stdout, study)
	}
	return r.Capacity(stdout)
}

func verdictOfStudy(study *results.CapacityStudy, trials []results.Trial) error {
	trials = slices.Clone(trials)
	for i := range trials {
		if capacity.OffSchedule(&trials[i]) { // the study has dealt with it
			trials[i].Status = results.OK
		}
	}
	if err := verdictOf(trials); err != nil {
		return err
	}
	switch {
	case study.Verdict == capacity.No:
		return exit.With(exit.Failed, fmt.Errorf("no cluster carries %s", units.Rate(study.Need)))
	case study.Verdict == capacity.Undecided:
		return exit.With(exit.Undecided, fmt.Errorf("whether a cluster carries %s is undecided", units.Rate(study.Need)))
	case slices.ContainsFunc(study.Capacities, func(c results.Capacity) bool { return c.Status == results.Undecided }):
		return exit.With(exit.Undecided, errors.New("a search did not reach an answer"))
	case !slices.ContainsFunc(study.Capacities, func(c results.Capacity) bool { return c.Rate != nil && *c.Rate > 0 }):
		return exit.With(exit.Failed, errors.New("no rate met the SLO"))
	}
	return nil
}
