package cli

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/raftbench/raftbench/bench/internal/analysis/compare"
	"github.com/raftbench/raftbench/bench/internal/analysis/report"
	"github.com/raftbench/raftbench/bench/internal/exit"
	"github.com/raftbench/raftbench/results"
)

func newCompareCommand(a *app) *cobra.Command {
	var limits []string
	cmd := &cobra.Command{
		Use:   "compare DIR [DIR2]",
		Short: "Rank the backends of a run, or judge a second run against a first",
		Long: "Rank the backends of a run, or judge a second run against a first.\n\n" +
			"With --max-regress it is a gate: it exits 0 if every loss is significantly within its tolerance,\n" +
			"1 if one is significantly beyond it, and 3 if the repeats cannot tell.",
		Example: "  raftbench compare runs/before runs/after --max-regress p99=10%,throughput=5%",
		Args:    cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, dirs []string) error {
			if cmd.Flags().Changed("max-regress") && (len(dirs) < 2 || len(limits) == 0) {
				return exit.With(exit.BadInput, errors.New("a gate needs two result folders and a tolerance: compare BEFORE AFTER --max-regress p99=10%"))
			}
			c, err := compareFolders(dirs, limits)
			if err != nil {
				return exit.With(exit.BadInput, err)
			}
			if err := a.printComparison(cmd.OutOrStdout(), c, len(dirs)); err != nil {
				return err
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
	return cmd
}

func compareFolders(dirs, limits []string) (*compare.Comparison, error) {
	tolerances, err := compare.ParseTolerances(limits)
	if err != nil {
		return nil, fmt.Errorf("--max-regress: %w", err)
	}
	first, err := results.Read(dirs[0])
	if err != nil {
		return nil, err
	}
	if len(dirs) == 1 {
		return compare.Rank(first)
	}
	second, err := results.Read(dirs[1])
	if err != nil {
		return nil, err
	}
	return compare.Runs(first, second, tolerances)
}

func (a *app) printComparison(w io.Writer, c *compare.Comparison, runs int) error {
	switch {
	case a.json:
		return printJSON(w, c)
	case runs == 1:
		return report.Ranking(w, c)
	}
	return report.Change(w, c)
}
