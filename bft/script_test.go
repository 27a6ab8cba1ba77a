package bft

import (
	"fmt"
	"strings"
	"testing"
)

func TestAliasesCannotBlowUpAScript(t *testing.T) {
	var script strings.Builder
	script.WriteString("nodes:\n")
	for i := range minNodes {
		fmt.Fprintf(&script, "- {name: n%d, address: 192.0.2.%[1]d}\n", i)
	}
	script.WriteString("cycles:\n- &c {limit: 1, lies: [" + strings.Repeat("n1,", 20000) + "]}\n" + strings.Repeat("- *c\n", maxCycles-1))
	if _, err := ParseScript([]byte(script.String())); !strings.Contains(fmt.Sprint(err), "lies names a node twice") {
		t.Errorf("got %v", err)
	}
}
