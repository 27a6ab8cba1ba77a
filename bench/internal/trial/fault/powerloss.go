package fault

import (
	"context"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/raftbench/raftbench/bench/internal/machine/crashfs"
	"github.com/raftbench/raftbench/bench/internal/trial/system"
)

// PowerLoss is the kind that crashes nodes, and takes what they had not synced.
const PowerLoss Kind = "power-loss"

// The modes of PowerLoss.
const (
	Plain = "plain" // all that was not synced is lost
	Torn  = "torn"  // a seeded part of it survives
)

func init() {
	define(PowerLoss, Definition{
		Summary: "As kill, and whatever was not synced is lost. Mode torn keeps a seeded part of it",
		Target:  "leader", Params: []Param{length, count}, Modes: []string{Plain, Torn},
		Needs: []system.Feature{system.Restarts, system.PowerLosses},
		Play: func(ctx context.Context, a *Action) error {
			cut := system.PowerCut{ID: a.ID, Torn: a.Mode == Torn, Seed: a.Seed}
			a.begin()
			effect := Effect{Nodes: a.Targets, Condition: system.Condition{Down: true, PowerCuts: []system.PowerCut{cut}}}
			if err := a.Nemesis.Impose(ctx, a, effect); err != nil {
				return err
			}
			a.saw(describeLosses(a))
			a.last()
			return a.heal(ctx, a.Targets)
		},
	})
}

// describeLosses sums up what the targets lost. Losing nothing is an effect too: a correct node may have no unsynced data.
func describeLosses(a *Action) (tookEffect bool, evidence string) {
	var nodes []NodeID
	var sum crashfs.Loss
	var example string
	for _, id := range a.Targets {
		loss, wasCut := a.state(id).Losses[a.ID]
		if !wasCut {
			continue
		}
		nodes = append(nodes, id)
		sum.Bytes, sum.Names = sum.Bytes+loss.Bytes, sum.Names+loss.Names
		sum.KeptSectors, sum.KeptNames = sum.KeptSectors+loss.KeptSectors, sum.KeptNames+loss.KeptNames
		sum.WriteBacks += loss.WriteBacks
		if example == "" && len(loss.Details) > 0 {
			example = fmt.Sprintf(" (node %d: %s)", id, strings.Join(loss.Details, ", "))
		}
	}
	if nodes == nil {
		return false, "it had been removed"
	}
	evidence = fmt.Sprintf("nodes %v lost power, which dropped %s unsynced %s and %s", nodes,
		humanize.Comma(sum.Bytes), english.PluralWord(int(sum.Bytes), "byte", ""), english.Plural(sum.Names, "name", ""))
	if a.Mode == Torn {
		evidence += fmt.Sprintf(", and kept %s and %s", english.Plural(sum.KeptSectors, "sector", ""), english.Plural(sum.KeptNames, "name", ""))
	}
	evidence += example
	if sum.WriteBacks > 0 {
		evidence += "; more was unsynced than can be tracked, so some had been written back"
	}
	return true, evidence
}
