package dragonboat

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	db "github.com/lni/dragonboat/v3"
	"github.com/lni/dragonboat/v3/client"

	"github.com/raftbench/raftbench/backends"
)

// narrowNode is a library whose queue has only so much room.
type narrowNode struct {
	db.INodeUser
	room     int
	taken    []string
	requests []*db.RequestState
}

func (n *narrowNode) Propose(_ *client.Session, cmd []byte, _ time.Duration) (*db.RequestState, error) {
	if len(n.taken) == n.room {
		return nil, db.ErrSystemBusy
	}
	request := &db.RequestState{CompletedC: make(chan db.RequestResult, 1)} //nolint:staticcheck // the only way to make one
	n.taken, n.requests = append(n.taken, string(cmd)), append(n.requests, request)
	return request, nil
}

func TestTheBacklogHoldsWhatTheLibraryCannotTakeYet(t *testing.T) {
	node := &narrowNode{room: 2}
	b := &backend{host: &host{ctx: t.Context()}, writes: proposer{node: node, limit: 3, leading: true, established: true}}
	propose := func(words string) (int, error) {
		var cmds [][]byte
		for _, word := range strings.Fields(words) {
			cmds = append(cmds, []byte(word))
		}
		return b.Propose(cmds)
	}
	if n, err := propose("a bb ccc"); n != 3 || err != nil {
		t.Fatalf("within the backlog: got %d, %v", n, err)
	}
	if n, err := propose("d ee refused"); n != 2 || !errors.Is(err, backends.ErrBusy) {
		t.Fatalf("across its limit: got %d, %v", n, err)
	}
	if n, err := propose("refused"); n != 0 || !errors.Is(err, backends.ErrBusy) {
		t.Fatalf("past its limit: got %d, %v", n, err)
	}

	node.room = 100
	node.requests[0].AppliedC() <- db.RequestResult{} // a timeout
	lost, behind := b.writes.poll()
	if want := []string{"a", "bb", "ccc", "d", "ee"}; behind || !slices.Equal(node.taken, want) {
		t.Errorf("the library was given %q, want %q", node.taken, want)
	}
	if len(lost) != 1 || string(lost[0].cmd) != "a" || lost[0].certain {
		t.Errorf("a timeout was reported as %+v", lost)
	}
}

func TestANewLeaderLogsOneCommandAtATimeUntilOneCommits(t *testing.T) {
	node := &narrowNode{room: 100}
	b := &backend{host: &host{ctx: t.Context()}, writes: proposer{node: node, limit: 100, established: true}}
	b.writes.reset(true)
	if n, err := b.Propose([][]byte{[]byte("a"), []byte("b"), []byte("c")}); n != 3 || err != nil {
		t.Fatalf("got %d, %v", n, err)
	}
	if _, behind := b.writes.poll(); !behind || len(node.taken) != 1 {
		t.Fatalf("before any result, the library was given %q", node.taken)
	}
	node.requests[0].AppliedC() <- db.RequestResult{} // a timeout
	if lost, _ := b.writes.poll(); len(lost) != 1 || len(node.taken) != 2 {
		t.Fatalf("after a timeout, %d were lost and the library was given %q", len(lost), node.taken)
	}
}
