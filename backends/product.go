package backends

import (
	"context"
	"errors"
	"time"
)

// Product is a server program that raftbench starts unmodified, breaks and observes. docs/add-a-product.md is the
// guide. What else a product can do, it declares by the optional interfaces [LeaderTransferrer], [Reconfigurer] and
// [Defragmenter].
//
// Each process of a trial makes its own Product, so a Product keeps nothing but connections, and opens them on first
// use. Its methods are safe for concurrent use. Each makes one attempt, and raftbench retries.
type Product interface {
	// Limits says what the product cannot do.
	Limits() Limits
	// Command says how to run a server. It is asked at every start; a restart finds its state in Server.Dir.
	Command(c Cluster, s Server) Command
	// Prepare is called once the first servers run, and succeeds when they can take the load. It creates what the
	// load needs, such as a bucket.
	Prepare(ctx context.Context, c Cluster) error
	// Status returns a server's own view, without waiting for other servers. An error means that it does not serve.
	Status(ctx context.Context, c Cluster, s Server) (ServerStatus, error)
	// Contents visits, in any order, every record that this one server holds, and returns the revision that they
	// are of. It must not be answered from another server's copy. No load runs meanwhile.
	Contents(ctx context.Context, c Cluster, s Server, visit func(Record)) (revision uint64, err error)
	// Dial connects a load generator.
	Dial(ctx context.Context, load Load) (Client, error)
	// Close releases the connections of all methods but Dial.
	Close() error
}

// Limits is what a product cannot do. A trial that needs it is reported as unsupported.
type Limits struct {
	// Faults gives, by the name of a fault, the reason why the product cannot suffer it. It is needed only where
	// the lack of an optional interface does not say enough.
	Faults map[string]string
	// Scans is the reason why a workload may not have scans, or "". Reading the store back uses them regardless.
	Scans string
	// MaxMembers is the most servers that can hold the store. 0 is no limit.
	MaxMembers int
}

// Cluster is the servers of one trial, and the suite's settings for them. A product applies those settings that its
// Factory.Settings names.
type Cluster struct {
	Servers []Server // every server that the trial has had, by id
	Members []Member // the configuration, as raftbench last changed it
	Token   string   // a secret of this trial, for a password
	// TLS, set only with Capabilities.TLS, is for the Product's own calls to the servers.
	TLS *Credentials

	Heartbeat       time.Duration
	ElectionTimeout time.Duration
	Fsync           bool
	SnapshotEvery   uint64 // entries between snapshots
	SnapshotKeep    uint64 // entries kept behind a snapshot
}

// Server returns the server with an id that the trial has given out.
func (c Cluster) Server(id NodeID) Server { return c.Servers[id-1] }

// Server is the place of one server process. All addresses are host:port.
type Server struct {
	ID     NodeID
	Name   string // node-ID
	Dir    string // for its data; it exists
	Joiner bool   // it is added to a cluster that already runs

	PeerListen  string
	PeerAddress string // what its peers must dial, which may be a relay in front of PeerListen
	// ClientListen is also what a Product dials for its own calls. No fault comes between.
	ClientListen string
	AdminListen  string // a spare port, such as for a monitoring page

	// TLS, set only with Capabilities.TLS, names the server's credentials on its own machine. Every port that it
	// opens, AdminListen too, must then refuse a caller without a certificate from that authority.
	TLS *CredentialFiles
}

// Command is a program to run.
type Command struct {
	// Program is a path, or a name to look up on PATH, on the server's machine. The fault upgrade replaces it.
	Program string
	Args    []string
	// Env is the program's whole environment besides PATH, so that nothing in the user's own changes the server.
	Env []string
	// Files are written into the program's working directory first, and are shown in its log. Their names
	// begin with Server.Name, as servers may share that directory.
	Files map[string]string
	// Secret, if set, is hidden where the log shows the files.
	Secret string
}

// ServerStatus is one server's own view of the cluster.
type ServerStatus struct {
	Version string
	Leader  NodeID   // 0 if it knows of none
	Term    uint64   // 0 if the product does not tell; raftbench then numbers the elections that it sees
	Applied uint64   // how far it has applied the log, by any count that all servers share
	Members []Member // by id; only the leader's list is read
}

// Record is one key as one server holds it. Its bytes are valid only during the call that it is passed to.
type Record struct {
	Key, Value []byte
	Revision   uint64 // of the write that stored it
}

// ErrStoreGone is the error of Status or Contents on a server that runs, but no longer has the store that Prepare made.
var ErrStoreGone = errors.New("the store has vanished")

// Load is what one load generator asks of a product.
type Load struct {
	// Endpoints are the servers' client addresses, which may be relays.
	Endpoints   []string
	Connections int
	Unchecked   bool         // no history is checked, so replies to writes need no Seen
	TLS         *Credentials // set only with Capabilities.TLS
}

// NearestReader is an optional interface of a Product's [Client], for reads: any. It goes with
// Capabilities.FollowerReads, which says that every server answers reads linearizably.
type NearestReader interface {
	// SetRoundTrips says how far each endpoint is. From then on, reads go to the nearest of those that are up.
	SetRoundTrips(map[string]time.Duration)
}

// LeaderTransferrer is an optional interface of a Product, for the fault transfer and the setting leader.
type LeaderTransferrer interface {
	// TransferLeader asks the leader to hand over. raftbench watches Status for the result.
	TransferLeader(ctx context.Context, c Cluster, leader, to Server) error
}

// Reconfigurer is an optional interface of a Product, for the faults add, remove and replace. raftbench changes one
// server at a time, and repeats a call whose result it did not learn, so asking for what is already so must succeed.
type Reconfigurer interface {
	// AddServer is called before the new server starts.
	AddServer(ctx context.Context, c Cluster, leader, s Server) error
	// PromoteServer is called once it runs, and succeeds when it has caught up and votes.
	PromoteServer(ctx context.Context, c Cluster, leader, s Server) error
	// RemoveServer takes out a server that does not lead. The server may then exit.
	RemoveServer(ctx context.Context, c Cluster, leader, s Server) error
}

// Defragmenter is an optional interface of a Product, for the fault defragment.
type Defragmenter interface {
	// Defragment rewrites one server's storage, and returns when that is done.
	Defragment(ctx context.Context, c Cluster, s Server) error
}
