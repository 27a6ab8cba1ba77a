package etcd

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"sync"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"

	"github.com/raftbench/raftbench/backends"
)

// product is an etcd that raftbench starts. The cluster is the trial's own, so it needs no prefix, fence or guard.
// Its calls go straight to one member's connection, and fail at once if that is down.
type product struct {
	options backends.Options

	mu      sync.Mutex
	clients map[string]*clientv3.Client // by address
	nodes   map[uint64]backends.NodeID  // by etcd's own id of a member
}

func newProduct(o backends.Options) backends.Product {
	if attaches(o) {
		return nil
	}
	return &product{options: o, clients: map[string]*clientv3.Client{}, nodes: map[uint64]backends.NodeID{}}
}

// Limits implements backends.Product.
func (*product) Limits() backends.Limits {
	return backends.Limits{Faults: map[string]string{
		"snapshot": "etcd has no call that makes a member snapshot and compact its log; lower snapshot.every instead",
	}}
}

// Dial implements backends.Product.
func (*product) Dial(ctx context.Context, load backends.Load) (backends.Client, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	s, err := trialSettings(load.TLS)
	if err != nil {
		return nil, err
	}
	pool, err := newPool(ctx, s, load.Endpoints, load.Connections)
	if err != nil {
		return nil, fmt.Errorf("open %d connections to etcd: %w", load.Connections, err)
	}
	return &client{pool: pool, previous: !load.Unchecked}, nil
}

// trialSettings are those of a connection to a server that raftbench started. The credentials may be nil.
func trialSettings(credentials *backends.Credentials) (*settings, error) {
	if credentials == nil {
		return &settings{}, nil
	}
	config, err := credentials.TLSConfig()
	if err != nil {
		return nil, err
	}
	config.MinVersion = tls.VersionTLS12 // older servers, such as 3.4.16 and 3.5.7, go no higher
	return &settings{tls: config}, nil
}

// clientOf returns the client of one server. It does not wait, as there is no login.
func (p *product) clientOf(c backends.Cluster, s backends.Server) (*clientv3.Client, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if client := p.clients[s.ClientListen]; client != nil {
		return client, nil
	}
	settings, err := trialSettings(c.TLS)
	if err != nil {
		return nil, err
	}
	client, err := settings.dial(s.ClientListen)
	if err == nil {
		p.clients[s.ClientListen] = client
	}
	return client, err
}

// on makes a call on the connection to one server.
func (p *product) on(c backends.Cluster, s backends.Server, call func(*grpc.ClientConn) error) error {
	client, err := p.clientOf(c, s)
	if err != nil {
		return err
	}
	return rpctypes.Error(call(client.ActiveConnection()))
}

// Close implements backends.Product.
func (p *product) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, client := range p.clients {
		client.Close() // its error only repeats that it is closed
	}
	return nil
}

// Prepare succeeds once a linearizable read does.
func (p *product) Prepare(ctx context.Context, c backends.Cluster) error {
	return p.on(c, c.Servers[0], func(conn *grpc.ClientConn) error {
		_, err := pb.NewKVClient(conn).Range(ctx, &pb.RangeRequest{Key: []byte{0}})
		return err
	})
}

// Status implements backends.Product.
func (p *product) Status(ctx context.Context, c backends.Cluster, s backends.Server) (status backends.ServerStatus, err error) {
	err = p.on(c, s, func(conn *grpc.ClientConn) error {
		own, err := pb.NewMaintenanceClient(conn).Status(ctx, &pb.StatusRequest{})
		if err != nil {
			return err
		}
		status = backends.ServerStatus{Version: own.Version, Term: own.RaftTerm, Applied: own.RaftAppliedIndex}
		if own.Leader == own.Header.GetMemberId() || own.Leader != 0 && p.node(own.Leader) == 0 {
			status.Members, _, err = p.members(ctx, c, conn)
		}
		status.Leader = p.node(own.Leader)
		return err
	})
	return status, err
}

func (p *product) node(id uint64) backends.NodeID {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.nodes[id]
}

// members returns one member's list, and etcd's id of each node on it. A member that has not started has no name
// yet, so it is known by its address.
func (p *product) members(ctx context.Context, c backends.Cluster, conn *grpc.ClientConn) ([]backends.Member, map[backends.NodeID]uint64, error) {
	list, err := pb.NewClusterClient(conn).MemberList(ctx, &pb.MemberListRequest{})
	if err != nil {
		return nil, nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	var members []backends.Member
	ids := map[backends.NodeID]uint64{}
	for _, s := range c.Servers {
		for _, m := range list.Members {
			if slices.Contains(m.PeerURLs, urlOf(c, s.PeerAddress)) {
				members = append(members, backends.Member{ID: s.ID, Address: s.PeerAddress, Learner: m.IsLearner})
				ids[s.ID], p.nodes[m.ID] = m.ID, s.ID
			}
		}
	}
	return members, ids, nil
}

// Contents reads serializably, which a member answers from its own store.
func (p *product) Contents(ctx context.Context, c backends.Cluster, s backends.Server, visit func(backends.Record)) (uint64, error) {
	const pageBytes, mostKeys = 32 << 20, 50_000 // etcd walks all the later keys for each page, so pages are large
	request := &pb.RangeRequest{Key: []byte{0}, RangeEnd: []byte{0}, Serializable: true, Limit: 8}
	err := p.on(c, s, func(conn *grpc.ClientConn) error {
		for largest := 1; ; {
			page, err := pb.NewKVClient(conn).Range(ctx, request)
			if err != nil {
				return err
			}
			if request.Revision == 0 {
				request.Revision = page.Header.GetRevision()
			}
			for _, kv := range page.Kvs {
				visit(backends.Record{Key: kv.Key, Value: kv.Value, Revision: uint64(kv.ModRevision)})
				largest = max(largest, len(kv.Key)+len(kv.Value))
			}
			if !page.More || len(page.Kvs) == 0 {
				return nil
			}
			request.Key, request.Limit = append(page.Kvs[len(page.Kvs)-1].Key, 0), int64(min(mostKeys, 1+pageBytes/largest))
		}
	})
	return uint64(request.Revision), err
}

// Defragment implements backends.Defragmenter.
func (p *product) Defragment(ctx context.Context, c backends.Cluster, s backends.Server) error {
	return p.on(c, s, func(conn *grpc.ClientConn) error {
		_, err := pb.NewMaintenanceClient(conn).Defragment(ctx, &pb.DefragmentRequest{})
		return err
	})
}

// about makes a call on the leader, with etcd's id of a server, which is 0 if that is not a member.
func (p *product) about(ctx context.Context, c backends.Cluster, leader, s backends.Server, call func(*grpc.ClientConn, uint64) error) error {
	return p.on(c, leader, func(conn *grpc.ClientConn) error {
		_, ids, err := p.members(ctx, c, conn)
		if err != nil {
			return err
		}
		return call(conn, ids[s.ID])
	})
}

// TransferLeader implements backends.LeaderTransferrer.
func (p *product) TransferLeader(ctx context.Context, c backends.Cluster, leader, to backends.Server) error {
	return p.about(ctx, c, leader, to, func(conn *grpc.ClientConn, id uint64) error {
		_, err := pb.NewMaintenanceClient(conn).MoveLeader(ctx, &pb.MoveLeaderRequest{TargetID: id})
		return err
	})
}

// AddServer adds a learner. etcd refuses that until all members have been connected for five seconds.
func (p *product) AddServer(ctx context.Context, c backends.Cluster, leader, s backends.Server) error {
	return p.about(ctx, c, leader, s, func(conn *grpc.ClientConn, id uint64) (err error) {
		if id == 0 {
			_, err = pb.NewClusterClient(conn).MemberAdd(ctx, &pb.MemberAddRequest{PeerURLs: []string{urlOf(c, s.PeerAddress)}, IsLearner: true})
		}
		return err
	})
}

// PromoteServer leaves it to etcd to say when the learner has caught up.
func (p *product) PromoteServer(ctx context.Context, c backends.Cluster, leader, s backends.Server) error {
	err := p.about(ctx, c, leader, s, func(conn *grpc.ClientConn, id uint64) error {
		_, err := pb.NewClusterClient(conn).MemberPromote(ctx, &pb.MemberPromoteRequest{ID: id})
		return err
	})
	if errors.Is(err, rpctypes.ErrMemberNotLearner) {
		return nil
	}
	return err
}

// RemoveServer implements backends.Reconfigurer.
func (p *product) RemoveServer(ctx context.Context, c backends.Cluster, leader, s backends.Server) error {
	return p.about(ctx, c, leader, s, func(conn *grpc.ClientConn, id uint64) (err error) {
		if id != 0 {
			_, err = pb.NewClusterClient(conn).MemberRemove(ctx, &pb.MemberRemoveRequest{ID: id})
		}
		return err
	})
}
