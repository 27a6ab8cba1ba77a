package sim

import (
	"math/rand/v2"
	"time"

	"github.com/raftbench/raftbench/custom/internal/core"
	"github.com/raftbench/raftbench/internal/disk"
)

const (
	heartbeat = 15 * time.Millisecond
	timeout   = 50 * time.Millisecond // the shortest election timeout
	// faultTime is how long faults go on, and recoveryTime how long the cluster then has to recover.
	faultTime    = 60 * timeout
	recoveryTime = 400 * timeout
	// maxServers counts the initial members and those that may join.
	maxServers = 7
	maxGroups  = 4
)

// profile is the settings and the mix of faults of one run. Each run has its own, with many kinds of
// fault left out altogether: all of them at once would keep the cluster from
// ever getting as far as the states in which bugs hide.
type profile struct {
	initialMembers, servers int
	groups                  int     // more than one share a log, and may go idle
	quietShare              float64 // of requests, for the last of several groups
	raft                    core.Config
	segmentBytes            int64
	snapshotEvery           uint64 // entries; 0 means never
	largeCommand            int    // bytes
	keep                    uint64
	clockSkew               float64 // how much faster a server's clock may run

	latency, syncTime, applyTime time.Duration // the usual upper bounds
	loss, repeat, longDelay      float64       // for each message
	stall                        float64       // for each write or apply
	deferOutput                  float64       // that a server takes more input before its next output

	// The mean times between these; 0 means never.
	writeEvery, readEvery, readAnywhereEvery, changeEvery, transferEvery, faultEvery time.Duration

	faults      []fault
	outage      time.Duration // the longest that a fault lasts
	faultChance [numFaultPoints]float64
}

func newProfile(rng *rand.Rand) profile {
	const ms, us = time.Millisecond, time.Microsecond
	p := profile{
		groups: 1, largeCommand: 150,
		initialMembers: pick(rng, 1, 2, 3, 3, 3, 3, 3, 4, 5, 5),
		raft: core.Config{
			Heartbeat: heartbeat, ElectionMin: timeout, ElectionMax: pick(rng, timeout*6/5, 2*timeout),
			PreVote: rng.IntN(2) == 0, CheckQuorum: rng.IntN(2) == 0,
			// Small limits reach the paths that a real cluster meets only under load.
			MaxAppendBytes:   pick(rng, 1, 1, 40, 200, 1000),
			MaxInflight:      pick(rng, 1, 2, 16),
			MaxInflightBytes: pick(rng, 100, 4000),
			MaxPendingBytes:  pick(rng, 200, 4000),
			CacheBytes:       pick(rng, 1, 200, 4000),
			RetainBytes:      pick(rng, 1, 500, 100_000),
		},
		segmentBytes:  pick[int64](rng, 2, 4, 16) * disk.MemBlockBytes,
		snapshotEvery: pick[uint64](rng, 0, 3, 10, 40),
		keep:          pick[uint64](rng, 0, 0, 2, 20),
		clockSkew:     pick(rng, 0, 0, 0.1, 1),

		latency:     pick(rng, 200*us, 2*ms, 10*ms),
		syncTime:    pick(rng, 200*us, 2*ms, 10*ms),
		applyTime:   pick(rng, 10*us, 10*us, 2*ms),
		loss:        pick(rng, 0, 0, 0.02, 0.2),
		repeat:      pick(rng, 0, 0.02, 0.2),
		longDelay:   pick(rng, 0, 0.02, 0.2),
		stall:       pick(rng, 0, 0, 0.02),
		deferOutput: pick(rng, 0, 0.3),

		writeEvery:    pick(rng, 8*ms, 25*ms, 100*ms),
		readEvery:     pick(rng, 15*ms, 60*ms),
		changeEvery:   pick(rng, 0, timeout, 5*timeout),
		transferEvery: pick(rng, 0, 0, 2*timeout, 10*timeout),
		faultEvery:    pick(rng, timeout, 4*timeout, 15*timeout),
		outage:        pick(rng, timeout/10, 3*timeout, 10*timeout),
	}
	if p.servers = p.initialMembers; p.changeEvery > 0 {
		p.servers += 1 + rng.IntN(maxServers-p.initialMembers)
	}
	for len(p.faults) == 0 {
		for f := range numFaults {
			if rng.IntN(3) == 0 {
				p.faults = append(p.faults, f)
			}
		}
	}
	for m, often := range maxFaultChance {
		p.faultChance[m] = pick(rng, 0, 0, often/4, often)
	}
	switch rng.IntN(8) {
	case 0:
		p.rivalLeaders(rng)
	case 1:
		p.closeElections(rng)
	}
	if p.raft.FollowerReads = rng.IntN(2) == 0; p.raft.FollowerReads {
		p.readAnywhereEvery = pick(rng, 8*ms, 30*ms)
		if rng.IntN(8) == 0 {
			p.restartingReaders()
		}
	}
	if rng.IntN(4) == 0 {
		p.sharedLog(rng)
	}
	return p
}

// restartingReaders has followers restart while their requests for a read index, or the replies, are delayed.
func (p *profile) restartingReaders() {
	p.initialMembers, p.servers, p.changeEvery, p.transferEvery = 3, 3, 0, 0
	p.latency, p.syncTime, p.loss, p.longDelay = timeout/10, timeout/100, 0, 0.2
	p.writeEvery, p.readAnywhereEvery, p.faultEvery = timeout/4, timeout/10, 0
	p.snapshotEvery = 10 // or replaying the log would take most of the run's time
	p.faults = []fault{quickRestart}
	p.faultChance = [numFaultPoints]float64{askedForReadIndex: 0.2}
}

// sharedLog puts several groups on one log of small segments. The busy ones compact it, and a quiet one pins it.
func (p *profile) sharedLog(rng *rand.Rand) {
	p.groups, p.quietShare = pick(rng, 2, 2, 3, maxGroups), pick(rng, 0, 0.02, 0.1)
	p.segmentBytes = pick[int64](rng, 3, 4) * disk.MemBlockBytes
	p.snapshotEvery, p.keep = pick[uint64](rng, 3, 10), pick[uint64](rng, 0, 2)
	p.largeCommand = pick(rng, 150, 1200)
}

// rivalLeaders cuts leaders off just as they are elected or first commit, with
// entries going one at a time. Logs then fork, and branches overtake each other.
func (p *profile) rivalLeaders(rng *rand.Rand) {
	p.initialMembers, p.servers, p.changeEvery = 3, 3, 0
	p.raft.MaxAppendBytes, p.raft.MaxInflight = 1, 1
	p.loss, p.longDelay, p.stall, p.latency = 0, 0, 0, timeout/25
	p.writeEvery, p.faultEvery, p.outage = pick(rng, timeout, 4*timeout), 10*timeout, 3*timeout
	p.faults = []fault{isolate}
	p.faultChance = [numFaultPoints]float64{elected: 0.6, committedFirst: 1}
}

// closeElections has several candidates in most terms, and voters that restart
// between their requests.
func (p *profile) closeElections(rng *rand.Rand) {
	p.raft.PreVote, p.raft.ElectionMax, p.clockSkew = false, timeout*6/5, 0
	p.initialMembers = pick(rng, 3, 3, 5)
	p.servers = max(p.servers, p.initialMembers)
	p.latency, p.syncTime, p.loss = timeout/5, timeout/100, 0
	p.faults = []fault{quickRestart}
	p.faultChance[voted], p.faultChance[elected], p.faultChance[committedFirst] = 0.9, 0, 1
}
