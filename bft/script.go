package bft

import (
	"bytes"
	_ "embed"
	"errors"
	"io"
	"net/netip"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
)

// The limits of a script.
const (
	minNodes  = 4 // fewer cannot outvote a traitor without signatures
	maxNodes  = 15
	maxCycles = 1000
	maxFactor = 0.9 // with maxCycles, this keeps scores and bounds finite
)

// PaperScript is the article's experiment, for [ParseScript].
//
//go:embed paper.yaml
var PaperScript string

// Script says what each node does in each cycle. The stages work out the rest, under the paper policy.
type Script struct {
	factor, systemLevel, minScore, maxScore float64

	nodes  []scriptNode
	cycles []behaviour
}

type scriptNode struct {
	name    string
	address netip.Addr
}

// Nodes returns the nodes' names, in the order of a matrix's rows and columns.
func (s *Script) Nodes() []string {
	names := make([]string, len(s.nodes))
	for i, n := range s.nodes {
		names[i] = n.name
	}
	return names
}

// ParseScript reads a script in YAML or JSON. Its errors name the line.
func ParseScript(text []byte) (*Script, error) {
	var document, second yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
		return nil, errors.New("the script is empty")
	} else if err != nil {
		return nil, err
	}
	var r reader
	if err := decoder.Decode(&second); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	} else if err == nil && !isNull(second.Content[0]) {
		r.complain(&second, "a script is one YAML document, and here a second begins")
	}
	root := document.Content[0]
	top := r.mapping(root, "format", "factor", "system_level", "min_reliability", "max_reliability", "nodes", "cycles")
	if r.number(top, "format", 1) != 1 {
		r.complain(top["format"], "only format 1 is known")
	}
	s := &Script{}
	s.readParameters(&r, top)
	s.readNodes(&r, root, top["nodes"])
	cycles := r.list(top["cycles"])
	if len(cycles) == 0 || len(cycles) > maxCycles {
		r.complain(root, "cycles must list 1 to %d cycles, not %d", maxCycles, len(cycles))
	}
	for i := 0; i < len(cycles) && r.err == nil; i++ {
		s.readCycle(&r, cycles[i])
	}
	if r.err != nil {
		return nil, r.err
	}
	return s, nil
}

func (s *Script) readParameters(r *reader, top fields) {
	if s.factor = r.number(top, "factor", defaultFactor); s.factor == 0 || s.factor > maxFactor {
		r.complain(top["factor"], "factor must be above 0 and at most %v: 3%% is 0.03", maxFactor)
	}
	s.systemLevel = r.number(top, "system_level", defaultSystemLevel)
	if s.minScore = r.number(top, "min_reliability", defaultMin); s.minScore > 1 {
		r.complain(top["min_reliability"], "min_reliability cannot be above 1, where every node starts")
	}
	if s.maxScore = r.number(top, "max_reliability", defaultMax); s.maxScore < 1 {
		r.complain(top["max_reliability"], "max_reliability cannot be below 1, where every node starts")
	}
}

func (s *Script) readNodes(r *reader, root, list *yaml.Node) {
	entries := r.list(list)
	if len(entries) < minNodes || len(entries) > maxNodes {
		r.complain(root, "nodes must list %d to %d nodes, not %d", minNodes, maxNodes, len(entries))
		return
	}
	for _, entry := range entries {
		f := r.mapping(entry, "name", "address")
		n := scriptNode{name: r.text(entry, f, "name")}
		if n.name == "" || strings.ContainsFunc(n.name, unicode.IsControl) {
			r.complain(entry, "a name must be printable text, not %q", n.name)
		}
		if s.find(n.name) >= 0 {
			r.complain(entry, "two nodes are named %q", n.name)
		}
		address := r.text(entry, f, "address")
		parsed, err := netip.ParseAddr(address)
		if err != nil {
			r.complain(entry, "address %q is not an IP address such as 192.0.2.1", address)
		}
		n.address = parsed.Unmap()
		s.nodes = append(s.nodes, n)
	}
}

func (s *Script) readCycle(r *reader, entry *yaml.Node) {
	f := r.mapping(entry, "limit", "times", "equivocates", "lies", "garbles")
	b := behaviour{limit: r.number(f, "limit", 0), times: map[int]float64{}}
	if b.limit == 0 && (len(s.cycles) == 0 || f["limit"] != nil) {
		r.complain(entry, "the cycle needs a limit above 0")
	}
	for _, timing := range r.list(f["times"]) {
		t := r.mapping(timing, "node", "time")
		node := s.node(r, timing, r.text(timing, t, "node"))
		if _, twice := b.times[node]; twice {
			r.complain(timing, "the cycle has a time for this node already")
		}
		r.text(timing, t, "time") // it must be there
		b.times[node] = r.number(t, "time", 0)
	}
	named := func(key string) (nodes []int) {
		for _, name := range r.list(f[key]) {
			node := s.node(r, name, r.scalar(name, "a node under "+key))
			if slices.Contains(nodes, node) { // which also bounds a list that aliases repeat in every cycle
				r.complain(name, "%s names a node twice", key)
				return nil
			}
			nodes = append(nodes, node)
		}
		return nodes
	}
	b.equivocates, b.lies, b.garbles = named("equivocates"), named("lies"), named("garbles")
	s.cycles = append(s.cycles, b)
}

func (s *Script) find(name string) int {
	return slices.IndexFunc(s.nodes, func(n scriptNode) bool { return strings.EqualFold(n.name, name) })
}

func (s *Script) node(r *reader, at *yaml.Node, name string) int {
	i := s.find(name)
	if i < 0 {
		r.unknown(at, "node", name, s.Nodes())
	}
	return i
}
