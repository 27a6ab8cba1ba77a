package suite

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
	"go.yaml.in/yaml/v3"
)

// The libraries' own decoders guess types, so that 3.10 becomes 3.1 and 01000 becomes 512, and they let a repeated key
// replace the first. These walk the libraries' syntax trees instead. What they build holds strings as they were typed,
// noValue, lists and maps.

const (
	maxDepth  = 16
	maxValues = 20000 // with YAML's aliases written out
)

var errNotASuite = errors.New("not a suite, which is a map of keys such as backends and rate (a YCSB file or trace goes after --workload)")

// noValue stands for null, and for an empty map.
type noValue struct{}

// decoder reads one document, and counts its values.
type decoder struct{ values int }

// decodeSuite returns the keys of a suite in a syntax: yaml, toml or json.
func decodeSuite(syntax string, text []byte) (map[string]any, error) {
	d := new(decoder)
	read := map[string]func([]byte) (any, error){"yaml": d.yaml, "toml": d.toml, "json": d.json}[syntax]
	root, err := read(text)
	fields, isMap := root.(map[string]any)
	if err == nil && !isMap && root != (noValue{}) {
		return nil, errNotASuite
	}
	return fields, err
}

// count charges one value against the limits.
func (d *decoder) count(depth int) error {
	switch d.values++; {
	case depth > maxDepth:
		return fmt.Errorf("lists and maps are nested past the limit of %d deep", maxDepth)
	case d.values > maxValues:
		return errors.New("there are more values than the limit of 20,000")
	}
	return nil
}

// insert stores a value under a key. Keys ignore letter case, and a.b is the key b of the map a, so a value that is given
// twice is found in any spelling.
func (d *decoder) insert(into map[string]any, name string, v any, depth int) error {
	name = strings.ToLower(strings.TrimSpace(name))
	path := strings.SplitN(name, ".", maxDepth+2)
	if err := d.count(depth + len(path)); err != nil {
		return err
	}
	for _, inner := range slices.Backward(path[1:]) {
		v = map[string]any{inner: v}
	}
	return merge(into, path[0], v, path[0])
}

func merge(into map[string]any, name string, v any, path string) error {
	old, exists := into[name]
	if !exists {
		into[name] = v
		return nil
	}
	first, firstIsMap := old.(map[string]any)
	second, secondIsMap := v.(map[string]any)
	if !firstIsMap || !secondIsMap {
		return twice(path)
	}
	for _, field := range slices.Sorted(maps.Keys(second)) {
		if err := merge(first, field, second[field], path+"."+field); err != nil {
			return err
		}
	}
	return nil
}

func twice(name string) error { return fmt.Errorf("%.80s is given twice", name) }

// object collects the entries of one YAML or JSON map.
type object struct {
	fields map[string]any
	seen   map[string]bool
}

func newObject() object { return object{map[string]any{}, map[string]bool{}} }

func (d *decoder) add(o object, name string, v any, depth int) error {
	if name = strings.ToLower(name); o.seen[name] {
		return twice(name)
	}
	o.seen[name] = true
	return d.insert(o.fields, name, v, depth)
}

func (o object) value() any {
	if len(o.fields) == 0 {
		return noValue{}
	}
	return o.fields
}

func atLine(line int, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("line %d: %w", line, err)
}

func lineAt(text []byte, offset int64) int {
	return 1 + bytes.Count(text[:min(offset, int64(len(text)))], []byte("\n"))
}

func (d *decoder) yaml(text []byte) (any, error) {
	var root any = noValue{}
	for documents := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := documents.Decode(&document); errors.Is(err, io.EOF) {
			return root, nil
		} else if err != nil {
			return nil, fmt.Errorf("not valid YAML: %s", strings.TrimPrefix(err.Error(), "yaml: "))
		}
		switch v, err := d.yamlNode(document.Content[0], 0); {
		case err != nil:
			return nil, err
		case v == (noValue{}):
		case root != (noValue{}):
			return nil, atLine(document.Line, errors.New("a second document starts at this ---, and a suite is only one"))
		default:
			root = v
		}
	}
}

func (d *decoder) yamlNode(n *yaml.Node, depth int) (any, error) {
	switch err := d.count(depth); {
	case err != nil:
		return nil, atLine(n.Line, err)
	case n.Kind == yaml.AliasNode:
		return d.yamlNode(n.Alias, depth+1)
	case !strings.HasPrefix(n.ShortTag(), "!!") || n.ShortTag() == "!!binary":
		return nil, atLine(n.Line, errors.New("YAML's tags are not read: if a text starts with !, put quotes round it"))
	case n.Kind == yaml.MappingNode:
		return d.yamlMap(n, depth)
	case n.ShortTag() == "!!null":
		return noValue{}, nil
	case n.Kind == yaml.ScalarNode:
		return n.Value, nil
	}
	list := make([]any, len(n.Content))
	for i, item := range n.Content {
		var err error
		if list[i], err = d.yamlNode(item, depth+1); err != nil {
			return nil, err
		}
	}
	return list, nil
}

func (d *decoder) yamlMap(n *yaml.Node, depth int) (any, error) {
	o := newObject()
	var inherited []any // from the merge key, <<
	for pair := range slices.Chunk(n.Content, 2) {
		v, err := d.yamlNode(pair[1], depth+1)
		switch several, isList := v.([]any); {
		case err != nil:
		case pair[0].ShortTag() != "!!merge":
			err = atLine(pair[0].Line, d.add(o, pair[0].Value, v, depth))
		case isList:
			inherited = append(inherited, several...)
		default:
			inherited = append(inherited, v)
		}
		if err != nil {
			return nil, err
		}
	}
	for _, v := range inherited {
		fields, isMap := v.(map[string]any)
		if !isMap {
			return nil, atLine(n.Line, errors.New("<< takes a map"))
		}
		maps.Copy(fields, o.fields) // the map's own keys win
		o.fields = fields
	}
	return o.value(), nil
}

func (d *decoder) json(text []byte) (any, error) {
	// A whole pass first, since only that reports where an error is, and finds text after the end.
	var syntax *json.SyntaxError
	if err := json.Unmarshal(text, new(json.RawMessage)); errors.As(err, &syntax) {
		return nil, atLine(lineAt(text, syntax.Offset), fmt.Errorf("not valid JSON: %w", err))
	}
	tokens := json.NewDecoder(bytes.NewReader(text))
	tokens.UseNumber()
	root, err := d.jsonValue(tokens, 0)
	return root, atLine(lineAt(text, tokens.InputOffset()), err)
}

func (d *decoder) jsonValue(tokens *json.Decoder, depth int) (any, error) {
	token, err := tokens.Token()
	switch err = errors.Join(err, d.count(depth)); {
	case err != nil:
		return nil, err
	case token == nil:
		return noValue{}, nil
	case token != json.Delim('[') && token != json.Delim('{'):
		return fmt.Sprint(token), nil
	}
	isList, list, o := token == json.Delim('['), []any{}, newObject()
	for err == nil && tokens.More() {
		var name json.Token
		if !isList {
			name, _ = tokens.Token() // the text is known to be valid
		}
		var v any
		if v, err = d.jsonValue(tokens, depth+1); isList {
			list = append(list, v)
		} else if err == nil {
			err = d.add(o, fmt.Sprint(name), v, depth)
		}
	}
	if err == nil {
		_, err = tokens.Token() // the closing bracket
	}
	if isList {
		return list, err
	}
	return o.value(), err
}

func (d *decoder) toml(text []byte) (any, error) {
	// The parser recurses at each bracket, with no limit of its own.
	if bytes.Count(text, []byte("["))+bytes.Count(text, []byte("{")) > maxValues {
		return nil, errors.New("there are more brackets than the limit of 20,000")
	}
	var parser unstable.Parser
	parser.Reset(text)
	root := map[string]any{}
	for table := root; parser.NextExpression(); {
		var err error
		n := parser.Expression()
		if n.Kind == unstable.KeyValue {
			err = d.tomlEntry(table, n, 0)
		} else {
			table, err = d.tomlTable(root, n)
		}
		if key := n.Key(); err != nil && key.Next() {
			return nil, atLine(lineAt(text, int64(key.Node().Raw.Offset)), err)
		}
	}
	// The whole decoder checks what the parser leaves open, and says where an error is.
	var syntax *toml.DecodeError
	if err := toml.Unmarshal(text, new(map[string]any)); errors.As(err, &syntax) {
		line, _ := syntax.Position()
		return nil, atLine(line, fmt.Errorf("not valid TOML: %w", err))
	} else if err != nil {
		return nil, fmt.Errorf("not valid TOML: %w", err)
	}
	return root, nil
}

func tomlKey(n *unstable.Node) string {
	var parts []string
	for key := n.Key(); key.Next(); {
		parts = append(parts, strings.ToLower(string(key.Node().Data)))
	}
	return strings.Join(parts, ".")
}

// tomlTable returns the map that a header, [a.b] or [[a.b]], opens.
func (d *decoder) tomlTable(table map[string]any, header *unstable.Node) (map[string]any, error) {
	path := strings.Split(tomlKey(header), ".")
	if err := d.count(len(path)); err != nil {
		return nil, err
	}
	for i, name := range path {
		next := table[name]
		list, isList := next.([]any)
		if i == len(path)-1 && header.Kind == unstable.ArrayTable && (isList || next == nil) {
			list = append(list, map[string]any{})
			table[name] = list
		} else if next == nil {
			next = map[string]any{}
			table[name] = next
		}
		if len(list) > 0 {
			next = list[len(list)-1]
		}
		if table, _ = next.(map[string]any); table == nil {
			return nil, twice(name)
		}
	}
	return table, nil
}

func (d *decoder) tomlEntry(into map[string]any, entry *unstable.Node, depth int) error {
	v, err := d.tomlValue(entry.Value(), depth+1)
	if err != nil {
		return err
	}
	return d.insert(into, tomlKey(entry), v, depth)
}

func (d *decoder) tomlValue(n *unstable.Node, depth int) (any, error) {
	err := d.count(depth)
	if n.Kind != unstable.Array && n.Kind != unstable.InlineTable {
		return string(n.Data), err
	}
	list, o := []any{}, newObject()
	for children := n.Children(); err == nil && children.Next(); {
		if n.Kind == unstable.InlineTable {
			err = d.tomlEntry(o.fields, children.Node(), depth)
			continue
		}
		var v any
		v, err = d.tomlValue(children.Node(), depth+1)
		list = append(list, v)
	}
	if n.Kind == unstable.Array {
		return list, err
	}
	return o.value(), err
}
