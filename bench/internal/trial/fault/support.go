package fault

import (
	"fmt"
	"slices"

	"github.com/raftbench/raftbench/bench/internal/trial/system"
)

// Needs returns the features that the fault uses.
func (f Fault) Needs() []system.Feature {
	if f.Mode == MidChange {
		return append([]system.Feature{system.Bugs}, f.Do.Definition().Needs...)
	}
	return f.Do.Definition().Needs
}

// Supported returns the faults to play on a system, or an error that says why the trial is unsupported. Chaos goes on
// without the optional kinds that the system lacks, and those are returned too.
func Supported(faults []Fault, s system.System) (kept []Fault, leftOut []Kind, err error) {
	drawnPowerLoss := func(f Fault) bool { return f.Drawn && f.Do == PowerLoss }
	if slices.ContainsFunc(faults, drawnPowerLoss) && s.Supports(system.PowerLosses) != nil {
		faults, leftOut = KillForPowerLoss(faults), []Kind{PowerLoss}
	}
	for _, f := range faults {
		switch err := f.supportedBy(s); {
		case err == nil:
			kept = append(kept, f)
		case !f.Drawn || !slices.Contains(optionalInChaos, f.Do):
			return nil, nil, fmt.Errorf("it does not support the fault %s: %w", f.Do, err)
		case !slices.Contains(leftOut, f.Do):
			leftOut = append(leftOut, f.Do)
		}
	}
	return kept, leftOut, nil
}

func (f Fault) supportedBy(s system.System) error {
	for _, feature := range f.Needs() {
		if err := s.Supports(feature); err != nil {
			return err
		}
	}
	// The schedule was checked against the suite's number of nodes, and a system may have just one whatever that is.
	if one := []NodeID{1}; s.Describe().Nodes == 1 && s.Supports(system.Changes) != nil {
		if _, err := f.Resolve(Cluster{Leader: 1, Voters: one, Same: one}); err != nil {
			return err
		}
	}
	return nil
}

// Caveats returns what a trial cannot show with these faults, each sentence once.
func Caveats(faults []Fault, s Setting) (caveats []string) {
	for _, f := range faults {
		if caveat := f.Do.Definition().Caveat; caveat != nil && !f.Drawn {
			if text := caveat(f, s); text != "" && !slices.Contains(caveats, text) {
				caveats = append(caveats, text)
			}
		}
	}
	return caveats
}
