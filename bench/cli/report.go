package cli

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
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
	to := output{formats: report.Formats}
	cmd := &cobra.Command{
		Use:   "report DIR...",
		Short: "Render result folders as HTML, Markdown, CSV, JSON, benchfmt or JUnit",
		Example: "  raftbench report runs/before runs/after --out both.html\n" +
			"  raftbench report runs/after --format md",
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, dirs []string) error {
			if err := to.check(dirs, a.json); err != nil {
				return exit.With(exit.BadInput, err)
			}
			r, err := report.Load(dirs...)
			if err != nil {
				return exit.With(exit.BadInput, err)
			}
			return to.write(cmd, r, r.Write)
		},
	}
	to.addFlags(cmd)
	return cmd
}

// output is the --format and --out of a command that renders results.
type output struct {
	formats      []string // the first is the default
	format, file string
}

func (o *output) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&o.format, "format", "", strings.Join(o.formats, ", ")+" (default: by the extension of --out, else "+o.formats[0]+")")
	cmd.Flags().StringVar(&o.file, "out", "", "write to this `file` instead of standard output")
	_ = cmd.RegisterFlagCompletionFunc("format", cobra.FixedCompletions(o.formats, cobra.ShellCompDirectiveNoFileComp))
}

var formatByExtension = map[string]string{".md": "md", ".csv": "csv", ".json": "json", ".txt": "benchfmt", ".xml": "junit", ".html": "html"}

// check decides the format, and refuses flags that cannot be followed.
func (o *output) check(dirs []string, json bool) error {
	switch o.format = strings.ToLower(o.format); {
	case json && cmp.Or(o.format, "json") != "json":
		return fmt.Errorf("--json and --format %s ask for different things", o.format)
	case json:
		o.format = "json"
	case o.format == "":
		if o.format = formatByExtension[strings.ToLower(filepath.Ext(o.file))]; !slices.Contains(o.formats, o.format) {
			o.format = o.formats[0]
		}
	case o.format == "markdown":
		o.format = "md"
	case !slices.Contains(o.formats, o.format):
		return suggest.Unknown("format", o.format, o.formats)
	}
	return keepResults(o.file, dirs)
}

func (o *output) write(cmd *cobra.Command, r *report.Report, render func(io.Writer, string) error) error {
	var rendered bytes.Buffer
	if err := render(&rendered, o.format); err != nil {
		return err
	}
	for _, problem := range r.Problems {
		fmt.Fprintln(cmd.ErrOrStderr(), "warning:", problem)
	}
	if o.file == "" {
		_, err := rendered.WriteTo(cmd.OutOrStdout())
		return err
	}
	if err := os.WriteFile(o.file, rendered.Bytes(), 0o644); err != nil {
		return exit.With(exit.BadInput, fmt.Errorf("--out: %w", err))
	}
	return nil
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
