package custom

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"time"

	"github.com/raftbench/raftbench/custom/internal/core"
	"github.com/raftbench/raftbench/internal/logstore"
	"github.com/raftbench/raftbench/internal/transport"
)

// Config is what a Node or a Host is opened with. ID, Dir, and Listen or Listener are required, and for a Node, Machine.
type Config struct {
	ID      uint64 // not 0, and never given to another server
	Dir     string // holds the log and the snapshots; made if need be
	Listen  string // host:port to listen on
	Address string // host:port that peers dial; by default the one listened on
	// Members are the initial members, the same on each of them. They count until the log holds a configuration.
	// A server that joins later has none, and waits to be added by Reconfigure.
	Members []Member
	Machine StateMachine

	// TLS, if set, guards every connection between servers, and serves both ends. It needs Certificates and RootCAs,
	// and a certificate must name the host of its server's Address. Callers must always show one, and ClientCAs
	// defaults to RootCAs. Whoever has a certificate of that authority may speak as any server.
	TLS *tls.Config
	// Listener, if set, is used in place of Listen. The Node closes it, and so does an Open that fails.
	Listener net.Listener
	// Dial, if set, opens the connections to peers in place of TCP. TLS goes on top of both it and Listener.
	Dial func(ctx context.Context, address string) (net.Conn, error)

	// FollowerReads lets ReadBarrier succeed on this server while it is a follower or a learner.
	FollowerReads bool
	// SnapshotBytes, if set, has the Node call Snapshot(SnapshotKeep) whenever it has applied this many bytes of log
	// since the last snapshot. Make it no smaller than the state, or most of what the disk writes will be snapshots.
	SnapshotBytes, SnapshotKeep uint64

	// A follower campaigns after a silence of random length, from ElectionTimeout (by default 1s) to
	// MaxElectionTimeout (by default twice that). Heartbeat defaults to a tenth of ElectionTimeout.
	Heartbeat, ElectionTimeout, MaxElectionTimeout time.Duration

	NoPreVote     bool // campaign without first asking whether it could succeed
	NoCheckQuorum bool // go on leading when a majority has fallen silent
	NoSync        bool // never sync: committed commands can be lost when machines lose power

	// LeaderChanged, if set, is told of every change of the known leader (0 for none), in order.
	LeaderChanged func(leader, term uint64)
	// Failed, if set, is told of the error that stopped the Node, such as a failed sync. Close is still needed.
	Failed func(error)
	// BeforeSync, if set, runs before each sync of the log. It may block, and its error counts as that sync's.
	// Segments are preallocated in the background, so two calls can overlap.
	BeforeSync func() error
	// Log, if set, is told at level Info why the server votes, refuses, steps down or sends a snapshot.
	// A Host tells this at level Debug, and only if that is enabled when it is opened.
	Log *slog.Logger
}

// Member is one server of a configuration.
type Member struct {
	ID      uint64
	Address string // host:port, as its peers dial it
	Learner bool   // receives the log but has no vote
}

// StateMachine is what a Node replicates. A Node never runs two of its methods at once. They may call Propose,
// ReadBarrier and Status, but no method that waits.
type StateMachine interface {
	// Apply takes committed commands in log order, and keeps neither the slice nor the bytes. After Open, every
	// command beyond the restored snapshot is applied again.
	Apply(entries []Entry)
	// Freeze returns the state as of the last Apply. Nothing is applied until it returns, so it should be quick.
	Freeze() View
	// Restore replaces the state with what a View wrote.
	Restore(r io.Reader) error
}

// Entry is one committed command. Indexes have gaps where the log holds Raft's own entries.
type Entry struct {
	Index uint64
	Data  []byte
}

// View is a frozen state, which is written out while applies go on.
type View interface {
	io.WriterTo
	// Release is called once the view is no longer needed.
	Release()
}

var (
	// ErrNotLeader means that a request had no effect, because this server does not lead. With
	// FollowerReads, a read barrier gives it when the server knows no leader or cannot keep up with it.
	ErrNotLeader = core.ErrNotLeader
	// ErrBusy means that a request had no effect, because 32 MiB of commands or 65,536 read barriers are waiting,
	// or a transfer or another change of membership is under way.
	ErrBusy = core.ErrBusy
	// ErrTooLarge means that a command was refused for being larger than 16 MiB.
	ErrTooLarge = core.ErrTooLarge
	// ErrLeadershipLost means that a change of membership was begun, and the next leader may or may not finish it.
	ErrLeadershipLost = errors.New("leadership was lost before the change was committed")
	// ErrStopped means that the Node was closed or has failed.
	ErrStopped = errors.New("raft node has stopped")
)

func (c Config) core() (core.Config, error) {
	timeout := cmp.Or(c.ElectionTimeout, time.Second)
	cfg := core.Config{
		ID: c.ID, Seed: rand.Uint64(), Explain: c.Log != nil, PreVote: !c.NoPreVote, CheckQuorum: !c.NoCheckQuorum,
		FollowerReads: c.FollowerReads,
		Heartbeat:     cmp.Or(c.Heartbeat, timeout/10), ElectionMin: timeout, ElectionMax: cmp.Or(c.MaxElectionTimeout, 2*timeout),
	}
	if c.Dir == "" || c.Listen == "" && c.Listener == nil {
		return cfg, errors.New("the Dir and Listen (or Listener) fields are required")
	}
	return cfg, cfg.Check()
}

// initialMembers checks the fields that each group of a Host has of its own, and returns the Members.
func (c Config) initialMembers() (core.Membership, error) {
	if c.Machine == nil {
		return nil, errors.New("the Machine field is required")
	}
	if len(c.Members) == 0 {
		return nil, nil
	}
	members, err := membership(c.Members)
	if _, ok := members.Find(c.ID); err == nil && !ok {
		err = fmt.Errorf("server %d is not among its Members; one that joins later has none", c.ID)
	}
	return members, err
}

// complete checks c, and returns it with its defaults filled in, and what the core takes from it.
func (c Config) complete() (Config, core.Config, error) {
	coreConfig, err := c.core()
	if err == nil {
		c.TLS, err = c.mutualTLS()
	}
	if err != nil {
		return c, coreConfig, fmt.Errorf("raft configuration: %w", err)
	}
	c.MaxElectionTimeout = coreConfig.ElectionMax
	c.Log = cmp.Or(c.Log, slog.New(slog.DiscardHandler))
	return c, coreConfig, nil
}

func (c Config) logstore() logstore.Options {
	return logstore.Options{NoSync: c.NoSync, BeforeSync: c.BeforeSync, Log: c.Log}
}

// transport returns all but the functions that take what arrives.
func (c Config) transport() transport.Config {
	return transport.Config{ID: c.ID, Listen: c.Listen, Address: c.Address, Log: c.Log, TLS: c.TLS, Listener: c.Listener, Dial: c.Dial}
}

// closeListenerIf keeps the promise that an Open which fails closes the Listener.
func (c Config) closeListenerIf(err error) {
	if err != nil && c.Listener != nil {
		c.Listener.Close()
	}
}

var errNoAuthority = errors.New("TLS needs RootCAs: the authority that signs the servers' certificates")

// mutualTLS returns c.TLS with callers checked. By the defaults of crypto/tls anybody could call, or with ClientAuth
// alone, anybody who has a certificate from a public authority.
func (c Config) mutualTLS() (*tls.Config, error) {
	if c.TLS == nil {
		return nil, nil
	}
	t := c.TLS.Clone()
	if len(t.Certificates) == 0 && (t.GetCertificate == nil || t.GetClientCertificate == nil) {
		return nil, errors.New("TLS has no certificate for both ends of a connection")
	}
	if t.RootCAs == nil && !t.InsecureSkipVerify { // dialling would then trust every public authority
		return nil, errNoAuthority
	}
	if choose := t.GetConfigForClient; choose != nil {
		// What it returns replaces t for that caller, so it needs the check too.
		t.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			chosen, err := choose(hello)
			if chosen == nil || err != nil {
				return nil, err
			}
			chosen = chosen.Clone()
			return chosen, checkCallers(chosen, cmp.Or(c.TLS.ClientCAs, chosen.RootCAs, t.RootCAs))
		}
	}
	return t, checkCallers(t, t.RootCAs)
}

// checkCallers makes t demand a certificate from its ClientCAs, or from authority if it has none.
func checkCallers(t *tls.Config, authority *x509.CertPool) error {
	if t.ClientAuth == tls.RequireAnyClientCert && (t.VerifyPeerCertificate != nil || t.VerifyConnection != nil) {
		return nil // the program checks certificates itself
	}
	t.ClientAuth = tls.RequireAndVerifyClientCert
	if t.ClientCAs = cmp.Or(t.ClientCAs, authority); t.ClientCAs == nil {
		return errNoAuthority
	}
	return nil
}

func membership(members []Member) (core.Membership, error) {
	converted := make([]core.Member, len(members))
	for i, m := range members {
		if _, _, err := net.SplitHostPort(m.Address); err != nil {
			return nil, fmt.Errorf("member %d: %w", m.ID, err)
		}
		converted[i] = core.Member{ID: m.ID, Address: m.Address, Voter: !m.Learner}
	}
	return core.NewMembership(converted)
}
