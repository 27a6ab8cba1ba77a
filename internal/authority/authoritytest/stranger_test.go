package authoritytest

import (
	"crypto/tls"
	"io"
	"net"
	"testing"
)

func TestOnlyAPortThatChecksCertificatesCountsAsRefusing(t *testing.T) {
	for _, c := range []struct {
		auth    tls.ClientAuthType
		noTLS   bool
		refuses bool
	}{{tls.RequireAndVerifyClientCert, false, true}, {tls.RequireAnyClientCert, false, false}, {tls.VerifyClientCertIfGiven, false, false},
		{tls.NoClientCert, false, false}, {noTLS: true}} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		defer listener.Close()
		if config := Config(t); !c.noTLS {
			config.ClientAuth = c.auth
			listener = tls.NewListener(listener, config)
		}
		go func() {
			for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
				go func() {
					defer conn.Close()
					_, _ = io.WriteString(conn, "welcome")
				}()
			}
		}()
		if got := CallAsStrangers(t, listener.Addr().String()); (got == Refused) != c.refuses {
			t.Errorf("%+v: it %s", c, got)
		}
	}
}
