package suite

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/raftbench/raftbench/internal/suggest"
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
	v, _ := k.typed(value{origin: "the default " + name}, k.otherwise) // a test loads the defaults
	return v
}

// put stores a value under its key. A map such as raft is stored field by field, under dotted keys.
func (l layer) put(name string, v value) error {
	if _, ok := findKey(name); ok {
		if old := l[name]; old.isSet() && v.isSet() {
			return givenTwice(v, old)
		} else if v.isSet() {
			l[name] = v
		}
		return nil
	}
	members := keyNames(name + ".")
	if len(members) == 0 {
		return fmt.Errorf("%s: %w", v.origin, unknownKey(name))
	}
	if v.isSet() && v.fields == nil {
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

// override merges into l a source that takes precedence over it.
func (l layer) override(upper layer) {
	// The keys of a pair decide the same thing, so a source that sets either one replaces both.
	for _, pair := range [][2]string{{"duration", "operations"}, {"rate", "speed"}} {
		if upper[pair[0]].isSet() || upper[pair[1]].isSet() {
			delete(l, pair[0])
			delete(l, pair[1])
		}
	}
	for name, v := range upper {
		switch k, _ := findKey(name); {
		case k.form == additive:
			v.list = append(append([]value{}, l[name].items()...), v.items()...)
		case name == "backends" || name == "workloads" || name == "scenarios":
			v = pick(v, l[name])
		}
		l[name] = v
	}
}

// pick lets a flag choose, by name, among the entries that the file defines.
func pick(names, defined value) value {
	picked := names.blank()
	picked.list = []value{}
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

// largeCounts are the keys whose values are often in the thousands, so that 1,500 may be one number or a list of two.
var largeCounts = []string{"rate", "keys"}

var thousands = regexp.MustCompile(`^[1-9]\d{0,2}(,\d{3})+(,[1-9]\d?(,\d{3})+)*(/s)?$`)

func ambiguous(at value, text, asList string) error {
	return fmt.Errorf("%s: %.60s could be one number or a list: write a number with no commas, as in %.60s, and a list with spaces, as in %.60s",
		at.origin, text, strings.ReplaceAll(text, ",", ""), asList)
}

// typed reads what was typed into flags or a variable for the key.
func (k key) typed(at value, texts ...string) (value, error) {
	if k.form == single || k.form == tunable {
		return at.withText(texts[len(texts)-1]), nil
	}
	all := at.blank()
	all.list = []value{}
	for _, text := range texts {
		if slices.Contains(largeCounts, k.name) && thousands.MatchString(strings.TrimSpace(text)) {
			return all, ambiguous(at, text, "'"+strings.ReplaceAll(text, ",", ", ")+"'")
		}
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
	return all, nil
}
