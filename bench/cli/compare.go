package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/raftbench/raftbench/bench/internal/analysis/compare"
	"github.com/raftbench/raftbench/bench/internal/analysis/report"
	"github.com/raftbench/raftbench/bench/internal/exit"
)

func newCompareCommand(a *app) *cobra.Command {
	var limits []string
	to := output{formats: report.ComparisonFormats}
	cmd := &cobra.Command{
		Use:   "compare DIR [DIR2]",
		Short: "Rank the backends of a run, or judge a second run against a first",
		Long: "Rank the backends of a run, or judge a second run against a first.\n\n" +
			"With --max-regress it is a gate: it exits 0 if every loss is significantly within its tolerance,\n" +
			"1 if one is significantly beyond it, and 3 if the repeats cannot tell. Clearly more errors fail any gate.",
		Example: "  raftbench compare runs/before runs/after --max-regress p99=10%,throughput=5%\n" +
			"  raftbench compare runs/before runs/after --max-regress p99=10% --format junit --out gate.xml",
		Args: cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, dirs []string) error {
			if cmd.Flags().Changed("max-regress") && (len(dirs) < 2 || len(limits) == 0) {
				return exit.With(exit.BadInput, errors.New("a gate needs two result folders and a tolerance: compare BEFORE AFTER --max-regress p99=10%"))
			}
			if err := to.check(dirs, a.json); err != nil {
				return exit.With(exit.BadInput, err)
			}
			r, c, err := compareFolders(dirs, limits)
			if err != nil {
				return exit.With(exit.BadInput, err)
			}
			if err := to.write(cmd, r, r.WriteComparison); err != nil {
				return err
			}
			if to.file != "" && !a.json { // a build's log should say why it failed, too
				if err := r.WriteComparison(cmd.OutOrStdout(), "text"); err != nil {
					return err
				}
			}
			switch c.Verdict {
			case compare.Fail:
				return exit.With(exit.Failed, errors.New("the gate failed"))
			case compare.Undecided:
				return exit.With(exit.Undecided, errors.New("the gate is undecided"))
			}
			return nil
		},
	}
	cmd.Flags().StringSliceVar(&limits, "max-regress", nil, "the `losses` that are tolerated, such as p99=10%,throughput=5%")
	to.addFlags(cmd)
	return cmd
}

func compareFolders(dirs, limits []string) (*report.Report, *compare.Comparison, error) {
	tolerances, err := compare.ParseTolerances(limits)
	if err != nil {
		return nil, nil, fmt.Errorf("--max-regress: %w", err)
	}
	r, err := report.Load(dirs...)
	if err != nil {
		return nil, nil, err
	}
	c, err := r.Compare(tolerances)
	return r, c, err
}
