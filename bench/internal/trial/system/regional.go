package system

import (
	"time"

	"github.com/raftbench/raftbench/backends"
)

// Regional is a system that can be placed in regions. One that supports LinkFaults is.
type Regional interface {
	// FromRegion says where the clients of a region dial a node, and how far it is from them. The region is an index
	// of the trial's Regions.Clients.
	FromRegion(region int, id backends.NodeID) (address string, roundTrip time.Duration)
}
