package fault

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/raftbench/raftbench/internal/suggest"
)

// Spec is a fault as users write it, field by field. The items of a list are joined with "+", and the groups of a
// partition with "/": {groups: [[1, 2], [3]]} is "1+2/3".
type Spec map[string]string

var fields = []string{"do", "target", "groups", "links", "at", "for", "mode", "delay", "jitter", "bandwidth", "count"}

// Parse reads the form of the --fault flag: do=kill,target=leader,at=3s,for=2s.
func Parse(text string) (Spec, error) {
	spec := Spec{}
	for pair := range strings.SplitSeq(strings.Trim(text, ", "), ",") {
		key, value, ok := strings.Cut(pair, "=")
		key = strings.ToLower(strings.TrimSpace(key))
		if !ok {
			return nil, fmt.Errorf("fault %q: %q is not key=value (join a list with +)", text, pair)
		}
		if _, twice := spec[key]; twice {
			return nil, fmt.Errorf("fault %q: %s is given twice", text, key)
		}
		spec[key] = strings.TrimSpace(value)
	}
	return spec, nil
}

// String is the inverse of Parse.
func (s Spec) String() string {
	var pairs []string
	for _, key := range fields {
		if value, ok := s[key]; ok {
			pairs = append(pairs, key+"="+value)
		}
	}
	return strings.Join(pairs, ",")
}

func unknown(what, name string, valid []string) error {
	return suggest.Unknown(what, name, valid)
}

// check returns the fault in a window of the given length, which is 0 if an operation count ends it.
func (s Spec) check(window time.Duration) (Fault, error) {
	f := Fault{Do: Kind(strings.ToLower(s["do"])), Count: 1}
	g, err := s.grammar(f.Do)
	if err != nil {
		return f, err
	}
	if len(g.modes) > 0 {
		f.Mode = g.modes[0]
	}
	if g.target != "" {
		f.Target = Nodes{g.target}
	}
	for _, key := range fields {
		if value, ok := s[key]; ok {
			if err := f.set(key, value, g, window); err != nil {
				return f, fmt.Errorf("%s: %w", key, err)
			}
		}
	}
	switch {
	case window > 0 && f.At >= window:
		return f, fmt.Errorf("at: %s is not before the end of the run, at %s", f.At, window)
	case f.Mode == Rolling && f.For == 0:
		return f, errors.New("a rolling restart needs for, the time that all of it takes")
	case f.Do == Chaos && f.For == 0 && window == 0:
		return f, errors.New("chaos needs for, or a duration")
	case s["count"] != "" && f.Do != Add && !slices.Contains(f.Target, "follower") && !slices.Contains(f.Target, "random"):
		return f, errors.New("count goes with the targets follower and random")
	}
	return f, nil
}

// grammar finds the kind, and checks that the fields are the ones that it takes.
func (s Spec) grammar(kind Kind) (grammar, error) {
	for _, key := range slices.Sorted(maps.Keys(s)) {
		if !slices.Contains(fields, key) {
			return grammar{}, unknown("key", key, fields)
		}
	}
	g, ok := grammars[kind]
	if !ok {
		var kinds []string
		for _, k := range slices.Sorted(maps.Keys(grammars)) {
			kinds = append(kinds, string(k))
		}
		return g, fmt.Errorf("do: %w", unknown("fault", s["do"], kinds))
	}
	required := append([]string{"do", "at"}, g.required...)
	for _, key := range fields {
		_, given := s[key]
		takes := slices.Contains(g.optional, key) || key == "target" && g.target != "" || key == "mode" && g.modes != nil
		switch needs := slices.Contains(required, key); {
		case needs && !given:
			return g, fmt.Errorf("%s needs %s", kind, key)
		case given && !needs && !takes:
			return g, fmt.Errorf("%s takes no %s", kind, key)
		}
	}
	if s["target"] != "" && s["groups"]+s["links"] != "" {
		return g, errors.New("give a target, or groups or links, not both")
	}
	return g, nil
}

func (f *Fault) set(key, value string, g grammar, window time.Duration) (err error) {
	switch key {
	case "target":
		f.Target, err = parseNodes(value)
	case "groups":
		f.Groups, err = parseGroups(value)
	case "links":
		f.Links, err = parseLinks(value)
	case "at":
		f.At, err = parseTime(value, window)
	case "for":
		if f.Forever = strings.EqualFold(value, "forever"); !f.Forever {
			f.For, err = positive(parseTime(value, window))
		}
	case "delay":
		f.Delay, err = positive(parseDuration(value))
	case "jitter":
		f.Jitter, err = parseDuration(value)
	case "bandwidth":
		f.Bandwidth, err = positive(parseBandwidth(value))
	case "count":
		if f.Count, err = strconv.Atoi(value); err != nil || f.Count < 1 || f.Count > MaxNodes {
			return fmt.Errorf("%q is not a whole number from 1 to %d", value, MaxNodes)
		}
	case "mode":
		if f.Mode = strings.ToLower(value); !slices.Contains(g.modes, f.Mode) {
			return unknown("mode", value, g.modes)
		}
	}
	return err
}

func positive[T ~int64](n T, err error) (T, error) {
	if err == nil && n <= 0 {
		err = errors.New("must be above zero")
	}
	return n, err
}

func parseDuration(text string) (time.Duration, error) {
	d, err := time.ParseDuration(strings.ReplaceAll(text, " ", ""))
	if err != nil || d < 0 {
		return 0, fmt.Errorf("%q is not a duration with a unit, such as 2s or 50ms", text)
	}
	return d, nil
}

func parseTime(text string, window time.Duration) (time.Duration, error) {
	number, share := strings.CutSuffix(text, "%")
	if !share {
		return parseDuration(text)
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

// parseBandwidth reads bytes a second (1MiB, 1MB/s) or bits a second (8Mbit, 8Mbps).
func parseBandwidth(text string) (int64, error) {
	size, perByte := strings.TrimSuffix(text, "/s"), uint64(1)
	for _, bits := range []string{"bit", "bps"} {
		if before, ok := strings.CutSuffix(size, bits); ok {
			size, perByte = before, 8
		}
	}
	n, err := humanize.ParseBytes(size)
	if err != nil || n > 1<<50 {
		return 0, fmt.Errorf("%q is not a bandwidth, such as 1MiB/s or 10Mbit", text)
	}
	return int64(n / perByte), nil
}

func parseGroups(text string) ([]Nodes, error) {
	var groups []Nodes
	for part := range strings.SplitSeq(strings.ReplaceAll(text, "|", "/"), "/") {
		group, err := parseNodes(part)
		if err != nil {
			return nil, err
		}
		groups = append(groups, group)
	}
	return groups, nil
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
