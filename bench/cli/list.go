package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v3"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/exit"
	"github.com/raftbench/raftbench/bench/internal/suite"
	"github.com/raftbench/raftbench/bench/internal/suite/regions"
	"github.com/raftbench/raftbench/bench/internal/trial/fault"
	"github.com/raftbench/raftbench/internal/suggest"
	"github.com/raftbench/raftbench/internal/workloads"
)

// listed is one built-in thing. Text is all of it, and is shown only when it is asked for by name.
type listed struct {
	Name    string `json:"name"`
	Summary string `json:"summary"`
	Text    string `json:"text,omitempty"`
}

func newListCommand(a *app) *cobra.Command {
	kinds := []string{"backends", "workloads", "faults", "scenarios", "suites", "regions"}
	lists := []func() ([]listed, error){a.listBackends, listWorkloads, listFaults, listScenarios, listSuites, listRegions}
	return &cobra.Command{
		Use:   "list " + strings.Join(kinds, "|") + " [NAME]",
		Short: "List what is built in, or show one in full",
		Long: "List what is built in, a line each. With a name, show that one in full: a backend's options, or a\n" +
			"scenario, suite or table of round trips as a file that you can change and use.",
		Example:   "  raftbench list backends custom\n  raftbench list scenarios leader-crash > mine.yaml",
		Args:      cobra.MaximumNArgs(2),
		ValidArgs: kinds,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return exit.With(exit.BadInput, fmt.Errorf("say what to list: %s", strings.Join(kinds, ", ")))
			}
			i := slices.Index(kinds, args[0])
			if i < 0 {
				return exit.With(exit.BadInput, suggest.Unknown("list", args[0], kinds))
			}
			all, err := lists[i]()
			if err != nil {
				return err
			}
			if len(args) == 2 {
				return a.showListed(cmd.OutOrStdout(), all, strings.TrimSuffix(args[0], "s"), args[1])
			}
			return a.printListed(cmd.OutOrStdout(), all)
		},
	}
}

func (a *app) printListed(out io.Writer, all []listed) error {
	if a.json {
		for i := range all {
			all[i].Text = ""
		}
		return printJSON(out, all)
	}
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, item := range all {
		fmt.Fprintf(w, "%s\t%s\n", item.Name, item.Summary)
	}
	return w.Flush()
}

func (a *app) showListed(out io.Writer, all []listed, kind, name string) error {
	var names []string
	for _, item := range all {
		if names = append(names, item.Name); !strings.EqualFold(item.Name, name) {
			continue
		}
		if a.json {
			return printJSON(out, item)
		}
		_, err := io.WriteString(out, item.Text)
		return err
	}
	return exit.With(exit.BadInput, suggest.Unknown(kind, name, names))
}

func (a *app) listBackends() ([]listed, error) {
	var all []listed
	for _, f := range a.backends {
		var text strings.Builder
		fmt.Fprintf(&text, "%s: %s\n", f.Name, f.Summary)
		if len(f.Options) > 0 {
			fmt.Fprintf(&text, "\nOptions, set with --option %s.NAME=VALUE:\n", f.Name)
		}
		for _, option := range f.Options {
			fmt.Fprintf(&text, "  %s\n      %s\n", optionHeading(option), option.Help)
		}
		all = append(all, listed{f.Name, f.Summary, text.String()})
	}
	return all, nil
}

func optionHeading(option backends.Option) string {
	kinds := map[backends.OptionKind]string{backends.BoolOption: "true|false", backends.IntOption: "NUMBER", backends.BytesOption: "SIZE"}
	heading := option.Name + "=" + cmp.Or(strings.Join(option.Choices, "|"), kinds[option.Kind], "TEXT")
	if option.Max > 0 {
		heading += fmt.Sprintf(", from %d to %d", option.Min, option.Max)
	}
	if option.Flag != "" {
		heading += ", or --" + option.Flag
	}
	if option.Default != "" && !option.Secret {
		heading += " (default " + option.Default + ")"
	}
	return heading
}

func listWorkloads() ([]listed, error) {
	var all []listed
	for _, b := range workloads.Builtins() {
		spec, err := workloads.Open(b.Name)
		if err != nil {
			return nil, err
		}
		var text strings.Builder
		if err := printDescription(&text, &spec, spec.Describe()); err != nil {
			return nil, err
		}
		all = append(all, listed{b.Name, b.Summary, text.String()})
	}
	return all, nil
}

func listFaults() (all []listed, _ error) {
	for _, kind := range fault.Kinds() {
		all = append(all, listed{string(kind), kind.Definition().Summary, kind.Definition().Usage()})
	}
	return all, nil
}

func listScenarios() ([]listed, error) {
	var all []listed
	for _, s := range fault.Scenarios() {
		text, err := scenarioFile(s)
		if err != nil {
			return nil, err
		}
		all = append(all, listed{s.Name, s.Summary, text})
	}
	return all, nil
}

// scenarioFile returns a suite that defines the scenario, with its faults as --fault takes them.
func scenarioFile(s fault.Scenario) (string, error) {
	type entry struct {
		Name   string            `yaml:"name"`
		Nodes  int               `yaml:"nodes,omitempty"`
		Set    map[string]string `yaml:"set,omitempty"`
		Expect fault.Expect      `yaml:"expect,omitempty"`
		Faults []string          `yaml:"faults"`
	}
	e := entry{Name: s.Name, Nodes: s.Nodes, Set: s.Set, Expect: s.Expect}
	for _, spec := range s.Faults {
		e.Faults = append(e.Faults, spec.String())
	}
	var text strings.Builder
	fmt.Fprintf(&text, "# %s\n", s.Summary)
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err := encoder.Encode(map[string][]entry{"scenarios": {e}})
	return text.String(), err
}

func listSuites() ([]listed, error) {
	var all []listed
	for _, b := range suite.Builtins() {
		all = append(all, listed(b))
	}
	return all, nil
}

func listRegions() ([]listed, error) {
	var all []listed
	for _, name := range regions.Builtin {
		table, err := regions.Open(name)
		if err != nil {
			return nil, err
		}
		all = append(all, listed{name, table.Source + ": " + strings.Join(table.Regions, ", "), "# " + table.Source + "\n" + table.Text})
	}
	return all, nil
}
