package backendtest

import (
	"crypto/tls"
	"io"
	"strings"
	"sync"
	"testing"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/backends/etcdraft"
)

// local reads on any node that knows a leader.
type local struct{ backends.Backend }

func (b local) ReadBarrier(done func(error)) {
	if b.Status().Leader != 0 {
		done(nil)
	} else {
		done(backends.ErrNotLeader)
	}
}

func TestRejectsAFollowerThatReadsWithoutAskingTheLeader(t *testing.T) {
	t.Parallel()
	f := etcdraft.Factory()
	f.Open = func(cfg backends.Config) (backends.Backend, error) {
		b, err := etcdraft.Factory().Open(cfg)
		return local{b}, err
	}
	rejects(t, "follower-reads", "stale read", f)
}

// byPlace takes a proposal's place in the slice for its group.
type byPlace struct{ backends.Host }

func (h byPlace) Propose(proposals []backends.Proposal) {
	for i := range proposals {
		proposals[i].Accepted, proposals[i].Err = h.Group(i).Propose(proposals[i].Commands)
	}
}

func TestRejectsAHostThatMixesUpItsGroups(t *testing.T) {
	t.Parallel()
	f := etcdraft.Factory()
	f.OpenGroups = func(cfg backends.HostConfig) (backends.Host, error) {
		h, err := etcdraft.Factory().OpenGroups(cfg)
		return byPlace{h}, err
	}
	rejects(t, "groups-commit", "a command of group", f)
}

func TestRejectsAnAdapterThatIgnoresItsCredentials(t *testing.T) {
	t.Parallel()
	f := etcdraft.Factory()
	f.Open = func(cfg backends.Config) (backends.Backend, error) {
		cfg.TLS = nil
		return etcdraft.Factory().Open(cfg)
	}
	rejects(t, "tls", "did not start with a TLS handshake", f)
}

func TestRejectsAPortThatTakesAnyCertificate(t *testing.T) {
	t.Parallel()
	v := &verdict{T: t}
	c := newCluster(v, newSettings(etcdraft.Factory(), nil), 1)
	c.useTLS()
	lax := c.tlsConfig(c.credentials())
	lax.ClientAuth = tls.RequireAnyClientCert
	listener, err := tls.Listen("tcp", loopback+":0", lax)
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_, _ = io.Copy(io.Discard, conn)
			conn.Close()
		}
	}()
	c.nodes = []*node{{site: &site{id: 1, listen: listener.Addr().String()}}}
	var wg sync.WaitGroup
	wg.Go(c.expectStrangersRefused)
	wg.Wait()
	if want := "accepted a connection with another authority's"; !v.Failed() || !strings.Contains(v.complaints[0], want) {
		t.Errorf("the complaints are %q, want %q", v.complaints, want)
	}
}
