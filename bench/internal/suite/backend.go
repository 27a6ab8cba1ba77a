package suite

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/internal/suggest"
)

// backend is an adapter under a label, with its options.
type backend struct {
	backends.Factory
	label    string
	options  backends.Options
	given    map[string]value  // what the user wrote for each option
	swept    map[string]string // in one variant of a sweep, its values by BACKEND.OPTION
	resolved bool              // Factory came from Factory.Resolve
}

func newBackend(f backends.Factory) backend {
	return backend{Factory: f, label: f.Name, options: f.Defaults(), given: map[string]value{}, swept: map[string]string{}}
}

// isCalled reports whether an option's BACKEND means this one, by its label or by its adapter.
func (b backend) isCalled(name string) bool {
	return strings.EqualFold(b.label, name) || strings.EqualFold(b.Name, name)
}

// Backend reads the one backend that the flags name, with its options, for a command that runs no trials.
func (f *Flags) Backend() (backends.Factory, backends.Options, error) {
	l := &loader{flags: f, user: layer{}, written: layer{}}
	if err := l.readSources(); err != nil {
		return backends.Factory{}, nil, err
	}
	if len(l.user["backends"].items()) != 1 {
		return backends.Factory{}, nil, errors.New("name one backend with --backend NAME")
	}
	all := l.readBackends()
	if l.checkBackends(all); l.err != nil {
		return backends.Factory{}, nil, l.err
	}
	return all[0].Factory, all[0].options, nil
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
	for i, b := range all {
		if l.readOptions(b, b.Options); b.Resolve != nil && l.err == nil {
			all[i] = l.resolve(b)
		}
	}
	l.refusePartialSweeps(all)
	return all
}

func (l *loader) readOptions(b backend, options []backends.Option) {
	for _, option := range options {
		if v := b.given[option.Name]; v.isSet() && !v.swept {
			b.options[option.Name] = l.optionText(option, v)
		}
	}
}

// resolve learns what a backend can do under its first options, and then reads the options that it has gained.
func (l *loader) resolve(b backend) backend {
	for _, option := range b.Options {
		if v := b.given[option.Name]; v.swept {
			l.failf(v, "cannot be swept: give the backend several labels with \"as\"")
			return b
		}
	}
	f, err := b.Resolve(b.options)
	if err != nil {
		l.fail(value{origin: "backend " + b.label}, err)
		return b
	}
	options := f.Defaults()
	maps.Copy(options, b.options)
	b.Factory, b.options, b.resolved = f, options, true
	for _, name := range slices.Sorted(maps.Keys(b.given)) {
		l.checkOptionName(b, name, b.given[name])
	}
	l.readOptions(b, b.Options)
	return b
}

// checkBackends has each backend look at its options as a whole.
func (l *loader) checkBackends(all []backend) {
	for _, b := range all {
		if b.Check != nil && l.err == nil {
			l.fail(value{origin: "backend " + b.label}, b.Check(b.options))
		}
	}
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
	b := newBackend(l.flags.factories[i])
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

// written returns the backend as an entry of a suite file, without its secrets.
func (b backend) written() value {
	entry, options := map[string]value{"name": {text: b.Name}}, map[string]value{}
	for _, option := range b.Options {
		if text := b.options[option.Name]; !option.Secret && !b.given[option.Name].swept && (text != "" || option.Default != "") {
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
