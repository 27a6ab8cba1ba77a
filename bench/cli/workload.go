package cli

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/raftbench/raftbench/bench/internal/exit"
	"github.com/raftbench/raftbench/bench/internal/suite"
	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/internal/suggest"
	"github.com/raftbench/raftbench/internal/textfile"
	"github.com/raftbench/raftbench/internal/workloads"
)

func newWorkloadCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "workload",
		Short: "Show what a workload amounts to, or write out its operations",
		Long: "SPEC is a built-in workload, a YCSB file, a trace, or a suite file (.yaml, .toml or .json),\n" +
			"in which --workload chooses if it has several.",
		Args: cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return cmd.Help()
			}
			return exit.With(exit.BadInput, suggest.Unknown("command", args[0], []string{"describe", "dump"}))
		},
	}
	cmd.AddCommand(newDescribeCommand(a), newDumpCommand(a))
	return cmd
}

// withWorkload completes a command that takes one SPEC, and the flags that change its operations.
func withWorkload(cmd *cobra.Command, run func(*suite.Trial) error) *cobra.Command {
	flags := suite.AddFlags(cmd.Flags(), nil,
		"workload", "property", "keys", "value-size", "seed", "operations", "duration", "rate", "arrival", "speed")
	cmd.Flags().Lookup("workload").Usage = "`name` of the workload, if SPEC is a suite file with several"
	cmd.Args = cobra.ExactArgs(1)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		trial, warnings, err := flags.Workload(args[0])
		if err != nil {
			return exit.With(exit.BadInput, err)
		}
		warnOfInput(cmd, warnings)
		return run(&trial)
	}
	return cmd
}

func newDescribeCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "describe SPEC",
		Short:   "Show a workload's records, mix, distribution and sizes",
		Example: "  raftbench workload describe ycsb-e -p recordcount=1000000",
	}
	return withWorkload(cmd, func(t *suite.Trial) error {
		d := t.Workload.Describe()
		if d.Operations = t.Operations; t.Workload.Trace != nil {
			d.Operations = t.Workload.Requested.Operations
		}
		if a.json {
			return printJSON(cmd.OutOrStdout(), d)
		}
		return printDescription(cmd.OutOrStdout(), t.Workload, d)
	})
}

func printDescription(out io.Writer, spec *workloads.Spec, d workloads.Description) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	row := func(when bool, name, format string, args ...any) {
		if when {
			fmt.Fprintf(w, name+"\t"+format+"\n", args...)
		}
	}
	var mix []string
	for k := range workloads.Kind(workloads.NumKinds) {
		if share := d.Mix[k.String()]; share > 0 {
			mix = append(mix, k.String()+" "+units.Percent(share))
		}
	}
	row(true, "workload", "%s", d.Name)
	row(true, "records", "%s, %s in all", humanize.Comma(d.Records), units.Bytes(float64(d.LoadBytes)))
	row(d.Operations > 0, "operations", "%s", humanize.Comma(d.Operations))
	row(spec.Requested.Duration > 0, "time limit", "%s", spec.Requested.Duration)
	row(spec.Requested.Clients > 0, "clients", "%d", spec.Requested.Clients)
	row(spec.Requested.Rate > 0, "rate", "%s", units.Rate(spec.Requested.Rate))
	row(true, "mix", "%s", strings.Join(mix, ", "))
	row(spec.Trace == nil, "distribution", "%s", suite.Definition(spec)["workload.distribution"])
	row(true, "key bytes", "mean %s, most %d", units.Number(d.MeanKeySize), d.MaxKeySize)
	row(true, "value bytes", "mean %s, most %s", units.Number(d.MeanValueSize), humanize.Comma(int64(d.MaxValueSize)))
	row(d.MaxScanLength > 0, "scan length", "mean %s, most %d", units.Number(d.MeanScanLength), d.MaxScanLength)
	row(spec.Trace != nil, "trace", "%s rows in the %s format, with %s distinct keys", humanize.Comma(d.Rows), d.Format, humanize.Comma(d.DistinctKeys))
	if d.SpanSeconds != nil {
		row(true, "span", "%s s", units.Number(*d.SpanSeconds))
	}
	for _, op := range slices.Sorted(maps.Keys(d.SkippedByOp)) {
		row(true, "skipped", "%s %s", humanize.Comma(d.SkippedByOp[op]), op)
	}
	for _, difference := range d.Differences {
		row(true, "unlike YCSB", "%s", difference)
	}
	return w.Flush()
}

func newDumpCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dump SPEC",
		Short: "Write a workload's operations as a trace",
		Long: "Write the operations that a run with the same seed sends, as a trace that replays them.\n" +
			"It has times if there is a rate or a recorded pace. A workload with no end gives 1,000 operations.",
		Example: "  raftbench workload dump ycsb-a --operations 100000 --seed 7 > a.csv",
	}
	load := cmd.Flags().Bool("load", false, "write the inserts that load the keys, not the operations that are measured")
	return withWorkload(cmd, func(t *suite.Trial) error {
		open := t.Workload.Run
		if *load {
			open, t.Pace, t.Speed, t.Operations = t.Workload.Load, nil, 0, 0
		} else if t.Pace == nil && t.Workload.Trace == nil {
			t.Operations = cmp.Or(t.Operations, 1000)
		}
		stream, err := open(t.Seed)
		if err != nil {
			return err
		}
		d := dumper{Writer: bufio.NewWriter(cmd.OutOrStdout()), json: a.json, timed: t.Pace != nil || t.Speed > 0}
		return errors.Join(d.dump(cmd.Context(), t, stream), stream.Err(), stream.Close())
	})
}

// dumper streams operations as CSV, or as one JSON array. Its Writer keeps the first error for the next call.
type dumper struct {
	*bufio.Writer
	json, timed bool
}

func (d dumper) dump(ctx context.Context, t *suite.Trial, stream workloads.Stream) error {
	var arrivals *workloads.Arrivals
	if t.Pace != nil {
		arrivals = t.Pace.Arrivals(t.Seed)
	}
	head, tail := "op,key,size", "\n"
	if d.json {
		head, tail = "[", "\n]\n"
	} else if d.timed {
		head = "time_s," + head
	}
	fmt.Fprint(d, head)
	for n, op := int64(0), new(workloads.Op); (t.Operations == 0 || n < t.Operations) && stream.Next(op); n++ {
		if arrivals != nil {
			op.At = arrivals.Next()
		}
		if d.timed && t.Duration > 0 && op.At >= t.Duration {
			break
		}
		if err := cmp.Or(d.write(op, n == 0), ctx.Err()); err != nil {
			return err
		}
	}
	fmt.Fprint(d, tail)
	return d.Flush()
}

func (d dumper) write(op *workloads.Op, first bool) error {
	if !d.json {
		fmt.Fprintln(d)
		if d.timed {
			fmt.Fprintf(d, "%.9f,", op.At.Seconds())
		}
		_, err := fmt.Fprintf(d, "%s,%s,%d", op.Kind, textfile.Quote(string(op.Key)), op.Size)
		return err
	}
	row := struct {
		Seconds *float64 `json:"time_s,omitempty"`
		Op      string   `json:"op"`
		Key     string   `json:"key"`
		Size    int      `json:"size"`
	}{Op: op.Kind.String(), Key: string(op.Key), Size: op.Size}
	if d.timed {
		row.Seconds = new(op.At.Seconds())
	}
	text, err := json.Marshal(row)
	if err != nil {
		return err
	}
	if !first {
		fmt.Fprint(d, ",")
	}
	_, err = fmt.Fprintf(d, "\n  %s", text)
	return err
}
