// Package custom is a Raft library with its own log store and TCP transport.
//
// Each server calls [Open] with a folder, an address and a [StateMachine]. The leader takes commands through
// [Node.Propose], which does not wait: once a command is synced on a majority, every server's state machine is given
// it, in log order. To answer a client, put a request id in the command and reply from Apply. A command that is in
// flight when leadership changes may or may not be applied, so a state machine whose clients retry must recognise
// repeats.
//
// Reads are linearizable after [Node.ReadBarrier], on the leader or, with Config.FollowerReads, on any server.
// [Node.Reconfigure] changes any set of servers to any other by joint consensus. [Node.Snapshot] bounds the log; a Node
// takes one by itself only with Config.SnapshotBytes. [Node.Status] and [Node.Counters] are for monitoring.
//
// A sharded service calls [OpenHost] instead. It gets a Node for each of its groups, and they share one folder, one
// port, one log and a few goroutines.
//
// Without Config.TLS, peers are neither authenticated nor encrypted, and their port belongs on a trusted network.
package custom
