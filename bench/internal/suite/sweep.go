package suite

import (
	"maps"
	"slices"
	"strings"
)

// A sweep is held as a list, marked as swept, under each key that it varies. So the rules for which source wins, and
// for a key that is given twice, are those of any other setting.

const sweepKey = "sweep"

// unfoldSweep moves the entries of a layer's sweep to their own keys. Those of a backend go among the options.
func (l layer) unfoldSweep() error {
	var r reader
	entries := r.sweepEntries("", l[sweepKey])
	delete(l, sweepKey)
	for _, entry := range entries {
		name := entry.text
		k, isKey := findKey(name)
		group, _, dotted := strings.Cut(name, ".")
		switch {
		case len(entry.list) == 0:
			r.failf(entry, "has no values")
		case !isKey && dotted && len(keyNames(group+".")) == 0:
			options := entry.blank()
			options.list = append(slices.Clone(l["options"].items()), entry)
			l["options"] = options
		case !isKey:
			r.fail(entry, unknownKey(name))
		case k.form != single && k.form != tunable && !slices.Contains(numberAxes, name) && name != "regions.clients" || name == "name" || name == "repeat":
			r.failf(entry, "%s cannot be swept: a sweep takes a setting with one value, or BACKEND.OPTION", name)
		default:
			entry.text = ""
			r.keep(l.put(name, entry))
		}
	}
	return r.err
}

// sweepEntries flattens a map of lists, or a list of KEY=A,B,C. Each entry has its key as its text.
func (r *reader) sweepEntries(name string, v value) (entries []value) {
	switch {
	case v.fields != nil:
		for _, field := range v.names() {
			entries = append(entries, r.sweepEntries(strings.TrimPrefix(name+"."+field, "."), v.fields[field])...)
		}
	case name != "":
		entry := v.blank()
		entry.text, entry.list, entry.swept = name, v.items(), true
		entries = append(entries, entry)
	default:
		for _, item := range v.items() {
			name, texts, ok := strings.Cut(r.text(item), "=")
			if name = strings.ToLower(strings.TrimSpace(name)); !ok || name == "" {
				r.failf(item, "takes KEY=A,B,C, such as raft.election_timeout=300ms,1s,3s")
				return nil
			}
			item.origin += " " + name
			list, err := key{name: name, form: commas}.typed(item.blank(), texts)
			r.keep(err)
			entries = append(entries, r.sweepEntries(name, list)...)
		}
	}
	return entries
}

// swept returns the keys that the layer sweeps.
func (l layer) swept() []string {
	return slices.DeleteFunc(keyNames(""), func(name string) bool { return !l[name].swept })
}

// sweepPoint is one value of every swept key.
type sweepPoint struct {
	user  layer             // the user's settings, with those values in place of the lists
	texts map[string]string // the values as results show them
	moved []string          // the keys that are past their first value
}

func (l *loader) sweepPoints() []sweepPoint {
	points := []sweepPoint{{user: l.user, texts: map[string]string{}}}
	for _, name := range l.user.swept() {
		var product []sweepPoint
		for _, p := range points {
			for i, item := range l.user[name].list {
				q := sweepPoint{maps.Clone(p.user), maps.Clone(p.texts), slices.Clone(p.moved)}
				if q.user[name], q.texts[name] = item, l.canonical(name, item); i > 0 {
					q.moved = append(q.moved, name)
				}
				product = append(product, q)
			}
		}
		points = product
	}
	return points
}

// variants returns the backend under every combination of its swept options.
func (l *loader) variants(b backend) []backend {
	all := []backend{b}
	for _, option := range b.Options {
		list := b.given[option.Name]
		if !list.swept {
			continue
		}
		var texts []string
		l.refuseLeadingZeros(list.list)
		for _, item := range list.list {
			text := l.optionText(option, item)
			if slices.Contains(texts, text) {
				l.failf(item, "%s is there twice; --repeat runs a trial again", item.text)
			}
			texts = append(texts, text)
		}
		if len(all)*len(texts) > maxTrials {
			l.failf(list, "makes more trials than the limit of 10,000")
			return nil
		}
		var product []backend
		for _, v := range all {
			for _, text := range texts {
				v.options, v.swept = maps.Clone(v.options), maps.Clone(v.swept)
				v.options[option.Name], v.swept[b.Name+"."+option.Name] = text, text
				product = append(product, v)
			}
		}
		all = product
	}
	return all
}

// sweptOn returns what a trial of the backend varies at this point. A backend that does not take a swept key runs only at
// the key's first value, since the other trials would repeat that one.
func (p sweepPoint) sweptOn(b backend) (swept map[string]string, runs bool) {
	if len(p.texts)+len(b.swept) == 0 {
		return nil, true
	}
	swept = maps.Clone(p.texts)
	maps.DeleteFunc(swept, func(name, _ string) bool { return !b.takes(name) })
	maps.Copy(swept, b.swept)
	return swept, !slices.ContainsFunc(p.moved, func(name string) bool { return !b.takes(name) })
}

func (t *Trial) sweptValues() (values []string) {
	const most = 3 // a folder's name is short
	for _, name := range slices.Sorted(maps.Keys(t.Swept)) {
		values = append(values, t.Swept[name])
	}
	return values[:min(len(values), most)]
}

// refusePartialSweeps refuses the sweep of an option that is secret, or that is overridden for only some of the backends
// which it names. The effective suite could not record either.
func (l *loader) refusePartialSweeps(all []backend) {
	for _, b := range all {
		for _, option := range b.Options {
			v := b.given[option.Name]
			whose, _ := splitOption(v.text)
			differs := func(other backend) bool { return other.isCalled(whose) && other.given[option.Name].origin != v.origin }
			if v.swept && option.Secret {
				l.failf(v, "is secret, so it cannot be swept")
			} else if v.swept && slices.ContainsFunc(all, differs) {
				l.failf(v, "is overridden for only some of the backends that it names: sweep it by label")
			}
		}
	}
}

// writtenSweep returns the sweep as a map for a suite file, which is empty if there is none.
func (l *loader) writtenSweep(p plan) value {
	sweep := value{fields: map[string]value{}}
	add := func(name string, list value, text func(value) string) {
		var written value
		for _, item := range list.list {
			written.list = append(written.list, value{text: text(item)})
		}
		sweep.fields[name] = written
	}
	for _, name := range l.user.swept() {
		add(name, l.user[name], func(item value) string { return l.canonical(name, item) })
	}
	for _, b := range p.backends {
		for _, option := range b.Options {
			if list := b.given[option.Name]; list.swept {
				add(list.text, list, func(item value) string { return l.optionText(option, item) })
			}
		}
	}
	return sweep
}
