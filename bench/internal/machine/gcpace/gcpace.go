// Package gcpace paces the garbage collector of a process whose speed is measured.
package gcpace

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// gcPercent lets a small heap grow ninefold between collections, as the libraries that allocate for each request do
// best that way, and falls to Go's default as the heap gets large, so that memory stays in proportion.
func gcPercent(live uint64) int {
	const headroom = 256 << 20
	return int(min(800, max(100, headroom*100/max(live, 1))))
}

// Run applies gcPercent, the same for every backend, unless the user set GOGC.
func Run(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	for percent := 0; ; {
		metrics.Read(live)
		if want := gcPercent(live[0].Value.Uint64()); want != percent {
			percent = want
			debug.SetGCPercent(percent)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(250 * time.Millisecond):
		}
	}
}
