package core

import (
	"cmp"
	"errors"
	"math"
	"time"
)

// ID names a server. 0 means nobody.
type ID = uint64

// Never is the Deadline of a Node that has no timer running.
const Never = time.Duration(math.MaxInt64)

// MaxCommandBytes is the size of the largest command.
const MaxCommandBytes = 16 << 20

// Config is what a Node is made with. A limit left at zero takes its default.
type Config struct {
	ID ID
	// InitialMembers is the configuration until the log or a snapshot holds one. A server that joins later has none.
	InitialMembers Membership

	Heartbeat time.Duration
	// NoticeDelay is how long news of a commit waits for an append to ride on before it is sent by itself.
	NoticeDelay time.Duration
	// Each election timeout is drawn anew from ElectionMin to ElectionMax, to the nanosecond.
	ElectionMin, ElectionMax time.Duration
	PreVote, CheckQuorum     bool
	Seed                     uint64 // must differ each time that a server starts
	Explain                  bool   // keep the reasons for Node.Decisions
	FollowerReads            bool   // Node.Read works on a follower or a learner too

	// Heartbeats, if set, is shared by all the groups of a host, and lets them go idle. Group is this one's number.
	Heartbeats *Heartbeats
	Group      int

	// ReadStored returns the stored batch that holds a synced entry, or its part from that entry on. The bytes must
	// last until the next call. Rather than wait for a disk it may return ErrNotCached, and Node.StoredReady must
	// then follow. Without ReadStored, entries stay in memory until they are compacted.
	ReadStored func(index uint64) (EntryBatch, error)

	MaxAppendBytes   int // entries in one message, and the largest size of the log's buffers
	MaxInflight      int // unacknowledged appends to one follower
	MaxInflightBytes int // the same, in bytes
	MaxPendingBytes  int // entries that a leader holds but has not both synced and applied
	CacheBytes       int // synced entries kept in memory for whoever lags
	RetainBytes      int // how far the log may grow while a lagging follower holds compaction back

	Bug Bug
}

// Check reports what New would refuse.
func (c Config) Check() error { return c.complete() }

func (c *Config) complete() error {
	switch {
	case c.ID == 0:
		return errors.New("the id must not be 0")
	case c.Heartbeat <= 0 || c.ElectionMin <= c.Heartbeat:
		return errors.New("the heartbeat must be positive and shorter than the election timeout")
	case c.ElectionMax < c.ElectionMin:
		return errors.New("the longest election timeout is below the shortest")
	}
	if min(c.MaxAppendBytes, c.MaxInflight, c.MaxInflightBytes, c.MaxPendingBytes, c.CacheBytes, c.RetainBytes) < 0 {
		return errors.New("a limit is negative")
	}
	c.NoticeDelay = cmp.Or(c.NoticeDelay, noticeDelay)
	c.MaxAppendBytes = cmp.Or(c.MaxAppendBytes, 512<<10)
	c.MaxInflight = cmp.Or(c.MaxInflight, 256)
	c.MaxInflightBytes = cmp.Or(c.MaxInflightBytes, 8<<20)
	c.MaxPendingBytes = cmp.Or(c.MaxPendingBytes, 32<<20)
	c.CacheBytes = cmp.Or(c.CacheBytes, 8<<20)
	c.RetainBytes = cmp.Or(c.RetainBytes, 1<<30)
	return nil
}

// Bug is a known Raft mistake, planted to prove that the simulator finds it. The library never sets one.
type Bug uint8

// The bugs that can be planted.
const (
	NoBug                    Bug = iota
	BugCommitOldTerm             // commit an earlier term's entry by counting replicas
	BugForgetVote                // forget the vote on restart
	BugReplyBeforeSync           // vote and acknowledge before the sync
	BugJointOneSet               // count only the new set of a joint configuration
	BugKeepTruncatedConfig       // keep using a configuration whose entry was truncated
	BugReadBeforeNoop            // serve reads before an entry of the leader's term is committed
	BugReadUnconfirmed           // serve reads with no confirmation round
	BugLateAppendTruncates       // cut the log after an append that it already agrees with
	BugReadJoinsSentRequest      // let a follower's read share a request that was sent before it arrived
	BugReadReplyAfterRestart     // take a read index that was asked for before a restart
	BugIdleNeverTimesOut         // let an idle follower take its leader for granted
)

// ErrNotCached is how Config.ReadStored asks to be tried again later.
var ErrNotCached = errors.New("the entry is still being read")

// Refusals. A refused request had no effect.
var (
	ErrNotLeader = errors.New("not the leader")
	ErrBusy      = errors.New("busy")
	ErrTooLarge  = errors.New("command is larger than 16 MiB")
)
