package dragonboat

import (
	"github.com/lni/dragonboat/v3/raftio"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/internal/wake"
)

// events is the library's event listener. All calls come from one goroutine that the library waits for, so none may call it back.
type events struct{ h *host }

func (e events) LeaderUpdated(info raftio.LeaderInfo) {
	e.h.byCluster(info.ClusterID).setLeader(backends.NodeID(info.LeaderID), info.Term)
}

// NodeUnloaded also comes when a node has applied its own removal, and stops.
func (e events) NodeUnloaded(info raftio.NodeInfo) { e.h.byCluster(info.ClusterID).setLeader(0, 0) }

func (e events) MembershipChanged(raftio.NodeInfo) { wake.Signal(e.h.membersStale) }

func (e events) SnapshotCompacted(info raftio.SnapshotInfo) {
	e.h.byCluster(info.ClusterID).noteSnapshot(info.Index)
}

func (events) NodeHostShuttingDown()                       {}
func (events) NodeReady(raftio.NodeInfo)                   {}
func (events) ConnectionEstablished(raftio.ConnectionInfo) {}
func (events) ConnectionFailed(raftio.ConnectionInfo)      {}
func (events) SendSnapshotStarted(raftio.SnapshotInfo)     {}
func (events) SendSnapshotCompleted(raftio.SnapshotInfo)   {}
func (events) SendSnapshotAborted(raftio.SnapshotInfo)     {}
func (events) SnapshotReceived(raftio.SnapshotInfo)        {}
func (events) SnapshotRecovered(raftio.SnapshotInfo)       {}
func (events) SnapshotCreated(raftio.SnapshotInfo)         {}
func (events) LogCompacted(raftio.EntryInfo)               {}
func (events) LogDBCompacted(raftio.EntryInfo)             {}
