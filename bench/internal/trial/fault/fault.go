// Package fault holds every kind of fault, one file for each: what users may write, what it needs of a system, how it
// is applied and healed, and its evidence. Parsing, validation and the list of kinds come from those definitions.
package fault

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/raftbench/raftbench/bench/internal/trial/system"
)

// Kind is what a fault does.
type Kind string

// Fault is a checked Spec, with its times fixed for one trial. Its nodes are chosen when it fires.
type Fault struct {
	Do      Kind
	Target  Nodes
	At      time.Duration
	For     time.Duration // 0: it lasts until the load has ended
	Forever bool          // it says so, which matters to a kind that otherwise acts once
	Every   time.Duration // above 0: it fires again at this interval
	Mode    string
	Count   int
	Drawn   bool // by chaos
	// Group, counted from 1, is the one Raft group that it acts on, and whose leader its roles go by. 0 is all.
	Group int

	Groups                  []Nodes // the sides of a partition
	Links                   []Link
	Delay                   time.Duration
	Jitter                  time.Duration
	Bandwidth               int64  // bytes a second
	Binary                  string // the program to upgrade to
	RunCommand, HealCommand []string
	// Args holds, as they were written, the values of parameters that have no field above.
	Args map[string]string
}

// Definition declares a kind of fault.
type Definition struct {
	Summary string
	Target  string   // the default; "" if it takes none
	Params  []Param  // beside do, at, every, target and mode
	Modes   []string // the first is the default
	Needs   []system.Feature
	// Byzantine means that the detector looks for it, and Convicts that it should end in a conviction.
	Byzantine, Convicts bool
	// OneGroup means that it acts on one Raft group even if it names none. The seed then chooses.
	OneGroup bool

	// Check, if set, refuses a fault that cannot apply, and notes its effect on the members for later faults.
	Check func(Fault, Selection, *Rehearsal) error
	// Caveat, if set, says what the trial cannot show with this fault, or returns "".
	Caveat func(Fault, Setting) string
	// Edges, if set, returns the links that it acts on, given the nodes of its target or groups.
	Edges func(groups [][]NodeID, all []NodeID) ([]Edge, error)
	// Expand, if set, replaces the fault by others before the run.
	Expand func(Fault, Setting) ([]Fault, error)
	// Prepare, if set, runs before any fault of the same moment is played.
	Prepare func(context.Context, *Action) error
	// Play applies the fault, heals it, and records the evidence. An error fails the trial.
	Play func(context.Context, *Action) error
}

var definitions = map[Kind]Definition{}

// define is called by the init function of each kind's file.
func define(k Kind, d Definition) { definitions[k] = d }

// Kinds returns all kinds, in order of name.
func Kinds() []Kind { return slices.Sorted(maps.Keys(definitions)) }

// Definition returns the kind's declaration.
func (k Kind) Definition() Definition { return definitions[k] }
