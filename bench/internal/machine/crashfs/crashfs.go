// Package crashfs puts a FUSE file system under a node's folder, so that any unmodified program can suffer a power
// loss, a slow disk or a disk error. Package model decides what a power loss takes.
//
// Each file system is served by a child process of its own. A process that serves FUSE and also starts programs
// in the mount can deadlock, and one that is killed while it uses its own mount may never end.
package crashfs

import (
	"time"

	"github.com/raftbench/raftbench/bench/internal/machine/control"
	"github.com/raftbench/raftbench/bench/internal/machine/crashfs/model"
)

// Role is the argument of the child command that makes a process serve a file system.
const Role = "disk"

// Loss is what a power loss took.
type Loss = model.Loss

// Cut describes a power loss.
type Cut struct {
	Torn bool // a part of what was not synced survives
	Seed uint64
}

// Faults is what is in force on the syncs.
type Faults struct {
	Delay time.Duration // each takes this much longer
	Fail  bool          // each fails with EIO, and makes nothing durable
	// Files limits the faults to files whose base name matches this pattern. If it is empty they reach every file
	// and folder.
	Files string
}

// Counts says how many syncs the faults have reached, over all power losses.
type Counts struct{ Delayed, Failed int64 }

// The calls that a file system's process answers.
//
// A power loss takes three, around the kill of the program. CallStall comes first, so that no sync completes while
// the signal is on its way. CallAbort follows the signal, because a process cannot end while it waits for a sync.
// CallCut follows the program's end, by when the kernel has passed on what the program had written through mmap.
var (
	CallMount     = control.Method[string, struct{}]{Name: "disk.mount"} // takes the folder, which it makes
	CallSyncAll   = control.Method[struct{}, struct{}]{Name: "disk.sync-all"}
	CallSetFaults = control.Method[Faults, Counts]{Name: "disk.set-faults"}
	CallStall     = control.Method[struct{}, struct{}]{Name: "disk.stall"}
	CallAbort     = control.Method[struct{}, struct{}]{Name: "disk.abort"}
	CallCut       = control.Method[Cut, Loss]{Name: "disk.cut"}
)
