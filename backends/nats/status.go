package nats

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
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

// report is what a server says of its JetStream.
type report struct {
	Meta     struct{ Leader string } `json:"meta_cluster"`
	Accounts []struct {
		Streams []replica `json:"stream_detail"`
	} `json:"account_details"`
}

// reportOf asks one server, which asks no other. The monitoring page /jsz says the same, but its port stays closed,
// because NATS cannot make that ask for a client's certificate.
func (p *product) reportOf(ctx context.Context, c backends.Cluster, s backends.Server) (report, error) {
	system, err := p.asSystem(c, s)
	if err != nil {
		return report{}, err
	}
	id := system.Conn().ConnectedServerId()
	if id == "" {
		return report{}, errNoClients
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	msg, err := system.Conn().RequestWithContext(ctx, "$SYS.REQ.SERVER."+id+".JSZ", []byte(`{"accounts": true, "streams": true}`))
	if err != nil {
		return report{}, fmt.Errorf("ask %s for its state: %w", s.Name, err)
	}
	var response struct {
		Data *report
	}
	if err := json.Unmarshal(msg.Data, &response); err != nil || response.Data == nil {
		return report{}, fmt.Errorf("%s answers %.200q in place of its state", s.Name, msg.Data)
	}
	return *response.Data, nil
}

var errNoClients = errors.New("it takes no client")

func (p *product) replicaOn(ctx context.Context, c backends.Cluster, s backends.Server) (replica, error) {
	page, err := p.reportOf(ctx, c, s)
	if err != nil {
		return replica{}, err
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
	js, err := p.to(c, s)
	if err != nil {
		return status, err
	}
	if status.Version = js.Conn().ConnectedServerVersion(); status.Version == "" {
		return status, errNoClients
	}
	r, err := p.replicaOn(ctx, c, s)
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
