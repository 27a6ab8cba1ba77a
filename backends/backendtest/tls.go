package backendtest

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"sync/atomic"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/internal/authority"
)

const loopback = "127.0.0.1"

// useTLS gives every node credentials from one new authority.
func (c *cluster) useTLS() {
	c.credentials, c.network.encrypted = c.newAuthority(), true
}

func (c *cluster) tlsConfig(credentials *backends.Credentials) *tls.Config {
	c.t.Helper()
	config, err := credentials.TLSConfig()
	c.must(err)
	config.ServerName = loopback
	return config
}

func testTLS(c *cluster) {
	c.useTLS()
	c.bootstrap()
	c.write(1000)
	c.awaitRead()
	if can := c.factory.Capabilities; can.Snapshots && !can.Volatile {
		c.converge()
		behind := c.running(c.leader())[0]
		c.stop(behind)
		c.catchUpBySnapshot(behind)
	}
	c.converge()
}

func testTLSStrangers(c *cluster) {
	c.useTLS()
	c.bootstrap()
	c.expectStrangersRefused()
	c.converge()
}

func testGroupsTLS(c *cluster) {
	testTLS(c)
	c.expectStrangersRefused()
}

// expectStrangersRefused leaves one follower stopped.
func (c *cluster) expectStrangersRefused() {
	c.t.Helper()
	stranger := c.tlsConfig(c.newAuthority()())
	for _, n := range c.nodes {
		c.expectCallerRefused(n, "no certificate", &tls.Certificate{})
		c.expectCallerRefused(n, "another authority's certificate", &stranger.Certificates[0])
	}
	c.expectServerRefused(stranger)
}

// expectCallerRefused dials a node's own port with a certificate that the node must not accept.
func (c *cluster) expectCallerRefused(n *node, what string, certificate *tls.Certificate) {
	c.t.Helper()
	config := c.tlsConfig(c.credentials())
	// Left to itself, the client would not send a certificate from an authority that the server does not list.
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return certificate, nil }
	var conn *tls.Conn
	// In TLS 1.3 the client's handshake ends before the server has judged it, so it succeeds for a stranger too.
	c.await("a TLS handshake with a node", func() bool {
		conn, c.lastErr = tls.DialWithDialer(&net.Dialer{Timeout: waitLimit}, "tcp", n.listen, config)
		return c.lastErr == nil
	})
	defer conn.Close()
	c.must(conn.SetDeadline(time.Now().Add(waitLimit)))
	// A server that refuses sends an alert or resets the connection. One that accepts reads to the end, and closes.
	err := conn.CloseWrite()
	if err == nil {
		_, err = io.Copy(io.Discard, conn)
	}
	if err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		c.t.Fatalf("node %d accepted a connection with %s", n.id, what)
	}
}

// expectServerRefused puts a stranger, who accepts every caller, in a follower's place.
func (c *cluster) expectServerRefused(stranger *tls.Config) {
	c.t.Helper()
	stranger.ClientAuth = tls.NoClientCert
	listener, err := tls.Listen("tcp", net.JoinHostPort(loopback, "0"), stranger)
	c.must(err)
	defer listener.Close()
	follower := c.running(c.leader())[0]
	c.stop(follower)
	var dialled atomic.Bool
	c.network.wg.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			if conn.(*tls.Conn).Handshake() == nil {
				c.ledger.failf("a node that dialled node %d accepted another authority's certificate", follower.id)
			}
			conn.Close()
			dialled.Store(true)
		}
	})
	c.network.route(follower.id, listener.Addr().String())
	defer c.network.route(follower.id, "")
	c.await("a node to dial the follower that has stopped", func() bool {
		c.write(1)
		return dialled.Load()
	})
}

// newAuthority returns a function that issues credentials which trust each other and nobody else.
func (c *cluster) newAuthority() func() *backends.Credentials {
	c.t.Helper()
	a, err := authority.New()
	c.must(err)
	return func() *backends.Credentials {
		credentials, err := a.Issue(loopback)
		c.must(err)
		return credentials
	}
}
