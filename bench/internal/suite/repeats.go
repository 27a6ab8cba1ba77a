package suite

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// canonical returns a key's value in one spelling, so that 1KiB and 1024 are seen to be the same.
func (r *reader) canonical(name string, v value) string {
	if i := slices.IndexFunc(settings, func(s setting) bool { return s.name == name }); i >= 0 {
		var t Trial
		settings[i].read(r, v, &t)
		return settings[i].show(&t)
	}
	switch name {
	case "duration", "rate_profile.every", "rate_profile.for", "rate_profile.bursts.every", "rate_profile.bursts.for":
		return r.duration(v, 0).String()
	case "value_size":
		return strconv.FormatInt(r.bytes(v, maxBytes), 10)
	case "seed":
		return strconv.FormatUint(r.seed(v), 10)
	case "regions.table":
		return r.tableSource(v)
	}
	if n, err := parseNumber(strings.TrimSuffix(r.text(v), "/s")); err == nil {
		return strconv.FormatFloat(n, 'f', -1, 64)
	}
	return strings.ToLower(v.text)
}

// refuseRepeats checks that a list has no value twice, in any spelling.
func (r *reader) refuseRepeats(name string, items []value) {
	seen := map[string]bool{}
	for _, item := range items {
		text := item.text
		if !item.migrated {
			text = r.canonical(name, item)
		}
		if seen[text] {
			r.failf(item, "%s is there twice; --repeat runs a trial again", item.text)
		}
		seen[text] = true
	}
}

// overrides reports whether one value takes the place of another. That is an error unless it comes from a source with
// precedence, since nothing would read the other one. Only a flag may be given again, as is usual on a command line.
func (r *reader) overrides(v, other value) bool {
	if !v.isSet() || !other.isSet() {
		return false
	}
	flag, _, _ := strings.Cut(v.origin, " ")
	again := v.rank > fromFile && other.rank == v.rank && strings.HasPrefix(other.origin+" ", flag+" ") && !v.swept && !other.swept
	stored := v.migrated && other.migrated
	if other.rank >= v.rank && v.rank != fromDefault && !again && !stored {
		r.keep(givenTwice(other, v))
	}
	return true
}

func givenTwice(v, other value) error {
	return fmt.Errorf("%s: the same setting is given twice, here and as %s: keep one", v.origin, other.origin)
}

// dropOverridden removes from the workloads, scenarios and properties whatever a key of the suite itself replaces. What
// is left is all in effect, and can be written down as one file.
func (l *loader) dropOverridden() {
	drop := func(fields map[string]value, field, name string) {
		if l.overrides(l.user[name], fields[field]) {
			delete(fields, field)
		}
	}
	shared := l.user["properties"]
	if shared.isSet() {
		l.user["properties"] = l.propertiesInEffect(shared, nil)
	}
	for _, w := range l.user["workloads"].items() {
		drop(w.fields, "keys", "keys")
		drop(w.fields, "value_size", "value_size")
		if own := w.fields["properties"]; own.isSet() {
			w.fields["properties"] = l.propertiesInEffect(own, l.user["properties"].items())
		}
	}
	for _, s := range l.user["scenarios"].items() {
		for _, name := range s.fields["expect"].names() {
			drop(s.fields["expect"].fields, name, "expect."+name)
		}
		set := s.fields["set"]
		for _, name := range set.names() {
			for _, field := range set.fields[name].names() {
				drop(set.fields[name].fields, field, name+"."+field)
			}
			drop(set.fields, name, name)
		}
	}
}

// replacedProperties names the suite's key that takes the place of a YCSB property.
var replacedProperties = map[string]string{"recordcount": "keys", "fieldlength": "value_size"}

// propertiesInEffect leaves out of a list the properties that a later one, a shared one or a key replaces.
func (l *loader) propertiesInEffect(list value, shared []value) value {
	nameOf := func(property value) string {
		name, _, _ := strings.Cut(property.text, "=")
		return strings.ToLower(strings.TrimSpace(name))
	}
	later := map[string]value{}
	for _, p := range shared {
		later[nameOf(p)] = p
	}
	kept := list.blank()
	kept.list = []value{}
	for _, p := range slices.Backward(list.items()) {
		name := nameOf(p)
		// In format 1 a replaced recordcount stays, since it still scales the room that zipfian leaves for inserts.
		if name == "" || !l.overrides(later[name], p) && (p.migrated || !l.overrides(l.user[replacedProperties[name]], p)) {
			kept.list, later[name] = append(kept.list, p), p
		}
	}
	slices.Reverse(kept.list)
	return kept
}
