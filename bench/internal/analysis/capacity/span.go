package capacity

import (
	"fmt"
	"time"

	"github.com/raftbench/raftbench/bench/internal/units"
)

// parseSpan reads a duration above zero.
func parseSpan(text string) (time.Duration, error) {
	span, err := units.ParseDuration(text)
	if err == nil && span == 0 {
		err = fmt.Errorf("%q is not above zero", text)
	}
	return span, err
}

// formatSpan is the inverse of parseSpan.
func formatSpan(span time.Duration) string {
	switch {
	case span%units.Year == 0:
		return fmt.Sprintf("%dy", span/units.Year)
	case span%units.Day == 0:
		return fmt.Sprintf("%dd", span/units.Day)
	case span%time.Hour == 0:
		return fmt.Sprintf("%dh", span/time.Hour)
	}
	return span.String()
}
