package fault

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/internal/suggest"
)

// NodeID names a replica.
type NodeID = backends.NodeID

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
			return nil, suggest.Unknown("target", name, roles)
		}
		nodes = append(nodes, name)
	}
	return nodes, nil
}

// Cluster is what roles are resolved against when a fault fires.
type Cluster struct {
	Leader  NodeID
	Leads   map[NodeID]int // how many groups each node leads, if the fault acts on several
	Voters  []NodeID
	Joining []NodeID // may become members while the fault lasts: what is cut from all is cut from them too
	Same    []NodeID // the targets of the fault before
	Seed    uint64
	Index   int // of the firing in its trial, so that each random choice is its own
}

// shuffled orders the voters by the seed. A node keeps its rank when others come and go.
func (c Cluster) shuffled(salt uint64) []NodeID {
	rank := func(id NodeID) int { return int(rand.NewPCG(c.Seed+salt<<32, uint64(id)).Uint64() >> 2) }
	return slices.SortedFunc(slices.Values(c.Voters), func(a, b NodeID) int { return rank(a) - rank(b) })
}

func (c Cluster) pick(name string, count int) ([]NodeID, error) {
	followers := slices.DeleteFunc(c.shuffled(0), func(id NodeID) bool { return id == c.Leader })
	// With many groups every node leads some. The nearest thing to a follower is then the one that leads fewest.
	byLeads := slices.SortedStableFunc(slices.Values(followers), func(a, b NodeID) int { return c.Leads[a] - c.Leads[b] })
	span := func(from []NodeID, start, end int) ([]NodeID, error) {
		if end > len(from) || end <= start {
			return nil, fmt.Errorf("a cluster of %d has too few nodes for %q", len(c.Voters), name)
		}
		return from[start:end], nil
	}
	switch name {
	case "leader":
		return []NodeID{c.Leader}, nil
	case "follower":
		return span(byLeads, 0, count)
	case "minority":
		return span(byLeads, 0, (len(c.Voters)-1)/2)
	case "majority":
		return append(byLeads[:len(c.Voters)/2], c.Leader), nil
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
	if !slices.Contains(c.Voters, NodeID(n)) {
		return nil, fmt.Errorf("there is no node %d: the members are %v", n, c.Voters)
	}
	return []NodeID{NodeID(n)}, nil
}

// Link is the traffic from some nodes to others.
type Link struct {
	From, To Nodes
	OneWay   bool
}

// Edge is the traffic from one node to another.
type Edge struct{ From, To NodeID }

// Selection is a fault's nodes and links in a real cluster.
type Selection struct {
	Targets []NodeID
	Edges   []Edge
}

// resolve turns each list of names into ids. "rest" is every voter that none of the lists names.
func (c Cluster) resolve(count int, lists ...Nodes) ([][]NodeID, error) {
	sets := make([][]NodeID, len(lists))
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

func distinct(ids []NodeID) []NodeID {
	return slices.Compact(slices.Sorted(slices.Values(ids)))
}

func without(all, gone []NodeID) []NodeID {
	return slices.DeleteFunc(slices.Clone(all), func(id NodeID) bool { return slices.Contains(gone, id) })
}

// between returns the edges from some nodes to others, and unless oneWay those back.
func between(from, to []NodeID, oneWay bool) (edges []Edge) {
	for _, f := range from {
		for _, t := range without(to, []NodeID{f}) {
			if edges = append(edges, Edge{f, t}); !oneWay {
				edges = append(edges, Edge{t, f})
			}
		}
	}
	return edges
}

// lists returns the names in the fault's groups, at the ends of its links, or else in its target.
func (f Fault) lists() []Nodes {
	lists := slices.Clone(f.Groups)
	for _, l := range f.Links {
		lists = append(lists, l.From, l.To)
	}
	if len(lists) == 0 {
		return []Nodes{f.Target}
	}
	return lists
}

func (f Fault) namesIDs() bool {
	return slices.ContainsFunc(slices.Concat(f.lists()...), func(name string) bool {
		_, follower, ok := numbered(name)
		return ok && !follower
	})
}

// Resolve chooses the fault's nodes and links.
func (f Fault) Resolve(c Cluster) (Selection, error) {
	sets, err := c.resolve(f.Count, f.lists()...)
	if err != nil {
		return Selection{}, err
	}
	s := Selection{Targets: distinct(slices.Concat(sets...))}
	edges := f.Do.Definition().Edges
	switch {
	case len(f.Links) > 0:
		for i, l := range f.Links {
			s.Edges = append(s.Edges, between(sets[2*i], sets[2*i+1], l.OneWay)...)
		}
	case edges != nil:
		s.Edges, err = edges(sets, slices.Concat(c.Voters, c.Joining))
	default:
		return s, nil
	}
	if err == nil && len(s.Edges) == 0 {
		err = fmt.Errorf("it touches no link between %d nodes", len(c.Voters))
	}
	// Delays add up, so no edge may stand twice.
	slices.SortFunc(s.Edges, func(a, b Edge) int { return cmp.Or(cmp.Compare(a.From, b.From), cmp.Compare(a.To, b.To)) })
	s.Edges = slices.Compact(s.Edges)
	return s, err
}
