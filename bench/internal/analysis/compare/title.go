package compare

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/results"
)

// OpenLoop reports whether a trial's operations were sent on a schedule: a rate, or a trace's recorded pace.
func OpenLoop(t *results.Trial) bool { return t.Rate > 0 || t.Work["speed"] != "" }

// nameCases gives each case a title, and adds to equal titles whatever tells their cases apart.
func nameCases(cases []*Case) {
	byTitle := map[string][]*Case{}
	var varied []string // a default is worth stating where another case departs from it
	for _, c := range cases {
		for _, s := range TopologyOf(c.First()).Settings() {
			if !s.IsDefault && !slices.Contains(varied, s.Key) {
				varied = append(varied, s.Key)
			}
		}
	}
	for _, c := range cases {
		c.Title = title(c.First(), varied, nil)
		byTitle[c.Title] = append(byTitle[c.Title], c)
	}
	for _, same := range byTitle {
		works := make([]map[string]string, len(same))
		for i, c := range same {
			works[i] = c.work
		}
		for _, d := range Differences(works...) {
			for i, c := range same {
				c.Title += ", " + d.Key + " " + d.Values[i]
			}
		}
	}
}

// stated are the keys that a title has words of its own for.
var stated = []string{"rate", "clients", "connections", "nodes", "value_size", "keys", "operations", "duration", "groups", "reads", "tls"}

// Title states the work that a trial did. It leaves out the parts that the given suite keys set.
func Title(t *results.Trial, without ...string) string { return title(t, nil, without) }

// title states the parts of the topology that are swept or varied even at their defaults.
func title(t *results.Trial, varied, without []string) string {
	parts := []string{t.Workload}
	add := func(key string, known bool, text string) {
		if known && !slices.Contains(without, key) {
			parts = append(parts, text)
		}
	}
	add("scenario", t.Scenario != "" && t.Scenario != "none", t.Scenario)
	for _, key := range slices.Sorted(maps.Keys(t.Swept)) {
		add(key, !slices.Contains(stated, key), key+"="+t.Swept[key])
	}
	add("rate", OpenLoop(t), pace(t))
	if t.Rate > 0 && slices.Contains(without, "rate") { // the shape of the load is still the same at every rate
		add("arrival", t.Work["arrival"] != "", "offered"+arrivals(t))
		add("rate_profile", t.Work["rate_profile"] != "", "at "+t.Work["rate_profile"])
	}
	clients, connections := units.Count(t.Clients, "client"), units.Count(t.Connections, "connection")
	if OpenLoop(t) {
		clients = "up to " + clients // they only cap the operations in flight
	}
	if t.Connections > 0 && !slices.Contains(without, "clients") && !slices.Contains(without, "connections") {
		clients, connections = clients+" on "+connections, ""
	}
	add("clients", t.Clients > 0, clients)
	add("connections", t.Connections > 0 && connections != "", connections)
	if t.Nodes > 0 && !slices.Contains(without, "nodes") {
		parts = append(parts, units.Count(t.Nodes, "node")+regions(t))
	} else if regions(t) != "" {
		parts = append(parts, "nodes"+regions(t))
	}
	for _, s := range TopologyOf(t).Settings() {
		add(s.Key, !s.IsDefault || t.Swept[s.Key] != "" || slices.Contains(varied, s.Key), s.Words)
	}
	add("value_size", t.ValueSize > 0, units.Bytes(float64(t.ValueSize))+" values")
	add("keys", t.Keys > 0, units.Count(int(t.Keys), "key"))
	add("operations", t.Work["operations"] != "", t.Work["operations"]+" operations")
	length, err := time.ParseDuration(t.Work["duration"])
	add("duration", err == nil, units.Number(length.Seconds())+" s")
	return strings.Join(parts, ", ")
}

// pace states what was really offered, which under bursts or a trace is not the suite's rate.
func pace(t *results.Trial) string {
	mean := ""
	if t.Ops != nil && t.WindowMillis > 0 {
		mean = units.Rate(units.Round(float64(t.Ops.Intended) / t.WindowMillis * 1e3))
	}
	switch speed, profile := t.Work["speed"], t.Work["rate_profile"]; {
	case speed != "":
		return strings.TrimSpace(mean + " at " + strings.TrimPrefix(speed+"× ", "1× ") + "the recorded pace")
	case profile != "" && mean != "":
		return mean + " offered on average" + arrivals(t) + " (" + units.Rate(t.Rate) + " at " + profile + ")"
	case profile != "":
		return units.Rate(t.Rate) + " offered" + arrivals(t) + " (at " + profile + ")"
	}
	return units.Rate(t.Rate) + " offered" + arrivals(t)
}

func arrivals(t *results.Trial) string {
	return map[string]string{"poisson": " with Poisson arrivals", "constant": " evenly"}[t.Work["arrival"]]
}

func regions(t *results.Trial) string {
	if t.Work["regions.nodes"] == "" {
		return ""
	}
	text := " in " + strings.Join(slices.Compact(strings.Split(t.Work["regions.nodes"], ",")), " + ")
	if clients := t.Work["regions.clients"]; clients != "" {
		text += " with clients in " + strings.ReplaceAll(clients, ",", " + ")
	}
	return text
}
