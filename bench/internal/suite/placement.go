package suite

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/raftbench/raftbench/bench/internal/suite/regions"
	"github.com/raftbench/raftbench/bench/internal/trial/fault"
)

// maxClientRegions bounds the load generators of a trial, since each region has one of its own.
const maxClientRegions = 32

// Regions places the nodes and the clients.
type Regions struct {
	Nodes   []string // node i is in Nodes[(i-1) % len(Nodes)]; a replacement is where the node that it replaces was
	Clients []string // each has an even share of the clients, of the connections and of a rate
	// RoundTrip[a][b] covers every region named above.
	RoundTrip map[string]map[string]time.Duration
}

// Longest returns the longest round trip between the nodes' regions; 0 if there are none.
func (r *Regions) Longest() (longest time.Duration) {
	if r == nil {
		return 0
	}
	for _, a := range r.Nodes {
		for _, b := range r.Nodes {
			longest = max(longest, r.RoundTrip[a][b])
		}
	}
	return longest
}

func (l *loader) readRegions() *Regions {
	table, nodes, clients := l.user["regions.table"], l.user["regions.nodes"], l.user["regions.clients"]
	if len(nodes.items()) == 0 {
		if origin := cmp.Or(table.origin, clients.origin); origin != "" && !nodes.isSet() {
			l.failf(value{origin: origin}, "needs regions.nodes, the region of each node")
		}
		return nil
	}
	placed := &Regions{}
	for _, item := range nodes.items() {
		placed.Nodes = append(placed.Nodes, strings.ToLower(l.text(item)))
	}
	if len(placed.Nodes) > fault.MaxNodes {
		l.failf(nodes, "%d regions are past the limit of %d nodes", len(placed.Nodes), fault.MaxNodes)
		return nil
	}
	for _, item := range clients.items() {
		placed.Clients = append(placed.Clients, cmp.Or(strings.ToLower(l.text(item)), placed.Nodes[0]))
	}
	if len(placed.Clients) > maxClientRegions {
		l.failf(clients, "%d regions are past the limit of %d", len(placed.Clients), maxClientRegions)
		return nil
	}
	if placed.Clients == nil {
		placed.Clients = placed.Nodes[:1]
	}
	source := l.tableSource(table)
	if l.written["regions.table"] = (value{text: source}); len(placed.Clients) == 1 {
		l.written["regions.clients"] = value{text: placed.Clients[0]}
	}
	times, err := regions.Open(source)
	if l.fail(table, err); err != nil {
		return nil
	}
	_, err = times.Among(placed.Nodes)
	l.fail(nodes, err)
	placed.RoundTrip, err = times.Among(slices.Concat(placed.Nodes, placed.Clients))
	l.fail(clients, err)
	return placed
}

// checkClientRegions refuses a load that would leave a region with no client.
func (l *loader) checkClientRegions(t *Trial) {
	if t.Regions != nil && t.Connections < len(t.Regions.Clients) {
		l.failf(l.user["regions.clients"], "%d regions need a client and a connection each, and there are only %d: raise clients and connections",
			len(t.Regions.Clients), t.Connections)
	}
}

// text lists the round trips themselves. The name of their file would not do, since the file may change.
func (r *Regions) text() string {
	names := slices.Sorted(maps.Keys(r.RoundTrip))
	return joinTexts(names, "; ", func(from string) string {
		return from + ": " + joinTexts(names, " ", func(to string) string { return r.RoundTrip[from][to].String() })
	})
}

// tableSource returns the name of a built-in table of round trips, or the absolute path of the user's.
func (r *reader) tableSource(table value) string {
	if name := strings.ToLower(cmp.Or(r.text(table), "aws")); slices.Contains(regions.Builtin, name) {
		return name
	}
	path, err := filepath.Abs(table.path())
	r.fail(table, err)
	return path
}
