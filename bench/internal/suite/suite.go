// Package suite turns a suite file, RAFTBENCH_* variables and flags into the list of trials to run. All bad input is
// found here, before anything starts.
package suite

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/raftbench/raftbench/internal/workloads"
)

// Suite is a checked plan of trials.
type Suite struct {
	Name     string
	Seed     uint64
	Trials   []Trial  // in the order to run them
	Warnings []string // about the input; those about results are the trials' own

	user      layer
	backends  []backend
	effective []byte
}

// IsSet reports whether the user gave the key, in any of the three ways.
func (s *Suite) IsSet(key string) bool { return s.user[key].isSet() }

// YAML returns a suite file that repeats the run. It holds no secret option.
func (s *Suite) YAML() []byte { return s.effective }

// Input is what a suite is made from, beside the flags.
type Input struct {
	Source      string // a built-in suite or a file; "" for the defaults
	DefaultName string // with no Source
	Environ     []string
	// Defaults holds the command's own defaults by key. They count as set, and all else overrides them.
	Defaults map[string]string
	// AllowCommands lets a suite file name programs to run.
	AllowCommands bool
	// BeyondLoopback means that other machines can reach the nodes' ports, which turns TLS on unless the user says otherwise.
	BeyondLoopback bool
}

const commandDefault = "the command's default"

// source is one of the places that settings come from.
type source struct {
	settings   layer
	optionFlag func(flag string) value
}

// loader holds the state of one Load.
type loader struct {
	reader
	flags    *Flags
	input    Input
	sources  []source // from the lowest precedence to the highest
	user     layer    // the sources merged
	written  layer    // where the effective suite differs from what the user wrote
	warnings []string
}

// Load reads and checks a suite, once the flags are parsed. Every error is bad input.
func (f *Flags) Load(input Input) (*Suite, error) {
	l := &loader{flags: f, input: input, user: layer{}, written: layer{}}
	if err := l.readSources(); err != nil {
		return nil, err
	}
	s := &Suite{Name: input.DefaultName, Seed: l.seed(l.axis("seed")[0]), user: l.user}
	if v := l.user["name"]; v.isSet() {
		s.Name = l.name(v)
	}
	p := plan{backends: l.readBackends()}
	for _, b := range p.backends {
		p.variants = append(p.variants, l.variants(b)...)
	}
	l.checkBackends(p.variants)
	l.refuseIdleSettings(p.variants)
	repeats := l.countTrials(len(p.variants))
	if l.err != nil {
		return nil, l.err
	}
	p.scenarios, p.faults, p.thresholds = l.readScenarios(), l.faults(l.user["faults"]), l.readThresholds()
	if l.err == nil {
		p.workloads = l.readWorkloads() // last, as a long trace takes a while
	}
	s.Trials = l.expand(p, repeats)
	l.checkConnections(s.Trials)
	l.checkTLS(s.Trials, p.variants)
	if l.checkLoad(s.Trials); l.err != nil {
		return nil, l.err
	}
	s.backends, s.Warnings = p.backends, slices.Compact(l.warnings)
	var err error
	s.effective, err = l.effective(s, p)
	return s, err
}

// Workload reads the one workload that a command names, as the flags change it, with the seed of its first trial and
// the rate that it was given, if any.
func (f *Flags) Workload(nameOrPath string) (t Trial, warnings []string, err error) {
	l := &loader{flags: f}
	if l.user, err = f.layer(); err != nil {
		return t, nil, err
	}
	if err := l.nameWorkload(nameOrPath); err != nil {
		return t, nil, err
	}
	l.dropOverridden()
	for _, name := range []string{"workloads", "keys", "value_size", "rate"} {
		if len(l.axis(name)) > 1 {
			l.failf(l.user[name], "takes one value here")
		}
	}
	var all []workload
	if l.err == nil {
		all = l.readWorkloads()
	}
	if l.err != nil {
		return t, nil, l.err
	}
	t = Trial{Seed: l.seed(l.user.get("seed")), Workload: l.sized(all[0])[0], WorkloadName: all[0].Name}
	l.setLength(&t)
	l.setLoad(&t, l.axis("rate")[0], value{}, value{})
	l.checkLoad([]Trial{t})
	return t, l.warnings, l.err
}

// nameWorkload takes a workload, or a suite file whose workloads --workload chooses among.
func (l *loader) nameWorkload(nameOrPath string) error {
	isSuite := slices.ContainsFunc([]string{".yaml", ".yml", ".toml", ".json"}, func(ext string) bool {
		return strings.HasSuffix(strings.ToLower(nameOrPath), ext)
	})
	if !isSuite {
		if chosen := l.user["workloads"]; chosen.isSet() {
			l.failf(chosen, "chooses among the workloads of a suite file, and %s is none", nameOrPath)
		}
		l.user["workloads"] = value{text: nameOrPath, origin: "workload", provenance: provenance{rank: fromFlag}}
		return l.err
	}
	file, err := readSuite(nameOrPath)
	if err != nil {
		return err
	}
	file.override(l.user)
	if l.user = file; len(l.axis("workloads")) > 1 {
		l.failf(file["workloads"], "there are several: choose one with --workload NAME")
	}
	return l.err
}

func (l *loader) readSources() (err error) {
	file := layer{}
	if l.input.Source != "" {
		if file, err = readSuite(l.input.Source); err != nil {
			return err
		}
	}
	env, variables, warnings, err := l.flags.environment(l.input.Environ)
	if err != nil {
		return err
	}
	flags, err := l.flags.layer()
	if err != nil {
		return err
	}
	l.warnings, l.sources = warnings, []source{
		{file, func(string) value { return value{} }},
		{env, func(flag string) value { return lastOf(Variable(flag), fromVariable, variables[Variable(flag)]) }},
		{flags, func(flag string) value { return lastOf("--"+flag, fromFlag, l.flags.texts(flag)...) }},
	}
	for name, text := range l.input.Defaults {
		l.user[name] = value{text: text, origin: commandDefault}
	}
	for _, s := range l.sources {
		l.user.override(s.settings)
	}
	l.dropOverridden()
	return l.err
}

func lastOf(origin string, from rank, texts ...string) value {
	if len(texts) == 0 || texts[len(texts)-1] == "" {
		return value{}
	}
	return value{origin: origin, provenance: provenance{rank: from}}.withText(texts[len(texts)-1])
}

// numberAxes are the keys that take a list of numbers, with a trial for each.
var numberAxes = []string{"nodes", "groups", "rate", "clients", "connections", "keys", "value_size"}

// axis returns the values that trials take for a key: at least one, which is not set if the key is not.
func (l *loader) axis(name string) []value {
	v := l.user.get(name)
	if v.isSet() && len(v.items()) == 0 {
		l.failf(v, "is empty")
	}
	if len(v.items()) == 0 {
		return []value{{}}
	}
	return v.items()
}

// countTrials checks the size of the product before any of it is built, and returns the number of repeats.
func (l *loader) countTrials(backends int) int {
	repeats := int(l.whole(l.user.get("repeat"), 1, maxTrials))
	count, factors := float64(repeats), []string{}
	multiply := func(n int, name string) {
		if count *= float64(n); n > 1 {
			factors = append(factors, strconv.Itoa(n)+" "+name)
		}
	}
	multiply(backends, "backends")
	multiply(len(l.axis("workloads")), "workloads")
	multiply(len(l.axis("scenarios")), "scenarios")
	for _, name := range keyNames("") {
		if v := l.user[name]; v.isSet() && (v.swept || slices.Contains(numberAxes, name)) {
			l.refuseLeadingZeros(v.items())
			l.refuseRepeats(name, v.items())
			multiply(len(l.axis(name)), name)
		}
	}
	if count > maxTrials {
		l.failf(value{origin: cmp.Or(l.input.Source, "the flags")}, "%s × %d repeats make %.0f trials, past the limit of 10,000",
			strings.Join(factors, " × "), repeats, count)
	}
	return repeats
}

// refuseLeadingZeros catches a number that was cut at its commas, as 10,000 is, and one that may be meant as octal.
func (r *reader) refuseLeadingZeros(items []value) {
	for _, item := range items {
		if len(item.text) > 1 && item.text[0] == '0' && strings.Trim(item.text, "0123456789") == "" {
			r.failf(item, "%s starts with 0: commas separate a list, so write a number with no commas and no leading zeros", item.text)
		}
	}
}

func reads(m workloads.Mix) bool {
	return m[workloads.Read]+m[workloads.Scan]+m[workloads.RMW]+m[workloads.CAS] > 0
}

func writes(m workloads.Mix) bool { return sum(m[:]) > m[workloads.Read]+m[workloads.Scan] }
