package hashicorp

import "github.com/hashicorp/raft"

// maxAppendBytes bounds the entries of one message to a follower that is catching up.
const maxAppendBytes = 8 << 20

// AppendEntries sends a large request in parts. The library bounds a request only in entries, so with packed or large
// ones it can hold hundreds of megabytes. On a slow link that would time out, every time that it was tried.
func (t transport) AppendEntries(id raft.ServerID, to raft.ServerAddress, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	return appendInParts(req, resp, func(part *raft.AppendEntriesRequest) error {
		return t.NetworkTransport.AppendEntries(id, to, part, resp)
	})
}

// appendInParts stops at the first part that fails. send fills in resp.
func appendInParts(req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse, send func(*raft.AppendEntriesRequest) error) error {
	for rest := *req; ; *resp = (raft.AppendEntriesResponse{}) {
		n := 0
		for size := 0; n < len(rest.Entries) && size < maxAppendBytes; n++ {
			size += len(rest.Entries[n].Data)
		}
		if n == len(rest.Entries) {
			return send(&rest)
		}
		part, last := rest, rest.Entries[n-1]
		// The follower's entries after this part have not been checked yet, so it must not commit them.
		part.Entries, part.LeaderCommitIndex = rest.Entries[:n], min(rest.LeaderCommitIndex, last.Index)
		if err := send(&part); err != nil || !resp.Success {
			return err
		}
		rest.Entries, rest.PrevLogEntry, rest.PrevLogTerm = rest.Entries[n:], last.Index, last.Term
	}
}
