package fault

import (
	_ "embed"
	"sync"

	"go.yaml.in/yaml/v3"
)

// Scenario is a named schedule, with what it needs of a suite.
type Scenario struct {
	Name    string `yaml:"name"`
	Summary string `yaml:"summary"`
	Nodes   int    `yaml:"nodes,omitempty"` // the fewest that it makes sense on
	// Set holds suite keys, such as snapshot.keep, that apply unless the user set them.
	Set    map[string]string `yaml:"set,omitempty"`
	Expect Expect            `yaml:"expect,omitempty"`
	Faults []Spec            `yaml:"faults"`
}

// Expect relaxes what a trial must show. The zero value relaxes nothing.
type Expect struct {
	Linearizable string `yaml:"linearizable,omitempty"` // yes or any; any also allows lost writes
	Converged    string `yaml:"converged,omitempty"`    // yes or any
	Convicted    string `yaml:"convicted,omitempty"`    // none, targets (exactly those) or any
	// Installs means that a forced snapshot took effect only if some node was then sent one.
	Installs bool `yaml:"installs,omitempty"`
}

//go:embed scenarios.yaml
var scenariosYAML []byte

// Scenarios returns the built-in scenarios, "none" first. Callers do not change them.
var Scenarios = sync.OnceValue(func() []Scenario {
	var all []Scenario
	if err := yaml.Unmarshal(scenariosYAML, &all); err != nil {
		panic(err)
	}
	return all
})
