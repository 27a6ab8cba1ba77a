package suite

import (
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// value is a setting as it was written, whether in a file, a variable or a flag: text, a list or a map.
type value struct {
	text   string
	list   []value          // not nil for a list
	fields map[string]value // not nil for a map
	origin string           // leads its error messages, such as "suite.yaml: raft.fsync" or "--rate"
	dir    string           // that its paths are relative to
	// migrated marks a value that stands for what an older format implied. Nobody typed it, so it is never refused.
	migrated bool
}

func (v value) isText() bool { return v.list == nil && v.fields == nil }

func (v value) isSet() bool { return v.origin != "" }

// items lets one value stand for a list of one.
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

func (v value) withText(text string) value {
	return value{text: strings.TrimSpace(text), origin: v.origin, dir: v.dir}
}

func (v value) child(name string) value { return value{origin: v.origin + "." + name, dir: v.dir} }

// decoded takes over what viper or the YAML library decoded. Empty values are left out.
func (v value) decoded(raw any) value {
	switch raw := raw.(type) {
	case map[string]any:
		v.fields = map[string]value{}
		for name, field := range raw {
			if name = strings.ToLower(name); field != nil {
				v.fields[name] = v.child(name).decoded(field)
			}
		}
	case []any:
		v.list = []value{}
		for i, item := range raw {
			if item != nil {
				v.list = append(v.list, value{origin: fmt.Sprintf("%s[%d]", v.origin, i+1), dir: v.dir}.decoded(item))
			}
		}
	case float64:
		// JSON has no other numbers. Past 2^53 digits were lost, and the exponent keeps it from passing as whole.
		if v.text = strconv.FormatFloat(raw, 'f', -1, 64); math.Abs(raw) >= 1<<53 {
			v.text = strconv.FormatFloat(raw, 'e', -1, 64)
		}
	case time.Time: // YAML's reading of a name like 2030-01-31
		v.text = strings.TrimSuffix(raw.Format(time.RFC3339), "T00:00:00Z")
	default:
		v.text = strings.TrimSpace(fmt.Sprint(raw))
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
		names := v.names()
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
