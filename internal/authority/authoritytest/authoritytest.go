// Package authoritytest gives tests the credentials of a trial on loopback.
package authoritytest

import (
	"crypto/tls"
	"testing"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/internal/authority"
)

// Credentials returns credentials for 127.0.0.1. Each call makes a new authority, as another trial would.
func Credentials(t testing.TB) *backends.Credentials {
	t.Helper()
	a, err := authority.New()
	if err != nil {
		t.Fatal(err)
	}
	credentials, err := a.Issue("127.0.0.1")
	if err != nil {
		t.Fatal(err)
	}
	return credentials
}

// Config returns the configuration of new [Credentials].
func Config(t testing.TB) *tls.Config {
	t.Helper()
	config, err := Credentials(t).TLSConfig()
	if err != nil {
		t.Fatal(err)
	}
	return config
}
