package suite

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/raftbench/raftbench/bench/internal/trial/fault"
	"github.com/raftbench/raftbench/internal/suggest"
)

// scenario is an entry of scenarios, read.
type scenario struct {
	name   string
	at     value // where it was asked for
	nodes  int
	sets   layer
	expect fault.Expect
	faults []fault.Spec
}

func findScenario(name string) (fault.Scenario, error) {
	var names []string
	for _, s := range fault.Scenarios() {
		if names = append(names, s.Name); strings.EqualFold(s.Name, name) {
			return s, nil
		}
	}
	return fault.Scenario{}, suggest.Unknown("scenario", name, names)
}

func (l *loader) readScenarios() []scenario {
	var all []scenario
	for _, item := range l.axis("scenarios") {
		s := l.readScenario(item)
		if slices.ContainsFunc(all, func(other scenario) bool { return other.name == s.name }) {
			l.failf(item, "two scenarios are called %q: give one another name", s.name)
		}
		all = append(all, s)
	}
	return all
}

// readScenario reads a built-in name, a map that changes a built-in scenario, or with faults one of the user's own.
func (l *loader) readScenario(item value) scenario {
	s, name := scenario{at: item, sets: layer{}}, item
	var fields map[string]value
	if !item.isText() {
		fields = l.fields(item, "name", "summary", "nodes", "set", "expect", "faults")
		if name = fields["name"]; !name.isSet() {
			l.failf(item, "needs a name")
		}
	}
	if fields["faults"].isSet() {
		s.name, s.faults = l.name(name), l.faults(fields["faults"])
	} else {
		builtin, err := findScenario(l.text(name))
		l.fail(name, err)
		s.name, s.nodes, s.expect, s.faults = builtin.Name, builtin.Nodes, builtin.Expect, builtin.Faults
		for key, text := range builtin.Set {
			s.sets[key] = value{text: text, origin: "scenario " + s.name + ": " + key}
		}
	}
	if v := fields["nodes"]; v.isSet() {
		s.nodes = int(l.whole(v, 1, fault.MaxNodes))
	}
	l.scenarioSets(s.sets, fields["set"])
	expect := l.fields(fields["expect"], "linearizable", "converged", "convicted", "installs")
	s.expect = l.expect(s.expect, func(name string) value { return expect[name] })
	return s
}

func (r *reader) scenarioSets(sets layer, v value) {
	if v.isSet() && v.fields == nil {
		r.failf(v, "takes a map, such as {snapshot.keep: 100}")
	}
	own := layer{}
	for _, name := range v.names() {
		r.keep(own.put(name, v.fields[name]))
	}
	maps.Copy(sets, own)
	for _, name := range slices.Sorted(maps.Keys(sets)) {
		if k, _ := findKey(name); k.form != tunable {
			r.failf(sets[name], "only the suite can set %s, not a scenario", name)
		}
	}
}

func (r *reader) expect(e fault.Expect, get func(name string) value) fault.Expect {
	yesOrAny := func(v value, to *string) {
		if v.isSet() {
			if *to = "yes"; !strings.EqualFold(v.text, "true") {
				*to = r.choice(v, "yes", "any")
			}
		}
	}
	yesOrAny(get("linearizable"), &e.Linearizable)
	yesOrAny(get("converged"), &e.Converged)
	if v := get("convicted"); v.isSet() {
		e.Convicted = r.choice(v, "none", "targets", "any")
	}
	if v := get("installs"); v.isSet() {
		e.Installs = r.boolean(v)
	}
	return e
}

// faults reads faults as maps, or as text in the form of the flag. They are checked against each trial later.
func (l *loader) faults(v value) []fault.Spec {
	var specs []fault.Spec
	for _, item := range v.items() {
		spec, kind := fault.Spec{}, fault.Spec{"do": item.fields["do"].text}
		if item.fields == nil {
			var err error
			spec, err = fault.Parse(l.text(item))
			l.fail(item, err)
		}
		for _, name := range item.names() {
			if field := item.fields[name]; field.isSet() {
				spec[name] = l.faultField(kind, name, field)
			} else if !field.migrated {
				l.failf(field, "has no value; in YAML, a space must follow the colon")
			}
		}
		if spec.RunsCommand() {
			l.refuseCommand(item)
		}
		specs = append(specs, spec)
	}
	return specs
}

// faultField joins a list as the flag does. A list of lists is groups of nodes, or links as pairs.
func (r *reader) faultField(kind fault.Spec, name string, v value) string {
	if kind.TakesArguments(name) && v.list != nil {
		var args []string
		for _, item := range v.list {
			args = append(args, r.text(item))
		}
		text, _ := json.Marshal(args) // strings always encode
		return string(text)
	}
	outer, inner := "+", "-"
	if name == "groups" {
		outer, inner = "/", "+"
	}
	var parts []string
	for _, item := range v.items() {
		parts = append(parts, r.join(item, inner))
	}
	return strings.Join(parts, outer)
}
