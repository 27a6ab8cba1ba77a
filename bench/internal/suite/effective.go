package suite

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

const effectiveHeading = "# The effective settings of a run. \"raftbench run\" on this file repeats it.\n"

// effective writes down the defaults beside what the user set, so that the file means the same to a later version.
// A default stays out where writing it would override a workload's or a scenario's own value.
func (l *loader) effective(s *Suite, p plan) ([]byte, error) {
	all := commonDefaults(s)
	for _, k := range keys {
		if v := l.user.get(k.name); v.isSet() {
			all[k.name] = v
		}
	}
	maps.Copy(all, l.written)
	maps.DeleteFunc(all, func(name string, _ value) bool {
		ofScenario := slices.ContainsFunc(p.scenarios, func(s scenario) bool { return s.sets[name].isSet() })
		return ofScenario && !s.IsSet(name) || l.user[name].swept || !takenBy(p.variants, name)
	})
	if sweep := l.writtenSweep(p); len(sweep.fields) > 0 {
		all[sweepKey] = sweep
	}
	if all["connections"].migrated {
		all["connections"] = l.usedConnections(s.Trials)
	}
	delete(all, "options")
	entries, loads := value{list: []value{}}, value{list: []value{}}
	heading := effectiveHeading
	for _, b := range p.backends {
		entries.list = append(entries.list, b.written())
		for _, option := range b.Options {
			if option.Secret && b.options[option.Name] != option.Default {
				heading += fmt.Sprintf("# The option %s.%s is secret and left out: give it again.\n", b.Name, option.Name)
			}
		}
	}
	for _, w := range p.workloads {
		loads.list = append(loads.list, w.written)
	}
	all["name"], all["backends"], all["workloads"] = value{text: s.Name}, entries, loads

	text := bytes.NewBufferString(heading + formatKey + ": " + newestFormat + "\n")
	encoder := yaml.NewEncoder(text)
	encoder.SetIndent(2)
	if err := encoder.Encode(all.node()); err != nil {
		return nil, fmt.Errorf("writing the effective suite: %w", err)
	}
	return text.Bytes(), nil
}

// commonDefaults returns the defaults that depend on other settings, where they came out the same for every trial.
func commonDefaults(s *Suite) layer {
	l := layer{}
	add := func(name string, of func(t *Trial) string) {
		first := of(&s.Trials[0])
		if first != "" && !s.IsSet(name) && !slices.ContainsFunc(s.Trials, func(t Trial) bool { return of(&t) != first }) {
			l[name] = value{text: first}
		}
	}
	add("nodes", func(t *Trial) string { return strconv.Itoa(t.Nodes) })
	// "false" stays out, or the file would turn TLS off when it is later run across machines.
	if !s.IsSet("tls") && slices.ContainsFunc(s.Trials, func(t Trial) bool { return t.TLS }) {
		l["tls"] = value{text: "true"}
	}
	add("retry_after", func(t *Trial) string { return t.RetryAfter.String() })
	add("clients", func(t *Trial) string {
		if t.Speed > 0 || t.Workload.Requested.Rate > 0 && !s.IsSet("rate") {
			return ""
		}
		return strconv.Itoa(t.Clients)
	})
	add("duration", func(t *Trial) string {
		if t.Operations > 0 {
			return ""
		}
		return t.Duration.String()
	})
	return l
}

// usedConnections cuts the numbers from a file of format 1 down to the most that a trial had clients for.
func (l *loader) usedConnections(trials []Trial) (used value) {
	most := slices.MaxFunc(trials, func(a, b Trial) int { return a.Connections - b.Connections }).Connections
	for _, item := range l.user["connections"].items() {
		count := strconv.Itoa(min(int(l.whole(item, 1, maxClients)), most))
		if !slices.ContainsFunc(used.list, func(v value) bool { return v.text == count }) {
			used.list = append(used.list, value{text: count})
		}
	}
	return used
}

// node returns the layer as a YAML document, with dotted keys back in their maps.
func (l layer) node() *yaml.Node {
	root := &yaml.Node{Kind: yaml.MappingNode}
	groups := map[string]*yaml.Node{}
	for _, k := range keys {
		v, ok := l[k.name]
		if !ok {
			continue
		}
		parent, name := root, k.name
		for strings.Contains(name, ".") {
			group, field, _ := strings.Cut(name, ".")
			path := strings.TrimSuffix(k.name, field)
			if groups[path] == nil {
				groups[path] = &yaml.Node{Kind: yaml.MappingNode, Style: yaml.FlowStyle}
				parent.Content = append(parent.Content, value{text: group}.node(), groups[path])
			}
			parent, name = groups[path], field
		}
		if len(v.list) == 1 && v.list[0].isText() {
			v = v.list[0]
		}
		parent.Content = append(parent.Content, value{text: name}.node(), v.node())
	}
	return root
}

// Digest changes with anything that decides what the trials do or how they are judged, including the content of the files
// that the suite names. It leaves out secret options.
func (s *Suite) Digest() string {
	hash := sha256.New()
	for _, t := range s.Trials {
		options := maps.Clone(t.Options)
		for _, option := range s.backendOf(&t).Options {
			if option.Secret {
				delete(options, option.Name)
			}
		}
		rate := 0.0
		if t.Pace != nil {
			rate = t.Pace.Rate
		}
		fmt.Fprintf(hash, "%q %v\n", []any{t.Dir, t.Backend, t.Label, options, t.Work, t.Settings, t.Swept},
			[]any{t.Seed, t.Nodes, t.Groups, rate, t.Clients, t.Connections, t.Workload.Records, t.Expect, t.Thresholds})
	}
	return fmt.Sprintf("%.16x", hash.Sum(nil))
}

func (s *Suite) backendOf(t *Trial) backend {
	return s.backends[slices.IndexFunc(s.backends, func(b backend) bool { return b.label == t.Label })]
}
