package core

// Type says what a Message is.
type Type uint8

// The types of message.
const (
	MsgPreVote Type = iota + 1 // Term is the one that the sender would campaign in
	MsgPreVoteReply
	MsgVote
	MsgVoteReply
	MsgAppend // with no batches it is a heartbeat, a probe or a commit notice
	MsgAppendReply
	// MsgSnapshot from Messages asks the driver to send the snapshot at Index and then call SnapshotSent. The
	// receiving driver steps the message only once that snapshot is durable on its own disk.
	MsgSnapshot
	MsgTimeoutNow
	// MsgReadIndex asks the leader for a read index. Round numbers the request, and Hint names this start of the sender.
	MsgReadIndex
	MsgReadIndexReply // Index is the read index; Round and Hint are the request's
)

var typeNames = [...]string{
	MsgPreVote: "pre-vote", MsgPreVoteReply: "pre-vote reply", MsgVote: "vote", MsgVoteReply: "vote reply",
	MsgAppend: "append", MsgAppendReply: "append reply", MsgSnapshot: "snapshot", MsgTimeoutNow: "timeout now",
	MsgReadIndex: "read index", MsgReadIndexReply: "read index reply",
}

func (t Type) String() string { return typeNames[t] }

// Message passes between two servers. It may be lost, delayed, repeated or reordered.
type Message struct {
	Type     Type
	From, To ID
	Term     uint64

	// Index and LogTerm name an entry: a candidate's last, the one before an append's batches, or a snapshot's last.
	// In an append's reply Index is how far the log is synced and agrees with the leader's. In a rejection it is
	// the Index that did not match, and LogTerm is the sender's term at Hint.
	Index, LogTerm uint64
	// Hint, in an append's reply, is how far the log agrees, synced or not. In a rejection it is the last index at
	// which the logs still might.
	Hint   uint64
	Commit uint64
	Round  uint64 // the leader's newest read round, which replies echo

	Reject     bool
	NeedsReply bool // answer this append at once, and not only after a sync
	Transfer   bool // the leader asked for this election
	Idle       bool // in an append, the leader has nothing to do; in a reply, the follower has gone idle

	Entries    []EntryBatch // of an append
	Membership Membership   // of a snapshot
}

// Snapshot describes a snapshot of the state machine. Index 0 means none.
type Snapshot struct {
	Index, Term uint64
	Membership  Membership
}

// State is what a server must remember besides its log (§3.8).
type State struct {
	Term uint64
	Vote ID
}
