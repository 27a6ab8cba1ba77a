package compare

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/results"
)

// Unset stands for a key that one side lacks.
const Unset = "(not set)"

// Difference is a setting that is not the same on all sides.
type Difference struct {
	Key    string   `json:"key"`
	Values []string `json:"values"`
}

// Differences lists, by key, what the sides disagree on.
func Differences(sides ...map[string]string) []Difference {
	all := map[string]string{}
	for _, side := range sides {
		maps.Copy(all, side)
	}
	var found []Difference
	for _, key := range slices.Sorted(maps.Keys(all)) {
		values := make([]string, len(sides))
		for i, side := range sides {
			values[i] = cmp.Or(side[key], Unset)
		}
		if slices.Min(values) != slices.Max(values) {
			found = append(found, Difference{key, values})
		}
	}
	return found
}

// Setup returns what a trial's backend was made of and how it was set: all that may differ between compared trials.
func Setup(t *results.Trial) map[string]string {
	d := t.Implementation
	setup := map[string]string{
		"backend": t.Backend, "library": d.Library, "library version": d.Version,
		"log store": d.LogStore, "transport": d.Transport, "read path": d.ReadPath, "compaction": d.Compaction, "caveat": d.Caveat,
	}
	maps.Copy(setup, t.Settings)
	for key, value := range t.Options {
		setup["option "+key] = value
	}
	return setup
}

// surroundings leaves out the machines' measured timings, which never repeat exactly.
func surroundings(s *results.Summary) map[string]string {
	env := s.Environment
	facts := map[string]string{
		"raftbench": env.Version, "go": env.Go, "placement": env.Placement,
		"seed": strconv.FormatUint(s.Seed, 10), "hosts": strconv.Itoa(len(env.Hosts)),
	}
	for key, of := range map[string]func(results.Host) string{
		"host name":   func(h results.Host) string { return h.Name },
		"system":      func(h results.Host) string { return h.OS + "/" + h.Arch },
		"kernel":      func(h results.Host) string { return h.Kernel },
		"cpu":         func(h results.Host) string { return h.CPU },
		"cores":       func(h results.Host) string { return strconv.Itoa(h.Cores) },
		"memory":      func(h results.Host) string { return units.Bytes(float64(h.MemoryBytes)) },
		"file system": func(h results.Host) string { return h.FileSystem },
	} {
		var values []string
		for _, h := range env.Hosts {
			values = append(values, of(h))
		}
		slices.Sort(values)
		facts[key] = strings.Join(slices.Compact(values), ", ")
	}
	return facts
}

// RunDifferences lists how the software and the machines of the runs differ.
func RunDifferences(runs ...*results.Summary) []Difference {
	sides := make([]map[string]string, len(runs))
	var syncs []float64
	var texts []string
	for i, s := range runs {
		sides[i] = surroundings(s)
		slowest := 0.0
		for _, h := range s.Environment.Hosts {
			slowest = max(slowest, h.SyncMicros)
		}
		syncs, texts = append(syncs, slowest), append(texts, units.Micros(slowest))
	}
	found := Differences(sides...)
	if least := slices.Min(syncs); least > 0 && slices.Max(syncs) > 1.5*least {
		found = append(found, Difference{"disk sync", texts})
	}
	return found
}
