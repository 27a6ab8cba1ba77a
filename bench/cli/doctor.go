package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/raftbench/raftbench/bench/internal/machine/placement"
	"github.com/raftbench/raftbench/bench/internal/machine/probe"
	"github.com/raftbench/raftbench/results"
)

// diagnosis is the document of `doctor --json`.
type diagnosis struct {
	Format    int            `json:"format"`
	Placement string         `json:"placement"`
	Hosts     []examinedHost `json:"hosts"`
	Advice    []string       `json:"advice"` // on the placement as a whole
}

type examinedHost struct {
	results.Host
	Checkup   probe.Checkup `json:"checkup"`
	PowerLoss bool          `json:"power_loss"` // whether that fault can run
	Advice    []string      `json:"advice"`
}

func newDoctorCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Measure the sync, round-trip and timer figures of this machine or of a run's hosts",
		Example: `  raftbench doctor --data-dir /mnt/nvme
  raftbench doctor --hosts h1,h2,h3 --driver-hosts h4`,
		Args: cobra.NoArgs,
	}
	place := addPlacementFlags(cmd)
	cmd.Flag("data-dir").Usage = "`folder` on the disk to measure (default: the working directory, or the host's home)"
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		config, err := place()
		if err != nil {
			return err
		}
		cluster, err := placement.Open(cmd.Context(), config, a.backends)
		if err != nil {
			return err
		}
		d, err := diagnose(cmd.Context(), cluster)
		if err = errors.Join(err, cluster.Close()); err != nil {
			return err
		}
		if a.json {
			return printJSON(cmd.OutOrStdout(), d)
		}
		return d.print(cmd.OutOrStdout())
	}
	return cmd
}

func diagnose(ctx context.Context, cluster *placement.Cluster) (diagnosis, error) {
	const usualNodes = 3
	d := diagnosis{Format: 1, Placement: cluster.Environment().Placement, Advice: []string{}}
	d.Advice = append(d.Advice, cluster.Warnings(max(usualNodes, len(cluster.Nodes)))...)
	for _, agent := range cluster.Agents() {
		checkup, err := agent.Examine(ctx)
		if err != nil {
			return d, fmt.Errorf("measuring host %s: %w", agent.Name(), err)
		}
		host := cluster.Host(agent)
		advice, mountErr := checkup.Advice(host), agent.CheckMount(ctx)
		if mountErr != nil && slices.Contains(cluster.Nodes, agent) {
			advice = append(advice, fmt.Sprintf("Power loss, and disk faults on products, need a FUSE file system, but %v.", mountErr))
		}
		d.Hosts = append(d.Hosts, examinedHost{host, checkup, mountErr == nil, advice})
	}
	return d, nil
}

func (d diagnosis) print(out io.Writer) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, host := range d.Hosts {
		host.print(w)
		fmt.Fprintln(w)
	}
	for _, line := range d.Advice {
		fmt.Fprintln(w, "!", line)
	}
	if len(d.Advice) > 0 && d.Placement == "local" {
		fmt.Fprintln(w, "  One machine can compare backends. To plan capacity, run with --hosts or --image.")
	}
	return w.Flush()
}

func (h examinedHost) print(w io.Writer) {
	c := h.Checkup
	fmt.Fprintf(w, "%s: %s/%s %s, %d cores of %s, %s of memory\n",
		h.Name, h.OS, h.Arch, h.Kernel, h.Cores, h.CPU, humanize.IBytes(h.MemoryBytes))
	fmt.Fprintf(w, "  data directory\t%s (%s, %s free)\n", c.DataDir, h.FileSystem, humanize.IBytes(c.FreeDiskBytes))
	spread := func(what string, s probe.Spread) {
		fmt.Fprintf(w, "  %s\tp50 %s\tp99 %s\tmax %s\n", what, probe.Duration(s.P50), probe.Duration(s.P99), probe.Duration(s.Max))
	}
	spread("4 KiB append and sync", c.Sync)
	spread("loopback round trip", c.Loopback)
	spread("timer lateness", c.Lateness)
	for _, other := range slices.Sorted(maps.Keys(h.RoundTripMicros)) {
		if other != h.Name {
			fmt.Fprintf(w, "  round trip to %s\tp50 %s\n", other, probe.Duration(h.RoundTripMicros[other]))
		}
	}
	if h.ClockOffsetMicros != nil && h.ClockBoundMicros != nil {
		fmt.Fprintf(w, "  clock offset\t%s ± %s\n", probe.Duration(*h.ClockOffsetMicros), probe.Duration(*h.ClockBoundMicros))
	}
	fmt.Fprintf(w, "  other load\t%.0f%% of the cores busy, %.0f%% stolen\n", 100*c.BusyShare, 100*c.StealShare)
	fmt.Fprintf(w, "  power loss\t%s\n", map[bool]string{true: "available", false: "unavailable"}[h.PowerLoss])
	for _, line := range h.Advice {
		fmt.Fprintln(w, "  !", line)
	}
}
