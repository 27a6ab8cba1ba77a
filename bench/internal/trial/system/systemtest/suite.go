package systemtest

import (
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/suite"
)

// Suite returns what these flags of the run command describe. Operations get a long timeout, so that a busy machine
// makes them slow and not lost.
func Suite(t *testing.T, flags string, factories ...backends.Factory) *suite.Suite {
	t.Helper()
	set := pflag.NewFlagSet("run", pflag.ContinueOnError)
	f := suite.AddFlags(set, factories)
	if err := set.Parse(strings.Fields(flags)); err != nil {
		t.Fatal(err)
	}
	s, err := f.Load(suite.Input{DefaultName: "test", Defaults: map[string]string{"keys": "100", "warmup": "0s", "timeout": "60s"}})
	if err != nil {
		t.Fatal(err)
	}
	return s
}
