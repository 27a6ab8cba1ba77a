package suite

import (
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// value is a setting as it was written, whether in a file, a variable or a flag: text, a list or a map.
type value struct {
	text   string
	exact  string           // the text with the blanks round it, which count in a password
	list   []value          // not nil for a list
	fields map[string]value // not nil for a map
	empty  bool             // the key is there with no value, which counts as not set
	swept  bool             // the list is a sweep's
	origin string           // starts its error messages, such as "suite.yaml: raft.fsync" or "--rate"
	provenance
}

// provenance is what all values from one source share.
type provenance struct {
	rank rank
	dir  string // of the suite file, which its paths start from; "" if it is from no file
	// migrated marks a value from a file of format 1. Such files must still load, so newer refusals pass them over.
	migrated bool
}

// rank orders the sources of settings. A higher one overrides a lower one.
type rank int

const (
	fromDefault rank = iota
	fromFile
	fromVariable
	fromFlag
)

func (v value) isText() bool { return v.list == nil && v.fields == nil }

func (v value) isSet() bool { return v.origin != "" && !v.empty }

// items returns the items of a list. A single value counts as a list of one.
func (v value) items() []value {
	if v.list != nil || !v.isSet() {
		return v.list
	}
	return []value{v}
}

func (v value) names() []string { return slices.Sorted(maps.Keys(v.fields)) }

// path returns the text as a path from the working directory.
func (v value) path() string {
	if v.dir == "" || filepath.IsAbs(v.text) {
		return v.text
	}
	return filepath.Join(v.dir, v.text)
}

// blank returns a value from the same place, with no content yet.
func (v value) blank() value { return value{origin: v.origin, provenance: v.provenance} }

func (v value) withText(text string) value {
	v = v.blank()
	v.text, v.exact = strings.TrimSpace(text), text
	return v
}

// decoded converts what a decoder built into a value.
func (v value) decoded(raw any) value {
	child := v.blank()
	switch raw := raw.(type) {
	case string:
		return v.withText(raw)
	case map[string]any:
		v.fields = map[string]value{}
		for name, field := range raw {
			child.origin = fmt.Sprintf("%s.%.80s", v.origin, name)
			v.fields[name] = child.decoded(field)
		}
	case []any:
		v.list = []value{}
		for i, item := range raw {
			if child.origin = fmt.Sprintf("%s[%d]", v.origin, i+1); item != (noValue{}) {
				v.list = append(v.list, child.decoded(item))
			}
		}
	default:
		v.empty = true
	}
	return v
}

// node returns the value as YAML that reads back the same.
func (v value) node() *yaml.Node {
	n := &yaml.Node{Kind: yaml.ScalarNode, Value: v.text}
	children := v.list
	switch number, err := strconv.ParseFloat(v.text, 64); {
	case v.list != nil:
		n.Kind = yaml.SequenceNode
	case v.fields != nil:
		n.Kind = yaml.MappingNode
		names := slices.DeleteFunc(v.names(), func(name string) bool { return v.fields[name].empty })
		for _, lead := range []string{"target", "do", "as", "name"} {
			if i := slices.Index(names, lead); i > 0 {
				names = slices.Insert(slices.Delete(names, i, i+1), 0, lead)
			}
		}
		for _, name := range names {
			children = append(children, value{text: name}, v.fields[name])
		}
	case v.text == "true" || v.text == "false":
	case err != nil || math.Abs(number) >= 1<<53 || strconv.FormatFloat(number, 'f', -1, 64) != v.text:
		n.Tag = "!!str"
	}
	for _, child := range children {
		n.Content = append(n.Content, child.node())
	}
	if len(children) > 0 && !slices.ContainsFunc(children, func(c value) bool { return !c.isText() }) {
		n.Style = yaml.FlowStyle
	}
	return n
}
