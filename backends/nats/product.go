package nats

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/raftbench/raftbench/backends"
)

const (
	bucket = "raftbench"
	// A bucket is a stream, in which each key is a subject.
	streamName    = "KV_" + bucket
	subjectPrefix = "$KV." + bucket + "."
)

// product implements backends.Product.
type product struct {
	options backends.Options

	mu    sync.Mutex
	conns map[login]jetstream.JetStream
}

// login is a server's address, and a user on it. The bucket's account needs no user.
type login struct{ address, user, password string }

func newProduct(o backends.Options) *product {
	return &product{options: o, conns: map[login]jetstream.JetStream{}}
}

// Limits implements backends.Product.
func (*product) Limits() backends.Limits {
	return backends.Limits{
		Faults: map[string]string{
			"snapshot":   "NATS has no call that makes a stream's Raft group take a snapshot",
			"defragment": "NATS has no such maintenance",
		},
		Scans:      "a NATS bucket cannot read a range of keys in order",
		MaxMembers: 5, // replicas of a stream
	}
}

// connect opens a connection that keeps to the given servers, and fails a request that it cannot send at once.
// The credentials may be nil.
func connect(addresses []string, credentials *backends.Credentials, options ...nats.Option) (jetstream.JetStream, error) {
	o := nats.GetDefaultOptions()
	if credentials != nil {
		config, err := credentials.TLSConfig()
		if err != nil {
			return nil, err
		}
		o.Secure, o.TLSConfig = true, config
	}
	o.Servers, o.NoRandomize, o.IgnoreDiscoveredServers = addresses, true, true
	// The default wait of two seconds would count as the cluster's downtime.
	o.MaxReconnect, o.ReconnectWait, o.ReconnectJitter, o.ReconnectBufSize = -1, 100*time.Millisecond, 20*time.Millisecond, -1
	o.ReconnectJitterTLS = o.ReconnectJitter                        // its default is a second
	o.AsyncErrorCB = func(*nats.Conn, *nats.Subscription, error) {} // requests report their own errors
	for _, option := range options {
		if err := option(&o); err != nil {
			return nil, err
		}
	}
	conn, err := o.Connect()
	if err != nil {
		return nil, fmt.Errorf("connect to NATS at %v: %w", addresses, err)
	}
	return jetstream.New(conn, jetstream.WithDefaultTimeout(time.Hour)) // the caller's context ends a request
}

// to returns the connection to one server.
func (p *product) to(c backends.Cluster, s backends.Server) (jetstream.JetStream, error) {
	return p.connection(c, login{address: s.ClientListen})
}

// asSystem returns the connection to one server's system account.
func (p *product) asSystem(c backends.Cluster, s backends.Server) (jetstream.JetStream, error) {
	return p.connection(c, login{s.ClientListen, systemUser, c.Token})
}

func (p *product) connection(c backends.Cluster, l login) (jetstream.JetStream, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if js := p.conns[l]; js != nil {
		return js, nil
	}
	js, err := connect([]string{l.address}, c.TLS, nats.UserInfo(l.user, l.password))
	if err == nil {
		p.conns[l] = js
	}
	return js, err
}

// Close implements backends.Product.
func (p *product) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, js := range p.conns {
		js.Conn().Close()
	}
	return nil
}

// Prepare makes the bucket, with a replica on every server.
func (p *product) Prepare(ctx context.Context, c backends.Cluster) error {
	js, err := p.to(c, c.Servers[0])
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second) // until there is a meta leader, nothing answers
	defer cancel()
	stream, err := js.Stream(ctx, streamName)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		if _, err = js.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: bucket, Replicas: len(c.Members)}); err == nil {
			stream, err = js.Stream(ctx, streamName)
		}
	}
	if err != nil {
		return fmt.Errorf("create the bucket: %w", err)
	}
	// The client reads from any replica exactly if the stream allows it.
	config := stream.CachedInfo().Config
	if direct := p.options[optReads] == readsDirect; config.AllowDirect != direct {
		config.AllowDirect = direct
		_, err = js.UpdateStream(ctx, config)
	}
	return err
}

// call makes a request of the JetStream API for which the client has no method.
func call(ctx context.Context, js jetstream.JetStream, subject, request string) error {
	msg, err := js.Conn().RequestWithContext(ctx, jetstream.DefaultAPIPrefix+subject, []byte(request))
	if err != nil {
		return err
	}
	var response struct{ Error *jetstream.APIError }
	if err := json.Unmarshal(msg.Data, &response); err != nil || response.Error == nil {
		return err
	}
	return response.Error
}

func hasCode(err error, code jetstream.ErrorCode) bool {
	var theirs *jetstream.APIError
	return errors.As(err, &theirs) && theirs.ErrorCode == code
}

// TransferLeader implements backends.LeaderTransferrer.
func (p *product) TransferLeader(ctx context.Context, c backends.Cluster, leader, to backends.Server) error {
	js, err := p.to(c, leader)
	if err != nil {
		return err
	}
	const subject = "STREAM.LEADER.STEPDOWN." + streamName
	err = call(ctx, js, subject, fmt.Sprintf(`{"placement": {"preferred": %q}}`, to.Name))
	if hasCode(err, jetstream.JSErrCodeBadRequest) { // before 2.11, the leader chooses its successor itself
		return call(ctx, js, subject, "")
	}
	return err
}
