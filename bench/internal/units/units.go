// Package units writes measurements for people, with three significant digits and a unit that suits the size, and
// reads the durations that they type.
package units

import (
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// Round keeps three significant digits, which is more than a benchmark can repeat.
func Round(v float64) float64 {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(v, 'e', 2, 64), 64) // it parses what it printed
	return rounded
}

// Number writes a plain figure. From 100 up it keeps every whole digit, so that 5,001 does not pass for 5,000.
func Number(v float64) string {
	if math.Abs(v) >= 100 {
		return humanize.Commaf(math.Round(v))
	}
	return strconv.FormatFloat(Round(v), 'f', -1, 64)
}

// Rate writes operations a second.
func Rate(perSecond float64) string { return Number(perSecond) + "/s" }

// Micros writes a time given in microseconds.
func Micros(us float64) string {
	switch us = Round(us); {
	case us >= 1e6:
		return Number(us/1e6) + " s"
	case us >= 1e3:
		return Number(us/1e3) + " ms"
	}
	return Number(us) + " µs"
}

// Millis writes a time given in milliseconds.
func Millis(ms float64) string { return Micros(ms * 1e3) }

// InMillis returns a duration as results state it.
func InMillis(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

// Bytes writes a size in binary units.
func Bytes(n float64) string {
	return strings.Replace(humanize.IBytes(uint64(max(math.Round(n), 0))), ".0 ", " ", 1)
}

// Percent writes a share of one. A share that is not zero never reads as zero.
func Percent(share float64) string {
	if share > 0 && share < 0.0001 {
		return "<0.01%"
	}
	return Number(share*100) + "%"
}

// Count writes n of something whose plural ends in s.
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(int64(n)) + " " + noun
}

// Nodes writes the size of a cluster, which is 0 while it is not known.
func Nodes(n int) string {
	if n == 0 {
		return "its own nodes"
	}
	return Count(n, "node")
}
