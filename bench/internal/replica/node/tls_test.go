package node

import (
	"crypto/tls"
	"net"
	"testing"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/backends/noop"
	"github.com/raftbench/raftbench/bench/internal/replica/wire"
	"github.com/raftbench/raftbench/internal/authority/authoritytest"
)

func TestTheClientPortServesOnlyTheTrialsCertificatesAndWaitsForNoHandshake(t *testing.T) {
	credentials, factory := authoritytest.Credentials(t), noop.Factory()
	address := connectTo(t, Config{TLS: credentials, Options: factory.Defaults()}, factory, 0).address
	dial := func() net.Conn {
		socket, err := net.Dial("tcp", address)
		must(t, err)
		t.Cleanup(func() { socket.Close() })
		must(t, socket.SetDeadline(time.Now().Add(waitLimit/2))) // before the node would give up on the silent caller
		return socket
	}
	welcomed := func(socket net.Conn) bool {
		_, _ = socket.Write(frame(0, 0, backends.Request{Op: wire.Hello})) // a failure shows in the read too
		reply, err := readReply(socket)
		return err == nil && reply.Status == wire.Welcome
	}
	own, err := credentials.TLSConfig()
	must(t, err)
	own.ServerName = "127.0.0.1"
	anonymous, foreign := own.Clone(), own.Clone()
	anonymous.Certificates = nil
	foreign.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		return &authoritytest.Config(t).Certificates[0], nil
	}
	dial() // says nothing
	for name, socket := range map[string]net.Conn{
		"no TLS": dial(), "no certificate": tls.Client(dial(), anonymous), "another trial's certificate": tls.Client(dial(), foreign),
	} {
		if welcomed(socket) {
			t.Errorf("served with %s", name)
		}
	}
	if !welcomed(tls.Client(dial(), own)) {
		t.Error("the trial's own certificate was refused")
	}
}
