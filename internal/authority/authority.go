// Package authority is the certificate authority of one trial. Its key lives only in the memory of the process that
// made it, so nobody can be let in once that process has dropped it.
package authority

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/raftbench/raftbench/backends"
)

// validFor is how long a certificate holds, both before and after it is made. Expiry protects nothing here, since only
// one trial trusts the authority. So the margin is wide enough for a host whose clock is badly wrong.
const validFor = 10 * 365 * 24 * time.Hour

// Authority issues credentials that trust each other and nobody else. It is safe for concurrent use.
type Authority struct {
	certificate *x509.Certificate
	key         *ecdsa.PrivateKey
}

// New makes an authority with a new key.
func New() (*Authority, error) {
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "raftbench trial"},
		IsCA:    true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
	}
	der, key, err := certify(template, nil)
	if err != nil {
		return nil, err
	}
	certificate, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, fmt.Errorf("reading the authority's certificate: %w", err)
	}
	return &Authority{certificate, key}, nil
}

// Issue makes credentials for a process that is dialled at the addresses. Each is a host name or an IP address, with or
// without a port. A process that only dials needs none.
func (a *Authority) Issue(addresses ...string) (*backends.Credentials, error) {
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "raftbench"},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	for _, host := range hosts(addresses) {
		if ip, err := netip.ParseAddr(host); err == nil {
			template.IPAddresses = append(template.IPAddresses, ip.AsSlice())
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	der, key, err := certify(template, a)
	if err != nil {
		return nil, err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, fmt.Errorf("encoding a TLS key: %w", err)
	}
	return &backends.Credentials{
		Authority:   pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.certificate.Raw}),
		Certificate: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}),
		Key:         pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}),
	}, nil
}

// hosts returns each host of the addresses once.
func hosts(addresses []string) []string {
	var all []string
	for _, address := range addresses {
		if host, _, err := net.SplitHostPort(address); err == nil {
			address = host
		}
		if address != "" && !slices.Contains(all, address) {
			all = append(all, address)
		}
	}
	return all
}

// certify makes a key and its certificate, which signs itself if there is no issuer.
func certify(template *x509.Certificate, issuer *Authority) ([]byte, *ecdsa.PrivateKey, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, fmt.Errorf("making a TLS key: %w", err)
	}
	if issuer == nil {
		issuer = &Authority{template, key}
	}
	now := time.Now()
	template.NotBefore, template.NotAfter = now.Add(-validFor), now.Add(validFor)
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.certificate, key.Public(), issuer.key)
	if err != nil {
		return nil, nil, fmt.Errorf("making a TLS certificate: %w", err)
	}
	return der, key, nil
}
