package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/raftbench/raftbench/backends/backendtest"
	"github.com/raftbench/raftbench/bench/internal/exit"
	"github.com/raftbench/raftbench/bench/internal/suite"
)

// conformance is what conform prints with --json.
type conformance struct {
	Backend string                `json:"backend"`
	Passed  int                   `json:"passed"`
	Failed  int                   `json:"failed"`
	Skipped int                   `json:"skipped"`
	Cases   []backendtest.Outcome `json:"cases"`
}

func newConformCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "conform --backend NAME",
		Short: "Check that a backend keeps the contract, before trusting its numbers",
		Long: "Runs small clusters of one backend on loopback through writes, reads, cut links, restarts, snapshots,\n" +
			"membership changes, TLS and many groups.\n" +
			"A case that needs a capability which the backend does not claim is skipped.",
		Example: "  raftbench conform --backend external --option external.command=./my-replica\n" +
			"  raftbench conform --backend etcdraft --case failover",
		Args: cobra.NoArgs,
	}
	only := cmd.Flags().StringSlice("case", nil, "run only the case with this `NAME` (repeatable)")
	election := cmd.Flags().Duration("election-timeout", 300*time.Millisecond, "for a library that needs a longer one; the heartbeat is a tenth of it")
	dataDir := cmd.Flags().String("data-dir", "", "the `DIR` under which the nodes keep their files (default: the system's temporary folder)")
	flags := suite.AddFlags(cmd.Flags(), a.backends, "backend", "option")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *election < 10*time.Millisecond || *election > 5*time.Second {
			return exit.With(exit.BadInput, errors.New("--election-timeout takes 10ms to 5s"))
		}
		f, options, err := flags.Backend()
		if err != nil {
			return exit.With(exit.BadInput, err)
		}
		opts := []backendtest.Option{backendtest.WithOptions(options), backendtest.WithElectionTimeout(*election), backendtest.Only(*only...)}
		dir, err := scratchFolder(*dataDir)
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		found, out := conformance{Backend: f.Name}, cmd.OutOrStdout()
		if a.json {
			out = cmd.ErrOrStderr()
		}
		err = backendtest.Check(cmd.Context(), f, dir, func(o backendtest.Outcome) { found.add(out, o) }, opts...)
		if errors.As(err, new(backendtest.UsageError)) {
			err = exit.With(exit.BadInput, err)
		}
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "\n%d passed, %d failed, %d skipped\n", found.Passed, found.Failed, found.Skipped)
		if a.json {
			err = printJSON(cmd.OutOrStdout(), found)
		}
		if err == nil && found.Failed > 0 {
			err = exit.With(exit.Failed, fmt.Errorf("%s does not conform", f.Name))
		}
		return err
	}
	return cmd
}

// scratchFolder returns an absolute path, since a backend's program runs in another folder.
func scratchFolder(under string) (string, error) {
	under, err := filepath.Abs(cmp.Or(under, os.TempDir()))
	if err != nil {
		return "", err
	}
	return os.MkdirTemp(under, "raftbench-conform-")
}

// add counts a case, and prints it.
func (c *conformance) add(w io.Writer, o backendtest.Outcome) {
	c.Cases = append(c.Cases, o)
	indented := strings.NewReplacer("\n", "\n                ")
	switch {
	case o.Needs != "":
		c.Skipped++
		fmt.Fprintf(w, "skip  %s: it needs %s\n", o.Case, o.Needs)
	case len(o.Happened) == 0:
		c.Passed++
		fmt.Fprintf(w, "ok    %s\n", o.Case)
	default:
		c.Failed++
		fmt.Fprintf(w, "FAIL  %s\n      expected: %s\n      happened: %s\n", o.Case, o.Expected, indented.Replace(strings.Join(o.Happened, "\n")))
		const shown = 12
		if lines := strings.Split(strings.TrimSpace(o.Log), "\n")[1:]; len(lines) > 0 { // after its heading
			fmt.Fprintf(w, "      log ends: %s\n", indented.Replace(strings.Join(lines[max(0, len(lines)-shown):], "\n")))
		}
	}
}
