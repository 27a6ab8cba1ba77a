package suite

import (
	"cmp"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/internal/suggest"
)

// splitOption cuts BACKEND.NAME at its last dot, since a label may hold one.
func splitOption(target string) (whose, option string) {
	dot := strings.LastIndex(target, ".")
	return strings.TrimSpace(target[:max(dot, 0)]), strings.ToLower(strings.TrimSpace(target[dot+1:]))
}

// assignOption reads BACKEND.NAME=VALUE, or a sweep of an option. Its errors never repeat the value, which may be a secret.
func (l *loader) assignOption(all []backend, item value) {
	target, v := item.text, item
	if !item.swept {
		var text string
		var ok bool
		if target, text, ok = strings.Cut(cmp.Or(item.exact, l.text(item)), "="); !ok || !strings.Contains(target, ".") {
			l.failf(item, "takes BACKEND.NAME=VALUE, such as etcdraft.pre_vote=false")
			return
		}
		v = item.withText(text)
		v.origin += " " + strings.TrimSpace(target)
	}
	whose, option := splitOption(target)
	var labels []string
	found := false
	for _, b := range all {
		if labels = append(labels, b.label); b.isCalled(whose) {
			l.setOption(b, option, v)
			found = true
		}
	}
	if !found && !l.leftOut(whose, v) {
		l.failf(v, "%q is not a backend of this run: %s", whose, suggest.Hint(whose, labels))
	}
}

// leftOut reports whether a file's option is for a backend that a flag or a variable has left out of the run.
func (l *loader) leftOut(whose string, v value) bool {
	labelled := func(entry value) bool { return strings.EqualFold(entry.fields["as"].text, whose) }
	known := slices.Contains(l.factoryNames(), strings.ToLower(whose)) || slices.ContainsFunc(l.sources[0].settings["backends"].items(), labelled)
	return known && v.rank == fromFile && (v.migrated || l.user["backends"].rank > fromFile)
}

func (l *loader) setOption(b backend, name string, v value) {
	if b.Resolve == nil { // otherwise its options are not all known yet
		l.checkOptionName(b, name, v)
	}
	if old := b.given[name]; v.isSet() && v.rank >= old.rank {
		l.overrides(v, old)
		b.given[name] = v
	}
}

func (l *loader) checkOptionName(b backend, name string, v value) {
	var names []string
	for _, option := range b.Options {
		names = append(names, option.Name)
	}
	switch _, isKey := findKey(name); {
	case slices.Contains(names, name):
	case isKey:
		l.failf(v, "%s is a key of the suite, not an option of %s: use --set %s=VALUE", name, b.Name, name)
	default:
		l.fail(v, suggest.Unknown(b.Name+" option", name, names))
	}
}

// optionText returns an option's value in the one form that adapters read.
func (l *loader) optionText(option backends.Option, v value) string {
	var own reader
	text := own.option(option, v)
	switch {
	case own.err != nil && option.Secret:
		l.failf(v, "is not a valid value (it is secret, so it is not shown)")
	case option.Command && text != option.Default:
		l.refuseCommand(v)
	}
	l.keep(own.err)
	return text
}

// refuseCommand keeps a file from running a program unasked. Result folders get passed around, each with its suite.
func (l *loader) refuseCommand(v value) {
	if v.dir != "" && !l.input.AllowCommands {
		l.failf(v, "a suite file may choose a program to run, or its arguments, only with --allow-commands: read the file first")
	}
}

func (r *reader) option(option backends.Option, v value) string {
	most := cmp.Or(option.Max, math.MaxInt64)
	switch {
	case len(option.Choices) > 0:
		return r.choice(v, option.Choices...)
	case option.Kind == backends.BoolOption:
		return strconv.FormatBool(r.boolean(v))
	case option.Kind != backends.TextOption && r.text(v) == option.Default:
		return option.Default
	case option.Kind == backends.IntOption:
		return strconv.FormatInt(r.whole(v, option.Min, most), 10)
	case option.Kind == backends.BytesOption:
		n := r.bytes(v, min(most, maxBytes))
		if n < option.Min {
			r.failf(v, "%s is below the limit of %s", v.text, units.Bytes(float64(option.Min)))
		}
		return strconv.FormatInt(n, 10)
	case !v.isText():
		return r.join(v, ",")
	// A program's bare name is looked up in PATH. Format 1 took every such path from the working directory.
	case option.Path && v.text != "" && !v.migrated && (!option.Command || strings.Contains(v.text, "/")):
		path, err := filepath.Abs(v.path())
		r.fail(v, err)
		return path
	}
	return v.exact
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
