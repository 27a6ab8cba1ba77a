package suite

import (
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/raftbench/raftbench/backends"
)

func TestNoPortIsLeftOpenWithoutTheUsersWord(t *testing.T) {
	inFolder(t)
	all := append(slices.Clone(factories), backends.Factory{Name: "plain", Open: open, Capabilities: backends.Capabilities{Replicated: true}})
	for _, c := range []struct {
		file             string
		beyond           bool
		tls              []bool
		refusal, warning string
	}{
		{file: "backends: [plain]", tls: []bool{false}},
		{file: "backends: [custom, plain]", beyond: true, refusal: "give --tls=false"},
		{file: "backends: [plain]\ntls: true", refusal: "cannot use TLS"},
		{file: "backends: [custom, plain]\ntls: false", beyond: true, tls: []bool{false, false}},
		{file: "format: 1\nbackends: [custom]", beyond: true, tls: []bool{false}, warning: "--tls closes them"},
		{file: "backends: [custom, service]", beyond: true, tls: []bool{true, false}},
		{file: "backends: [service]", beyond: true, tls: []bool{false}},
		{file: "backends: [service]\ntls: true", refusal: "its own options"},
	} {
		s, err := AddFlags(pflag.NewFlagSet("", pflag.ContinueOnError), all).Load(Input{Source: write(t, "s.yaml", c.file), BeyondLoopback: c.beyond})
		if (err != nil) != (c.refusal != "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("%q: %v", c.file, err)
		}
		if err != nil {
			continue
		}
		var got []bool
		for _, trial := range s.Trials {
			if got = append(got, trial.TLS); trial.TLS != (trial.Work["tls"] != "") {
				t.Errorf("%q: the work of %s is %v", c.file, trial.Backend, trial.Work)
			}
		}
		warnings := strings.Join(s.Warnings, "\n")
		if !slices.Equal(got, c.tls) || strings.Contains(string(s.YAML()), "tls: true") != c.tls[0] ||
			!strings.Contains(warnings, c.warning) || c.warning == "" && warnings != "" {
			t.Errorf("%q: TLS %v, warnings %q, and the suite:\n%s", c.file, got, warnings, s.YAML())
		}
	}
}
