// Package core is Raft as a pure state machine. It does no I/O, reads no clock and starts no goroutine, so a seed
// and a sequence of inputs replay any run. A Node is not safe for concurrent use.
//
// A driver brings a Node up with [New], [Node.Replay] for each stored batch and [Node.Start]. It then feeds in
//
//   - time: [Node.Tick], no later than [Node.Deadline];
//   - the network: [Node.Step], [Node.Unreachable], [Node.SnapshotSent];
//   - clients: [Node.Propose], [Node.Read], [Node.Reconfigure], [Node.Transfer], [Node.SnapshotSaved];
//
// and after any input drains four outputs, in any order and at any pace:
//
//   - [Node.Messages] may be sent at once, since the Node holds back whatever depends on an unsynced write;
//   - [Node.NextWrite] goes to the disk, and [Node.Saved] says that it is synced;
//   - [Node.NextApply] goes to the state machine, and [Node.Applied] says that it is done;
//   - [Node.Decisions] go to a log that people read.
//
// One write and one apply can be outstanding, while all other calls go on. Entries are held as an [EntryBatch] of encoded
// bytes in reused buffers: a command is copied once, and is written, sent and applied from that copy.
//
// The groups of one host may share [Heartbeats], and then cost almost nothing while they have no work.
//
// A section number, such as §3.4, refers to Diego Ongaro's thesis, "Consensus: Bridging Theory and Practice" (2014).
package core
