package runner

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// starved names a resource that ran out. It goes by the text, which is all that a child's log has.
func starved(text string) string {
	switch {
	case strings.Contains(text, syscall.ENOSPC.Error()), strings.Contains(text, syscall.EDQUOT.Error()):
		return "the disk is full (see --data-dir and --out)"
	case strings.Contains(text, syscall.EMFILE.Error()):
		return "the limit on open files is too low (see ulimit -n)"
	}
	return ""
}

// starvedInLogs finds a process that ran out of a resource and carried on, as a library that retries does.
// Its stall would otherwise be put down to the backend.
func starvedInLogs(dir string, processes []string) error {
	for _, name := range processes {
		log, _ := os.ReadFile(filepath.Join(dir, name+".log")) // a silent process has none
		for line := range strings.Lines(string(log)) {
			if starved(line) != "" {
				return fmt.Errorf("%s logged: %s", name, strings.TrimSpace(line))
			}
		}
	}
	return nil
}
