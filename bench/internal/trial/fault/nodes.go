package fault

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/raftbench/raftbench/backends"
)

// Nodes names nodes by role or id, such as leader, follower2 or 3.
type Nodes []string

var roles = []string{"leader", "follower", "minority", "majority", "all", "random", "rest", "same"}

// numbered reads "3" as node 3, and "follower2" as the second follower.
func numbered(name string) (n int, follower, ok bool) {
	digits, follower := strings.CutPrefix(name, "follower")
	n, err := strconv.Atoi(digits)
	return n, follower, err == nil && n > 0
}

func parseNodes(text string) (Nodes, error) {
	var nodes Nodes
	for name := range strings.SplitSeq(text, "+") {
		name = strings.ToLower(strings.TrimSpace(name))
		if _, _, ok := numbered(name); !ok && !slices.Contains(roles, name) {
			return nil, unknown("target", name, roles)
		}
		nodes = append(nodes, name)
	}
	return nodes, nil
}

// Cluster is what roles are resolved against when a fault fires.
type Cluster struct {
	Leader  backends.NodeID
	Voters  []backends.NodeID
	Joining []backends.NodeID // may become members while the fault lasts: what is cut from all is cut from them too
	Same    []backends.NodeID // the targets of the fault before
	Seed    uint64
	Index   int // of the fault in its schedule, so that each random choice is its own
}

// shuffled orders the voters by the seed. A node keeps its rank when others come and go.
func (c Cluster) shuffled(salt uint64) []backends.NodeID {
	rank := func(id backends.NodeID) int { return int(rand.NewPCG(c.Seed+salt<<32, uint64(id)).Uint64() >> 2) }
	return slices.SortedFunc(slices.Values(c.Voters), func(a, b backends.NodeID) int { return rank(a) - rank(b) })
}

func (c Cluster) pick(name string, count int) ([]backends.NodeID, error) {
	followers := slices.DeleteFunc(c.shuffled(0), func(id backends.NodeID) bool { return id == c.Leader })
	span := func(from []backends.NodeID, start, end int) ([]backends.NodeID, error) {
		if end > len(from) || end <= start {
			return nil, fmt.Errorf("a cluster of %d has too few nodes for %q", len(c.Voters), name)
		}
		return from[start:end], nil
	}
	switch name {
	case "leader":
		return []backends.NodeID{c.Leader}, nil
	case "follower":
		return span(followers, 0, count)
	case "minority":
		return span(followers, 0, (len(c.Voters)-1)/2)
	case "majority":
		return append(followers[:len(c.Voters)/2], c.Leader), nil
	case "all":
		return c.Voters, nil
	case "random":
		return span(c.shuffled(uint64(c.Index)+1), 0, count)
	case "same":
		if len(c.Same) == 0 {
			return nil, fmt.Errorf("%q needs an earlier fault with a target", name)
		}
		return c.Same, nil
	}
	n, follower, _ := numbered(name)
	if follower {
		return span(followers, n-1, n)
	}
	if !slices.Contains(c.Voters, backends.NodeID(n)) {
		return nil, fmt.Errorf("there is no node %d: the members are %v", n, c.Voters)
	}
	return []backends.NodeID{backends.NodeID(n)}, nil
}

// Edge is the traffic from one node to another.
type Edge struct{ From, To backends.NodeID }

// Aim is a fault's nodes and links in a real cluster.
type Aim struct {
	Targets []backends.NodeID
	Edges   []Edge
}

// resolve turns each list of names into ids. "rest" is every voter that none of the lists names.
func (c Cluster) resolve(count int, lists ...Nodes) ([][]backends.NodeID, error) {
	sets := make([][]backends.NodeID, len(lists))
	for i, list := range lists {
		for _, name := range list {
			if name == "rest" {
				continue
			}
			ids, err := c.pick(name, count)
			if err != nil {
				return nil, err
			}
			sets[i] = append(sets[i], ids...)
		}
	}
	rest := without(c.Voters, slices.Concat(sets...))
	for i, list := range lists {
		if slices.Contains(list, "rest") {
			sets[i] = append(sets[i], rest...)
		}
		sets[i] = distinct(sets[i])
	}
	return sets, nil
}

func distinct(ids []backends.NodeID) []backends.NodeID {
	return slices.Compact(slices.Sorted(slices.Values(ids)))
}

func without(all, gone []backends.NodeID) []backends.NodeID {
	return slices.DeleteFunc(slices.Clone(all), func(id backends.NodeID) bool { return slices.Contains(gone, id) })
}

func (a *Aim) link(from, to []backends.NodeID, oneWay bool) {
	for _, f := range from {
		for _, t := range to {
			if f != t && !slices.Contains(a.Edges, Edge{f, t}) {
				a.Edges = append(a.Edges, Edge{f, t})
			}
		}
	}
	if !oneWay {
		a.link(to, from, true)
	}
}

// Aim chooses the fault's nodes and links.
func (f Fault) Aim(c Cluster) (Aim, error) {
	lists := f.Groups
	for _, l := range f.Links {
		lists = append(lists, l.From, l.To)
	}
	if len(lists) == 0 {
		lists = []Nodes{f.Target}
	}
	sets, err := c.resolve(f.Count, lists...)
	if err != nil {
		return Aim{}, err
	}
	aim := Aim{Targets: distinct(slices.Concat(sets...))}
	switch {
	case len(f.Links) > 0:
		for i, l := range f.Links {
			aim.link(sets[2*i], sets[2*i+1], l.OneWay)
		}
	case f.Do == Partition:
		if len(aim.Targets) < len(slices.Concat(sets...)) {
			return Aim{}, fmt.Errorf("a node is in two groups: %v", sets)
		}
		for _, group := range sets {
			aim.link(group, without(slices.Concat(c.Voters, c.Joining), group), false)
		}
	case f.Do.ShapesLinks():
		aim.link(aim.Targets, slices.Concat(c.Voters, c.Joining), false)
	}
	if f.Do.ShapesLinks() && len(aim.Edges) == 0 {
		return Aim{}, fmt.Errorf("it touches no link between %d nodes", len(c.Voters))
	}
	return aim, nil
}
