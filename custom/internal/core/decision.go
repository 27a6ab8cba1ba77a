package core

import "fmt"

// Decision says what a server did about an election, its leadership or a follower, and why. Replication that goes
// well makes none.
type Decision struct {
	Term   uint64 // the server's, when it decided
	Action string // a fixed phrase, such as "refused vote"
	Reason string
}

// maxDecisions bounds what waits for a driver that is slow to log. Later ones are dropped.
const maxDecisions = 256

func (n *Node) explain(action, format string, args ...any) {
	if n.cfg.Explain && len(n.decisions) < maxDecisions {
		n.decisions = append(n.decisions, Decision{n.Term, action, fmt.Sprintf(format, args...)})
	}
}

// HasDecisions reports whether Decisions has something.
func (n *Node) HasDecisions() bool { return len(n.decisions) > 0 }

// Decisions returns those since the last call, oldest first. The caller may keep them.
func (n *Node) Decisions() []Decision {
	decisions := n.decisions
	n.decisions = nil
	return decisions
}
