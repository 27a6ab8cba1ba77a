package suite

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/internal/suggest"
)

const envPrefix = "RAFTBENCH_"

// texts collects the arguments of a flag. It is checked later, by the same code as a file's values.
type texts []string

func (t *texts) Set(text string) error { *t = append(*t, text); return nil }
func (t *texts) String() string        { return "" }
func (t *texts) Type() string          { return "value" }

// onOff is texts for a flag that needs no value.
type onOff struct{ *texts }

func (onOff) Type() string { return "bool" }

// Flags are the command-line flags that set a suite's keys and its backends' options.
type Flags struct {
	set       *pflag.FlagSet
	given     map[string]*texts
	factories []backends.Factory
}

// AddFlags adds the suite's flags to set. With names, it adds only those.
func AddFlags(set *pflag.FlagSet, factories []backends.Factory, names ...string) *Flags {
	f := &Flags{set: set, given: map[string]*texts{}, factories: factories}
	add := func(name, help string, boolean bool) {
		if name == "" || set.Lookup(name) != nil || len(names) > 0 && !slices.Contains(names, name) {
			return
		}
		f.given[name] = new(texts)
		if boolean {
			set.VarPF(onOff{f.given[name]}, name, "", help).NoOptDefVal = "true"
		} else {
			set.VarP(f.given[name], name, map[string]string{"property": "p"}[name], help)
		}
	}
	for _, k := range keys {
		add(k.flag, k.help, k.name == "check" || k.name == "tls")
	}
	add("set", "any key of a suite, as `KEY=VALUE`, such as raft.fsync=false (repeatable)", false)
	for _, factory := range factories {
		for _, option := range factory.Options {
			add(option.Flag, factory.Name+": "+option.Help, option.Kind == backends.BoolOption)
		}
	}
	return f
}

func (f *Flags) texts(flag string) []string {
	if given := f.given[flag]; given != nil {
		return *given
	}
	return nil
}

// ChooseLoad reports whether the flags say what to run, as opposed to changing how.
func (f *Flags) ChooseLoad() bool {
	choosers := []string{"workload", "scenario", "fault", "rate", "clients", "duration", "operations", "connections", "groups", "sweep"}
	return slices.ContainsFunc(choosers, func(flag string) bool { return len(f.texts(flag)) > 0 })
}

// Owns reports whether the flag is one of the suite's.
func (f *Flags) Owns(flag string) bool { return f.given[flag] != nil }

func (f *Flags) layer() (layer, error) {
	l, at := layer{}, value{provenance: provenance{rank: fromFlag}}
	if err := l.putPairs(at, "--set", f.texts("set")); err != nil {
		return nil, err
	}
	for _, k := range keys {
		if at.origin = "--" + k.flag; len(f.texts(k.flag)) > 0 {
			if err := l.putTyped(k, at, f.texts(k.flag)...); err != nil {
				return nil, err
			}
		}
	}
	return l, l.unfoldSweep()
}

// putPairs stores the KEY=VALUE pairs of --set.
func (l layer) putPairs(at value, flag string, pairs []string) error {
	for _, pair := range pairs {
		name, text, ok := strings.Cut(pair, "=")
		if name = strings.ToLower(strings.TrimSpace(name)); !ok {
			return fmt.Errorf("%s takes KEY=VALUE, such as raft.fsync=false", flag)
		}
		at.origin = flag + " " + name
		// As with any flag, the last of two wins. A list is not replaced so, since the user may mean to add to it.
		if k, _ := findKey(name); l[name].origin == at.origin && (k.form == single || k.form == tunable) {
			delete(l, name)
		}
		if err := l.putText(name, text, at); err != nil {
			return err
		}
	}
	return nil
}

func (l layer) putTyped(k key, at value, texts ...string) error {
	v, err := k.typed(at, texts...)
	if err != nil {
		return err
	}
	return l.put(k.name, v)
}

// putText stores the text of --set or a variable. Lists and maps may be written as in YAML.
func (l layer) putText(name, text string, at value) error {
	k, known := findKey(name)
	switch text = strings.TrimSpace(text); {
	case name != "name" && (strings.HasPrefix(text, "[") || strings.HasPrefix(text, "{")):
		raw, err := new(decoder).yaml([]byte(text))
		if err != nil {
			return fmt.Errorf("%s: %w", at.origin, err)
		}
		return errors.Join(l.put(name, at.decoded(raw)), l.refuseThousands(text))
	case !known:
		return l.put(name, at.withText(text))
	case k.form == repeated || k.form == additive:
		return l.putTyped(k, at, strings.Split(text, ";")...)
	}
	return l.putTyped(k, at, text)
}

// Variable returns the environment variable that stands for a key or flag.
func Variable(name string) string {
	return envPrefix + strings.ToUpper(strings.NewReplacer(".", "_", "-", "_").Replace(name))
}

// environment reads the RAFTBENCH_* variables. Those that stand for a flag and not for a key are returned in others.
func (f *Flags) environment(environ []string) (l layer, others map[string]string, warnings []string, err error) {
	keyOf := map[string]string{}
	f.set.VisitAll(func(flag *pflag.Flag) { keyOf[Variable(flag.Name)] = "" })
	for _, k := range keys {
		keyOf[Variable(k.name)], keyOf[Variable(k.flag)] = k.name, k.name
	}
	delete(keyOf, envPrefix)
	l, others = layer{}, map[string]string{}
	for _, pair := range slices.Sorted(slices.Values(environ)) {
		variable, text, _ := strings.Cut(pair, "=")
		suffix, ours := strings.CutPrefix(variable, envPrefix)
		at := value{origin: variable, provenance: provenance{rank: fromVariable}}
		switch name, known := keyOf[variable]; {
		case !ours || text == "" || suffix == "CORPUS" || suffix == "ETCD" || strings.HasPrefix(suffix, "TEST_"):
		case name != "":
			err = errors.Join(err, l.putText(name, text, at))
		case suffix == "SET":
			err = errors.Join(err, l.putPairs(at, variable, strings.Split(text, ";")))
		case known:
			others[variable] = text
		default:
			// Scripts and Kubernetes make up variables with this prefix too, so only a near miss is an error.
			if near := misspelling(suffix, keyOf); near != "" {
				err = errors.Join(err, fmt.Errorf("unknown variable %s: did you mean %s?", variable, near))
			} else {
				warnings = append(warnings, fmt.Sprintf("the variable %s is no setting of this command, and has no effect", variable))
			}
		}
	}
	return l, others, warnings, errors.Join(err, l.unfoldSweep())
}

func misspelling(suffix string, known map[string]string) string {
	const shortest = 5 // a shorter name is close to too many others
	var valid []string
	for variable := range known {
		valid = append(valid, strings.TrimPrefix(variable, envPrefix))
	}
	slices.Sort(valid)
	if near := suggest.Nearest(suffix, valid); near != "" && len(suffix) >= shortest {
		return envPrefix + near
	}
	return ""
}
