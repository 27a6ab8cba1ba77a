package backends

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// Credentials let one process of a trial speak mutual TLS with the others, and with nobody else. All three are PEM.
// The certificate serves both ends of a connection, and names every address at which the process is dialled.
// The key must reach no log, command line or result.
type Credentials struct {
	Authority   []byte // the certificate of the trial's own authority
	Certificate []byte
	Key         []byte
}

// String keeps the key out of anything that prints a configuration.
func (c Credentials) String() string { return "(credentials)" }

// TLSConfig returns a configuration for both dialling and accepting. It requires the peer's certificate, and trusts
// only the trial's authority. A dialler must set ServerName to the host that it dials, as tls.Dial does.
func (c Credentials) TLSConfig() (*tls.Config, error) {
	own, err := tls.X509KeyPair(c.Certificate, c.Key)
	if err != nil {
		return nil, fmt.Errorf("reading the TLS certificate: %w", err)
	}
	authority := x509.NewCertPool()
	if !authority.AppendCertsFromPEM(c.Authority) {
		return nil, errors.New("reading the TLS authority: no certificate")
	}
	return &tls.Config{
		MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{own},
		RootCAs: authority, ClientCAs: authority, ClientAuth: tls.RequireAndVerifyClientCert,
	}, nil
}

// CredentialFiles are the paths of [Credentials] on disk.
type CredentialFiles struct{ Authority, Certificate, Key string }

// FilesIn returns the paths that WriteFiles uses in a folder.
func FilesIn(dir string) CredentialFiles {
	return CredentialFiles{filepath.Join(dir, "ca.pem"), filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")}
}

// WriteFiles is for a library that takes only paths. It makes dir, and only the owner can read it and the files.
func (c Credentials) WriteFiles(dir string) (CredentialFiles, error) {
	files := FilesIn(dir)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return files, err
	}
	return files, errors.Join(
		os.WriteFile(files.Authority, c.Authority, 0o600),
		os.WriteFile(files.Certificate, c.Certificate, 0o600),
		os.WriteFile(files.Key, c.Key, 0o600),
	)
}
