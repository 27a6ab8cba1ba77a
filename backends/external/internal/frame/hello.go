package frame

import "github.com/raftbench/raftbench/backends"

// Declaration is the body of Hello: what a program is, and what it can do.
type Declaration struct {
	Protocol     int      `json:"protocol"`
	Name         string   `json:"name"`
	Version      string   `json:"version"`
	Capabilities []string `json:"capabilities,omitempty"`
	Options      []Option `json:"options,omitempty"`
	LogStore     string   `json:"log_store,omitempty"`
	LogFiles     string   `json:"log_files,omitempty"`
	Transport    string   `json:"transport,omitempty"`
	ReadPath     string   `json:"read_path,omitempty"`
	Compaction   string   `json:"compaction,omitempty"`
	Caveat       string   `json:"caveat,omitempty"`
}

// Option is one of a program's own options.
type Option struct {
	Name    string   `json:"name"`
	Kind    string   `json:"kind"`
	Default string   `json:"default"`
	Help    string   `json:"help"`
	Choices []string `json:"choices,omitempty"`
	Min     int64    `json:"min,omitempty"`
	Max     int64    `json:"max,omitempty"`
}

// Kinds names each [backends.OptionKind].
var Kinds = []string{backends.TextOption: "text", backends.BoolOption: "bool", backends.IntOption: "int", backends.BytesOption: "bytes"}

// The capabilities.
const (
	CanDurable    = "durable"
	CanFsyncOff   = "fsync_off"
	CanReads      = "reads"
	CanSnapshots  = "snapshots"
	CanMembership = "membership"
	CanJoint      = "joint_consensus"
	CanTransfer   = "transfer"
)

// Capabilities lists them all.
var Capabilities = []string{CanDurable, CanFsyncOff, CanReads, CanSnapshots, CanMembership, CanJoint, CanTransfer}
