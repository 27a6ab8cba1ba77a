package compare

import (
	"cmp"
	"strconv"

	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/results"
)

// Topology is how a trial's cluster was laid out and reached.
type Topology struct {
	Groups int    `json:"groups"`
	Reads  string `json:"reads"` // leader or any
	TLS    bool   `json:"tls"`
}

// TopologyOf fills in the defaults, which a trial does not store.
func TopologyOf(t *results.Trial) Topology {
	return Topology{Groups: max(t.Groups, 1), Reads: cmp.Or(t.Work["reads"], "leader"), TLS: t.Work["tls"] == "true"}
}

// Setting is one part of a Topology.
type Setting struct {
	Key, Value string // as in a suite
	Words      string // as in a title
	IsDefault  bool
}

// Settings lists the parts, in the order in which a title states them.
func (t Topology) Settings() []Setting {
	reads := map[bool]string{true: "reads at the leader", false: "reads at " + t.Reads + " replica"}[t.Reads == "leader"]
	return []Setting{
		{"groups", strconv.Itoa(t.Groups), units.Count(t.Groups, "group"), t.Groups == 1},
		{"reads", t.Reads, reads, t.Reads == "leader"},
		{"tls", strconv.FormatBool(t.TLS), map[bool]string{true: "TLS", false: "no TLS"}[t.TLS], !t.TLS},
	}
}
