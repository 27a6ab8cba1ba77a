package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/raftbench/raftbench/bench/internal/analysis/check"
	"github.com/raftbench/raftbench/bench/internal/exit"
)

// checkResult is what check prints.
type checkResult struct {
	Linearizable   string `json:"linearizable"`
	Operations     int64  `json:"operations"`
	LostWrites     *int64 `json:"lost_writes,omitempty"`
	Reason         string `json:"reason,omitempty"`
	Counterexample string `json:"counterexample,omitempty"`
}

func newCheckCommand(a *app) *cobra.Command {
	var options check.Options
	var drawing string
	cmd := &cobra.Command{
		Use:   "check FILE|TRIAL_DIR",
		Short: "Check a history for linearizability",
		Long: "Check a history in JSON Lines, a JSON array or Jepsen's EDN (- is standard input), or the one kept in a trial's folder.\n" +
			"The exit status is 0 if it is linearizable, 1 if not, 3 if that could not be decided, and 2 for bad input.",
		Example: "  raftbench check history.jsonl --counterexample why.html",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if options.Skew < 0 || options.Budget <= 0 {
				return exit.With(exit.BadInput, errors.New("--skew cannot be negative, and --budget must be above zero"))
			}
			verdict, err := checkHistory(cmd, args[0], options)
			if cmd.Context().Err() != nil {
				return cmd.Context().Err()
			} else if err != nil {
				return exit.With(exit.BadInput, err)
			}
			if verdict.Linearizable == check.No && drawing != "" {
				if err := verdict.Draw(drawing); err != nil {
					fmt.Fprintln(cmd.ErrOrStderr(), "warning:", err)
				}
			}
			return errors.Join(printCheck(cmd.OutOrStdout(), verdict, a.json), checkExit(verdict))
		},
	}
	cmd.Flags().DurationVar(&options.Skew, "skew", 0, "the most by which two clocks of the history differ")
	cmd.Flags().DurationVar(&options.Budget, "budget", check.DefaultBudget, "how long to search for an order before answering unknown")
	cmd.Flags().Func("initial", "the `value` that every key of a file starts with (default: none)", func(text string) error {
		options.Initial = &text
		return nil
	})
	cmd.Flags().StringVar(&drawing, "counterexample", "", "draw a violation in this HTML `file`")
	return cmd
}

func checkHistory(cmd *cobra.Command, path string, options check.Options) (check.Verdict, error) {
	if path == "-" {
		return check.Lines(cmd.Context(), "standard input", cmd.InOrStdin(), options)
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		if options.Initial != nil {
			return check.Verdict{}, errors.New("--initial is for a file: a trial's history records its own loading")
		}
		return check.Trial(cmd.Context(), filepath.Clean(path), options)
	}
	file, err := os.Open(path)
	if err != nil {
		return check.Verdict{}, fmt.Errorf("reading the history: %w", err)
	}
	defer file.Close()
	return check.Lines(cmd.Context(), path, file, options)
}

func printCheck(w io.Writer, v check.Verdict, asJSON bool) error {
	result := checkResult{Linearizable: v.Linearizable, Operations: v.Operations, Reason: v.Reason, Counterexample: v.Drawing}
	text := fmt.Sprintf("linearizable: %s\noperations: %d\n", v.Linearizable, v.Operations)
	if v.ReadBack {
		result.LostWrites = &v.LostWrites
		text += fmt.Sprintf("lost writes: %d\n", v.LostWrites)
	}
	if asJSON {
		return printJSON(w, result)
	}
	if v.Reason != "" {
		text += "reason: " + v.Reason + "\n"
	}
	if v.Drawing != "" {
		text += "counterexample: " + v.Drawing + "\n"
	}
	_, err := io.WriteString(w, text)
	return err
}

func checkExit(v check.Verdict) error {
	switch v.Linearizable {
	case check.Yes:
		return nil
	case check.No:
		return exit.With(exit.Failed, errors.New("the history is not linearizable"))
	}
	return exit.With(exit.Undecided, errors.New("the history could not be decided"))
}
