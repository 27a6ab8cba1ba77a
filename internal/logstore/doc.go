// Package logstore keeps a Raft node's durable state in one folder: its log, its
// term and vote, and its snapshots. docs/storage.md gives the file formats.
//
// The store never looks inside an entry. The caller hands it batches of entries
// that are already encoded, and gets them back from Open, or one at a time
// from Read:
//
//	log, found, err := logstore.Open(dir, logstore.Options{})
//	// found.State, found.Snapshot, and found.Entries: Count entries from First in each Data
//
//	err = log.Append(logstore.Batch{State: state, First: 7, Count: 2, Data: parts}) // one write
//	err = log.Sync()                                                                // one sync
//
//	snaps := log.Snapshots()
//	size, err := snaps.Save(logstore.Meta{Index: 8, Term: 1, Config: config}, view.WriteTo)
//	err = snaps.Prune(8)
//	err = log.Compact(8 - keep)
//
// A leader sends a snapshot with Snapshots.Open and Snapshot.Send. The follower
// stores it with Snapshots.Receive and loads it with Snapshots.Open and Read. If
// its log lacks the snapshot's last entry, it then appends a Batch with Reset.
// A crash can come between the two, so the caller makes the same test after Open.
//
// A host of many Raft groups calls OpenShared instead, and all its groups then share one log. See Shared.
//
// After a failed write or sync every call returns that error: the kernel may
// have dropped the pages, and a second sync would then report a false success.
package logstore
