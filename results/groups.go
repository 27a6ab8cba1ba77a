package results

// GroupStats is what one Raft group did in the window.
type GroupStats struct {
	Group      int     `json:"group"` // from 1
	Throughput float64 `json:"throughput_per_s"`
	// DowntimeMillis is the longest time in which operations waited for this group, and none of them succeeded.
	DowntimeMillis float64 `json:"downtime_ms"`
	Elections      *int    `json:"elections,omitempty"`
	// Sent counts the window's operations that were sent to the group, and OK those of them that succeeded.
	Sent int64 `json:"sent"`
	OK   int64 `json:"ok"`
}

// DeadGroups returns the groups, counted from 1, that were sent operations and answered none.
func (t *Trial) DeadGroups() (dead []int) {
	for _, g := range t.PerGroup {
		if g.Sent > 0 && g.OK == 0 {
			dead = append(dead, g.Group)
		}
	}
	return dead
}

// RegionStats is what the clients of one region saw.
type RegionStats struct {
	Ops        Ops                `json:"ops"`
	Throughput float64            `json:"throughput_per_s"`
	Latency    *Latency           `json:"latency_us,omitempty"` // absent if the region had no operation
	ByOp       map[string]OpStats `json:"by_op,omitempty"`
}
