package nats

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/raftbench/raftbench/backends"
)

// replica is one server's view of the bucket's stream.
type replica struct {
	Name    string
	State   jetstream.StreamState
	Cluster struct { // empty on a lone server
		Leader   string
		Replicas []peer // the others
	}
}

type peer struct {
	Name    string
	Current bool
	Pending bool // it has been assigned, and is not yet in the Raft group
}

// replicaOn reads a server's monitoring page, which asks no other server.
func (p *product) replicaOn(ctx context.Context, s backends.Server) (replica, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+s.AdminListen+"/jsz?accounts=true&streams=true", nil)
	if err != nil {
		return replica{}, err
	}
	response, err := p.http.RoundTrip(request)
	if err != nil {
		return replica{}, err
	}
	defer response.Body.Close()
	var page struct {
		Accounts []struct {
			Streams []replica `json:"stream_detail"`
		} `json:"account_details"`
	}
	if err := json.NewDecoder(response.Body).Decode(&page); err != nil {
		return replica{}, fmt.Errorf("/jsz answers %s: %w", response.Status, err)
	}
	for _, account := range page.Accounts {
		for _, stream := range account.Streams {
			if stream.Name == streamName {
				return stream, nil
			}
		}
	}
	return replica{}, backends.ErrStoreGone
}

// Status describes the bucket's Raft group, not the meta group that places streams. NATS does not tell the term.
func (p *product) Status(ctx context.Context, c backends.Cluster, s backends.Server) (status backends.ServerStatus, err error) {
	js, err := p.to(s)
	if err != nil {
		return status, err
	}
	if status.Version = js.Conn().ConnectedServerVersion(); status.Version == "" {
		return status, errors.New("it takes no client")
	}
	r, err := p.replicaOn(ctx, s)
	status.Applied = r.State.LastSeq
	if len(r.Cluster.Replicas) == 0 && r.Cluster.Leader == s.Name && len(c.Members) > 1 {
		r.Cluster.Leader = "" // a server that is starting names itself, until it has opened its Raft group
	}
	for _, other := range c.Servers {
		if other.Name == r.Cluster.Leader || len(c.Servers) == 1 {
			status.Leader = other.ID
		}
		if i := slices.IndexFunc(r.Cluster.Replicas, func(p peer) bool { return p.Name == other.Name }); i >= 0 || other.ID == s.ID {
			status.Members = append(status.Members, backends.Member{ID: other.ID, Address: other.PeerAddress, Learner: i >= 0 && r.Cluster.Replicas[i].Pending})
		}
	}
	return status, err
}
