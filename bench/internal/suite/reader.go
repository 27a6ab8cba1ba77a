package suite

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"

	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/internal/suggest"
)

// reader turns values into typed settings. It keeps the first error, so that its callers need not check each call.
// After an error it returns placeholders that are within the bounds asked for.
type reader struct{ err error }

func (r *reader) keep(err error) { r.err = cmp.Or(r.err, err) }

func (r *reader) fail(v value, err error) {
	if err != nil {
		r.keep(fmt.Errorf("%s: %w", v.origin, err))
	}
}

func (r *reader) failf(v value, format string, args ...any) { r.fail(v, fmt.Errorf(format, args...)) }

func (r *reader) text(v value) string {
	if !v.isText() {
		r.failf(v, "takes one value, not a list or a map")
	}
	return v.text
}

// name reads a name that the user chose.
func (r *reader) name(v value) string {
	const longest = 200
	if name := r.text(v); name == "" || len(name) > longest || strings.ContainsFunc(name, unicode.IsControl) {
		r.failf(v, "a name is one line of 1 to %d bytes", longest)
	}
	return v.text
}

// fields checks that v is a map with no other keys than these.
func (r *reader) fields(v value, valid ...string) map[string]value {
	if v.isSet() && v.fields == nil {
		r.failf(v, "takes a map with the keys %s", strings.Join(valid, ", "))
	}
	for _, name := range v.names() {
		if !slices.Contains(valid, name) {
			r.fail(v, suggest.Unknown("key", name, valid))
		}
	}
	return v.fields
}

func (r *reader) choice(v value, valid ...string) string {
	text := r.text(v)
	if i := slices.IndexFunc(valid, func(c string) bool { return strings.EqualFold(c, text) }); i >= 0 {
		return valid[i]
	}
	r.fail(v, suggest.Unknown("value", text, valid))
	return ""
}

func (r *reader) boolean(v value) bool {
	text := strings.ToLower(r.text(v))
	yes := slices.Contains([]string{"true", "yes", "on", "1"}, text)
	if !yes && !slices.Contains([]string{"false", "no", "off", "0"}, text) {
		r.failf(v, "%.40q is neither true nor false", v.text)
	}
	return yes
}

// Programs write whole numbers as 1e6 or 1000.0. But 1.000 may be a thousand.
var (
	wholeFloat = regexp.MustCompile(`^\d+\.0$|^\d+(\.\d+)?[eE]\+?\d\d?$`)
	dotGrouped = regexp.MustCompile(`^[1-9]\d{0,2}\.\d\d0$`)
)

// digits returns a whole number without its underscores or exponent. Other text is left to be refused.
func digits(text string) string {
	text = strings.ReplaceAll(text, "_", "")
	if n, err := strconv.ParseFloat(text, 64); err == nil && n < 1<<53 && wholeFloat.MatchString(text) {
		return strconv.FormatFloat(n, 'f', -1, 64)
	}
	return text
}

func (r *reader) seed(v value) uint64 {
	seed, err := strconv.ParseUint(digits(r.text(v)), 10, 64)
	if err != nil {
		r.failf(v, "%.40q is not a whole number from 0 up", v.text)
	}
	return seed
}

func (r *reader) whole(v value, least, most int64) int64 {
	n, err := strconv.ParseInt(digits(r.text(v)), 10, 64)
	switch {
	case err != nil && !errors.Is(err, strconv.ErrRange):
		r.failf(v, "%.40q is not a whole number in plain digits", v.text)
	case n < least || n > most:
		r.failf(v, "%.40s is outside the limits of %d to %d", v.text, least, most)
	default:
		return n
	}
	return least
}

func (r *reader) number(v value) float64 {
	n, err := parseNumber(r.text(v))
	r.fail(v, err)
	return n
}

func (r *reader) positive(v value, most float64) float64 {
	n := r.number(v)
	if dotGrouped.MatchString(v.text) && !v.migrated {
		r.failf(v, "%s could be %g or %g: write one of those", v.text, n, math.Round(n*1000))
	}
	if n < 1e-6 || n > most {
		r.failf(v, "%.40s must be above 0 and at most %s", v.text, humanize.Commaf(most))
		return most
	}
	return n
}

// share reads 0.2 or 20%.
func (r *reader) share(v value) float64 {
	if number, ok := strings.CutSuffix(r.text(v), "%"); ok {
		return r.number(v.withText(number)) / 100
	}
	return r.number(v)
}

func (r *reader) duration(v value, least time.Duration) time.Duration {
	const longest = 365 * 24 * time.Hour
	d, err := units.ParseDuration(r.text(v))
	if err == nil && (d < least || d > longest) {
		err = fmt.Errorf("%s is outside the limits of %s to a year", v.text, least)
	}
	if r.fail(v, err); err != nil {
		return least
	}
	return d
}

// sizeForm leaves out what humanize would read in a way of its own, such as 1,5MiB and 1.5 bytes.
var sizeForm = regexp.MustCompile(`^\d+$|^\d+ *[bB]$|^\d+(\.\d+)? *[kKmMgGtT][iI]?[bB]?$`)

func (r *reader) bytes(v value, most int64) int64 {
	text := strings.Join(strings.Fields(digits(r.text(v))), " ") // a space may be one that does not break
	n, err := humanize.ParseBytes(text)
	switch {
	case err != nil || !sizeForm.MatchString(text):
		r.failf(v, "%.40q is not a size, such as 256 or 4KiB", v.text)
	case n > uint64(most):
		r.failf(v, "%s is past the limit of %s", v.text, units.Bytes(float64(most)))
	default:
		return int64(n)
	}
	return 0
}

func parseNumber(text string) (float64, error) {
	n, err := strconv.ParseFloat(strings.ReplaceAll(strings.TrimSpace(text), "_", ""), 64)
	switch {
	case err != nil && strings.Contains(text, ","):
		return 0, fmt.Errorf("%.40q is not a number: write a decimal point and no thousands separator, or a list in [brackets]", text)
	case err != nil || math.IsNaN(n) || math.IsInf(n, 0):
		return 0, fmt.Errorf("%.40q is not a number such as 2000 or 0.5", text)
	case n < 0:
		return 0, fmt.Errorf("%.40s is negative", text)
	}
	return n, nil
}
