package fault

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/raftbench/raftbench/internal/suggest"
)

// Spec is a fault as users write it, field by field. The items of a list are joined with "+", and the groups of a
// partition with "/": {groups: [[1, 2], [3]]} is "1+2/3".
type Spec map[string]string

// leadingKeys is the order in which keys are written. Any others follow by name. Results are compared by that text.
var leadingKeys = []string{"do", "target", "groups", "links", "at", "for", "mode", "delay", "jitter", "bandwidth", "count"}

// Parse reads the form of the --fault flag: do=kill,target=leader,at=3s,for=2s.
func Parse(text string) (Spec, error) {
	spec := Spec{}
	for pair := range strings.SplitSeq(strings.Trim(text, ", "), ",") {
		key, value, ok := strings.Cut(pair, "=")
		key = strings.ToLower(strings.TrimSpace(key))
		if !ok {
			return nil, fmt.Errorf("fault %q: %q is not key=value (join a list with +)", text, pair)
		}
		if _, twice := spec[key]; twice {
			return nil, fmt.Errorf("fault %q: %s is given twice", text, key)
		}
		spec[key] = strings.TrimSpace(value)
	}
	return spec, nil
}

// String is the inverse of Parse.
func (s Spec) String() string {
	var pairs []string
	for _, key := range slices.Concat(leadingKeys, slices.Sorted(maps.Keys(s))) {
		if value, ok := s[key]; ok && !slices.Contains(pairs, key+"="+value) {
			pairs = append(pairs, key+"="+value)
		}
	}
	return strings.Join(pairs, ",")
}

// param returns the declaration of one of the fault's keys, or the zero Param.
func (s Spec) param(key string) Param {
	params := Kind(strings.ToLower(s["do"])).Definition().Params
	if i := slices.IndexFunc(params, func(p Param) bool { return p.Name == key }); i >= 0 {
		return params[i]
	}
	return Param{}
}

// RunsCommand reports whether the fault names a program to run.
func (s Spec) RunsCommand() bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(s)), func(key string) bool { return s.param(key).Program })
}

// TakesArguments reports whether a key of this kind of fault is an argument list. Its items may hold any character,
// so they are given as a JSON array.
func (s Spec) TakesArguments(key string) bool { return s.param(key).Arguments }

// check reads the fields by the definition of the fault's kind.
func (s Spec) check(setting Setting) (Fault, error) {
	f := Fault{Do: Kind(strings.ToLower(s["do"])), Count: 1}
	if err := s.checkKeys(f.Do); err != nil {
		return f, err
	}
	d := f.Do.Definition()
	if len(d.Modes) > 0 {
		f.Mode = d.Modes[0]
	}
	if d.Target != "" {
		f.Target = Nodes{d.Target}
	}
	for _, p := range d.AllParams() {
		if text, given := s[p.Name]; given {
			if err := p.read(&f, text, setting); err != nil {
				return f, fmt.Errorf("%s: %w", p.Name, err)
			}
		} else if p.Required {
			return f, fmt.Errorf("%s needs %s", f.Do, p.Name)
		}
	}
	if d.OneGroup && f.Group == 0 && setting.Groups > 1 {
		// Every such fault of a trial gets the same group, so that two of them meet as they would with one.
		f.Group = 1 + rand.New(rand.NewPCG(setting.Seed, 0)).IntN(setting.Groups)
	}
	switch {
	case s["target"] != "" && s["groups"]+s["links"] != "":
		return f, errors.New("give a target, or groups or links, not both")
	case s["count"] != "" && d.Target != "" && !slices.Contains(f.Target, "follower") && !slices.Contains(f.Target, "random"):
		return f, errors.New("count goes with the targets follower and random")
	}
	return f, nil
}

// checkKeys refuses an unknown kind, a key that no kind has, and a key that this kind does not take.
func (s Spec) checkKeys(kind Kind) error {
	var kinds []string
	takenBy := map[string][]Kind{"do": Kinds()}
	for _, k := range Kinds() {
		kinds = append(kinds, string(k))
		for _, p := range k.Definition().AllParams() {
			takenBy[p.Name] = append(takenBy[p.Name], k)
		}
	}
	keys := slices.Sorted(maps.Keys(s))
	if i := slices.IndexFunc(keys, func(key string) bool { return takenBy[key] == nil }); i >= 0 {
		return suggest.Unknown("key", keys[i], slices.Sorted(maps.Keys(takenBy)))
	}
	if !slices.Contains(Kinds(), kind) {
		return fmt.Errorf("do: %w", suggest.Unknown("fault", s["do"], kinds))
	}
	if i := slices.IndexFunc(keys, func(key string) bool { return !slices.Contains(takenBy[key], kind) }); i >= 0 {
		return fmt.Errorf("%s takes no %s", kind, keys[i])
	}
	return nil
}
