package check

// A history file is the magic, a version byte, and blocks. A block is a header and records:
//
//	checksum u32 (CRC-32C of the rest) | length u32 | earliest start i64 | lane u8 | records
//
// Records are coded against the one before in their lane, so each lane is read from its beginning. An empty block
// of laneEnd closes the file: without it, operations may be missing.
//
// With several Raft groups, the first block is of laneRanges. It holds the first key of every group but the first.
// So a record needs no group of its own: its key says which.
const (
	magic         = "raftbench history\n"
	formatVersion = 2 // format 1 is the same without flagBlind and laneRanges
	headerBytes   = 17
	blockBytes    = 64 << 10 // a block ends with the first record that passes this
)

// Lanes keep apart the operations that are recorded long after they began. In one sequence, a single straggler would
// make the checker hold everything that overtook it.
const (
	lanePrompt = iota // ok
	laneSlow          // ok, after slowNanos or more
	laneOpen          // failed or unknown
	laneEnd
	laneRanges

	slowNanos = 100e6
)

// The first byte of a record. The kind is in its low three bits.
const (
	kindMask     = 7
	flagUnknown  = 1 << 3
	flagSwapped  = 1 << 4
	flagReadBack = 1 << 5
	flagBlind    = 1 << 6
)
