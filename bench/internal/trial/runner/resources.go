package runner

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/dustin/go-humanize"
	"github.com/shirou/gopsutil/v4/mem"

	"github.com/raftbench/raftbench/bench/internal/exit"
	"github.com/raftbench/raftbench/bench/internal/machine/openfiles"
	"github.com/raftbench/raftbench/bench/internal/suite"
	"github.com/raftbench/raftbench/bench/internal/trial/system"
)

// exhausted names a resource that ran out. It goes by the text, which is all that a child's log has.
func exhausted(text string) string {
	switch {
	case strings.Contains(text, syscall.ENOSPC.Error()), strings.Contains(text, syscall.EDQUOT.Error()):
		return "the disk is full (see --data-dir and --out)"
	case strings.Contains(text, syscall.EMFILE.Error()):
		return "the limit on open files is too low (see ulimit -n)"
	}
	return ""
}

// exhaustedInLogs finds a process that ran out of a resource and carried on, as a library that retries does.
// Its stall would otherwise be put down to the backend.
func exhaustedInLogs(dir string, processes []string) error {
	for _, name := range processes {
		log, _ := os.ReadFile(filepath.Join(dir, name+".log")) // a silent process has none
		for line := range strings.Lines(string(log)) {
			if exhausted(line) != "" {
				return fmt.Errorf("%s logged: %s", name, strings.TrimSpace(line))
			}
		}
	}
	return nil
}

// checkDisk refuses a trial that would certainly run out of space.
func (t *trial) checkDisk(ctx context.Context) error {
	need := map[*system.Host]uint64{}
	for _, h := range t.diskHosts() {
		need[h] += t.system.Describe().DiskBytes
	}
	for h, bytes := range need {
		if free, err := h.FreeDisk(ctx); err == nil && free < bytes {
			return halt{exit.With(exit.CouldNotRun, fmt.Errorf("%s has %s of disk space free, and its nodes need %s: see --data-dir",
				h.Name(), humanize.IBytes(free), humanize.IBytes(bytes)))}
		}
	}
	return nil
}

// CheckLocal refuses a suite that this machine has too little memory or too few open files for. It starts nothing.
func CheckLocal(s *suite.Suite) error {
	if memory, err := mem.VirtualMemory(); err == nil {
		if err := s.CheckMemory(memory.Total); err != nil {
			return exit.With(exit.BadInput, err)
		}
	}
	for _, t := range s.Trials {
		filesEach := openfiles.Direct
		if t.Regions != nil {
			filesEach = openfiles.Relayed
		}
		if err := openfiles.Check(t.Connections, filesEach*openfiles.Sockets(t.Nodes, t.Groups, t.ReadsAny)); err != nil {
			return exit.With(exit.BadInput, err)
		}
	}
	return nil
}

// fitClients lowers the number of clients if need be: everything in flight is held in memory, by client and node.
func fitClients(t *suite.Trial) {
	const inFlightBytes = 192 << 20
	load := t.Workload.Describe()
	if most := max(1, int(inFlightBytes/max(1, load.MeanValueSize*max(1, load.MeanScanLength)))); t.Clients > most {
		t.Clients, t.Connections = most, min(t.Connections, most)
		t.Warnings = append(slices.Clip(t.Warnings), fmt.Sprintf("clients was lowered to %d, to keep the data in flight under 192 MiB.", most))
	}
}
