package probe

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/raftbench/raftbench/results"
)

func TestHostMeasuresAndLeavesNothing(t *testing.T) {
	dir := t.TempDir()
	host, err := Host(t.Context(), dir)
	if err != nil || host.Cores < 1 || host.MemoryBytes == 0 || host.SyncMicros <= 0 || host.FileSystem == "" || host.Kernel == "" {
		t.Errorf("got %+v, %v", host, err)
	}
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("left %v", left)
	}
	if _, err := Host(t.Context(), filepath.Join(dir, "absent")); err == nil {
		t.Error("a missing folder was measured")
	}
}

func TestAFolderInMemoryIsNoticedThroughALink(t *testing.T) {
	if _, err := os.Stat("/dev/shm"); err != nil {
		t.Skip("this system has no /dev/shm")
	}
	link := filepath.Join(t.TempDir(), "data")
	if err := os.Symlink("/dev/shm", link); err != nil {
		t.Fatal(err)
	}
	if got := fileSystem(t.Context(), link); got != "tmpfs" {
		t.Errorf("got %q", got)
	}
}

func TestOnlyABalloonReportsFreePages(t *testing.T) {
	for balloon, want := range map[string]bool{"01100101\n": true, "01101011\n": false, "": false} {
		devices := fstest.MapFS{
			"virtio0/device": {Data: []byte("0x0001\n")}, "virtio0/features": {Data: []byte("11111111\n")},
			"virtio1/device": {Data: []byte("0x0005\n")}, "virtio1/features": {Data: []byte(balloon)},
		}
		if got := reportsFreePages(devices); got != want {
			t.Errorf("with the features %q: got %v", balloon, got)
		}
	}
	if reportsFreePages(os.DirFS(filepath.Join(t.TempDir(), "absent"))) {
		t.Error("a machine without virtio has a balloon")
	}
}

func TestPercentilesAreByNearestRank(t *testing.T) {
	var all []time.Duration
	for d := time.Duration(200); d > 0; d-- {
		all = append(all, d)
	}
	if got := summarize(all); got != (Times{Samples: 200, P50: 100, P99: 198, Max: 200}) {
		t.Errorf("got %+v", got)
	}
}

func TestAdvice(t *testing.T) {
	for want, spoil := range map[string]func(*Checkup, *results.Host){
		"":                    func(*Checkup, *results.Host) {},
		"in memory":           func(c *Checkup, h *results.Host) { h.InMemory, c.Sync.P50 = true, 1 },
		"not reaching":        func(c *Checkup, _ *results.Host) { c.Sync.P50 = 1 },
		"sync takes 8.12ms":   func(c *Checkup, _ *results.Host) { c.Sync.P50 = 8123 },
		"1.0 GiB is free":     func(c *Checkup, _ *results.Host) { c.FreeDiskBytes = 1 << 30 },
		"to at least 710ms":   func(_ *Checkup, h *results.Host) { h.RoundTripMicros = map[string]float64{"near": 100, "far": 70_000} },
		"is 4ms late":         func(c *Checkup, _ *results.Host) { c.Lateness.P99 = 4000 },
		"programs use 50%":    func(c *Checkup, _ *results.Host) { c.BusyShare = 0.5 },
		"hypervisor takes 9%": func(c *Checkup, _ *results.Host) { c.StealShare = 0.09 },
	} {
		c, host := Checkup{FreeDiskBytes: 1 << 40, Sync: Spread{P50: 400, P99: 1000}}, results.Host{}
		spoil(&c, &host)
		if got := c.Advice(host); len(got) != min(len(want), 1) || !strings.Contains(strings.Join(got, ""), want) {
			t.Errorf("want %q, got %q", want, got)
		}
	}
}
