// Package probe measures a machine: what it is, and how fast it syncs, answers and wakes.
package probe

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/shirou/gopsutil/v4/cpu"
	"github.com/shirou/gopsutil/v4/disk"
	"github.com/shirou/gopsutil/v4/mem"
	"golang.org/x/sys/unix"

	"github.com/raftbench/raftbench/results"
)

// Host describes this machine and the disk under dir. What the system does not tell is left out.
func Host(ctx context.Context, dir string) (results.Host, error) {
	host := results.Host{
		OS: runtime.GOOS, Arch: runtime.GOARCH,
		Cores:      min(runtime.NumCPU(), coreLimit()),
		FileSystem: fileSystem(ctx, dir),
	}
	host.Name, _ = os.Hostname()
	host.InMemory = host.FileSystem == "tmpfs" || host.FileSystem == "ramfs"
	host.FreePageReporting = reportsFreePages(os.DirFS("/sys/bus/virtio/devices"))
	if id := bootID(); id != "" {
		sum := sha256.Sum256([]byte(id))
		host.Machine = hex.EncodeToString(sum[:6])
	}
	var system unix.Utsname
	if unix.Uname(&system) == nil {
		host.Kernel = unix.ByteSliceToString(system.Release[:])
	}
	if info, err := cpu.InfoWithContext(ctx); err == nil && len(info) > 0 {
		host.CPU = info[0].ModelName
	}
	if memory, err := mem.VirtualMemoryWithContext(ctx); err == nil {
		host.MemoryBytes = min(memory.Total, memoryLimit())
	}
	syncs, err := Syncs(ctx, dir, 60*time.Millisecond)
	host.SyncMicros = Micros(syncs.P50)
	return host, err
}

// fileSystem names the type of the innermost mount that holds dir.
func fileSystem(ctx context.Context, dir string) string {
	dir, absErr := filepath.Abs(dir)
	dir, linkErr := filepath.EvalSymlinks(dir)
	if absErr != nil || linkErr != nil {
		return ""
	}
	mounts, _ := disk.PartitionsWithContext(ctx, true)
	var best disk.PartitionStat
	for _, m := range mounts {
		holds := strings.HasPrefix(dir+"/", strings.TrimSuffix(m.Mountpoint, "/")+"/")
		if holds && len(m.Mountpoint) >= len(best.Mountpoint) {
			best = m
		}
	}
	return best.Fstype
}

// FreeDisk returns the bytes that an unprivileged process may still write under dir.
func FreeDisk(ctx context.Context, dir string) (uint64, error) {
	usage, err := disk.UsageWithContext(ctx, dir)
	if err != nil {
		return 0, fmt.Errorf("reading the free space of %s: %w", dir, err)
	}
	return usage.Free, nil
}

// CPUTimes are counters summed over all cores of the machine. Only their differences mean anything.
type CPUTimes struct {
	Busy  time.Duration
	Steal time.Duration // taken by the hypervisor
	Total time.Duration // busy, stolen and idle
}

// CPU reads the machine's counters, which move in steps of 10 ms.
func CPU(ctx context.Context) (CPUTimes, error) {
	all, err := cpu.TimesWithContext(ctx, false)
	if err == nil && len(all) == 0 {
		err = errors.New("the system shows none")
	}
	if err != nil {
		return CPUTimes{}, fmt.Errorf("reading the CPU counters: %w", err)
	}
	seconds := func(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }
	t := all[0]
	busy := t.User + t.Nice + t.System + t.Irq + t.Softirq
	return CPUTimes{Busy: seconds(busy), Steal: seconds(t.Steal), Total: seconds(busy + t.Steal + t.Idle + t.Iowait)}, nil
}

// Micros converts to the unit of the result format.
func Micros(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }
