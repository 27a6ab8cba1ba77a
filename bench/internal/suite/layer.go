package suite

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/viper"

	"github.com/raftbench/raftbench/internal/suggest"
	"github.com/raftbench/raftbench/internal/textfile"
)

// layer holds the settings of one source, by dotted key.
type layer map[string]value

// get returns a key's value or its default. A key with neither is not set.
func (l layer) get(name string) value {
	if v, ok := l[name]; ok {
		return v
	}
	k, _ := findKey(name)
	if k.otherwise == "" {
		return value{}
	}
	return k.typed(value{origin: "the default " + name}, k.otherwise)
}

// put files a value under its key, or a map such as raft under the keys of its fields.
func (l layer) put(name string, v value) error {
	if _, ok := findKey(name); ok {
		l[name] = v
		return nil
	}
	members := keyNames(name + ".")
	if len(members) == 0 {
		return fmt.Errorf("%s: %w", v.origin, unknownKey(name))
	}
	if v.fields == nil {
		return fmt.Errorf("%s: takes a map; its keys are %s", v.origin, strings.Join(members, ", "))
	}
	for _, field := range v.names() {
		if err := l.put(name+"."+field, v.fields[field]); err != nil {
			return err
		}
	}
	return nil
}

func unknownKey(name string) error {
	valid := keyNames("")
	if group, _, nested := strings.Cut(name, "."); !nested {
		for _, full := range keyNames("") {
			if group, field, ok := strings.Cut(full, "."); field == name {
				return fmt.Errorf("unknown key: did you mean %q?", full)
			} else if ok && !slices.Contains(valid, group) {
				valid = append(valid, group)
			}
		}
	} else if members := keyNames(group + "."); len(members) > 0 {
		valid = members
	}
	return fmt.Errorf("unknown key: %s", suggest.Hint(name, valid))
}

// cover lays a source that takes precedence over l.
func (l layer) cover(upper layer) {
	// Each of a pair is a way to say the same thing, so the upper one replaces both.
	for _, pair := range [][2]string{{"duration", "operations"}, {"rate", "speed"}} {
		if upper[pair[0]].isSet() || upper[pair[1]].isSet() {
			delete(l, pair[0])
			delete(l, pair[1])
		}
	}
	for name, v := range upper {
		switch k, _ := findKey(name); {
		case k.form == additive:
			v = value{origin: v.origin, list: append(slices.Clone(l[name].items()), v.items()...)}
		case name == "backends" || name == "workloads" || name == "scenarios":
			v = pick(v, l[name])
		}
		l[name] = v
	}
}

// pick lets a flag choose, by name, among the entries that the file defines.
func pick(names, defined value) value {
	picked := value{origin: names.origin, list: []value{}}
	for _, item := range names.items() {
		for _, entry := range defined.items() {
			if item.text != "" && cmp.Or(entry.fields["as"].text, entry.fields["name"].text) == item.text {
				item = entry
			}
		}
		picked.list = append(picked.list, item)
	}
	return picked
}

// typed reads what was typed into flags or a variable for the key.
func (k key) typed(at value, texts ...string) value {
	if k.form == single || k.form == tunable {
		return at.withText(texts[len(texts)-1])
	}
	all := value{origin: at.origin, list: []value{}}
	for _, text := range texts {
		parts := []string{text}
		if k.form == commas && (k.name != "workloads" || !exists(text)) {
			parts = strings.Split(text, ",")
		}
		for _, part := range parts {
			if strings.TrimSpace(part) != "" {
				all.list = append(all.list, at.withText(part))
			}
		}
	}
	return all
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// readSuite reads a built-in suite, or else a file, and gives it the name that it has by default.
func readSuite(source string) (layer, error) {
	name, format, dir := strings.ToLower(source), "yaml", ""
	text, err := builtinText(name)
	if err != nil {
		if !exists(source) && !strings.ContainsAny(source, "./") {
			return nil, fmt.Errorf("suite %q is neither a file nor built in: %s", source, suggest.Hint(source, builtinNames()))
		}
		if text, err = textfile.Read(source, textfile.Limit); err != nil {
			return nil, err
		}
		ext := filepath.Ext(source)
		name, dir = cmp.Or(strings.TrimSuffix(filepath.Base(source), ext), "run"), filepath.Dir(source)
		if ext = strings.ToLower(ext); ext == ".toml" || ext == ".json" {
			format = ext[1:]
		}
	}
	l, err := parseSuite(source, format, dir, string(text))
	if err == nil && !l["name"].isSet() {
		l["name"] = value{text: name, origin: source}
	}
	return l, err
}

func parseSuite(source, format, dir, text string) (layer, error) {
	config := viper.New()
	config.SetConfigType(format)
	if err := config.ReadConfig(strings.NewReader(text)); err != nil {
		return nil, syntaxError(source, format, text, err)
	}
	// The version comes first, since a newer one may have keys that this build does not know.
	version := config.GetString(formatKey)
	if config.IsSet(formatKey) && version != firstFormat && version != newestFormat {
		return nil, fmt.Errorf("%s: %s is %.40q, but this raftbench reads suites of formats 1 and %s", source, formatKey, version, newestFormat)
	}
	for _, name := range config.AllKeys() { // AllSettings leaves out a key with no value, even a misspelt one
		top, _, _ := strings.Cut(name, ".")
		if config.Get(name) == nil && !slices.Contains(keyNames(top), top) && len(keyNames(name)) == 0 {
			return nil, fmt.Errorf("%s: %s: %w", source, name, unknownKey(name))
		}
	}
	l, settings := layer{}, config.AllSettings()
	delete(settings, formatKey)
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		if err := l.put(name, value{origin: fmt.Sprintf("%s: %.80s", source, name), dir: dir}.decoded(settings[name])); err != nil {
			return nil, err
		}
	}
	if len(l) == 0 {
		return nil, fmt.Errorf("%s: the suite is empty; \"raftbench init\" prints one to start from", source)
	}
	if version == firstFormat {
		migrate(l, source)
	}
	return l, nil
}

// syntaxError adds the line where the decoder's message has none.
func syntaxError(source, format, text string, err error) error {
	var inJSON *json.SyntaxError
	var inTOML interface{ Position() (line, column int) }
	switch {
	case errors.As(err, &inJSON):
		source += fmt.Sprint(":", 1+strings.Count(text[:min(int(inJSON.Offset), len(text))], "\n"))
	case errors.As(err, &inTOML):
		line, _ := inTOML.Position()
		source += fmt.Sprint(":", line)
	case strings.Contains(err.Error(), "cannot unmarshal"):
		return fmt.Errorf("%s: not a suite, which is a map of keys such as backends and rate (a YCSB file or trace goes after --workload)", source)
	}
	return fmt.Errorf("%s: not valid %s: %w", source, strings.ToUpper(format), cmp.Or(errors.Unwrap(err), err))
}
