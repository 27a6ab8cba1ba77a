package backends

// MaxGroups is the most Raft groups that a trial may have.
const MaxGroups = 4096

// Host is one node's replicas of many Raft groups. They share its folder and its port, and whatever else the library
// lets them share. All methods are safe for concurrent use.
type Host interface {
	// Group returns the replica of a group, counted from 0. It keeps the whole contract of a Backend, except that its
	// Status counts the syncs of the whole host, and that its Close is never called.
	Group(group int) Backend
	// Propose does what Backend.Propose does for each proposal, and fills in Accepted and Err. Each names another group.
	// They arrived together, so a host may write and send them together.
	Propose(proposals []Proposal)
	// Close stops every replica, and releases the files and the port.
	Close() error
}

// Proposal is commands for one group, and what became of them.
type Proposal struct {
	Group    int
	Commands [][]byte

	Accepted int
	Err      error
}

// HostConfig is all that a Host is opened with. A restart gets the same one. Every group starts with Config.Members,
// and changes its members by itself from then on.
type HostConfig struct {
	// Config holds what the groups share. Its Machine, LeaderChanged and Dropped are nil.
	Config
	Groups []GroupConfig
}

// GroupConfig holds what each group has of its own. The fields mean what they do in Config. Those of different groups
// may be called at the same time.
type GroupConfig struct {
	Machine       StateMachine
	LeaderChanged func(leader NodeID, term uint64)
	Dropped       func(cmd []byte, certain bool)
}

// Group returns the configuration of one group's replica. Its folder and addresses are still the host's.
func (c HostConfig) Group(group int) Config {
	own, g := c.Config, c.Groups[group]
	own.Machine, own.LeaderChanged, own.Dropped = g.Machine, g.LeaderChanged, g.Dropped
	return own
}
