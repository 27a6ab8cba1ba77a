package fault

import (
	"context"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/raftbench/raftbench/bench/internal/machine/relay"
)

// Throttle is the kind that makes links narrow.
const Throttle Kind = "throttle"

func init() {
	define(Throttle, Definition{
		Summary: "Each direction of the links is capped at bandwidth",
		Target:  "all", Params: []Param{{Name: "bandwidth", Required: true, Parse: parseBandwidth}, links, length, count},
		Needs: needsLinks, Edges: allLinksOf,
		Play: func(ctx context.Context, a *Action) error {
			paced := func(c relay.Counters) int64 { return c.Throttled }
			return a.shape(ctx, relay.Rule{Bandwidth: a.Bandwidth}, paced, "bytes were paced")
		},
	})
}

// parseBandwidth reads bytes a second (1MiB, 1MB/s) or bits a second (8Mbit, 8Mbps).
func parseBandwidth(f *Fault, text string, _ Setting) error {
	size, perByte := strings.TrimSuffix(text, "/s"), uint64(1)
	for _, bits := range []string{"bit", "bps"} {
		if before, ok := strings.CutSuffix(size, bits); ok {
			size, perByte = before, 8
		}
	}
	n, err := humanize.ParseBytes(size)
	if err != nil || n > 1<<50 || strings.Contains(size, ",") {
		return fmt.Errorf("%q is not a bandwidth, such as 1MiB/s or 10Mbit", text)
	}
	f.Bandwidth, err = positive(int64(n/perByte), nil)
	return err
}
