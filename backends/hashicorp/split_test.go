package hashicorp

import (
	"fmt"
	"slices"
	"testing"

	"github.com/hashicorp/raft"
)

func TestALargeAppendIsSentInPartsThatFollowOn(t *testing.T) {
	half := make([]byte, maxAppendBytes/2)
	parts := []string{"after 10/1: 2 entries, commit 12", "after 12/3: 2 entries, commit 14", "after 14/5: 1 entries, commit 99"}
	for _, c := range []struct {
		entries, accepted int
		want              []string
	}{
		{0, 1, []string{"after 10/1: 0 entries, commit 99"}},
		{2, 1, []string{"after 10/1: 2 entries, commit 99"}},
		{5, 3, parts},
		{5, 1, parts[:2]},
	} {
		req := raft.AppendEntriesRequest{PrevLogEntry: 10, PrevLogTerm: 1, LeaderCommitIndex: 99}
		for i := range uint64(c.entries) {
			req.Entries = append(req.Entries, &raft.Log{Index: 11 + i, Term: 2 + i, Data: half})
		}
		var resp raft.AppendEntriesResponse
		var sent []string
		check(t, appendInParts(&req, &resp, func(part *raft.AppendEntriesRequest) error {
			sent = append(sent, fmt.Sprintf("after %d/%d: %d entries, commit %d", part.PrevLogEntry, part.PrevLogTerm, len(part.Entries), part.LeaderCommitIndex))
			resp.Success = len(sent) <= c.accepted
			return nil
		}))
		if !slices.Equal(sent, c.want) || resp.Success != (c.accepted == len(sent)) || len(req.Entries) != c.entries {
			t.Errorf("%d entries were sent as %q, with success %t", c.entries, sent, resp.Success)
		}
	}
}
