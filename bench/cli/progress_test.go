package cli

import (
	"strings"
	"testing"
	"time"

	"github.com/raftbench/raftbench/bench/internal/generator/driver"
	"github.com/raftbench/raftbench/bench/internal/trial/fault"
	"github.com/raftbench/raftbench/bench/internal/trial/runner"
	"github.com/raftbench/raftbench/bench/internal/trial/sampler"
)

func TestTheLiveLineShowsAnOutage(t *testing.T) {
	var out strings.Builder
	p := &progress{w: &out, width: 200}
	now := runner.Progress{Stage: runner.Measuring, Live: sampler.Live{
		Faults: []fault.Kind{fault.Kill, fault.Delay, fault.Kill},
		Load:   driver.Progress{Failed: 2, Unknown: 1, Waiting: 1800, P99: 890 * time.Millisecond},
	}}
	now.Trial.Duration, now.Live.At = 10*time.Second, 4*time.Second
	p.update(now)
	if want := "[delay], [kill], 3 errors, 0/s, p99 890 ms, 1,800 waiting, 6s left"; !strings.HasSuffix(out.String(), want) {
		t.Errorf("got %q, want %q", out.String(), want)
	}
}
