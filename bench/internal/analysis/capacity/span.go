package capacity

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

var longUnits = []struct {
	suffix string
	length time.Duration
}{{"y", year}, {"d", 24 * time.Hour}, {"h", time.Hour}}

// parseSpan reads a duration above zero that may also be in days or years, such as 90d.
func parseSpan(text string) (time.Duration, error) {
	const longest = 200 * year
	span, err := time.ParseDuration(text)
	for _, unit := range longUnits {
		if digits, found := strings.CutSuffix(text, unit.suffix); found && err != nil {
			if n, parseErr := strconv.ParseFloat(digits, 64); parseErr == nil && n > 0 && n <= float64(longest/unit.length) {
				span, err = time.Duration(n*float64(unit.length)), nil
			}
		}
	}
	if err != nil || span <= 0 {
		return 0, fmt.Errorf("%q is not a time from above zero to 200 years, with a unit, such as 30m, 4h, 90d or 2y", text)
	}
	return span, nil
}

// formatSpan is the inverse of parseSpan.
func formatSpan(span time.Duration) string {
	for _, unit := range longUnits {
		if span%unit.length == 0 {
			return fmt.Sprintf("%d%s", span/unit.length, unit.suffix)
		}
	}
	return span.String()
}
