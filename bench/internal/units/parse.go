package units

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Units of time that package time lacks.
const (
	Day  = 24 * time.Hour
	Year = 365 * Day
)

var (
	longUnits    = map[string]time.Duration{"d": Day, "y": Year}
	longDuration = regexp.MustCompile(`^(\d*\.?\d+)([dy])$`)
	// A space may follow a number or a unit. One between digits would join two numbers.
	splitNumber = regexp.MustCompile(`[\d.]\s+[\d.]`)
)

// ParseDuration reads a duration that is not negative, such as 500ms, "1 s", 1m30s, 90d or 2y.
func ParseDuration(text string) (time.Duration, error) {
	const longest = 200 * Year
	text = strings.TrimSpace(text)
	compact := strings.ToLower(strings.Join(strings.Fields(text), ""))
	if long := longDuration.FindStringSubmatch(compact); long != nil {
		n, _ := strconv.ParseFloat(long[1], 64) // the pattern admits only numbers
		if length := n * float64(longUnits[long[2]]); length <= float64(longest) {
			return time.Duration(length), nil
		}
		return 0, fmt.Errorf("%.40s is past the limit of 200 years", text)
	}
	d, err := time.ParseDuration(compact)
	_, notBare := strconv.ParseFloat(text, 64)
	switch {
	case err != nil && notBare == nil:
		return 0, fmt.Errorf("%.40s needs a unit, as in %.40ss or %.40sms", text, text, text)
	case err != nil || splitNumber.MatchString(text):
		return 0, fmt.Errorf("%.40q is not a duration with a unit, such as 500ms, 10s or 2m", text)
	case d < 0:
		return 0, fmt.Errorf("%.40s is negative", text)
	case strings.HasSuffix(text, "M"):
		return 0, fmt.Errorf("%.40s could be minutes or months: write m for minutes, or d for days", text)
	}
	return d, nil
}
