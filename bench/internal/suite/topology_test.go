package suite

import (
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

func TestGroupsTakeAList(t *testing.T) {
	inFolder(t)
	var got []int
	for _, trial := range mustLoad(t, "--backend custom --groups 1,16,4096").Trials {
		got = append(got, trial.Groups)
	}
	if !slices.Equal(got, []int{1, 16, 4096}) {
		t.Errorf("the trials have %v groups", got)
	}
	for _, words := range []string{"--groups 0", "--groups 4097", "--reads follower"} {
		if _, err := load(words); err == nil || !strings.Contains(err.Error(), strings.Fields(words)[0]) {
			t.Errorf("%s: %v", words, err)
		}
	}
}

func TestTLSIsOnBeyondLoopbackUnlessTheSuiteSaysOtherwise(t *testing.T) {
	inFolder(t)
	local := string(mustLoad(t, "").YAML())
	for _, c := range []struct {
		file   string
		beyond bool
		want   bool
	}{
		{"seed: 2", false, false},
		{"seed: 2", true, true},
		{"tls: true", false, true},
		{"tls: false", true, false},
		{"format: 1\nseed: 2", true, false},
		{local, true, true},
	} {
		flags := AddFlags(pflag.NewFlagSet("", pflag.ContinueOnError), factories)
		s, err := flags.Load(Input{Source: write(t, "s.yaml", c.file), BeyondLoopback: c.beyond})
		if err != nil {
			t.Fatal(err)
		}
		if got := s.Trials[0]; got.TLS != c.want || (got.Work["tls"] != "") != c.want {
			t.Errorf("%.20q, beyond loopback %t: TLS is %t, and the work is %v", c.file, c.beyond, got.TLS, got.Work)
		}
		again, err := flags.Load(Input{Source: write(t, "again.yaml", string(s.YAML())), BeyondLoopback: c.beyond})
		if err != nil || again.Trials[0].TLS != c.want {
			t.Errorf("%.20q does not repeat: %v", c.file, err)
		}
	}
}
