package system

import (
	"bytes"
	"context"
	"fmt"
	"strings"

	"github.com/raftbench/raftbench/bench/internal/machine/control"
)

// Caller reaches the child's process.
func (c Child) Caller() control.Caller { return c.Host.Child(c.Name) }

// DiedError means that a process ended though nothing killed it.
type DiedError struct {
	Name, Exit string
	Log        string // its end
}

func (e *DiedError) Error() string {
	return fmt.Sprintf("%s died by itself (%s). Its log ends:\n%s", e.Name, e.Exit, e.Log)
}

// Died describes the end of the child's process.
func (c Child) Died(ctx context.Context, exit string) *DiedError {
	return &DiedError{c.Name, exit, c.LogTail(ctx)}
}

// LogTail returns the last lines of the child's log, or the first lines of its last panic.
func (c Child) LogTail(ctx context.Context) string {
	var log bytes.Buffer
	if err := c.Host.Get(ctx, c.Name+".log", &log); err != nil {
		return err.Error()
	}
	const shown = 20
	lines := strings.Split(strings.TrimSpace(log.String()), "\n")
	from := max(0, len(lines)-shown)
	for i, line := range lines[:from] {
		if strings.HasPrefix(line, "panic: ") || strings.HasPrefix(line, "fatal error: ") {
			from = i
		}
	}
	return "  " + strings.Join(lines[from:min(from+shown, len(lines))], "\n  ")
}
