package custom_test

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/raftbench/raftbench/custom"
	"github.com/raftbench/raftbench/internal/authority/authoritytest"
)

// read returns the text as a read barrier sees it.
func (s *server) read() (text string, err error) {
	done := make(chan error, 1)
	s.ReadBarrier(func(err error) {
		if err == nil {
			text = string(s.book.text)
		}
		done <- err
	})
	err = <-done
	return text, err
}

func TestAFollowerReadsWhatTheLeaderHasApplied(t *testing.T) {
	servers := start(t, 3, func(c *custom.Config) { c.FollowerReads = c.ID == 2 })
	eventually(t, "server 2 knows the leader", func() bool { return servers[1].Status().Leader == 1 })
	text := ""
	for range 50 {
		text += "x"
		servers[0].propose(t, []byte("x"))
		servers[0].await(t, text)
		if got, err := servers[1].read(); got != text || err != nil {
			t.Fatalf("read %q, %v after %q was applied", got, err, text)
		}
	}
	if c := servers[1].Counters(); c.Reads != 50 || c.ReadRequests < 50 {
		t.Errorf("the follower counted %+v", c)
	}
	if c := servers[0].Counters(); c.Proposals != 50 || c.ReadRounds != 0 || c.Campaigns == 0 || c.EntryBytesSent < 100 {
		t.Errorf("the leader counted %+v", c)
	}
	if _, err := servers[2].read(); !errors.Is(err, custom.ErrNotLeader) {
		t.Errorf("without FollowerReads, got %v", err)
	}
}

func TestTheLeadersStatusShowsWhenALearnerHasCaughtUp(t *testing.T) {
	leader := start(t, 1, nil)[0]
	leader.propose(t, []byte("before"))
	port := reserve(t)
	learner := &server{}
	learner.cfg = custom.Config{ID: 2, Dir: t.TempDir(), Listener: port, Machine: learner, ElectionTimeout: time.Hour, FollowerReads: true}
	members := append(slices.Clone(leader.cfg.Members), custom.Member{ID: 2, Address: port.Addr().String(), Learner: true})
	if err := leader.Reconfigure(t.Context(), members); err != nil {
		t.Fatal(err)
	}
	if f := leader.Status().Followers; len(f) != 1 || f[0].ID != 2 || f[0].Match != 0 || f[0].CaughtUp {
		t.Fatalf("before the learner starts: %+v", f)
	}
	learner.open(t)
	eventually(t, "the learner has caught up", func() bool {
		s := leader.Status()
		return s.Followers[0].CaughtUp && s.Followers[0].Match == s.Last
	})
	if got, err := learner.read(); got != "before" || err != nil || learner.Status().Followers != nil {
		t.Errorf("the learner read %q, %v, and has %+v", got, err, learner.Status())
	}
	learner.Close()
	eventually(t, "the learner is missed", func() bool { return !leader.Status().Followers[0].CaughtUp })
}

func TestSnapshotBytesTakesSnapshots(t *testing.T) {
	s := start(t, 1, func(c *custom.Config) { c.SnapshotBytes = 1000 })[0]
	command, text := strings.Repeat("x", 600), ""
	for taken := range uint64(3) {
		for range 2 {
			if got := s.Counters().SnapshotsTaken; got != taken {
				t.Fatalf("%d snapshots of %d bytes", got, len(text))
			}
			s.propose(t, []byte(command))
			text += command
			s.await(t, text)
		}
		eventually(t, "the snapshot is taken", func() bool { st := s.Status(); return st.Snapshot == st.Last })
	}
	s.Close()
	if s.open(t); !s.holds([]byte(text)) {
		t.Error("the snapshot was not restored")
	}
}

func TestTLSChecksCallersEvenIfClientAuthIsLeftOut(t *testing.T) {
	full := authoritytest.Config(t)
	var dials atomic.Int64
	servers := start(t, 2, func(c *custom.Config) {
		c.TLS = &tls.Config{Certificates: full.Certificates, RootCAs: full.RootCAs}
		c.Dial = func(ctx context.Context, address string) (net.Conn, error) {
			dials.Add(1)
			return new(net.Dialer).DialContext(ctx, "tcp", address)
		}
	})
	for name, certificates := range map[string][]tls.Certificate{"none": nil, "another authority's": authoritytest.Config(t).Certificates} {
		conn, err := tls.Dial("tcp", servers[0].cfg.Listen, &tls.Config{RootCAs: full.RootCAs, Certificates: certificates})
		if err == nil { // in TLS 1.3 a refusal comes with the first read
			_, err = conn.Read(make([]byte, 1))
			conn.Close()
		}
		if err == nil || errors.Is(err, io.EOF) { // one that was let in is closed without an alert, for its silence
			t.Errorf("certificate %s: %v", name, err)
		}
	}
	servers[0].propose(t, []byte("secret"))
	if servers[1].await(t, "secret"); dials.Load() < 2 {
		t.Errorf("%d calls of Dial", dials.Load())
	}
}

func TestTLSChecksCallersUnderAConfigThatIsChosenForEach(t *testing.T) {
	full := authoritytest.Config(t)
	servers := start(t, 2, func(c *custom.Config) {
		c.TLS = &tls.Config{Certificates: full.Certificates, RootCAs: full.RootCAs}
		c.TLS.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) {
			if c.ID == 2 {
				return nil, nil // keeps the Config as it is
			}
			return &tls.Config{Certificates: full.Certificates}, nil // as a program that reloads its certificate does
		}
	})
	for _, s := range servers {
		if answer := authoritytest.CallAsStrangers(t, s.cfg.Listen); answer != authoritytest.Refused {
			t.Errorf("server %d: %s", s.cfg.ID, answer)
		}
	}
	servers[0].propose(t, []byte("secret"))
	servers[1].await(t, "secret")
}

func TestOpenRefusesTLSThatChecksNobodyAndClosesItsListener(t *testing.T) {
	full := authoritytest.Config(t)
	for want, c := range map[string]*tls.Config{
		"RootCAs":        {Certificates: full.Certificates},
		"needs RootCAs":  {Certificates: full.Certificates, ClientCAs: full.ClientCAs},
		"no certificate": {RootCAs: full.RootCAs},
	} {
		port := reserve(t)
		_, err := custom.Open(custom.Config{ID: 1, Dir: t.TempDir(), Listener: port, Machine: &notebook{}, TLS: c})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want an error about %s, got %v", want, err)
		}
		if err := port.Close(); !errors.Is(err, net.ErrClosed) {
			t.Errorf("the listener was left open: %v", err)
		}
	}
}
