package units

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestParseDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0": 0, "500ms": 500 * time.Millisecond, " 1.5 S ": 1500 * time.Millisecond, "1m 30s": 90 * time.Second,
		"20\u00a0µs": 20 * time.Microsecond, "90d": 90 * Day, "0.5y": Year / 2,
	} {
		if got, err := ParseDuration(text); got != want || err != nil {
			t.Errorf("%q: got %v, %v, want %v", text, got, err, want)
		}
	}
	for text, want := range map[string]string{
		"10": "needs a unit", "": "not a duration", "1,5s": "not a duration", "1 5s": "not a duration", "-1s": "negative",
		"6M": "minutes or months", "201y": "limit of 200 years",
	} {
		if _, err := ParseDuration(text); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}
