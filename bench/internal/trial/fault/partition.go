package fault

import (
	"fmt"
	"slices"
	"strings"
)

// Partition is the kind that splits the network.
const Partition Kind = "partition"

func init() {
	define(Partition, Definition{
		Summary: "Each group is cut from all other nodes",
		Target:  "minority", Params: []Param{length, count, {Name: "groups", Parse: parseGroups}}, Modes: cutModes,
		Needs: needsLinks, Play: cutLinks,
		Edges: func(groups [][]NodeID, all []NodeID) (edges []Edge, err error) {
			if named := slices.Concat(groups...); len(distinct(named)) < len(named) {
				return nil, fmt.Errorf("a node is in two groups: %v", groups)
			}
			for _, group := range groups {
				edges = append(edges, between(group, without(all, group), false)...)
			}
			return edges, nil
		},
	})
}

func parseGroups(f *Fault, text string, _ Setting) error {
	for part := range strings.SplitSeq(strings.ReplaceAll(text, "|", "/"), "/") {
		group, err := parseNodes(part)
		if err != nil {
			return err
		}
		f.Groups = append(f.Groups, group)
	}
	return nil
}
