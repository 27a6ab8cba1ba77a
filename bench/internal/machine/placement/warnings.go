package placement

import (
	"fmt"
	"slices"
	"strings"

	"github.com/raftbench/raftbench/bench/internal/machine/agent"
	"github.com/raftbench/raftbench/results"
)

// Warnings says what about the machines distorts a trial of so many nodes, which are dealt out over Nodes in turn.
func (c *Cluster) Warnings(nodes int) []results.Warning {
	return slices.DeleteFunc([]results.Warning{c.sharing(nodes), c.freePageReporting(nodes)}, func(w results.Warning) bool { return w == "" })
}

// freePageReporting names the nodes' machines that hand freed memory back, or returns "". Such memory is slow to use
// again, and a log that bypasses the page cache does not pay for that.
func (c *Cluster) freePageReporting(nodes int) results.Warning {
	var names []string
	for _, a := range c.Nodes[:min(nodes, len(c.Nodes))] {
		if c.Host(a).FreePageReporting && !slices.Contains(names, a.Name()) {
			names = append(names, a.Name())
		}
	}
	if len(names) == 0 {
		return ""
	}
	return fmt.Sprintf("Freed memory goes back to the hypervisor (free page reporting on %s). That can slow a backend whose heap or page cache grows.",
		strings.Join(names, ", "))
}

// sharing says what shares a machine, or returns "".
func (c *Cluster) sharing(nodes int) results.Warning {
	machineOf := func(a agent.Agent) string {
		if host := c.Host(a); host.Machine != "" {
			return host.Machine
		}
		return a.Name()
	}
	replicas := map[string]int{}
	for i := range nodes {
		replicas[machineOf(c.Nodes[i%len(c.Nodes)])]++
	}
	crowded := func(agents []agent.Agent, least int) string {
		var names []string
		for _, a := range agents {
			if replicas[machineOf(a)] >= least && !slices.Contains(names, a.Name()) {
				names = append(names, a.Name())
			}
		}
		return strings.Join(names, ", ")
	}
	const sentence = "%s share a machine (%s), and so its cores and disk."
	nodeHosts, generatorHosts := crowded(c.Nodes[:min(nodes, len(c.Nodes))], 2), crowded(c.Drivers, 1)
	switch {
	case nodeHosts != "" && generatorHosts == "":
		return fmt.Sprintf(sentence, "Replicas", nodeHosts)
	case nodeHosts != "" && nodeHosts != generatorHosts:
		return fmt.Sprintf(sentence, "Replicas, and load generators too,", nodeHosts+"; "+generatorHosts)
	case generatorHosts != "":
		return fmt.Sprintf(sentence, "Replicas and load generators", generatorHosts)
	}
	return ""
}
