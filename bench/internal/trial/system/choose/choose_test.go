package choose_test

import (
	"strings"
	"testing"

	"github.com/raftbench/raftbench/backends/etcd"
	"github.com/raftbench/raftbench/backends/noop"
	"github.com/raftbench/raftbench/bench/internal/trial/system"
	"github.com/raftbench/raftbench/bench/internal/trial/system/choose"
	"github.com/raftbench/raftbench/bench/internal/trial/system/systemtest"
)

func TestTheOptionsDecideWhetherAProductIsStarted(t *testing.T) {
	for flags, want := range map[string]struct{ product, pauses, exclusive bool }{
		"--backend noop":                         {false, true, false},
		"--backend etcd":                         {true, true, false},
		"--backend etcd --endpoints 127.0.0.1:1": {true, false, true},
	} {
		f := etcd.Factory()
		if strings.Contains(flags, "noop") {
			f = noop.Factory()
		}
		s := choose.System(systemtest.Suite(t, flags, f).Trials[0], f)
		if s.Describe().WholeProduct != want.product || (s.Supports(system.Pauses) == nil) != want.pauses || s.Clients().Exclusive != want.exclusive {
			t.Errorf("%s gives %T", flags, s)
		}
	}
}
