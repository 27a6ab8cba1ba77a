package probe

import (
	"context"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/raftbench/raftbench/results"
)

// Checkup is a closer look at one machine than Host takes.
type Checkup struct {
	DataDir       string `json:"data_dir"`
	FreeDiskBytes uint64 `json:"free_disk_bytes"`
	Sync          Spread `json:"sync_us"`
	Loopback      Spread `json:"loopback_round_trip_us"`
	Lateness      Spread `json:"timer_lateness_us"`
	// The shares of all cores that other programs used, and that the hypervisor took, while the probe slept.
	BusyShare  float64 `json:"busy_share"`
	StealShare float64 `json:"steal_share"`
}

// Spread is Times in microseconds.
type Spread struct {
	Samples int     `json:"samples"`
	P50     float64 `json:"p50"`
	P99     float64 `json:"p99"`
	Max     float64 `json:"max"`
}

func spreadOf(t Times, err error) (Spread, error) {
	return Spread{t.Samples, Micros(t.P50), Micros(t.P99), Micros(t.Max)}, err
}

// Examine measures this machine and the disk under dir, in under two seconds.
func Examine(ctx context.Context, dir string) (c Checkup, err error) {
	c.DataDir = dir
	if c.FreeDiskBytes, err = FreeDisk(ctx, dir); err != nil {
		return c, err
	}
	if c.BusyShare, c.StealShare, err = background(ctx, 500*time.Millisecond); err != nil {
		return c, err
	}
	if c.Sync, err = spreadOf(Syncs(ctx, dir, 500*time.Millisecond)); err != nil {
		return c, err
	}
	if c.Lateness, err = spreadOf(Lateness(ctx, 200*time.Millisecond)); err != nil {
		return c, err
	}
	echo, err := Echo("127.0.0.1", nil)
	if err != nil {
		return c, err
	}
	defer echo.Close()
	c.Loopback, err = spreadOf(RoundTrips(ctx, echo.Addr().String(), nil, 100*time.Millisecond))
	return c, err
}

func background(ctx context.Context, watch time.Duration) (busy, steal float64, err error) {
	before, err := CPU(ctx)
	if err != nil {
		return 0, 0, err
	}
	select {
	case <-time.After(watch):
	case <-ctx.Done():
		return 0, 0, ctx.Err()
	}
	after, err := CPU(ctx)
	total := float64(max(after.Total-before.Total, 1))
	return float64(after.Busy-before.Busy) / total, float64(after.Steal-before.Steal) / total, err
}

// defaultElectionTimeout is that of a suite which sets none.
const defaultElectionTimeout = 500 * time.Millisecond

// Advice says what on this host would distort a result, and what to do about it.
func (c Checkup) Advice(host results.Host) []string {
	advice := []string{}
	say := func(when bool, format string, args ...any) {
		if when {
			advice = append(advice, fmt.Sprintf(format, args...))
		}
	}
	say(host.InMemory, "The data directory is in memory (%s), so syncs cost nothing. Put --data-dir on a disk.", host.FileSystem)
	say(!host.InMemory && c.Sync.P50 < 20,
		"A sync takes only %s. Unless the disk's cache survives a power cut, syncs are not reaching it.", Duration(c.Sync.P50))
	say(c.Sync.P50 > 5000,
		"A sync takes %s, and no write can be faster. Expect the disk, not the backend, to set the latency.", Duration(c.Sync.P50))
	say(c.FreeDiskBytes < 4<<30,
		"Only %s is free. Long or fast trials write more; put --data-dir on a larger disk.", humanize.IBytes(c.FreeDiskBytes))

	broadcast := c.Sync.P99
	for _, roundTrip := range host.RoundTripMicros {
		broadcast = max(broadcast, c.Sync.P99+roundTrip)
	}
	say(10*broadcast > Micros(defaultElectionTimeout),
		"A slow sync and a round trip take %s. Set raft.election_timeout to at least %s, or expect needless elections.",
		Duration(broadcast), Duration(10*broadcast))

	say(c.Lateness.P99 > 1000,
		"One timer in a hundred is %s late or more, which adds to the latency measured under --rate.", Duration(c.Lateness.P99))
	say(c.BusyShare > 0.15, "Other programs use %.0f%% of the cores. Stop them before you measure.", 100*c.BusyShare)
	say(c.StealShare > 0.02, "The hypervisor takes %.0f%% of the cores. Use --repeat 6 or more, or dedicated cores.", 100*c.StealShare)
	return advice
}

// Duration writes microseconds with three digits and a unit that suite files take.
func Duration(micros float64) string {
	d, step := time.Duration(micros*float64(time.Microsecond)), time.Nanosecond
	for d.Abs() >= 1000*step {
		step *= 10
	}
	return d.Round(step).String()
}
