package suite

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/internal/suggest"
)

// backend is one contestant: an adapter under a label, with its options.
type backend struct {
	backends.Factory
	label   string
	options backends.Options
}

func (l *loader) readBackends() []backend {
	var all []backend
	for _, item := range l.axis("backends") {
		b, ok := l.readBackend(item)
		if !ok {
			return nil
		}
		if slices.ContainsFunc(all, func(other backend) bool { return other.label == b.label }) {
			l.failf(item, "%q is there twice: give one of them another label with \"as\"", b.label)
		}
		all = append(all, b)
	}
	// Options follow the precedence of all settings: the file's, then the variables', then the flags'.
	for _, source := range l.sources {
		for _, item := range source.settings["options"].items() {
			l.assignOption(all, item)
		}
		for _, b := range all {
			for _, option := range b.Options {
				if v := source.optionFlag(option.Flag); option.Flag != "" && v.isSet() {
					l.setOption(b, option.Name, v)
				}
			}
		}
	}
	l.refuseIdleFlags(all)
	for _, b := range all {
		if b.Check != nil && l.err == nil {
			l.fail(value{origin: "backend " + b.label}, b.Check(b.options))
		}
	}
	return all
}

func (l *loader) factoryNames() []string {
	var names []string
	for _, f := range l.flags.factories {
		names = append(names, f.Name)
	}
	return names
}

func (l *loader) readBackend(item value) (backend, bool) {
	name := item
	if !item.isText() {
		if name = l.fields(item, "name", "as", "options")["name"]; !name.isSet() {
			l.failf(item, "needs a name")
		}
	}
	i := slices.Index(l.factoryNames(), strings.ToLower(l.text(name)))
	if i < 0 {
		l.fail(name, suggest.Unknown("backend", name.text, l.factoryNames()))
		return backend{}, false
	}
	f := l.flags.factories[i]
	b := backend{Factory: f, label: f.Name, options: f.Defaults()}
	if as := item.fields["as"]; as.isSet() {
		b.label = l.name(as)
	}
	options := item.fields["options"]
	if options.isSet() && options.fields == nil {
		l.failf(options, "takes a map, such as {pre_vote: false}")
	}
	for _, option := range options.names() {
		l.setOption(b, option, options.fields[option])
	}
	return b, true
}

// assignOption reads BACKEND.NAME=VALUE. Its errors never repeat the value, which may be a secret.
func (l *loader) assignOption(all []backend, item value) {
	target, text, ok := strings.Cut(l.text(item), "=")
	dot := strings.LastIndex(target, ".")
	if !ok || dot < 0 {
		l.failf(item, "takes BACKEND.NAME=VALUE, such as etcdraft.pre_vote=false")
		return
	}
	whose, option := strings.TrimSpace(target[:dot]), strings.ToLower(strings.TrimSpace(target[dot+1:]))
	v, found := value{text: text, origin: item.origin + " " + target}, false
	var labels []string
	for _, b := range all {
		if labels = append(labels, b.label); b.label == whose || strings.EqualFold(b.Name, whose) {
			l.setOption(b, option, v)
			found = true
		}
	}
	// A file's options may be for a backend that a flag has left out.
	if leftOut := item.dir != "" && slices.Contains(l.factoryNames(), whose); !found && !leftOut {
		l.failf(v, "%q is not a backend of this run: %s", whose, suggest.Hint(whose, labels))
	}
}

func (l *loader) setOption(b backend, name string, v value) {
	var names []string
	for _, option := range b.Options {
		if names = append(names, option.Name); option.Name != name {
			continue
		}
		var own reader
		if b.options[name] = own.option(option, v); own.err != nil && option.Secret {
			l.failf(v, "is not a valid value (it is secret, so it is not shown)")
		}
		l.err = cmp.Or(l.err, own.err)
		return
	}
	if _, isKey := findKey(name); isKey {
		l.failf(v, "%s is a key of the suite, not an option of %s: use --set %s=VALUE", name, b.Name, name)
	}
	l.fail(v, suggest.Unknown(b.Name+" option", name, names))
}

// option returns the value in the one form that adapters read.
func (r *reader) option(option backends.Option, v value) string {
	if option.Kind != backends.TextOption && v.isText() {
		v = v.withText(v.text)
	}
	switch {
	case len(option.Choices) > 0:
		return r.choice(v, option.Choices...)
	case option.Kind == backends.BoolOption:
		return strconv.FormatBool(r.boolean(v))
	case option.Kind == backends.IntOption:
		return strconv.FormatInt(r.whole(v, 0, math.MaxInt64), 10)
	case option.Kind == backends.BytesOption:
		return strconv.FormatInt(r.bytes(v, maxBytes), 10)
	}
	return r.join(v, ",")
}

func (r *reader) join(v value, separator string) string {
	var parts []string
	for _, item := range v.items() {
		parts = append(parts, r.text(item))
	}
	return strings.Join(parts, separator)
}

// refuseIdleFlags keeps "--endpoints HOST" without its backend from measuring something else.
func (l *loader) refuseIdleFlags(all []backend) {
	for _, f := range l.flags.factories {
		for _, option := range f.Options {
			takes := func(b backend) bool {
				return slices.ContainsFunc(b.Options, func(o backends.Option) bool { return o.Flag == option.Flag })
			}
			if len(l.flags.texts(option.Flag)) > 0 && !slices.ContainsFunc(all, takes) {
				l.failf(value{origin: "--" + option.Flag}, "belongs to a backend that is not in this run: add --backend %s", f.Name)
			}
		}
	}
}

// written returns the backend as an entry of a suite file, without its secrets.
func (b backend) written() value {
	entry, options := map[string]value{"name": {text: b.Name}}, map[string]value{}
	for _, option := range b.Options {
		if text := b.options[option.Name]; !option.Secret && (text != "" || option.Default != "") {
			options[option.Name] = value{text: text}
		}
	}
	if b.label != b.Name {
		entry["as"] = value{text: b.label}
	}
	if len(options) > 0 {
		entry["options"] = value{fields: options}
	}
	return value{fields: entry}
}
