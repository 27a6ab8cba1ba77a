package compare

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/dustin/go-humanize"

	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/results"
)

// Sweep is one swept key under one piece of work.
type Sweep struct {
	Key    string
	Title  string   // the work, apart from the key
	Values []string // in rising order if all are numbers, else as they ran
	// Series has a case for each backend, whose groups are the values. Ranking it compares them with each other.
	Series []*Case
	cases  []*Case
}

// InSweep reports whether the case is a point of one of the sweeps.
func (c *Case) InSweep(sweeps []*Sweep) bool {
	return slices.ContainsFunc(sweeps, func(s *Sweep) bool { return slices.Contains(s.cases, c) })
}

// axes returns a trial's value of each key that may be an axis: the swept ones, and the groups, whose list is a sweep
// without being called one.
func axes(t *results.Trial) map[string]string {
	values := map[string]string{"groups": strconv.Itoa(TopologyOf(t).Groups)}
	maps.Copy(values, t.Swept)
	return values
}

// Sweeps returns each key that took several values, once for each piece of work and each value of the other keys.
func Sweeps(cases []*Case) []*Sweep {
	var sweeps []*Sweep
	byRest := map[string]*Sweep{}
	for _, c := range cases {
		for _, key := range slices.Sorted(maps.Keys(axes(c.First()))) {
			rest := workApartFrom(c.First(), key)
			if byRest[rest] == nil {
				byRest[rest] = &Sweep{Key: key, Title: Title(c.First(), append(setBy[key], key)...)}
				sweeps = append(sweeps, byRest[rest])
			}
			byRest[rest].add(c)
		}
	}
	for _, s := range sweeps {
		s.sort()
	}
	return slices.DeleteFunc(sweeps, func(s *Sweep) bool {
		// Several runs have labels of their own, so two runs with a number of groups each make no line.
		line := slices.ContainsFunc(s.Series, func(series *Case) bool { return len(series.Groups) > 1 })
		return len(s.Values) < 2 || !line && s.cases[0].First().Swept[s.Key] == ""
	})
}

// setBy lists the settings whose defaults follow a key.
var setBy = map[string][]string{"clients": {"connections"}, "rate": {"clients", "connections"}}

// workApartFrom identifies a trial's work by the keys that a suite can list. All else is the same within a run, or
// follows from those keys and the swept ones.
func workApartFrom(t *results.Trial, key string) string {
	work := Work(&results.Trial{Workload: t.Workload, Scenario: t.Scenario, Nodes: t.Nodes, Rate: t.Rate, Clients: t.Clients,
		Connections: t.Connections, Keys: t.Keys, ValueSize: t.ValueSize, Swept: t.Swept,
		Groups: t.Groups, Work: map[string]string{"reads": t.Work["reads"], "tls": t.Work["tls"]}})
	for _, name := range append(setBy[key], key) {
		delete(work, name)
	}
	return fmt.Sprintf("%q %q", key, work)
}

func (s *Sweep) add(c *Case) {
	value := axes(c.First())[s.Key]
	s.cases = append(s.cases, c)
	if !slices.Contains(s.Values, value) {
		s.Values = append(s.Values, value)
	}
	for _, g := range c.Groups {
		i := slices.IndexFunc(s.Series, func(series *Case) bool { return series.Groups[0].Label == g.Label })
		if i < 0 {
			i, s.Series = len(s.Series), append(s.Series, &Case{Title: g.Label + " by " + s.Key + ": " + s.Title})
		}
		s.Series[i].Groups = append(s.Series[i].Groups, &Group{Label: g.Label, Value: value, Trials: g.Trials})
	}
}

func (s *Sweep) sort() {
	if s.Numbers() != nil {
		slices.SortStableFunc(s.Values, func(a, b string) int { return cmp.Compare(*number(a), *number(b)) })
	}
	for _, series := range s.Series {
		slices.SortStableFunc(series.Groups, func(a, b *Group) int { return slices.Index(s.Values, a.Value) - slices.Index(s.Values, b.Value) })
	}
}

// Numbers returns the values as numbers, or nil unless each is a number, a duration or a size.
func (s *Sweep) Numbers() []float64 {
	var numbers []float64
	for _, value := range s.Values {
		n := number(value)
		if n == nil {
			return nil
		}
		numbers = append(numbers, *n)
	}
	return numbers
}

func number(text string) *float64 {
	if n, err := strconv.ParseFloat(text, 64); err == nil && n >= 0 && n < 1e18 {
		return &n
	}
	if d, err := units.ParseDuration(text); err == nil {
		return new(d.Seconds())
	}
	if size, err := humanize.ParseBytes(text); err == nil {
		return new(float64(size))
	}
	return nil
}
