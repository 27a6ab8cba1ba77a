package runner

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/raftbench/raftbench/bench/internal/exit"
)

func TestAResourceThatRanOutEndsTheRunThoughNoNodeDied(t *testing.T) {
	for line, want := range map[string]string{
		"background error: write 001980.sst: no space left on device": "the disk is full",
		"accept tcp 127.0.0.1:4000: accept4: too many open files":     "the limit on open files is too low",
		"elected leader at term 2":                                    "",
	} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, "node-2.log"), []byte("started\n"+line+"\nwent on\n"), 0o644); err != nil {
			t.Fatal(err)
		}
		err := new(trial).endsRun(t.Context(), exhaustedInLogs(dir, []string{"node-1", "node-2"}))
		if want == "" {
			if err != nil {
				t.Errorf("%q: %v", line, err)
			}
		} else if exit.Of(err) != exit.CouldNotRun || !strings.HasPrefix(err.Error(), want) || !strings.HasSuffix(err.Error(), "node-2 logged: "+line) {
			t.Errorf("%q: %v", line, err)
		}
	}
}
