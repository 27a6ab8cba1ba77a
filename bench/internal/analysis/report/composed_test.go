package report

import (
	"strings"
	"testing"

	"github.com/raftbench/raftbench/results"
)

func TestErrorsBetweenTheSnapshotsOfAConfirmingRunAreTold(t *testing.T) {
	trials := []results.Trial{{Dir: "a", Ops: &results.Ops{Intended: 4000, OK: 4000}}, {Dir: "b", Ops: &results.Ops{Intended: 24_000, OK: 23_990, Failed: 10}}}
	r := Report{runs: []run{{summary: &results.Summary{Trials: trials}, trials: trials, study: &results.CapacityStudy{Capacities: []results.Capacity{{
		Status: results.OK, Rate: new(1300.0), SafeRate: new(1000.0),
		Probes: []results.Probe{{Dir: "a", Rate: 1000, Met: true, Confirms: true, Composed: &results.Composed{Dir: "b", Weight: 20}}},
	}}}}}}
	if got := strings.Join(r.capacityFindings(), " "); !strings.Contains(got, "had errors") {
		t.Errorf("got %q", got)
	}
}
