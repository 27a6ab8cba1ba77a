// Package props reads Java properties, and remembers where each came from and whether anything used it.
package props

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/magiconair/properties"

	"github.com/raftbench/raftbench/internal/suggest"
	"github.com/raftbench/raftbench/internal/textfile"
)

// Set holds properties by their keys in lower case. Its getters return a default for a bad value, and keep the first
// error for Err.
type Set struct {
	Source  string // the file, or a name
	entries map[string]entry
	asked   map[string]bool
	err     error
}

type entry struct{ value, origin string }

// New returns an empty Set.
func New(source string) *Set {
	return &Set{Source: source, entries: map[string]entry{}, asked: map[string]bool{}}
}

// Read reads a file.
func Read(path string) (*Set, error) {
	text, err := textfile.Read(path, textfile.Limit)
	if err != nil {
		return nil, err
	}
	// The library keeps no line numbers, so it is given one entry at a time.
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	s, lines := New(path), strings.Split(string(text), "\n")
	for i := 0; i < len(lines); i++ {
		first := i
		if line := strings.TrimSpace(lines[i]); line == "" || line[0] == '#' || line[0] == '!' {
			continue
		}
		for i+1 < len(lines) && continues(lines[i]) {
			i++
		}
		origin := fmt.Sprintf("%s:%d", path, first+1)
		p, err := loader.LoadBytes([]byte(strings.Join(lines[first:i+1], "\n") + "\n"))
		if err != nil {
			return nil, fmt.Errorf("%s: %.60q is not a property of the form key=value", origin, lines[first])
		}
		for key, value := range p.Map() {
			s.put(key, value, origin)
		}
	}
	return s, nil
}

func continues(line string) bool { return (len(line)-len(strings.TrimRight(line, `\`)))%2 == 1 }

func (s *Set) put(key, value, origin string) {
	s.entries[strings.ToLower(strings.TrimSpace(key))] = entry{strings.TrimSpace(value), origin}
}

// Override applies key=value pairs.
func (s *Set) Override(pairs []string) error {
	for _, pair := range pairs {
		key, value, ok := strings.Cut(pair, "=")
		if !ok || strings.TrimSpace(key) == "" {
			return fmt.Errorf("-p %s: a property has the form key=value", pair)
		}
		s.put(key, value, "-p")
	}
	return nil
}

// Has reports whether the key is set, without using it.
func (s *Set) Has(key string) bool {
	_, ok := s.entries[key]
	return ok
}

// Text returns a value as it is.
func (s *Set) Text(key, otherwise string) string {
	s.asked[key] = true
	if e, ok := s.entries[key]; ok {
		return e.value
	}
	return otherwise
}

// Choice returns the one of valid that the value names. The first is the default.
func (s *Set) Choice(key string, valid ...string) string {
	value := s.Text(key, valid[0])
	if i := slices.IndexFunc(valid, func(v string) bool { return strings.EqualFold(v, value) }); i >= 0 {
		return valid[i]
	}
	s.Fail(key, suggest.Unknown("value", value, valid))
	return valid[0]
}

// Int returns a whole number from least to most.
func (s *Set) Int(key string, otherwise, least, most int64) int64 {
	value := s.Text(key, "")
	n, err := strconv.ParseInt(value, 10, 64)
	switch {
	case !s.Has(key):
	case err != nil && !errors.Is(err, strconv.ErrRange):
		s.Fail(key, fmt.Errorf("%.60q is not a whole number%s", value, commentHint(value)))
	case n < least || n > most:
		s.Fail(key, fmt.Errorf("%.60s is out of range: it must be from %d to %d", value, least, most))
	default:
		return n
	}
	return otherwise
}

// Float returns a number that is not negative.
func (s *Set) Float(key string, otherwise float64) float64 {
	value := s.Text(key, "")
	v, err := strconv.ParseFloat(value, 64)
	switch {
	case !s.Has(key):
	case err != nil || math.IsNaN(v) || math.IsInf(v, 0):
		s.Fail(key, fmt.Errorf("%.60q is not a number such as 0.5%s", value, commentHint(value)))
	case v < 0:
		s.Fail(key, fmt.Errorf("%.60s is negative", value))
	default:
		return v
	}
	return otherwise
}

func commentHint(value string) string {
	if strings.Contains(value, "#") {
		return " (a comment needs a line of its own)"
	}
	return ""
}

// Fail records an error in the value of key, unless there is one already.
func (s *Set) Fail(key string, err error) {
	if s.err == nil {
		s.err = fmt.Errorf("%s: %s: %w", s.Origin(key), key, err)
	}
}

// Origin returns the file and line that set key.
func (s *Set) Origin(key string) string {
	if e, ok := s.entries[key]; ok {
		return e.origin
	}
	return s.Source
}

// Err returns the first bad value.
func (s *Set) Err() error { return s.err }

// Keys returns, in order, the keys that were asked for, and those that are set but were not.
func (s *Set) Keys() (asked, unused []string) {
	unused = slices.DeleteFunc(slices.Sorted(maps.Keys(s.entries)), func(key string) bool { return s.asked[key] })
	return slices.Sorted(maps.Keys(s.asked)), unused
}
