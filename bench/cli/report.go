package cli

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/raftbench/raftbench/bench/internal/analysis/report"
	"github.com/raftbench/raftbench/bench/internal/exit"
	"github.com/raftbench/raftbench/internal/suggest"
	"github.com/raftbench/raftbench/results"
)

func newReportCommand(a *app) *cobra.Command {
	var format, out string
	cmd := &cobra.Command{
		Use:   "report DIR...",
		Short: "Render result folders as HTML, Markdown, CSV, JSON, benchfmt or JUnit",
		Example: "  raftbench report runs/before runs/after --out both.html\n" +
			"  raftbench report runs/after --format md",
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, dirs []string) error {
			format, err := reportFormat(strings.ToLower(format), out, a.json)
			if err != nil {
				return exit.With(exit.BadInput, err)
			}
			r, err := report.Load(dirs...)
			if err != nil {
				return exit.With(exit.BadInput, err)
			}
			if err := keepResults(out, dirs); err != nil {
				return exit.With(exit.BadInput, err)
			}
			var rendered bytes.Buffer
			if err := r.Write(&rendered, format); err != nil {
				return err
			}
			for _, problem := range r.Problems {
				fmt.Fprintln(cmd.ErrOrStderr(), "warning:", problem)
			}
			if out == "" {
				_, err = rendered.WriteTo(cmd.OutOrStdout())
				return err
			}
			if err := os.WriteFile(out, rendered.Bytes(), 0o644); err != nil {
				return exit.With(exit.BadInput, fmt.Errorf("--out: %w", err))
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&format, "format", "", strings.Join(report.Formats, ", ")+" (default: by the extension of --out, else html)")
	cmd.Flags().StringVar(&out, "out", "", "write to this `file` instead of standard output")
	_ = cmd.RegisterFlagCompletionFunc("format", cobra.FixedCompletions(report.Formats, cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

func reportFormat(format, out string, json bool) (string, error) {
	if json && cmp.Or(format, "json") != "json" {
		return "", fmt.Errorf("--json and --format %s ask for different things", format)
	}
	byExtension := map[string]string{".md": "md", ".csv": "csv", ".json": "json", ".txt": "benchfmt", ".xml": "junit"}
	switch {
	case json:
		return "json", nil
	case format == "":
		return cmp.Or(byExtension[strings.ToLower(filepath.Ext(out))], "html"), nil
	case format == "markdown":
		return "md", nil
	case !slices.Contains(report.Formats, format):
		return "", suggest.Unknown("format", format, report.Formats)
	}
	return format, nil
}

// keepResults refuses to write a report over the measurements that it is made from.
func keepResults(out string, dirs []string) error {
	target, err := os.Stat(out)
	if err != nil {
		return nil // nothing is there to lose
	}
	for _, dir := range dirs {
		for _, name := range []string{results.SummaryFile, results.CapacityFile, results.SuiteFile} {
			if source, err := os.Stat(filepath.Join(dir, name)); err == nil && os.SameFile(source, target) {
				return fmt.Errorf("--out %s would overwrite the run's own %s", out, name)
			}
		}
	}
	return nil
}
