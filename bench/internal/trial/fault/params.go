package fault

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/internal/suggest"
)

// Param is a key that a kind of fault takes.
type Param struct {
	Name     string
	Required bool
	// Program means that the value names a program to run, and Arguments that it is a whole argument list.
	Program, Arguments bool
	// Parse stores the value in the fault. Without it, the text goes into Fault.Args.
	Parse func(f *Fault, text string, s Setting) error
}

func (p Param) required() Param {
	p.Required = true
	return p
}

func (p Param) read(f *Fault, text string, s Setting) error {
	if p.Parse != nil {
		return p.Parse(f, text, s)
	}
	if f.Args == nil {
		f.Args = map[string]string{}
	}
	f.Args[p.Name] = text
	return nil
}

// AllParams returns every key that the kind takes, beside do.
func (d Definition) AllParams() []Param {
	params := []Param{at, every}
	if d.Target != "" {
		params = append(params, target)
	}
	if d.Modes != nil {
		params = append(params, Param{Name: "mode", Parse: func(f *Fault, text string, _ Setting) error {
			if f.Mode = strings.ToLower(text); !slices.Contains(d.Modes, f.Mode) {
				return suggest.Unknown("mode", text, d.Modes)
			}
			return nil
		}})
	}
	return append(params, d.Params...)
}

// Usage says what the kind does, and which keys it takes.
func (d Definition) Usage() string {
	keys := map[bool][]string{}
	for _, p := range d.AllParams() {
		keys[p.Required] = append(keys[p.Required], p.Name)
	}
	text := fmt.Sprintf("%s.\nNeeds: %s\nTakes: %s\n", d.Summary, strings.Join(keys[true], ", "), strings.Join(keys[false], ", "))
	if d.Target != "" {
		text += "Default target: " + d.Target + "\n"
	}
	if d.Modes != nil {
		text += "Modes, the default first: " + strings.Join(d.Modes, ", ") + "\n"
	}
	return text
}

// shortestInterval bounds how many faults a trial can have.
const shortestInterval = 50 * time.Millisecond

// The parameters that several kinds take.
var (
	at = Param{Name: "at", Required: true, Parse: func(f *Fault, text string, s Setting) (err error) {
		if f.At, err = parseTime(text, s.Window); s.Window > 0 && f.At >= s.Window {
			return fmt.Errorf("%s is not before the end of the run, at %s", f.At, s.Window)
		}
		return err
	}}
	every = Param{Name: "every", Parse: func(f *Fault, text string, s Setting) (err error) {
		if f.Every, err = parseTime(text, s.Window); err == nil && f.Every < shortestInterval {
			return fmt.Errorf("%s is under the limit of %s", f.Every, shortestInterval)
		}
		return err
	}}
	length = Param{Name: "for", Parse: func(f *Fault, text string, s Setting) (err error) {
		if f.Forever = strings.EqualFold(text, "forever"); !f.Forever {
			f.For, err = positive(parseTime(text, s.Window))
		}
		return err
	}}
	target = Param{Name: "target", Parse: func(f *Fault, text string, _ Setting) (err error) {
		f.Target, err = parseNodes(text)
		return err
	}}
	count = Param{Name: "count", Parse: func(f *Fault, text string, _ Setting) (err error) {
		if f.Count, err = strconv.Atoi(text); err != nil || f.Count < 1 || f.Count > MaxNodes {
			return fmt.Errorf("%q is not a whole number from 1 to %d", text, MaxNodes)
		}
		return nil
	}}
	raftGroup = Param{Name: "group", Parse: func(f *Fault, text string, s Setting) error {
		group, err := strconv.Atoi(text)
		switch {
		case err != nil || group < 1:
			return fmt.Errorf("%q is not the number of a Raft group: they count from 1", text)
		case group > max(1, s.Groups):
			return fmt.Errorf("there is no group %d in a trial of %d: see --groups", group, max(1, s.Groups))
		case s.Groups > 1: // the only group is all groups
			f.Group = group
		}
		return nil
	}}
	delay = Param{Name: "delay", Parse: func(f *Fault, text string, _ Setting) (err error) {
		f.Delay, err = positive(units.ParseDuration(text))
		return err
	}}
	links = Param{Name: "links", Parse: func(f *Fault, text string, _ Setting) (err error) {
		f.Links, err = parseLinks(text)
		return err
	}}
)

func positive[T ~int64](n T, err error) (T, error) {
	if err == nil && n <= 0 {
		err = errors.New("must be above zero")
	}
	return n, err
}

func parseTime(text string, window time.Duration) (time.Duration, error) {
	number, share := strings.CutSuffix(text, "%")
	if !share {
		return units.ParseDuration(text)
	}
	percent, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if err != nil || !(percent >= 0 && percent <= 100) {
		return 0, fmt.Errorf("%q is not a share from 0%% to 100%%", text)
	}
	if window == 0 {
		return 0, fmt.Errorf("%s is a share of the run's duration, and it has none: set --duration", text)
	}
	return time.Duration(float64(window) * percent / 100), nil
}

var linkForm = regexp.MustCompile(`^\s*(\w+)\s*(->|>|<->|<>|-)\s*(\w+)\s*$`)

func parseLinks(text string) ([]Link, error) {
	var links []Link
	for part := range strings.SplitSeq(text, "+") {
		m := linkForm.FindStringSubmatch(part)
		if m == nil {
			return nil, fmt.Errorf("%q is not a link: write 1-2 for both ways, or 1>2 for one", part)
		}
		ends, err := parseNodes(m[1] + "+" + m[3])
		if err != nil {
			return nil, err
		}
		links = append(links, Link{From: ends[:1], To: ends[1:], OneWay: m[2] == ">" || m[2] == "->"})
	}
	return links, nil
}
